"""--sync against a fresh conversion."""

import csv
import random
import shutil
import statistics
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import imgshard

import workloads
from measuring import COMMAND, RELEASED, SCRATCH, Run, convert, header, measure, row

FOLDER = SCRATCH / "updating"
DATASET = FOLDER / "dataset"

Rows = list[tuple[str, str]]


def main(settings: Namespace) -> None:
    if settings.only in "ImageNet":
        _times(settings.runs)
    if settings.only in "million":
        _million(settings.runs)
    shutil.rmtree(FOLDER, ignore_errors=True)


def _times(runs: int) -> None:
    rows = _under_own_names(_rows_of(workloads.imagenet(50_500)))
    rounds = [dict(_one_round(rows[:50_000], rows[50_000:])) for _ in range(runs)]
    seconds = {name: statistics.median(each[name].seconds for each in rounds) for name in rounds[0]}
    header(["50,000 ImageNet rows, `--resize 256`", "Time", "Against fresh"])
    row("Fresh", f"{seconds['fresh']:.1f} s", "")
    for name in ("added", "relabelled", "removed"):
        row(f"1% {name}", f"{seconds[name]:.1f} s", f"{seconds[name] / seconds['fresh']:.1%}")
    print()


def _one_round(rows: Rows, more: Rows) -> Iterator[tuple[str, Run]]:
    """Each update starts from the dataset that the one before has left."""
    chance = random.Random(0)
    yield "fresh", _fresh(rows, "--resize", "256")
    rows = rows + more
    yield "added", _sync(rows, f"{len(more):,} added, 0 removed, 0 relabelled")
    rows = _relabelled(rows, len(more), chance)
    yield "relabelled", _sync(rows, f"0 added, 0 removed, {len(more):,} relabelled")
    yield "removed", _sync(_without(rows, len(more), chance), f"0 added, {len(more):,} removed, 0 relabelled")


def _million(runs: int) -> None:
    rows = _rows_of(workloads.small(1_000_000))
    changed = _relabelled(rows, 10_000, random.Random(0)) + rows[:10_000]
    rounds = [
        {
            "Fresh, by the last release": _fresh(rows, watch_memory=True, command=RELEASED),
            "Fresh": _fresh(rows, "--repeats", "keep", watch_memory=True),
            "1% added and 1% relabelled": _sync(changed, "10,000 added, 0 removed", watch_memory=True),
        }
        for _ in range(runs)
    ]
    seconds = {name: statistics.median(each[name].seconds for each in rounds) for name in rounds[0]}
    header(["A million 32x32 PNGs", "Time", "Against the first", "Peak memory"])
    for name, time in seconds.items():
        share, peak = time / seconds["Fresh, by the last release"], max(each[name].peak for each in rounds)
        row(name, f"{time:.1f} s", f"{share:.0%}", f"{peak / 1e6:.0f} MB")


def _rows_of(manifest: Path) -> Rows:
    with open(manifest) as file:
        return [(line["path"], line["label"]) for line in csv.DictReader(file)]


def _under_own_names(rows: Rows) -> Rows:
    """Give each row a link of its own, as the rows of a real dataset have files of their own."""
    links = FOLDER / "images"
    shutil.rmtree(links, ignore_errors=True)
    links.mkdir(parents=True)
    for number, (path, _) in enumerate(rows):
        (links / f"{number}.jpg").symlink_to(path)
    return [(f"images/{number}.jpg", label) for number, (_, label) in enumerate(rows)]


def _relabelled(rows: Rows, count: int, chance: random.Random) -> Rows:
    chosen = set(chance.sample(range(len(rows)), count))
    return [(path, "corrected" if number in chosen else label) for number, (path, label) in enumerate(rows)]


def _without(rows: Rows, count: int, chance: random.Random) -> Rows:
    chosen = set(chance.sample(range(len(rows)), count))
    return [each for number, each in enumerate(rows) if number not in chosen]


def _fresh(rows: Rows, *options: str, watch_memory: bool = False, command: Path = COMMAND) -> Run:
    shutil.rmtree(DATASET, ignore_errors=True)
    return _convert(rows, options, watch_memory, command)


def _sync(rows: Rows, counts: str, watch_memory: bool = False) -> Run:
    run = _convert(rows, ("--sync",), watch_memory)
    if counts not in run.output:
        sys.exit(f"The update should have found {counts}:\n{run.output}")
    return run


def _convert(rows: Rows, options: tuple[str, ...], watch_memory: bool, command: Path = COMMAND) -> Run:
    """Measure a command that must leave a record for each row."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    manifest = FOLDER / "manifest.csv"
    with open(manifest, "w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *rows])
    run = measure(convert(manifest, *options, out=DATASET, command=command), watch_memory)
    found = len(imgshard.open(DATASET))
    if found != len(rows):
        sys.exit(f"{DATASET} has {found} records for {len(rows)} rows.")
    return run
