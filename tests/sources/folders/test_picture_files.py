"""Pictures whose names do not say that they are."""

import io
import shutil
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

from imgshard.transforms import ReadManifest
from imgshard.transforms.sources.pictures import READABLE, picture_format
from imgshard.transforms.storage import Stores

from helpers import by_name, convert, encoded, labels, picture, pixels, rejections, write

DICOM = bytes(128) + b"DICM" + bytes(100)
YOLO = "0 0.5 0.5 0.2 0.2\n"


def tiff(**settings):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels(), photometric="rgb", **settings)
    return file.getvalue()


def format_of(content, name="file"):
    write(f"in/{name}", content)
    return picture_format(Stores(), "in", name)


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *((format, "RGB") for format in ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "QOI")),
        *((format, mode) for format in ("PPM", "TGA", "PCX") for mode in ("1", "L", "RGB")),
        ("PPM", "F"),
        ("TGA", "P"),
        ("ICO", "RGBA"),
    ],
)
def test_what_pillow_writes_is_known_by_its_bytes(format, mode):
    file = io.BytesIO()
    Image.fromarray(pixels(0, 32, 32)).convert(mode).save(file, format)
    assert format_of(file.getvalue()) == READABLE


@pytest.mark.parametrize(
    "content",
    [
        tiff(bigtiff=True),
        b"8BPS" + struct.pack(">H6xHIIHH", 1, 3, 1, 1, 8, 3),
        b"P1\n# A comment\n2 1\n0 1\n",
        b"P2 2 1 255 0 9",
    ],
    ids=["BigTIFF", "PSD", "PBM", "PGM"],
)
def test_other_headers_are_known(content):
    assert format_of(content) == READABLE


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"BMW cars, photographed in spring\n",
        b"P1 is the first patient\n",
        b"P1 10 20\nP2 30 40\n",
        b"P4 10 20\nP5 30 40\n",
        b"\n\n# Notes\n",
        b"#!/bin/sh\n",
        b"%PDF-1.7\n",
        b"\0\0\0\x18ftypmp42",
        b"\0\0\1\0ftypisom",
        b"RIFF\0\0\0\0AVI ",
        bytes(2000),
    ],
    ids=lambda content: repr(content[:12]),
)
def test_clutter_is_no_picture(content):
    assert format_of(content) is None


def test_random_bytes_are_no_picture():
    draw = np.random.default_rng(0)
    assert {picture_format(Stores(), "", "file", lambda _: draw.bytes(1024)) for _ in range(2000)} == {None}


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("IM0001", DICOM, "DICOM"),
        ("a.dcm", b"\x08\0\5\0", "DICOM"),
        ("a.dcm", encoded(pixels()), READABLE),
        ("a.NEF", tiff(), "camera raw"),
        ("a", tiff(extratags=[(50706, "B", 4, (1, 4, 0, 0), True)]), "camera raw"),
        ("a", b"\xff\x0a\xfa\x1f", "JPEG XL"),
        ("a", struct.pack("<i", 20000630), "OpenEXR"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(name, content, format):
    assert format_of(content, name) == format


def test_pictures_and_annotations_are_not_opened():
    for name in ("a.JPG", "a.txt", "a.xml", "a.json"):
        picture_format(Stores(), "", name, pytest.fail)
    with pytest.raises(pytest.fail.Exception):
        picture_format(Stores(), "", "a.frame", pytest.fail)


@pytest.mark.parametrize("source", ["in", "in/*/*", "in.tar.gz", "zips/*.zip"])
def test_they_are_converted_or_rejected_wherever_they_lie(source):
    write("in/cat/a", encoded(pixels(), "PPM"))
    write("in/dog/a.frame", encoded(pixels(), "QOI"))
    write("in/owl/IM0001", DICOM)
    shutil.make_archive("in", "gztar", "in")
    for name in ("cat", "dog", "owl"):
        shutil.make_archive(f"zips/{name}", "zip", f"in/{name}")
    found = ReadManifest(source).manifest
    assert found.targets["label"].classes == ("cat", "dog", "owl")
    rejected = {sample.filename: sample.rejection for sample in found.trial_samples()}
    assert rejected == {"cat/a": None, "dog/a.frame": None}
    assert found.problems == {"format not read": 1}


def test_webdataset_shards():
    for key, content in {"1": encoded(pixels()), "2.img": encoded(pixels(), "PPM"), "3.dcm": DICOM}.items():
        write(f"shard/{key}", content)
        write(f"shard/{key[0]}.cls", "7")
    convert(shutil.make_archive("shard", "tar", "shard"))
    assert labels() == {"1": [7], "2.img": [7]}
    assert rejections() == {"3.dcm": "format not read"}


@pytest.mark.parametrize("source", ["in", "in/data.yaml"])
def test_beside_yolo_labels(source):
    picture("in/images/train/1")
    picture("in/images/train/2.frame")
    picture("in/images/train/3.png")
    write("in/images/train/3.nef", tiff())
    for number in "123":
        write(f"in/labels/train/{number}.txt", YOLO)
    write("in/data.yaml", "names: [cat]\n" + "train: images/train\n" * source.endswith("yaml"))
    convert(source)
    assert labels(key="image/object/class/label") == {f"images/train/{name}": [1] for name in ("1", "2.frame", "3.png")}
    assert rejections() == {"images/train/3.nef": "format not read"}


def test_masks_are_paired():
    for image, mask in (("a", "a.png"), ("b.frame", "b")):
        picture(f"in/images/{image}")
        write(f"in/masks/{mask}", encoded(np.eye(12, 16, dtype=np.uint8)))
    write("in/images/c.dcm", DICOM)
    write("in/masks/c.png", encoded(np.eye(12, 16, dtype=np.uint8)))
    convert("in")
    assert sorted(by_name()) == ["images/a", "images/b.frame"]
    assert rejections() == {"images/c.dcm": "format not read"}
