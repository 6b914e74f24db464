"""What it costs to account for the files of a folder, and to keep copies on one side of a split."""

import functools
import itertools
import os
from argparse import Namespace
from pathlib import Path

import workloads
from measuring import COMMAND, RELEASED, SCRATCH, alternate, convert, header, measure, row

FILES = 1_000_000
CLASSES = 1000


def class_folders(files: int) -> Path:
    """Hard links give the 20,000 small pictures that many names."""
    folder = SCRATCH / "sources" / str(files)
    if folder.exists():
        return folder
    draft, pictures = folder.with_suffix(".draft"), sorted(workloads.small(1).parent.glob("*.png"))
    for label in range(CLASSES):
        (draft / f"n{label:08}").mkdir(parents=True)
    for number, picture in zip(range(files), itertools.cycle(pictures)):
        label = f"n{number % CLASSES:08}"
        os.link(picture, f"{draft}/{label}/{label}_{number}.png")
    return draft.rename(folder)


def different_photos(count: int) -> Path:
    """ImageNet pictures that bytes after their ends make different files, of sizes that differ as real ones do."""
    folder = SCRATCH / "sources" / f"photos-{count}"
    if folder.exists():
        return folder
    draft, pictures = folder.with_suffix(".draft"), sorted(workloads.IMAGENET.glob("*.JPEG"))
    draft.mkdir(parents=True)
    for number, picture in zip(range(count), itertools.cycle(pictures)):
        (draft / f"{number}.jpg").write_bytes(picture.read_bytes() + bytes(number // len(pictures)))
    return draft.rename(folder)


def inventory(runs: int) -> None:
    commands = [convert(class_folders(FILES), "--dry-run", command=command) for command in (COMMAND, RELEASED)]
    contenders = {place: functools.partial(measure, each, watch_memory=True) for place, each in enumerate(commands)}
    today, released = alternate(contenders, runs).values()
    header([f"A dry run of {FILES:,} files in {CLASSES:,} folders", "Time", "Peak memory"])
    for name, run in (("imgshard", today), ("The last release", released)):
        row(name, f"{run.seconds:.1f} s", f"{run.peak / 1e6:.0f} MB")


def copies(runs: int) -> None:
    header(["Source", "Without `--split`", "With it", "Ratio"])
    for title, source, options in (
        ("5,000 ImageNet files, `--resize 256`", different_photos(5000), ("--resize", 256)),
        ("20,000 32x32 PNGs", class_folders(20_000), ()),
    ):
        commands = [convert(source, *options, *split) for split in ((), ("--split", "train=0.8,validation=0.2"))]
        contenders = {place: functools.partial(measure, each) for place, each in enumerate(commands)}
        whole, shared = (run.seconds for run in alternate(contenders, runs).values())
        row(title, f"{whole:.1f} s", f"{shared:.1f} s", f"{shared / whole:.2f}x")


def main(settings: Namespace) -> None:
    if settings.only in "inventory":
        inventory(settings.runs)
        print()
    if settings.only in "copies":
        copies(settings.runs)
