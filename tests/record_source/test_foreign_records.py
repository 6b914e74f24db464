"""Other tools' TFRecords as a source. TensorFlow writes them, and reads the result."""

import numpy as np
import pytest

import imgshard

from helpers import (
    by_name,
    convert,
    encoded,
    examples,
    image_of,
    labels,
    manifest,
    pixels,
    rejections,
    write,
    write_records,
)

CORNERS = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]


def slim(i, id, name):
    file = encoded(pixels(i), "JPEG")
    label = {"image/class/label": id, "image/class/text": name}
    return {"image/encoded": file, "image/height": 12, "image/filename": b"%d.jpg" % i, "note": b"ok", **label}


def with_box(id, corners=(0.25, 0.125, 0.5, 1.0)):
    box = {key: [side] for key, side in zip(CORNERS, corners, strict=True)}
    return {"image/encoded": encoded(pixels(id), "JPEG"), "image/object/class/label": [id], **box}


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_files_ids_and_splits_stay(compression):
    train = [slim(0, 3, b"crane"), slim(1, 1, b"owl")]
    write_records("theirs/train-00000-of-00001", train, compression)
    write_records("theirs/validation-00000-of-00001", [slim(2, 4, b"crane")], compression)
    convert("theirs", "theirs/out")
    assert imgshard.info("theirs/out").classes == ["background", "owl", "unused_2", "crane", "crane (4)"]
    assert labels("theirs/out", "train") == {"0.jpg": [3], "1.jpg": [1]}
    assert labels("theirs/out", "validation") == {"2.jpg": [4]}
    assert by_name("theirs/out")["0.jpg"]["image/encoded"] == [train[0]["image/encoded"]]
    assert list(imgshard.info("theirs/out").features) == ["image", "label", "note"]
    assert convert("theirs", "theirs/out").unchanged


def test_a_late_value_that_is_no_text_keeps_its_bytes():
    write_records("a.tfrecord", [slim(i, 0, b"a") | {"note": b"\xff" if i == 19 else b"ok"} for i in range(20)])
    convert("a.tfrecord")
    assert by_name()["19.jpg"]["note"] == [b"\xff"]


def test_raw_pixels_need_their_shape_and_a_label_its_key():
    grey = [pixels(i, channels=1) for i in range(3)]
    write_records("digits.tfrecord", [{"image_raw": grey[i].tobytes(), "digit": 5 + i} for i in range(3)])
    with pytest.raises(imgshard.UsageError, match="--shape"):
        convert("digits.tfrecord")
    convert("digits.tfrecord", shape=(12, 16, 1), label_key="digit", layout="encoded")
    for example in examples():
        np.testing.assert_array_equal(image_of(example), grey[example["image/class/label"][0] - 5])
    with pytest.raises(imgshard.UsageError, match="SOURCE holds none"):
        convert(manifest(), "other", label_key="digit")


def test_a_label_or_a_split_that_is_overlooked_is_named_with_its_option(capsys):
    pairs = enumerate([b"train", b"test"])
    write_records("a.tfrecord", [{"image": encoded(pixels()), "digit": i, "part": split} for i, split in pairs])
    with pytest.raises(imgshard.UsageError, match="--split-column part"):
        convert("a.tfrecord")
    assert convert("a.tfrecord", split_column="none", dry_run=True).splits == {"train": 2}
    assert "--label-key" in capsys.readouterr().err
    assert convert("a.tfrecord", label_key="digit", split_column="part").splits == {"test": 1, "train": 1}


def test_a_list_beside_the_shards_names_the_classes_and_minus_one_is_no_label():
    write_records("set/set-train.tfrecord-00000-of-00001", [{"image": encoded(pixels()), "label": 1}])
    write_records("set/set-test.tfrecord-00000-of-00001", [{"image": encoded(pixels()), "label": -1}])
    write("set/label.labels.txt", "zebra\nant\n")
    convert("set")
    assert examples("out", "train")[0]["image/class/text"] == [b"ant"]
    assert "image/class/label" not in examples("out", "test")[0]


def test_real_detection_records_keep_their_boxes(data):
    source = data / "tfrecords/detection_raccoon_test.record"
    write("theirs/test.tfrecord", source.read_bytes())
    convert(source)
    ours = by_name()
    for name, theirs in by_name("theirs").items():
        for key in (*CORNERS, "image/object/class/label", "image/object/class/text"):
            assert ours[name][key] == theirs[key]


def test_a_label_map_names_objects_and_boxes_in_pixels_are_refused():
    write_records("a/train.record", [with_box(3)])
    write("a/label_map.pbtxt", "item { id: 3 name: 'owl' } item { id: 5 name: 'cat' }")
    convert("a")
    assert examples()[0]["image/object/class/text"] == [b"owl"]

    write_records("b/train.record", [with_box(2, (4.0, 3.0, 8.0, 12.0))])
    with pytest.raises(imgshard.UsageError, match="--box-format"):
        convert("b", "pixels")
    convert("b", "pixels", box_format="xyxy")
    assert [examples("pixels")[0][key] for key in CORNERS] == [[0.25], [0.25], [0.5], [1.0]]
    assert examples("pixels")[0]["image/object/class/label"] == [2]


def test_text_lines_keep_the_ids_that_their_records_show():
    line = {"image/encoded": encoded(pixels()), "image/format": b"png", "image/width": 16, "image/orig_width": 8}
    spelling = {"image/text": b"ba", "image/unpadded_class": [1, 2], "image/class": [1, 2, 0, 0]}
    write_records("lines.tfrecord", [line | spelling])
    convert("lines.tfrecord")
    assert examples()[0].items() >= {"image/class": [1, 2, 0, 0], "image/orig_width": [8], "image/width": [16]}.items()


def test_an_id_with_two_names_is_refused_until_names_or_ids_are_chosen():
    write_records("a.tfrecord", [slim(0, 1, b"owl"), slim(1, 1, b"cat")])
    with pytest.raises(imgshard.UsageError, match="--label-key image/class/text"):
        convert("a.tfrecord")
    assert convert("a.tfrecord", "names", label_key="image/class/text").classes == ["cat", "owl"]
    convert("a.tfrecord", label_type="int")
    assert labels() == {"0.jpg": [1], "1.jpg": [1]}


def test_two_keys_that_could_be_the_image_are_refused():
    write_records("a.tfrecord", [{"left": encoded(pixels(0)), "right": encoded(pixels(1))}])
    with pytest.raises(imgshard.UsageError, match="--image-key"):
        convert("a.tfrecord")
    convert("a.tfrecord", image_key="right")
    np.testing.assert_array_equal(image_of(examples()[0]), pixels(1))


def test_boxes_are_not_lost_to_one_record_whose_corners_differ_in_number():
    write_records("a.tfrecord", [with_box(1), with_box(2) | {CORNERS[0]: [0.1, 0.2]}])
    assert convert("a.tfrecord").reasons == {"malformed record": 1}
    assert examples()[0][CORNERS[0]] == [0.25]


def test_other_lists_about_the_objects_stay_in_step_with_the_boxes():
    view = {"image/object/view": [b"left"]}
    write_records("a.tfrecord", [with_box(i) | view for i in range(1, 9)] + [with_box(9, (0.5, 0.1, 0.5, 0.9)) | view])
    with pytest.raises(imgshard.UsageError, match="cannot follow --fit crop"):
        convert("a.tfrecord", size=8, fit="crop")
    convert("a.tfrecord", size=8, fit="pad")
    assert list(rejections().values()) == ["box with no area"]
