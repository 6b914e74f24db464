"""Other tools' files that invite a wrong guess."""

import os
import shlex

import numpy as np
import pytest
import tensorflow as tf

import imgshard
from imgshard import cli

from helpers import convert, encoded, loaded, manifest, picture, pixels, shards, write, write_records


def tensor(array):
    return tf.io.serialize_tensor(array).numpy()


@pytest.mark.parametrize("dtype", ["float32", "uint16"])
def test_wide_grey_pixels_are_not_taken_for_channels(dtype):
    grey, rgba = pixels(channels=1).astype(dtype), np.dstack([pixels(), np.full((12, 16), 255, np.uint8)])
    for name, image in (("grey", grey), ("rgba", rgba)):
        write_records(name, [{"image": image.tobytes(), "height": 12, "width": 16}])
    with pytest.raises(imgshard.UsageError, match="--dtype"):
        imgshard.load("grey")
    np.testing.assert_array_equal(loaded("grey", dtype=dtype)[0]["image"], grey)
    np.testing.assert_array_equal(loaded("rgba")[0]["image"], rgba)


def test_a_list_of_names_that_the_records_contradict_is_not_used():
    write("set/labels.txt", "cat\ndog\n")
    rows = [{"image/class/label": id, "image/class/text": name} for id, name in ((1, b"cat"), (2, b"dog"), (2, b"dog"))]
    write_records("set/data", [row | {"image/encoded": encoded(pixels())} for row in rows])
    assert imgshard.inspect("set").class_counts == {"cat": 1, "dog": 2}
    assert imgshard.verify("set").ok


def test_datasets_with_other_classes_are_not_read_together():
    convert({picture("a.png"): "cat"}, "both/a")
    convert({"a.png": "ant"}, "both/b")
    with pytest.raises(imgshard.UsageError, match="number their classes differently"):
        imgshard.load("both")


def test_a_missing_shard_shows_through_a_glob_and_in_slims_names():
    convert(manifest(), shards=3)
    os.remove(shards()[1])
    with pytest.raises(imgshard.DatasetError, match=r"00001-of-00003\.tfrecord is missing"):
        imgshard.load("out/train*")
    write_records("slim/flowers_train_00000-of-00002.tfrecord", [{"image": encoded(pixels())}])
    assert "flowers_train_00001-of-00002.tfrecord is missing" in imgshard.verify("slim").faults[0]


def test_an_unusual_split_does_not_merge_the_others_and_hidden_labels_are_sound():
    write("set/label.labels.txt", "a\nb\n")
    for i, split in enumerate(("train", "test", "extra")):
        write_records(f"set/svhn-{split}.tfrecord-00000-of-00001", [{"image": encoded(pixels(i)), "label": i - 1}])
    assert (sorted(imgshard.inspect("set").splits), imgshard.verify("set").ok) == (["extra", "test", "train"], True)


def test_verify_names_a_colour_picture_after_the_sample_of_grey_ones():
    write_records("file", [{"image": encoded(pixels(0, 2, 2, 1))}] * 4096 + [{"image": encoded(pixels())}])
    assert "record 4096: its image has 3 channels" in imgshard.verify("file").faults[0]


def test_size_keeps_to_height_and_width():
    write_records("planes", [{"image": tensor(pixels()), "mask": tensor(pixels()[..., 0])}] * 2)
    (batch,) = loaded("planes", size=(3, 4), batch_size=2)
    np.testing.assert_array_equal(batch["mask"], [pixels()[2::4, 2::4, 0]] * 2)
    write_records("first", [{"image": pixels().tobytes(), "shape": [3, 12, 16]}])
    with pytest.raises(imgshard.UsageError, match="height x width x channels"):
        imgshard.load("first", size=(4, 4))


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"image": tensor(pixels()), "mask": tensor(pixels(channels=2))},
        lambda: {"image/encoded": encoded(pixels()), "image/height": 12.0, "image/width": b"16"},
    ],
    ids=["one-hot mask", "sizes that are no integers"],
)
def test_odd_features_stop_no_tool(make):
    write_records("file", [make()])
    assert (imgshard.preview("file").samples, imgshard.verify("file").ok) == (1, True)


def test_extracted_fsns_keeps_its_ids_and_size():
    ids = {"image/class": [40, 7, 133, 133], "image/unpadded_class": [40, 7], "image/text": b"hi"}
    write_records("file", [{"image/encoded": encoded(pixels()), **ids}])
    assert cli.main(shlex.split(imgshard.extract("file", "files").command)[1:]) == 0
    (example,) = loaded("OUT")
    np.testing.assert_equal((example["image"], example["label"]), (pixels(), [40, 7, 133, 133]))
