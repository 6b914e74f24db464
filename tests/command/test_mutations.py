"""Seeded changes to each kind of file that is parsed. Each ends in a sound dataset or in one of our own errors.

Manifests, pictures and records have tests of their own, whose names have "fuzz" or "mutated" in them.
"""

import contextlib
import functools
import gzip
import io
import json
import lzma
import os
import random
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

import imgshard
from imgshard import runners

from annotating import voc
from helpers import convert, encoded, pixels, write
from in_memory import WithoutBeam

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "25"))

PICTURE, MASK = encoded(pixels(0, 40, 80)), encoded(pixels(0, 40, 80, 1) // 128)
VALUES = [None, True, 0, -1, 7, 2**31, 2**70, 0.5, 1e300, "", "x", "\ud800", [], [1], [None, 3], [[]], {}, {"a": 1}]
WORDS = ["", "-1", "0", "1e999", "nan", "9" * 5000, "x", "\0", "\n", "[" * 200, "<a>", '"', "&a", "{", "²", ","]
TRIANGLE = [10, 10, 30, 10, 10, 30]


def with_other_value(document, chance):
    """Return JSON in which one value has been replaced or taken out."""
    document = holder = {"whole": json.loads(document)}
    key = "whole"
    while isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.85:
        holder = holder[key]
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    holder[key] = chance.choice(VALUES)
    if holder is not document and chance.random() < 0.15:
        del holder[key]
    return json.dumps(document["whole"]).encode()


def with_other_word(text, chance):
    words = re.split(r"([\w.]+)", text.decode())
    words[chance.randrange(len(words))] = chance.choice(WORDS)
    return "".join(words).encode()


def with_other_bytes(data, chance):
    start = chance.choice([chance.randrange(len(data)), chance.randrange(min(len(data), 160)), -chance.randint(9, 130)])
    new = chance.choice([b"\xff" * 4, bytes(4), chance.randbytes(1), chance.randbytes(8)])
    return chance.choice([data[:start], *[data[:start] + new + data[start + len(new) :]] * 5])


def with_other_header(tar, chance):
    """Change the size or the type in one header, and mend its checksum."""
    start = chance.choice([start for start in range(0, len(tar), 512) if tar[start + 257 : start + 262] == b"ustar"])
    header = bytearray(tar[start : start + 512])
    if chance.random() < 0.6:
        header[124:136] = tarfile.itn(chance.choice([-512, -1, 0, 1, 2**33, 2**49, 2**80]), 12, tarfile.GNU_FORMAT)
    if chance.random() < 0.6:
        header[156] = chance.choice(b"0125LKSxg")
    header[148:156] = b"%06o\0 " % tarfile.calc_chksums(header)[0]
    return tar[:start] + header + tar[start + 512 :]


def archive(kind):
    file, names = io.BytesIO(), ["cat/a.png", f"dog/{'é' * 60}.png"]
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) if kind == "zip" else tarfile.open(None, "w", file) as packed:
        for name in names:
            if kind == "zip":
                packed.writestr(zipfile.ZipInfo(name), PICTURE)
            else:
                info = tarfile.TarInfo(name)
                info.size = len(PICTURE)
                packed.addfile(info, io.BytesIO(PICTURE))
    return file.getvalue()


def coco():
    outlines = [[TRIANGLE], {"size": [40, 80], "counts": [100, 50, 3050]}, {"size": [40, 80], "counts": "T3b1Zo2"}]
    boxed = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 9, 9], "area": 5, "iscrowd": 0, "keypoints": [3, 3, 2]}
    return {
        "images": [{"id": 1, "file_name": "a.png", "height": 40, "width": 80}],
        "annotations": [boxed | {"segmentation": outline} for outline in outlines]
        + [{"image_id": 1, "category_id": 1, "segmentation": outline} for outline in outlines],
        "categories": [{"id": 1, "name": "cat", "keypoints": ["nose"]}],
    }


LABELME = {
    "shapes": [
        {"label": "cat", "points": [[1, 2], [20, 20]], "shape_type": kind, "group_id": None}
        for kind in ("rectangle", "circle")
    ],
    "imagePath": "a.png",
    "imageHeight": 40,
    "imageWidth": 80,
}
CVAT = (
    '<annotations><version>1.1</version><image id="0" name="a.png" width="80" height="40">'
    '<box label="cat" xtl="1" ytl="2" xbr="9" ybr="9" rotation="10"/><polygon label="cat" points="1,1;9,1;1,9"/>'
    '<mask label="cat" rle="1, 2, 1" left="3" top="4" width="2" height="2"/></image></annotations>'
)
YAML = "train: images\nnc: 2\nnames: [cat, dog]\nkpt_shape: [1, 3]\nflip_idx: [0]\n"
WITH_MASKS = {"object_masks": True}
ONE_PICTURE = {"in/images/a.png": PICTURE}
POSES = ONE_PICTURE | {"in/data.yaml": YAML, "in/labels/a.txt": "1 0.5 0.5 0.2 0.2 0.5 0.5 2\n"}
CLASS_FOLDERS = {"in/cat/a.png": PICTURE, "in/dog/b.png": PICTURE}
MASKED = ONE_PICTURE | {"in/masks/a.png": MASK}
LINES = {"in/a.png": PICTURE, "in/a.txt": "ab"}

# For each: the file that is changed, its content, the other files, and the arguments of `convert`.
TEXTS = {
    "COCO": ("in/a.json", coco(), {"in/a.png": PICTURE}, {"source": "in/a.json"} | WITH_MASKS),
    "LabelMe": ("in/a.json", LABELME, {"in/a.png": PICTURE}, WITH_MASKS),
    "CVAT": ("in/annotations.xml", CVAT, ONE_PICTURE, WITH_MASKS),
    "VOC": ("in/Annotations/a.xml", voc([("cat", (1, 2, 9, 9))]), ONE_PICTURE, {}),
    "YOLO": ("in/labels/a.txt", "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.5 0.1 0.1 0.5\n", ONE_PICTURE, {}),
    "YOLO's YAML": ("in/data.yaml", YAML, POSES, {}),
    "WebDataset": ("in/a.json", {"id": 1, "tags": ["a"]}, {"in/a.png": PICTURE, "in/a.cls": "1"}, {}),
    "a split list": ("in/train.txt", "cat/a.png\n", CLASS_FOLDERS | {"in/test.txt": "dog/b.png\n"}, {}),
    "classes": ("names.txt", "0:cat\n1:dog\n", CLASS_FOLDERS, {"classes": "names.txt"}),
    "a label map": (
        "a.pbtxt",
        "item { id: 1 name: 'cat' }\nitem { id: 2 name: 'dog' }",
        CLASS_FOLDERS,
        {"classes": "a.pbtxt"},
    ),
    "a mask map": ("map.json", {"0": 0, "1": 5}, MASKED, {"mask_map": "map.json"}),
    "a colour table": ("map.csv", "name,r,g,b\nsky,0,0,0\nroad,1,1,1\n", MASKED, {"mask_map": "map.csv"}),
    "a charset": ("chars.txt", "0\ta\n1\tb\n2\t<nul>\n", LINES, {"charset": "chars.txt", "layout": "fsns"}),
}


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(runners, "choose", lambda settings: WithoutBeam(settings, None))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def converts(source="in", **options):
    """Whether a dataset is written. It must then be sound, and an error must name a cause that is the input's."""
    shutil.rmtree("out", ignore_errors=True)
    try:
        convert(source, **options)
    except imgshard.ImgshardError as error:
        assert "Cannot convert" not in str(error)
        return False
    assert not imgshard.verify("out", allow_leaks=True).faults
    return True


def lay_out(kind):
    path, content, others, arguments = TEXTS[kind]
    for name, other in others.items():
        write(name, other)
    return write(path, content if isinstance(content, str) else json.dumps(content)), arguments


@pytest.mark.parametrize("kind", TEXTS)
def test_a_changed_text_file(kind):
    path, arguments = lay_out(kind)
    sound, chance = path.read_bytes(), random.Random(kind)
    assert converts(**arguments)
    changes = [with_other_word, *[with_other_value] * 3 * (path.suffix == ".json")]
    for _ in range(ROUNDS * len(changes) // 2):
        print(write(path, chance.choice(changes)(sound, chance)).read_bytes()[:2000])
        converts(**arguments)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.zip", bytes),
        ("a.tar", bytes),
        ("a.tgz", functools.partial(gzip.compress, mtime=0)),
        ("a.txz", lzma.compress),
    ],
)
def test_a_changed_archive_gives_no_other_picture(name, pack):
    sound, chance = archive("zip" if name == "a.zip" else "tar"), random.Random(name)
    assert converts(write(name, pack(sound)))
    for _ in range(ROUNDS):
        if name != "a.zip" and chance.random() < 0.6:
            write(name, pack(with_other_header(sound, chance)))
        else:
            write(name, with_other_bytes(pack(sound), chance))
        if converts(name):
            assert all((sample["image"] == pixels(0, 40, 80)).all() for sample in imgshard.open("out"))


def use_every_tool(arguments):
    shutil.rmtree("files", ignore_errors=True)
    for tool in (
        lambda: (str(imgshard.verify("out")), imgshard.info("out").counts),
        lambda: str(imgshard.inspect("out")),
        lambda: imgshard.preview("out"),
        lambda: imgshard.extract("out", "files"),
        lambda: list(imgshard.open("out")),
        lambda: convert("out", "again", overwrite=True),
        lambda: convert(**arguments),
        lambda: convert(**arguments, sync=True),
    ):
        with contextlib.suppress(imgshard.ImgshardError):
            tool()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("classes", {}),
        ("classes", {"layout": "tensor-example"}),
        ("a mask map", {"layout": "raw"}),
        ("a charset", {}),
        ("COCO", {}),
    ],
)
def test_a_changed_file_of_our_own(kind, options):
    arguments = {"source": "in"} | lay_out(kind)[1] | options
    convert(**arguments)
    Path("out").rename("sound")
    ours = sorted(str(path.relative_to("sound")) for path in Path("sound").rglob("*.json"))
    chance = random.Random(kind)
    for _ in range(ROUNDS // 2):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("sound", "out")
        path = Path("out", chance.choice([*ours, *["dataset.json"] * 2 * len(ours)]))
        print(path, write(path, with_other_value(path.read_bytes(), chance)).read_bytes())
        use_every_tool(arguments)
