"""Files that other tools wrote, read with no schema typed."""

import itertools
import json
import os

import numpy as np
import pytest
import tensorflow as tf

import imgshard
from imgshard import cli

from helpers import LAYOUTS, convert, encoded, loaded, manifest, picture, pixels, shards, write, write_records

SIZES = [(12, 16), (20, 8), (6, 6)]


def sides(image, *names):
    return dict(zip(names, image.shape, strict=False))


def slim(image, label):
    keys = {"image/encoded": encoded(image), "image/format": b"png", "image/class/label": label}
    return keys | sides(image, "image/height", "image/width")


def fsns(image, label, **keys):
    ids = {"image/class": [label, 9, 9], "image/unpadded_class": [label], "image/text": b"x"}
    return ids | {"image/width": image.shape[1], "image/orig_width": image.shape[1]} | keys


RELATIVES = {
    "slim": slim,
    "imagenet": lambda im, n: slim(im, n) | {"image/class/synset": b"n01", "image/object/bbox/xmin": [0.1] * n},
    "tfds": lambda im, n: {"image": encoded(im), "label": n, "file_name": b"a"},
    "tutorial": lambda im, n: {"image_raw": encoded(im), "label": n} | sides(im, "height", "width", "depth"),
    "unusual key": lambda im, n: {"photo": encoded(im), "label": n},
    "bmp": lambda im, n: {"image": encoded(im, "BMP"), "label": n},
    "fsns png": lambda im, n: fsns(im, n, **{"image/encoded": encoded(im), "image/format": b"PNG"}),
    "fsns raw": lambda im, n: fsns(im, n, **{"image/encoded": im.tobytes(), "image/format": b"raw"}),
    "detection": lambda im, n: {"image/encoded": encoded(im), "image/object/class/label": [n] * (n + 1)},
    "shape list": lambda im, n: {"image": im.tobytes(), "shape": list(im.shape), "label": n},
    "depth": lambda im, n: {"image_raw": im.tobytes(), "label": n} | sides(im, "height", "width", "depth"),
    "channels": lambda im, n: {"img": im.tobytes(), "label": n} | sides(im, "height", "width", "channels"),
    "no channels": lambda im, n: {"img_raw": im.tobytes(), "label": n} | sides(im, "img_height", "img_width"),
    "no height": lambda im, n: {"image": im.tobytes(), "label": n, "width": im.shape[1], "depth": 3},
    "int list": lambda im, n: {"image": im.ravel().tolist(), "label": n} | sides(im, "rows", "cols", "depth"),
    "tensors": lambda im, n: {"image": tf.io.serialize_tensor(im).numpy(), "label": n},
}


def run_snippet(path, **hints):
    exec(imgshard.inspect(path, **hints).snippet, scope := {})
    return list(scope["dataset"].as_numpy_iterator())


@pytest.mark.parametrize("name", RELATIVES)
def test_a_relative_loads_inspects_verifies_and_extracts(name):
    images = [pixels(i, *size) for i, size in enumerate(SIZES)]
    compression = ["", "GZIP", "ZLIB"][list(RELATIVES).index(name) % 3]
    write_records(
        "files/data.bin", [RELATIVES[name](image, i) | {"other": 0.5} for i, image in enumerate(images)], compression
    )
    write("files/README", "words")
    dataset = imgshard.load("files")
    assert (len(dataset), dataset.element_spec["image"].shape.as_list()) == (3, [None, None, 3])
    for examples in (list(dataset.as_numpy_iterator()), run_snippet("files")):
        for i, example in enumerate(examples):
            np.testing.assert_array_equal(example["image"], images[i])
            assert (np.ravel(example["label"])[0], example["other"]) == (i, 0.5)
    assert loaded("files/*.bin", batch_size=3)[0]["image"].shape == (3, 20, 16, 3)
    report = imgshard.inspect("files")
    assert (report.records, report.splits["all"].sizes["height"]["max"]) == (3, 20)
    assert imgshard.verify("files", strict=True).ok
    imgshard.extract("files", "extracted")
    convert("extracted/manifest.jsonl", layout="raw", shuffle=False)
    np.testing.assert_equal([example["image"] for example in loaded()], images)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_our_layouts_are_recognised_without_their_dataset_json(layout):
    convert([picture("a.png")] if layout == "tensor" else {picture("a.png"): "a"}, layout=layout, size=(12, 16))
    os.rename(shards()[0], "alone")
    assert imgshard.inspect("alone").layout == layout
    (example,) = loaded("alone")
    np.testing.assert_array_equal(example["image"], pixels())
    assert layout == "tensor" or np.ravel(example["label"])[0] == 0


@pytest.mark.parametrize(
    ("layout", "source"),
    [*itertools.product(LAYOUTS[:-1], ["labels", "lists", "masks", "deep masks"]), ("fsns", "labels")],
)
def test_the_printed_snippet_gives_what_load_does(layout, source):
    rows = [{"path": picture(f"{i}.png", i, *size), "label": "ab"[i % 2]} for i, size in enumerate(SIZES * 2)]
    for i, row in enumerate(rows):
        if source == "lists":
            row["label"] = list(range(i + 1))
        elif "masks" in source:
            del row["label"]
            row["mask"] = (pixels(i, *SIZES[i % 3], 1) // 8).astype("uint16" if "deep" in source else "uint8")
    convert(rows, layout=layout, shards=5, compression="gzip")
    np.testing.assert_equal(run_snippet("out"), loaded())


def test_an_unknown_shape_is_asked_for_and_never_guessed(capsys):
    write_records("bare", [{"image": pixels().tobytes(), "label": 1}])
    assert cli.main(["inspect", "bare"]) == 2
    assert "--shape HxWxC and --dtype" in capsys.readouterr().err
    with pytest.raises(imgshard.UsageError, match="shape="):
        imgshard.load("bare")
    with pytest.raises(imgshard.UsageError, match="fit no shape"):
        imgshard.load("bare", shape=(5, 5, 3))
    np.testing.assert_array_equal(loaded("bare", shape=(12, 16, 3), dtype="float32")[0]["image"], pixels())
    assert cli.main(["verify", "bare", "--shape", "12x16x3"]) == 0


@pytest.mark.parametrize("names", [("height", "width", "depth"), ("height", "width")])
def test_pixels_wider_than_a_byte_need_their_dtype(names):
    image = pixels().astype("float32") / 255
    write_records("floats", [{"image": image.tobytes()} | sides(image, *names)])
    with pytest.raises(imgshard.UsageError, match="--dtype"):
        imgshard.load("floats")
    for keyword in ("dtype", "stored_dtype"):
        np.testing.assert_array_equal(loaded("floats", **{keyword: "float32"})[0]["image"], image)


def test_splits_come_from_file_names_and_may_differ_in_features():
    write_records("set/pets-train.tfrecord-00000-of-00001", [RELATIVES["tfds"](pixels(), 1)] * 2)
    write_records("set/pets-test.tfrecord-00000-of-00001", [{"image": encoded(pixels(1))}])
    write("set/label.labels.txt", "cat\ndog\n")
    assert (len(loaded("set", "train")), loaded("set", "test")[0].keys()) == (2, {"image"})
    write("set/dataset_info.json", json.dumps({"splits": [{"name": "train", "shardLengths": ["3"]}]}))
    for read in (imgshard.open, imgshard.load):
        with pytest.raises(imgshard.DatasetError, match=r"has 2 records, but dataset_info\.json lists 3"):
            read("set", "train")
    assert imgshard.inspect("set").splits["train"].class_counts == {"dog": 2}
    assert "has 2 records, but dataset_info.json lists 3" in imgshard.verify("set").faults[0]


def test_the_real_files(data, capsys):
    detection = data / "tfrecords/detection_raccoon_test.record"
    for path, count in ((detection, 40), (data / "tfrecords/tfrecorder_validation.tfrecord.gz", 2)):
        assert cli.main(["inspect", str(path), "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["records"] == count
        assert imgshard.verify(path).ok
        for example in loaded(path):
            height, width = (example.get(f"image/{side}", example.get(f"image_{side}")) for side in ("height", "width"))
            assert example["image"].shape == (height, width, 3)
    assert imgshard.preview(detection).samples == 40


@pytest.mark.parametrize("command", [["inspect"], ["verify"], ["preview"], ["extract"]])
@pytest.mark.parametrize("path", ["out", "out/train*"])
def test_an_unfinished_dataset_is_not_taken_for_a_foreign_one(command, path, capsys):
    convert(manifest())
    os.remove("out/dataset.json")
    assert cli.main([*command, path, *["files"] * (command == ["extract"])]) == 1
    assert "unfinished" in capsys.readouterr().err
