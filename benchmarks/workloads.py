"""The inputs of the benchmarks. Each is made once, below .cache/benchmarks."""

import csv
import itertools
import sys
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from measuring import ROOT, SCRATCH

IMAGENET = ROOT.parent / "shared/data/imagenet"


def originals() -> list[tuple[Path, str]]:
    if not IMAGENET.is_dir():
        sys.exit("The benchmarks need ImageNet JPEGs and their manifest.csv in ../shared/data/imagenet.")
    with open(IMAGENET / "manifest.csv") as file:
        return [(IMAGENET / row["path"], row["label"]) for row in csv.DictReader(file)]


def _manifest(name: str, rows: int, files: Callable[[Path], list[tuple[Path, str]]]) -> Path:
    """`rows` rows that go round and round the files."""
    path = SCRATCH / name / f"{rows}.csv"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        listed = files(path.parent)
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows([("path", "label"), *itertools.islice(itertools.cycle(listed), rows)])
    return path


def imagenet(rows: int) -> Path:
    return _manifest("imagenet", rows, lambda _: originals())


def photos(rows: int) -> Path:
    """4000x3000 JPEGs, each a mosaic of 64 ImageNet pictures, so that they are as detailed as real photos."""

    def files(folder: Path) -> list[tuple[Path, str]]:
        tiles, made = itertools.cycle(originals()), []
        for number in range(25):
            photo = Image.new("RGB", (4000, 3000))
            for left, top in itertools.product(range(0, 4000, 500), range(0, 3000, 375)):
                photo.paste(Image.open(next(tiles)[0]).convert("RGB").resize((500, 375)), (left, top))
            photo.save(folder / f"{number}.jpg", quality=90)
            made.append((folder / f"{number}.jpg", f"class {number % 5}"))
        return made

    return _manifest("photos", rows, files)


def small(rows: int) -> Path:
    """32x32 PNGs: 20,000 different crops of the ImageNet pictures."""

    def files(folder: Path) -> list[tuple[Path, str]]:
        made = []
        for number, (path, label) in enumerate(originals()):
            image = Image.open(path).convert("RGB").resize((72, 72))
            for shift in range(40):
                made.append((folder / f"{number}-{shift}.png", label))
                if not made[-1][0].exists():
                    image.crop((shift, shift, shift + 32, shift + 32)).save(made[-1][0])
        return made

    return _manifest("small", rows, files)
