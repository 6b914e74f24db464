"""Bytes, writing speed and reading speed of each layout, on the same pictures."""

import functools
import statistics
from argparse import Namespace

import imgshard

import workloads
from measuring import OUT, alternate, checked, convert, header, row
from reading import timer

ROWS = 4_000


def main(settings: Namespace) -> None:
    header(["Layout", "Bytes a record", "Written a second", "Read a second"])
    for layout in ("encoded", "encoded --format png", "raw", "tensor", "tensor-example", "fsns", "fsns --format raw"):
        command = convert(workloads.imagenet(ROWS), "--size", "224x224", "--layout", *layout.split())
        written = alternate({layout: functools.partial(checked, command, ROWS)}, settings.runs)[layout]
        dataset = imgshard.load(OUT, batch_size=32, as_supervised=True)
        read = statistics.median(timer(dataset, ROWS)() for _ in range(settings.runs))
        size = imgshard.info(OUT).splits["train"].bytes / ROWS
        row(f"`{layout}`", f"{size:,.0f}", f"{ROWS / written.seconds:,.0f}", f"{ROWS / read:,.0f}")
