"""The main job on real files, judged by TensorFlow's own reader and feature specs typed here."""

import csv

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from helpers import loaded, psnr, run, shards

TEXT, NUMBER = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)


@pytest.fixture
def rows(data):
    with open(data / "imagenet/manifest.csv") as file:
        return {row["path"]: row["label"] for row in csv.DictReader(file)}


def parsed(data, spec, *options):
    assert run("convert", data / "imagenet/manifest.csv", "out", *options).returncode == 0
    return tf.data.TFRecordDataset(shards()).map(lambda r: tf.io.parse_single_example(r, spec)).as_numpy_iterator()


def test_encoded_keeps_every_picture_and_label(data, rows):
    spec = dict.fromkeys(["image/encoded", "image/format", "image/class/text", "image/filename"], TEXT)
    spec |= dict.fromkeys(["image/height", "image/width", "image/channels", "image/class/label"], NUMBER)
    classes, seen = sorted(set(rows.values())), []
    for example in parsed(data, spec):
        seen.append(name := example["image/filename"].decode())
        source = Image.open(data / "imagenet" / name)
        image = tf.io.decode_jpeg(example["image/encoded"], dct_method="INTEGER_ACCURATE").numpy()
        assert image.shape == (example["image/height"], example["image/width"], example["image/channels"])
        assert example["image/class/text"].decode() == rows[name] == classes[example["image/class/label"]]
        assert example["image/format"] == b"jpg"
        if source.mode == "RGB" and source.getexif().get(0x112, 1) < 2:
            file = (data / "imagenet" / name).read_bytes()
            np.testing.assert_array_equal(image, tf.io.decode_jpeg(file, dct_method="INTEGER_ACCURATE"))
            assert len(example["image/encoded"]) <= len(file)
        else:
            assert psnr(image, np.asarray(ImageOps.exif_transpose(source).convert("RGB"))) > 35
    assert sorted(seen) == sorted(rows)
    assert [example["filename"].decode() for example in loaded(size=(8, 8))] == seen


@pytest.mark.parametrize("side", [None, 256, 64])
def test_raw_pixels_are_pillows(data, rows, side):
    spec = {"image": TEXT, "filename": TEXT, "label": NUMBER, "img_shape": tf.io.FixedLenFeature([3], tf.int64)}
    classes, seen = sorted(set(rows.values())), []
    for example in parsed(data, spec, "--layout", "raw", *(["--resize", side] if side else [])):
        seen.append(name := example["filename"].decode())
        image = np.frombuffer(example["image"], np.uint8).reshape(example["img_shape"])
        source = ImageOps.exif_transpose(Image.open(data / "imagenet" / name)).convert("RGB")
        assert classes[example["label"]] == rows[name]
        if side:
            size = [int(length * side / min(source.size)) for length in source.size]
            assert psnr(image, np.asarray(source.resize(size, Image.LANCZOS))) >= 40, name
        else:
            np.testing.assert_array_equal(image, source)
    assert sorted(seen) == sorted(rows)
