"""What cutting metadata adds to a conversion that does not resize."""

import functools
import shutil
import statistics
import time
from argparse import Namespace

from imgshard.transforms.image.decode import open_picture
from imgshard.transforms.image.metadata import without_metadata

import workloads
from measuring import CORES, alternate, checked, convert, header, row
from writing import IN_MEMORY

ROWS = 20_000


def cutting_seconds() -> float:
    """Return the CPU time that cutting takes for one file. As in a conversion, that has just been checked."""
    files = [path.read_bytes() for path in workloads.IMAGENET.glob("*.JPEG")]
    seconds = 0.0
    for file in files:
        origin = open_picture(file).origin
        origin.check()
        start = time.thread_time()
        without_metadata(file, origin.plain_until)
        seconds += time.thread_time() - start
    return seconds / len(files)


def main(settings: Namespace) -> None:
    source = workloads.imagenet(ROWS)
    contenders = {
        title: functools.partial(checked, convert(source, *options, out=IN_MEMORY), ROWS, out=IN_MEMORY)
        for title, options in {"`--keep-metadata`": ["--keep-metadata"], "No option": []}.items()
    }
    runs = alternate(contenders, settings.runs)
    shutil.rmtree(IN_MEMORY, ignore_errors=True)
    cpu_seconds = {title: run.seconds * run.busy * CORES / ROWS for title, run in runs.items()}
    cpu_seconds["Cutting alone"] = statistics.median(cutting_seconds() for _ in range(settings.runs))

    header([f"{ROWS:,} ImageNet rows, not resized", "CPU time for a row", "Against `--keep-metadata`"])
    for title, seconds in cpu_seconds.items():
        row(title, f"{seconds * 1e6:,.0f} µs", f"{seconds / cpu_seconds['`--keep-metadata`']:.1%}")
