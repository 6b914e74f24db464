"""Seeded damage to framing and to Examples. Whatever the bytes, each tool gives a result or one of our own errors."""

import contextlib
import gzip
import json
import os
import random
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import imgshard

from helpers import encoded, pixels, write, write_records

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))

IMAGE = pixels(0, 4, 6)
PNG, JPEG, GREY = encoded(IMAGE), encoded(IMAGE, "JPEG"), encoded(IMAGE[..., :1])
TENSORS = [tf.io.serialize_tensor(array).numpy() for array in (IMAGE, np.float32(1), np.zeros((0, 3)), np.arange(3))]
SOUND_ROWS = [
    {"image/encoded": JPEG, "image/class/label": 1, "image/class/text": b"cat", "image/filename": b"a.jpg"},
    {"image/encoded": PNG, "image/segmentation/class/encoded": GREY},
    {"image/encoded": PNG, "image/class": [1, 9], "image/unpadded_class": [1], "image/text": b"x"},
    {"image/encoded": PNG} | {f"image/object/bbox/{side}": [0.5] for side in ("xmin", "ymin", "xmax", "ymax")},
    {"image/encoded": [PNG, PNG], "label": 0.5},
    {"image": IMAGE.tobytes(), "height": 4, "width": 6, "depth": 3, "label": 0, "mask": bytes(24)},
    {"image": IMAGE.ravel().tolist(), "shape": [4, 6, 3]},
    {"image": TENSORS[0], "label": TENSORS[3], "mask": TENSORS[0]},
]
KEYS = [*sorted({key for row in SOUND_ROWS for key in row}), "", "filename", "path", "image/object/class/label"]
VALUES = [b"", b"\xff\0", b"cat", PNG, PNG[:20], JPEG, GREY, *TENSORS, 0, -1, 3, 2**62, 0.5, float("nan"), 1e30]


def use_every_tool(path):
    """Return the verdict, if there is one. Any error but ours fails the test."""
    shutil.rmtree("files", ignore_errors=True)
    verdict = None
    for tool in (imgshard.inspect, imgshard.preview, lambda path: imgshard.extract(path, "files"), imgshard.verify):
        verdict = None
        with contextlib.suppress(imgshard.ImgshardError):
            verdict = tool(path)
            json.dumps([verdict.to_json(), str(verdict)])
    return verdict


def damaged(data, chance):
    """Return `data` with a few bytes changed, zeroed, added or taken out, or with its end cut off."""
    start = chance.randrange(len(data))
    end = start + chance.choice([1, 1, 4, 40])
    news = [chance.randbytes(end - start), bytes(end - start), b"", data[start:end] * 2]
    return chance.choice([data[:start], *(data[:start] + new + data[end:] for new in news)])


def read_by_tensorflow(path, compression):
    """Return the records of a file, or None if TensorFlow finds it damaged."""
    try:
        return list(tf.compat.v1.io.tf_record_iterator(path, tf.io.TFRecordOptions(compression)))
    except tf.errors.DataLossError:
        return None


@pytest.mark.parametrize(("compression", "compress"), [("", bytes), ("GZIP", gzip.compress), ("ZLIB", zlib.compress)])
def test_damaged_framing_is_never_called_sound(compression, compress):
    write_records("sound", [{"image": encoded(pixels(seed, 2, 2))} for seed in range(3)])
    sound, chance = Path("sound").read_bytes(), random.Random(compression)
    for _ in range(ROUNDS):
        write("file", chance.choice([compress(damaged(sound, chance)), damaged(compress(sound), chance)]))
        verdict = use_every_tool("file")
        if verdict and verdict.ok:
            assert len(read_by_tensorflow("file", compression)) == verdict.records


def sequence_example(row):
    example = tf.train.SequenceExample()
    for key, value in row.items():
        for step in value if isinstance(value, list) else [value]:
            kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(step)]
            getattr(example.feature_lists.feature_list[key].feature.add(), kind).value.append(step)
    return example.SerializeToString()


def test_damaged_examples_give_a_result_or_our_error():
    write_records("sound", [*SOUND_ROWS, sequence_example(SOUND_ROWS[4]), TENSORS[0]])
    records, chance = read_by_tensorflow("sound", ""), random.Random(0)
    for _ in range(ROUNDS * 2):
        record = chance.choice(records)
        write_records("file", [damaged(record, chance), *[record] * chance.randrange(3)])
        use_every_tool("file")


def odd_row(row, chance):
    """Return `row` with some keys given values of any kind and number."""
    keys = chance.sample([*row, *row, *chance.sample(KEYS, 2)], chance.randint(1, 2))
    return row | {key: [chance.choice(VALUES)] * chance.choice([0, 1, 1, 1, 2]) for key in keys}


def test_examples_with_odd_values_give_a_result_or_our_error():
    chance = random.Random(0)
    for _ in range(ROUNDS * 3):
        row = chance.choice(SOUND_ROWS)
        rows = [odd_row(row, chance), *chance.choice([[], [], [row, row], [odd_row(row, chance)]])]
        if chance.random() < 0.15:
            rows[0] = sequence_example(rows[0])
        write_records("file", chance.sample(rows, len(rows)))
        use_every_tool("file")
