"""What --transform costs by itself, tiling against a pool, and the memory for a huge TIFF."""

import functools
import itertools
import shutil
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

import workloads
from measuring import ROOT, SCRATCH, alternate, checked, convert, header, row
from writing import IN_MEMORY

ROWS, PHOTOS, TILES_OF_A_PHOTO, HUGE_SIDE = 10_000, 500, 6 * 8, 20_000


def compare(title: str, commands: dict[str, list[Any]], records: int, runs: int) -> None:
    contenders = {name: functools.partial(checked, each, records, out=IN_MEMORY) for name, each in commands.items()}
    results = alternate(contenders, runs)
    first = next(iter(results.values()))
    header([title, "Time", "Against the first"])
    for name, run in results.items():
        row(name, f"{run.seconds:.1f} s", f"{run.seconds / first.seconds:.2f}x")
    print()


def transform(runs: int) -> None:
    plain = convert(workloads.imagenet(ROWS), "--resize=256", "--quality=90", out=IN_MEMORY)
    file = SCRATCH / "same.py"
    file.write_text("def same(sample):\n    return sample\n")
    commands = {"No transform": plain, "One that returns its sample": [*plain, f"--transform={file}:same"]}
    compare(f"{ROWS:,} ImageNet rows, resized", commands, ROWS, runs)


def tiles(runs: int) -> None:
    source = workloads.photos(PHOTOS)
    commands = {
        "imgshard": convert(source, "--tile=512", "--quality=90", out=IN_MEMORY),
        "Pillow in a pool": [sys.executable, ROOT / "benchmarks/peers/tile_pool.py", source, IN_MEMORY, 512],
    }
    compare(f"{PHOTOS} 12-megapixel JPEGs, in tiles of 512", commands, PHOTOS * TILES_OF_A_PHOTO, runs)


def huge_tiff() -> Path:
    """Return a folder with one RGB picture that takes 1.2 GB, in uncompressed tiles."""
    path = SCRATCH / "huge" / "scene.tif"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        files = sorted(workloads.IMAGENET.glob("*.JPEG"))[:50]
        pieces = [np.array(Image.open(file).convert("RGB").resize((256, 256))) for file in files]
        shape = (HUGE_SIDE, HUGE_SIDE, 3)
        tifffile.imwrite(path, itertools.cycle(pieces), shape=shape, dtype="uint8", tile=(256, 256))
    return path.parent


def memory(runs: int) -> None:
    run = checked(convert(huge_tiff(), "--tile=512", "--format=jpeg", "--workers=1"), 40 * 40, watch_memory=True)
    header([f"A TIFF of {HUGE_SIDE:,} x {HUGE_SIDE:,}", "Time", "Peak memory"])
    row("`--tile 512 --format jpeg --workers 1`", f"{run.seconds:.1f} s", f"{run.peak / 1e6:.0f} MB")


def main(settings: Namespace) -> None:
    for table in (transform, tiles, memory):
        if settings.only in table.__name__:
            table(settings.runs)
    shutil.rmtree(IN_MEMORY, ignore_errors=True)
