"""Datasets as a source. TensorFlow reads both the source and the result."""

import json
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tensorflow as tf

import imgshard
from imgshard import cli
from imgshard.transforms import DecodeImages, ReadManifest, SerializeExamples, WriteDataset
from imgshard.transforms.sources.spool import Spool

import stores
from helpers import (
    ROOT,
    by_name,
    checksums,
    convert,
    encoded,
    examples,
    image_of,
    labels,
    manifest,
    picture,
    pixels,
    records,
    rejections,
    shards,
    write,
)


def rows(label, count=3, prefix="", **columns):
    return [{"image": picture(f"{prefix}{i}.png", i), "label": label(i), **columns} for i in range(count)]


def assert_survives(**options):
    """Convert the dataset `a` again, and see that every record and what describes them is the same."""
    convert("a", seed=5, **options)
    before, after = (json.loads(Path(out, "dataset.json").read_text()) for out in ("a", "out"))
    for split in before["splits"]:
        assert sorted(records("out", split)) == sorted(records("a", split))
    for key in ("layout", "features", "classes", "charset", "max_length", "image_format", "num_classes"):
        assert after[key] == before[key]


@pytest.mark.parametrize("layout", ["encoded", "raw", "tensor", "tensor-example", "fsns"])
def test_what_the_release_wrote_comes_through_byte_for_byte(layout):
    shutil.copytree(ROOT / "tests/golden/v1" / layout, "a")
    assert_survives()


@pytest.mark.parametrize(
    ("label", "options"),
    [
        (lambda i: float(i), {"label_type": "float"}),
        (lambda i: 10 * i - 1, {}),
        (lambda i: ["007", "3", "1.5"][i], {"classes": ["3", "unseen", "1.5", "007"], "label_offset": 2}),
        (lambda i: [0.5, i], {"layout": "tensor"}),
        (lambda i: ["b", "a"][i % 2 :], {"layout": "tensor-example"}),
        (lambda i: np.full((2, 40), i, "float16"), {"layout": "raw", "compression": "gzip"}),
        (str, {"channels": 1, "dtype": "uint16"}),
        (str, {"channels": 4, "dtype": "float32", "layout": "raw"}),
    ],
)
def test_every_type_of_label_and_of_pixel_stays(label, options):
    convert(rows(label), "a", **options)
    assert_survives()


def test_columns_masks_and_a_split_without_labels_stay():
    columns = {"big": 2**40, "whole": 3.0, "code": "007", "path2": "x.npy", "none": [], "blob": b"\xff\0" * 50}
    columns |= {"height": 12, "vector": np.arange(30.0), "text": " a ", "tags": ["x", ""]}
    table = rows(lambda i: ["cat", "dog", None][i], **columns)
    for i, row in enumerate(table):
        row |= {"mask": np.full((12, 16), 300 + i, "int32"), "split": ["train", "train", "test"][i]}
    convert(table, "a")
    assert_survives()


def test_a_record_with_none_of_the_labels_keeps_its_empty_list():
    write("rows.csv", f"path,a,b\n{picture('0.png')},0,0\n{picture('1.png')},1,1\n")
    convert("rows.csv", "a", label_column="a,b")
    convert("a")
    assert labels() == {"0.png": [], "1.png": [0, 1]}


def test_bands_and_an_orientation_that_was_ignored_stay():
    convert([{"image": np.full((4, 4, 13), i, "int16"), "label": i} for i in range(3)], "a", layout="tensor-example")
    assert_survives()
    exif = b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0"
    convert([write("turned.jpg", encoded(pixels(), "JPEG", exif=exif)).name], "a", exif="ignore", overwrite=True)
    assert_survives(overwrite=True)


def test_layouts_change_without_loss_and_without_copies_in_the_spool(monkeypatch):
    convert(manifest(3), "a")
    monkeypatch.setattr(Spool, "_start_pack", lambda spool: setattr(spool, "_pack", None))
    for source, out, layout in [("a", "b", "raw"), ("b", "c", "tensor-example"), ("c", "out", "encoded")]:
        convert(source, out, layout=layout)
    assert labels() == {"0.png": [0], "1.png": [1], "2.png": [2]}
    for i in range(3):
        np.testing.assert_array_equal(image_of(by_name()[f"{i}.png"]), pixels(i))


def test_resizing_and_splitting_give_what_they_give_from_files():
    options = {"size": "8x8", "fit": "pad", "split": "train=0.5,test=0.5"}
    convert(manifest(), "direct", **options)
    convert("in/manifest.csv", "a", layout="raw")
    convert("a", layout="encoded", **options)
    for split in ("train", "test"):
        assert sorted(records("out", split)) == sorted(records("direct", split))


def test_records_without_filenames_can_be_split():
    convert(manifest(40), "a", layout="tensor")
    assert min(convert("a", split="train=0.5,test=0.5").splits.values()) > 10


def test_classes_merge_by_name_and_the_first_ids_stay(capsys):
    write("first.txt", "1:owl\n3:unseen\n4:cat\n")
    convert(rows(["cat", "owl"].__getitem__, 2, "a", age=7), "a", classes="first.txt")
    convert(rows(["cat", "ant", "zebra"].__getitem__, 3, "b"), "b", label_offset=1, layout="raw", compression="gzip")
    assert cli.main(["convert", "a", "b", "out", "--runner", "DirectRunner", "--workers", "1"]) == 0
    assert imgshard.info("out").classes == ["background", "owl", "unused_2", "unseen", "cat", "ant", "zebra"]
    assert labels() == {"a0.png": [4], "a1.png": [1], "b0.png": [4], "b1.png": [5], "b2.png": [6]}
    assert by_name()["a0.png"]["age"] == [7]
    assert np.isnan(by_name()["b0.png"]["age"])

    before = checksums()
    assert convert(["a", Path("b")]).unchanged
    assert checksums() == before


def test_classes_that_are_given_renumber_by_name():
    convert(manifest(3), "a")
    convert("a", classes=["owl", "dog", "cat"])
    assert labels() == {"0.png": [2], "1.png": [1], "2.png": [0]}


def test_the_same_filenames_are_all_kept_with_a_warning(capsys):
    convert(manifest(3), "a")
    shutil.copytree("a", "b")
    assert convert(["a", "b"]).written == 6
    assert "twice" in capsys.readouterr().err


def test_labels_of_other_kinds_are_refused_with_a_way_out():
    convert(rows(["cat", "dog"].__getitem__, 2, "a"), "a")
    convert(rows(lambda i: 1 - i, 2, "b"), "b")
    convert(rows(lambda i: 0.5, 2, "c"), "c")
    convert(["a0.png"], "d")
    for other, way_out in [("b", "--classes"), ("c", "--label-column none"), ("d", "--label-column none")]:
        with pytest.raises(imgshard.UsageError, match=way_out):
            convert(["a", other])
    convert(["a", "b"], classes=["dog", "cat"])
    assert labels() == {"a0.png": [1], "a1.png": [0], "b0.png": [1], "b1.png": [0]}
    assert convert(["a", "c", "d"], "bare", label_column="none").written == 5


def test_text_lines_keep_their_ids_their_size_and_their_unpadded_width():
    write("charset.txt", "z\nb\na\n")
    lines = [{"image": picture("0.png"), "text": "ab"}]
    convert(lines, "a", layout="fsns", size="12x40", fit="pad", charset="charset.txt", max_length=4)
    assert_survives()
    convert([{"image": picture("1.png", height=24, width=20), "text": "ca"}], "b")
    convert(["a", "b"], "both", max_length=3)
    assert labels("both", key="image/class") == {"0.png": [3, 2, 0], "1.png": [4, 3, 0]}
    assert labels("both", key="image/orig_width") == {"0.png": [16], "1.png": [10]}
    convert("a", "plain", layout="encoded")
    assert labels("plain", key="text") == {"0.png": [b"ab"]}


def test_the_sound_records_of_damaged_shards_are_rescued_and_the_rest_reported():
    convert(manifest(12), "a", shards=3, shuffle=False)
    flipped, cut, missing = map(Path, shards("a"))
    originals = records("a")
    data = bytearray(flipped.read_bytes())
    data[len(originals[0]) + 16 + 3] ^= 1  # In the length of the second record.
    flipped.write_bytes(data)
    cut.write_bytes(cut.read_bytes()[: len(originals[4]) + 16])  # Between two records.
    missing.unlink()
    with pytest.raises(imgshard.TooManyRejected, match="8 of 12"):
        convert("a")
    assert sorted(records()) == sorted(originals[i] for i in (0, 2, 3, 4))
    assert rejections()[f"{flipped.name}, record 1"] == "damaged record"
    assert list(rejections().values()).count("lost record") == 7


def test_a_shard_of_another_dataset_is_not_read_with_these_classes():
    convert(manifest(3), "a")
    convert(manifest(4, ["ant", "bee"]), "b")
    shutil.copy(shards("b")[0], "a")
    with pytest.raises(imgshard.UsageError, match="may mean other classes"):
        convert("a")


def test_a_source_is_never_its_own_out():
    convert(manifest(3), "a")
    Path("link").symlink_to("a")
    before = checksums("a")
    for source in ("a", "link", "a/train*"):
        with pytest.raises(imgshard.UsageError, match="Name another folder as OUT"):
            convert(source, "a", overwrite=True)
    assert checksums("a") == before


def test_a_glob_that_the_shell_has_expanded_is_one_source(capsys):
    convert(manifest(4), "sets/a", shards=2)
    for out, words in [
        ("some", shards("sets/a")),
        ("all", sorted(map(str, Path("sets/a").iterdir()))),
        ("up", ["sets"]),
    ]:
        assert cli.main(["convert", *words, out, "--workers=1"]) == 0
        assert sorted(records(out)) == sorted(records("sets/a"))
    for stray in ("in", "in/manifest.csv"):
        assert cli.main(["convert", "sets/a", stray, "out"]) == 2
        assert f"{stray} is no dataset" in capsys.readouterr().err


def test_a_users_own_pipeline_reads_records():
    convert(manifest(3, ["owl", "cat"]), "a", classes=["owl", "cat"])
    with imgshard.local_pipeline(workers=1) as pipeline:
        pipeline | ReadManifest(imgshard.Records("a")) | DecodeImages() | SerializeExamples() | WriteDataset("out")
    assert sorted(records()) == sorted(records("a"))
    with pytest.raises(imgshard.UsageError, match=r"imgshard\.Records"):
        ReadManifest("a")


def test_worker_processes_read_records_in_a_bucket():
    convert(manifest(6, ending="jpg"), "a", shards=2)
    with stores.serving(stores.S3) as store:
        stores.upload(store, "a")
        convert("s3://bucket/a", workers=2)
    assert sorted(records()) == sorted(records("a"))


def coco(folder, names, first_id):
    """Two pictures. The first has a polygon with keypoints and a crowd, and the second has nothing."""
    images = [{"id": first_id + i, "file_name": picture(f"{folder}/{folder}{i}.jpg", i, 30, 41).name} for i in (0, 1)]
    common = {"image_id": first_id, "segmentation": [[3, 4, 20, 5, 9, 22]], "keypoints": [5.5, 7, 2, 0, 0, 0]}
    annotations = [
        {"id": 1, "category_id": 7, "bbox": [3.3, 4, 17, 18.1], "area": 101.7, "iscrowd": 0, **common},
        {"id": 2, "category_id": 2, "bbox": [0, 0, 41, 30], "area": 55.0, "iscrowd": 1, **common},
    ]
    categories = [{"id": id, "name": name, "keypoints": ["l", "r"]} for id, name in zip((7, 2), names, strict=True)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    return write(f"{folder}/instances.json", json.dumps(document))


def test_objects_come_through_unchanged_and_merge_by_name():
    convert(coco("one", ["cat", "owl"], 500), "a", object_masks=True)
    assert_survives()
    assert Path("out/label_map.pbtxt").read_text() == Path("a/label_map.pbtxt").read_text()

    convert(coco("two", ["ant", "cat"], 900), "b", object_masks=True)
    convert(["a", "b"], "both", size="60x82")
    merged = by_name("both")["two0.jpg"]
    assert merged["image/object/class/label"] == [8, 7]
    assert merged["image/source_id"] == [b"900"]
    assert merged["image/object/area"] == pytest.approx([4 * 101.7, 4 * 55])
    assert tf.io.decode_png(merged["image/object/mask"][0]).shape == (60, 82, 1)

    with pytest.raises(imgshard.UsageError, match="--label-column none"):
        convert("a", "plain", layout="encoded")
    convert("a", "plain", layout="encoded", label_column="none")
    assert not any("object" in key for key in examples("plain")[0])


def test_a_merge_has_the_most_channels_and_the_widest_type_among_its_sources():
    deep = pixels(1).astype(np.uint16) * 256 + 7
    convert({picture("grey.png", channels=1): 0}, "a", channels=1)
    convert([{"image": write("deep.png", bytes(imagecodecs.png_encode(deep))), "label": 0}], "b", dtype="uint16")
    convert(["a", "b"])
    found = {name: image_of(example, "uint16") for name, example in by_name().items()}
    np.testing.assert_array_equal(found["deep.png"], deep)
    np.testing.assert_array_equal(found["grey.png"], pixels(channels=1).repeat(3, 2) * np.uint16(257))


def test_a_merge_whose_widest_type_the_layout_cannot_hold_is_refused():
    convert(rows(int), "a")
    convert(rows(int, prefix="b"), "b", dtype="float32", layout="raw")
    with pytest.raises(imgshard.UsageError, match=r"float32.*--layout.*--dtype"):
        convert(["a", "b"])
    convert(["a", "b"], layout="raw")
    assert imgshard.info("out").features["image"].dtype == "float32"


def test_arrays_of_two_types_are_merged_only_into_a_stated_one():
    for name, dtype in (("a", "int16"), ("b", "float32")):
        np.save(f"{name}.npy", np.full((2, 3), 5, dtype))
        convert({f"{name}.npy": 0}, name, layout="raw")
    with pytest.raises(imgshard.UsageError, match="--dtype float32"):
        convert(["a", "b"])
    assert convert(["a", "b"], dtype="float32").written == 2


def test_a_merge_keeps_the_way_that_keypoints_flip():
    for name, flip in (("a", [1, 0, 2]), ("b", [0, 2, 1])):
        picture(f"{name}-yolo/images/train/{name}.png")
        write(f"{name}-yolo/labels/train/{name}.txt", "0 0.5 0.5 0.4 0.4 0.4 0.4 2 0.6 0.4 2 0.5 0.6 2\n")
        yaml = f"train: images/train\nnames: [owl]\nkpt_shape: [3, 3]\nflip_idx: {flip}\n"
        convert(write(f"{name}-yolo/data.yaml", yaml), name)
    convert("a")
    assert imgshard.info("out").schema.flip_idx == (1, 0, 2)
    with pytest.raises(imgshard.UsageError, match="flip their keypoints differently"):
        convert(["a", "b"], "both")


def test_a_precise_column_keeps_its_digits():
    convert(rows(int, latitude=47.3768866), "a")
    convert("a")
    assert imgshard.open("out")[0]["latitude"] == 47.3768866
