"""An error from `load` names the shard, on every path that records take."""

import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import imgshard
from imgshard.reader.tf import loading

from helpers import convert, loaded, manifest, pixels, shards


def flip_byte(path, place):
    content = bytearray(Path(path).read_bytes())
    content[place] ^= 0xFF
    Path(path).write_bytes(content)


def test_a_small_dataset_is_checked_on_opening():
    convert(manifest(4), shards=2)
    flip_byte(shards()[1], -6)
    with pytest.raises(imgshard.DatasetError, match=r"train-00001-of-00002\.tfrecord, record 1"):
        imgshard.load("out")


@pytest.mark.parametrize(
    ("layout", "side", "options"),
    [
        ("encoded", 80, {"shuffle": True, "seed": 1, "num_shards": 2, "shard_index": 1}),
        ("raw", 4, {"shuffle": True, "seed": 1}),
        ("raw", 4, {"batch_size": 2, "drop_remainder": True}),
        ("raw", 120, {"batch_size": 2, "drop_remainder": True}),
    ],
)
def test_a_large_dataset_gives_the_same_records_and_names_a_damaged_shard(layout, side, options, monkeypatch):
    convert(manifest(9, height=side, width=side), layout=layout, shards=3)
    monkeypatch.setattr(loading, "_PARSE_RECORDS", 3)
    unguarded = imgshard.load("out", **options)
    monkeypatch.setattr(loading, "_MOST_BYTES_CHECKED", 0)
    guarded = imgshard.load("out", **options)
    assert guarded.element_spec == unguarded.element_spec
    np.testing.assert_equal(list(guarded.as_numpy_iterator()), list(unguarded.as_numpy_iterator()))

    flip_byte(shards()[1], -6)
    with pytest.raises(tf.errors.OpError, match=r"train-00001-of-00003\.tfrecord is damaged.*imgshard verify"):
        list(guarded.map(lambda example: example["label"]))


def test_files_too_large_to_check_on_opening_are_named_too(monkeypatch):
    monkeypatch.setattr(loading, "_MOST_BYTES_COUNTED", 0)
    convert([(pixels(i), i) for i in range(6)], layout="raw", shards=3, shuffle=False)
    os.mkdir("bare")
    for shard in shards():
        os.rename(shard, shard.replace("out/", "bare/"))
    assert len(loaded("bare", batch_size=2)) == 3
    flip_byte(shards("bare")[2], -6)
    with pytest.raises(tf.errors.OpError, match=r"train-00002-of-00003\.tfrecord is damaged"):
        loaded("bare", batch_size=2)
