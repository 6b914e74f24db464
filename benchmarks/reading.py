"""`load` against the best of several hand-written tf.data pipelines, and the three ways to store pixels."""

import glob
import itertools
import shutil
import statistics
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import tensorflow as tf

import imgshard

import workloads
from measuring import OUT, checked, convert, header, row

AUTO, BATCH = tf.data.AUTOTUNE, 32
TEXT, NUMBER = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)
SPECS = {
    "encoded": {"image/encoded": TEXT, "image/class/label": NUMBER},
    "raw": {"image": TEXT, "label": NUMBER},
    "tensor-example": {"image": TEXT, "label": TEXT},
    "fsns": {"image/encoded": TEXT, "image/class": tf.io.FixedLenFeature([37], tf.int64)},
}


def seconds_to_read(batches: Any, rows: int) -> float:
    """One pass inside TensorFlow, as in `Model.fit`, so that Python's loop is not what is measured."""
    count = tf.function(lambda: batches.reduce(0, lambda total, batch: total + tf.shape(tf.nest.flatten(batch)[0])[0]))
    count = count.get_concrete_function()
    start = time.perf_counter()
    if (found := int(count())) != rows:
        sys.exit(f"Read {found} records of {rows}.")
    return time.perf_counter() - start


def one_by_one(layout: str, side: int) -> Callable[[Any], Any]:
    shape = (side, side, 3)

    def parse(record: Any) -> Any:
        if layout == "tensor":
            joined = tf.ensure_shape(tf.io.parse_tensor(record, tf.uint8), (side + 1, side, 3))
            return joined[:side], tf.bitcast(tf.reshape(joined[side], [-1])[:8], tf.int64)
        parsed = tf.io.parse_single_example(record, SPECS[layout])
        image, label = (parsed[key] for key in SPECS[layout])
        if layout == "raw":
            return tf.reshape(tf.io.decode_raw(image, tf.uint8), shape), label
        if layout == "tensor-example":
            image, label = tf.io.parse_tensor(image, tf.uint8), tf.io.parse_tensor(label, tf.int64)
            return tf.ensure_shape(image, shape), tf.ensure_shape(label, ())
        return tf.ensure_shape(tf.io.decode_jpeg(image, 3, dct_method="INTEGER_ACCURATE"), shape), label

    return parse


def in_batches(layout: str, side: int) -> Callable[[Any], Any]:
    size, extra_row = side * side * 3, side * 3

    def parse(records: Any) -> Any:
        if layout == "tensor":
            image, label = (
                tf.strings.substr(records, -size - extra_row, size),
                tf.strings.substr(records, -extra_row, 8),
            )
        else:
            parsed = tf.io.parse_example(records, SPECS[layout])
            image, label = parsed["image"], parsed["label"]
        if layout == "tensor-example":
            image, label = tf.strings.substr(image, -size, size), tf.strings.substr(label, -8, 8)
        label = label if layout == "raw" else tf.io.decode_raw(label, tf.int64)[:, 0]
        return tf.reshape(tf.io.decode_raw(image, tf.uint8), (-1, side, side, 3)), label

    return parse


def by_hand(layout: str, side: int) -> dict[str, Any]:
    files, pipelines = sorted(glob.glob(f"{OUT}/train*")), {}
    for calls, reads, buffer in itertools.product((None, AUTO), (None, AUTO), (None, 1 << 22)):
        if reads and buffer:
            continue
        records = tf.data.TFRecordDataset(files, buffer_size=buffer, num_parallel_reads=reads)
        tuning = ", parallel map" * bool(calls) + ", parallel reads" * bool(reads) + ", 4 MB buffer" * bool(buffer)
        pipelines[f"one by one{tuning}"] = records.map(one_by_one(layout, side), calls).batch(BATCH).prefetch(AUTO)
        if layout not in ("encoded", "fsns"):
            pipelines[f"in batches{tuning}"] = records.batch(BATCH).map(in_batches(layout, side), calls).prefetch(AUTO)
    return pipelines


def medians(pipelines: dict[str, Any], rows: int, runs: int) -> dict[str, float]:
    """Records a second."""
    rounds = [{name: seconds_to_read(each, rows) for name, each in pipelines.items()} for _ in range(runs)]
    return {name: rows / statistics.median(each[name] for each in rounds) for name in pipelines}


def main(settings: Namespace) -> None:
    header(["Size", "Layout", "Bytes a record", "`load`", "Best by hand", "Ratio", "Against `map(parse_tensor)`"])
    for side, rows, make in ((28, 100_000, workloads.small), (224, 4_000, workloads.imagenet)):
        if settings.only not in f"{side}x{side}":
            continue
        for layout in ("tensor", "tensor-example", "raw", "encoded", "fsns"):
            checked(convert(make(rows), "--size", f"{side}x{side}", "--layout", layout), rows)
            if layout == "tensor":
                bare = _bare_tensors(side)
            hand = by_hand(layout, side)
            trial = medians(hand, rows, 1)
            # The finalists run again, or the luckiest of many runs would pass for the best pipeline.
            finalists = {name: hand[name] for name in sorted(trial, key=trial.get)[-3:]}
            ours = imgshard.load(OUT, batch_size=BATCH, as_supervised=True)
            rates = medians(finalists | bare | {"load": ours}, rows, 2 * settings.runs + 1)
            best, load = max(rates[name] for name in finalists), rates["load"]
            size = imgshard.info(OUT).splits["train"].bytes / rows
            figures = (f"{number:,.0f}" for number in (size, load, best))
            against_bare = f"{load / max(rates[name] for name in bare):.2f}x"
            row(f"{side}x{side}", f"`{layout}`", *figures, f"**{load / best:.2f}x**", against_bare)


def _bare_tensors(side: int) -> dict[str, Any]:
    """The tensor shards in OUT, kept aside and read with nothing but `parse_tensor`."""
    aside = OUT.with_name("bare")
    shutil.rmtree(aside, ignore_errors=True)
    records = tf.data.TFRecordDataset(sorted(map(str, shutil.copytree(OUT, aside).glob("train*"))))

    def parse(record: Any) -> Any:
        return tf.ensure_shape(tf.io.parse_tensor(record, tf.uint8), (side + 1, side, 3))

    return {f"bare {calls}": records.map(parse, calls).batch(BATCH).prefetch(AUTO) for calls in (None, AUTO)}
