"""What --transform costs by itself, tiling against a pool, and the memory for a huge TIFF."""

import functools
import itertools
import shutil
import statistics
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

import workloads
from measuring import ROOT, SCRATCH, alternate, checked, convert, header, row
from writing import IN_MEMORY

ROWS, PHOTOS, TILES_OF_A_PHOTO, HUGE_SIDE = 10_000, 500, 6 * 8, 20_000


def transform(runs: int) -> None:
    """The machine's speed drifts by more than the cost. So both run at the same time, with one worker each."""
    file = SCRATCH / "same.py"
    file.write_text("def same(sample):\n    return sample\n")
    options = {"No transform": [], "One that returns its sample": [f"--transform={file}:same"]}

    def seconds(number: int, more: list[str]) -> float:
        out = IN_MEMORY / str(number)
        command = convert(workloads.imagenet(ROWS), "--resize=256", "--quality=90", "--workers=1", *more, out=out)
        return checked(command, ROWS, out=out).seconds

    workloads.imagenet(ROWS)
    with ThreadPoolExecutor(2) as threads:
        rounds = [list(threads.map(seconds, range(2), options.values())) for _ in range(runs)]
    header([f"{ROWS:,} ImageNet rows, resized", "Time", "Against the first"])
    for number, title in enumerate(options):
        ratio = statistics.median(each[number] / each[0] for each in rounds)
        row(title, f"{statistics.median(each[number] for each in rounds):.1f} s", f"{ratio:.2f}x")
    print()


def tiles(runs: int) -> None:
    source = workloads.photos(PHOTOS)
    commands = {
        "imgshard": convert(source, "--tile=512", "--quality=90", out=IN_MEMORY),
        "Pillow in a pool": [sys.executable, ROOT / "benchmarks/peers/tile_pool.py", source, IN_MEMORY, 512],
    }
    records = PHOTOS * TILES_OF_A_PHOTO
    contenders = {name: functools.partial(checked, each, records, out=IN_MEMORY) for name, each in commands.items()}
    results = alternate(contenders, runs)
    header([f"{PHOTOS} 12-megapixel JPEGs, in tiles of 512", "Time", "Against imgshard"])
    for name, run in results.items():
        row(name, f"{run.seconds:.1f} s", f"{run.seconds / results['imgshard'].seconds:.2f}x")
    print()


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
