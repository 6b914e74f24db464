"""An error from `load` names the shard, on every path that records take."""

import os
from pathlib import Path

import pytest
import tensorflow as tf

import imgshard
from imgshard.reader import loading

from helpers import convert, loaded, pixels, shards


def flip_byte(path, place):
    content = bytearray(Path(path).read_bytes())
    content[place] ^= 0xFF
    Path(path).write_bytes(content)


@pytest.mark.parametrize(
    ("layout", "side", "options"),
    [
        ("encoded", 80, {}),
        ("encoded", 80, {"shuffle": True, "num_shards": 2, "shard_index": 1}),
        ("raw", 4, {}),
        ("raw", 4, {"shuffle": True, "batch_size": 400, "drop_remainder": True}),
        ("raw", 120, {"batch_size": 2}),
    ],
)
def test_load_names_the_damaged_shard(layout, side, options):
    convert([(pixels(i, side, side), i) for i in range(9)], layout=layout, shards=3)
    flip_byte(shards()[1], -6)
    with pytest.raises(tf.errors.OpError, match=r"train-00001-of-00003\.tfrecord is damaged.*imgshard verify"):
        list(imgshard.load("out", **options).map(lambda example: example["label"]))


@pytest.mark.parametrize("batch_size", [None, 2])
def test_files_too_large_to_check_on_opening_are_named_too(batch_size, monkeypatch):
    monkeypatch.setattr(loading, "_MOST_BYTES_COUNTED", 0)
    convert([(pixels(i), i) for i in range(6)], layout="raw", shards=3, shuffle=False)
    os.mkdir("bare")
    for shard in shards():
        os.rename(shard, shard.replace("out/", "bare/"))
    assert len(loaded("bare", batch_size=batch_size)) == 6 // (batch_size or 1)
    flip_byte(shards("bare")[2], -6)
    with pytest.raises(tf.errors.OpError, match=r"train-00002-of-00003\.tfrecord is damaged"):
        loaded("bare", batch_size=batch_size)
