"""`load` against the best of several hand-written tf.data pipelines, and the three ways to store pixels."""

import glob
import itertools
import random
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


def timer(batches: Any, rows: int) -> Callable[[], float]:
    """The seconds of one pass inside TensorFlow, as in `Model.fit`, so that Python's loop is not what is measured."""
    count = tf.function(lambda: batches.reduce(0, lambda total, batch: total + tf.shape(tf.nest.flatten(batch)[0])[0]))
    count = count.get_concrete_function()

    def seconds() -> float:
        start = time.perf_counter()
        if (found := int(count())) != rows:
            sys.exit(f"Read {found} records of {rows}.")
        return time.perf_counter() - start

    return seconds


def decoder(side: int) -> Callable[[Any], Any]:
    return lambda data: tf.ensure_shape(tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE"), (side, side, 3))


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
        return decoder(side)(image), label

    return parse


def in_batches(layout: str, side: int) -> Callable[[Any], Any]:
    size, extra_row = side * side * 3, side * 3

    def parse(records: Any) -> Any:
        if layout == "tensor":
            image = tf.strings.substr(records, -size - extra_row, size)
            label = tf.strings.substr(records, -extra_row, 8)
        else:
            parsed = tf.io.parse_example(records, SPECS[layout])
            image, label = (parsed[key] for key in SPECS[layout])
        if layout in ("encoded", "fsns"):
            return tf.map_fn(decoder(side), image, parallel_iterations=1, fn_output_signature=tf.uint8), label
        if layout == "tensor-example":
            image, label = tf.strings.substr(image, -size, size), tf.strings.substr(label, -8, 8)
        label = label if layout == "raw" else tf.io.decode_raw(label, tf.int64)[:, 0]
        return tf.reshape(tf.io.decode_raw(image, tf.uint8), (-1, side, side, 3)), label

    return parse


def by_hand(layout: str, side: int) -> dict[str, Any]:
    """One by one, a batch at a time or several; with three settings of the map, and three ways to read the files."""
    files, pipelines = sorted(glob.glob(f"{OUT}/train*")), {}
    for calls, reading in itertools.product((None, AUTO, 8), ({}, {"buffer_size": 0}, {"num_parallel_reads": AUTO})):
        records, name = tf.data.TFRecordDataset(files, **reading), f"{calls} {reading}"
        pipelines[f"one by one {name}"] = records.map(one_by_one(layout, side), calls).batch(BATCH).prefetch(AUTO)
        pipelines[f"in batches {name}"] = records.batch(BATCH).map(in_batches(layout, side), calls).prefetch(AUTO)
        for count in (8, 16) if side < 64 else ():  # Several batches of large records are far slower.
            several = records.batch(count * BATCH).map(in_batches(layout, side), calls)
            pipelines[f"{count} batches {name}"] = several.rebatch(BATCH).prefetch(AUTO)
    return pipelines


def race(pipelines: dict[str, Any], rows: int, count: int) -> list[dict[str, float]]:
    """Records a second, in `count` rounds. Their order is shuffled, since each pass leaves its heap to the next."""
    timers = [(name, timer(batches, rows)) for name, batches in pipelines.items()]
    return [{name: rows / seconds() for name, seconds in random.sample(timers, len(timers))} for _ in range(count)]


def ratio(rounds: list[dict[str, float]], rival: str) -> float:
    """Taken within each round, because the machine's speed drifts between rounds."""
    return statistics.median(each["load"] / each[rival] for each in rounds)


def main(settings: Namespace) -> None:
    header(["Size", "Layout", "Bytes a record", "`load`", "Best by hand", "Ratio", "Against `map(parse_tensor)`"])
    for side, most, make in ((28, 40_000, workloads.small), (224, 3_200, workloads.imagenet)):
        if settings.only not in f"{side}x{side}":
            continue
        for layout in ("tensor", "tensor-example", "raw", "encoded", "fsns"):
            rows = most // 4 if layout in ("encoded", "fsns") else most
            checked(convert(make(rows), "--size", f"{side}x{side}", "--layout", layout), rows)
            if layout == "tensor":
                (bare,) = fastest(_bare_tensors(side), rows, keep=1, passes=3).values()
            # Choosing and measuring use different passes, or the luckiest pipeline would pass for the best.
            best = fastest(fastest(by_hand(layout, side), rows, keep=4, passes=1), rows, keep=1, passes=9)
            ours, (name, theirs) = imgshard.load(OUT, batch_size=BATCH, as_supervised=True), best.popitem()
            rounds = race({"load": ours, "best": theirs}, rows, 15 * settings.runs)
            rates = (statistics.median(each[name] for each in rounds) for name in ("load", "best"))
            figures = (f"{number:,.0f}" for number in (imgshard.info(OUT).splits["train"].bytes / rows, *rates))
            against_bare = ""
            if rows == most:
                against_bare = f"{ratio(race({'load': ours, 'bare': bare}, rows, 5 * settings.runs), 'bare'):.2f}x"
            row(f"{side}x{side}", f"`{layout}`", *figures, f"**{ratio(rounds, 'best'):.2f}x**", against_bare)
            if (side, layout) == (28, "raw"):
                long_pass(name, side, layout, 10 * rows, settings.runs)


def long_pass(name: str, side: int, layout: str, rows: int, runs: int) -> None:
    """The start of a pass weighs less in one that is as long as those of training."""
    checked(convert(workloads.small(rows), "--size", f"{side}x{side}", "--layout", layout), rows)
    ours = imgshard.load(OUT, batch_size=BATCH, as_supervised=True)
    rounds = race({"load": ours, "best": by_hand(layout, side)[name]}, rows, 15 * runs)
    rates = (f"{statistics.median(each[name] for each in rounds):,.0f}" for name in ("load", "best"))
    row(f"{side}x{side}", f"`{layout}`, {rows:,} records", "", *rates, f"**{ratio(rounds, 'best'):.2f}x**", "")


def fastest(pipelines: dict[str, Any], rows: int, keep: int, passes: int) -> dict[str, Any]:
    rounds = race(pipelines, rows, passes)
    ranked = sorted(pipelines, key=lambda name: statistics.median(each[name] for each in rounds))
    return {name: pipelines[name] for name in ranked[-keep:]}


def _bare_tensors(side: int) -> dict[str, Any]:
    """The tensor shards in OUT, kept aside and read with nothing but `parse_tensor`."""
    aside = OUT.with_name("bare")
    shutil.rmtree(aside, ignore_errors=True)
    records = tf.data.TFRecordDataset(sorted(map(str, shutil.copytree(OUT, aside).glob("train*"))))

    def parse(record: Any) -> Any:
        return tf.ensure_shape(tf.io.parse_tensor(record, tf.uint8), (side + 1, side, 3))

    return {f"bare {calls}": records.map(parse, calls).batch(BATCH).prefetch(AUTO) for calls in (None, AUTO)}
