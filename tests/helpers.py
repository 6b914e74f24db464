"""Making inputs, and judging outputs with TensorFlow and Pillow alone."""

import csv
import hashlib
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imgshard

ROOT = Path(__file__).resolve().parents[1]
COMMAND = str(Path(sys.executable).with_name("imgshard"))
LAYOUTS = ["encoded", "raw", "tensor", "tensor-example", "fsns"]


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"This test needs {what}.")


def pixels(seed=0, height=12, width=16, channels=3):
    """A smooth picture, different for each seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, channels), np.uint8)
    bands = [Image.fromarray(coarse[..., i]).resize((width, height), Image.BICUBIC) for i in range(channels)]
    return np.dstack(bands)


def encoded(array, format="PNG", **settings):
    file = io.BytesIO()
    Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array).save(file, format, **settings)
    return file.getvalue()


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def picture(path, seed=0, height=12, width=16, channels=3):
    format = "JPEG" if str(path).lower().endswith((".jpg", ".jpeg")) else "PNG"
    return write(path, encoded(pixels(seed, height, width, channels), format))


def manifest(count=12, classes=("cat", "dog", "owl"), folder="in", ending="png", **size):
    """Row i is the picture of seed i. The rows are sorted by class."""
    lines = ["path,label"]
    for i in range(count):
        picture(f"{folder}/{i}.{ending}", i, **size)
        lines.append(f"{i}.{ending},{classes[i * len(classes) // count]}")
    return write(f"{folder}/manifest.csv", "\n".join(lines) + "\n")


def write_records(path, rows, compression=""):
    """With plain TensorFlow. A row is a record's bytes, or an Example's values by key."""
    import tensorflow as tf

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for row in rows:
            example = tf.train.Example()
            for key, value in {} if isinstance(row, bytes) else row.items():
                values = value if isinstance(value, list) else [value]
                kind = {bytes: "bytes_list", int: "int64_list"}.get(type(next(iter(values), 0.0)), "float_list")
                getattr(example.features.feature[key], kind).value.extend(values)
            writer.write(row if isinstance(row, bytes) else example.SerializeToString())


def convert(source, out="out", **options):
    return imgshard.convert(source, out, **{"workers": 1, "quiet": True, **options})


def convert_with_losses(source, out="out", **options):
    """Return the summary, even if a class or a split has lost all its rows."""
    try:
        return convert(source, out, **options)
    except imgshard.TooManyRejected as error:
        if not error.summary.lost:
            raise
        return error.summary


def run(*arguments, **settings):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **settings)


def python(code, **settings):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


def shards(out="out", split=""):
    return sorted(str(path) for path in Path(out).iterdir() if path.name.startswith(split) and ".tfrecord" in path.name)


def records(out="out", split=""):
    import tensorflow as tf

    files = shards(out, split)
    return list(tf.data.TFRecordDataset(files, "GZIP" * files[0].endswith(".gz")).as_numpy_iterator())


def examples(out="out", split=""):
    """Each record's lists of values, by key."""
    import tensorflow as tf

    features = (tf.train.Example.FromString(record).features.feature for record in records(out, split))
    return [{key: list(getattr(f, f.WhichOneof("kind")).value) for key, f in each.items()} for each in features]


def by_name(out="out", split=""):
    return {(e.get("image/filename") or e["filename"])[0].decode(): e for e in examples(out, split)}


def labels(out="out", split="", key="image/class/label"):
    return {name: example.get(key) for name, example in by_name(out, split).items()}


def image_of(example, dtype="uint8"):
    import tensorflow as tf

    if "img_shape" in example:
        return np.frombuffer(example["image"][0], dtype).reshape(example["img_shape"])
    if example["image/format"] == [b"png"]:
        return tf.io.decode_png(example["image/encoded"][0], example.get("image/channels", [3])[0], dtype).numpy()
    data, channels = example["image/encoded"][0], example["image/channels"][0]
    return tf.io.decode_jpeg(data, channels, dct_method="INTEGER_ACCURATE").numpy()


def loaded(path="out", *arguments, **options):
    return list(imgshard.load(path, *arguments, **options).as_numpy_iterator())


def rejections(out="out"):
    """The reason for each path."""
    if not (path := Path(out, "rejected.csv")).exists():
        return {}
    with path.open(encoding="utf-8") as file:
        return {row["path"]: row["reason"] for row in csv.DictReader(file)}


def checksums(out="out"):
    """Of every file but imgshard's own state."""
    files = (path for path in Path(out).rglob("*") if path.is_file() and ".imgshard" not in path.parts)
    return {str(path.relative_to(out)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def psnr(a, b):
    assert a.shape == b.shape
    return 10 * np.log10(255**2 / max(1e-9, np.mean((a.astype(float) - b) ** 2)))


def but_for_their_history(found):
    """Some `examples`, without what says how their pictures were cut or scaled."""
    return [{key: value for key, value in example.items() if key != "image/way_back"} for example in found]
