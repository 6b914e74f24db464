"""Making a small source, running the command on it, and saying in one line what the dataset holds."""

import re
import shlex

import numpy as np

import imgshard
from imgshard import cli

from helpers import by_name, encoded, picture, write

ABC = "a.jpg b.jpg c.jpg"

_OPTION = r"--[\w-]+ (?:'[^']*'|\S+?)"
_WAY_OUT = re.compile(rf"[Aa]dd ({_OPTION}(?: {_OPTION})*)(?=[.,](?:\s|$))")


def make(images, texts):
    """`images` are paths parted by spaces. A PNG is a mask whose pixels all hold its place among them, from 1."""
    for number, path in enumerate(images.split(), 1):
        if path.endswith(".png"):
            write(f"in/{path}", encoded(np.full((12, 16, 1), number, np.uint8)))
        else:
            picture(f"in/{path}", number)
    for path, text in texts.items():
        write(f"in/{path}", text)


def command(arguments, capsys, out="out"):
    """Return the exit code, and what was said beside the summary."""
    code = cli.main(["convert", "--quiet", "--workers=1", *shlex.split(arguments), out])
    return code, capsys.readouterr().err


def ways_out(message):
    """Return the options that a message prints after each "add"."""
    return _WAY_OUT.findall(message)


def dataset(out="out"):
    """Each record as split:filename:targets, which are texts, class names, a mask's value and aligned pictures."""
    import tensorflow as tf

    info, found = imgshard.info(out), []
    for split in info.counts:
        for name, example in by_name(out, f"{split}-").items():
            keys = ("image/text", "image/class/text", "image/object/class/text", "text")
            targets = [word.decode() for word in next(filter(None, map(example.get, keys)), [])]
            for mask in example.get("image/segmentation/class/encoded", ()):
                targets.append(f"mask {tf.io.decode_png(mask).numpy().max()}")
            targets += [f"with {each}" for each in info.schema.aligned if each in example]
            found.append(f"{split}:{name}:{'+'.join(targets)}")
    return "; ".join(sorted(found))
