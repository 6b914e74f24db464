"""Datasets that are put together from parts. Each ends right or is refused, and a plain one is never refused."""

import itertools
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from outcomes import command, dataset

from helpers import encoded, picture, write

CLUTTER = ["README.md", "LICENSE", "download.sh", ".DS_Store", "sample_submission.csv", "checksums.md5"]
SPLITS = [[""], ["train", "test"], ["train", "val", "test"], ["Training", "Validation"]]
NAMES = ["IMG_{:04}", "{}", "scan-{:x}f"]
PLAIN = ["nothing", "class folders", "table", "masks folder", "masks beside", "texts"]
ODD = ["second picture", "unknown annotations"]


def build(chance, kind, has_odd_part):
    """Write a dataset below in/, and return each picture's split, path and target."""
    top = Path("in", chance.choice(["", "", "pets-v2", "data/images"] if kind != "masks folder" else ["", "pets-v2"]))
    splits, name, numbers = chance.choice(SPLITS), chance.choice(NAMES), itertools.count(1)
    expected = []
    for split, label, _ in itertools.product(splits, ["cat", "dog"], range(chance.randint(2, 3))):
        number = next(numbers)
        stem, mask = name.format(number), encoded(np.full((12, 16, 1), number, np.uint8))
        folder = top / split / {"class folders": label, "masks folder": "images"}.get(kind, "")
        path = picture(folder / f"{stem}.jpg", number)
        target = {"nothing": "", "texts": f"a photo of a {label}"}.get(kind, label)
        if kind.startswith("masks"):
            write(folder / f"{stem}_mask.png" if kind == "masks beside" else top / split / f"masks/{stem}.png", mask)
            target = f"mask {number}"
        if kind == "texts":
            write(folder / f"{stem}.txt", target)
        if has_odd_part == "second picture":
            picture(folder / f"{stem}_depth.jpg", number + 100)
        if has_odd_part == "unknown annotations":
            write(folder / f"{stem}.pts", "version: 1\nn_points: 68\n")
        expected.append((split or "train", path, target))
    if kind == "table":
        lines = [f"{path.relative_to(top)},{target}\n" for _, path, target in expected]
        write(top / "labels.csv", "".join(["filename,label\n", *lines]))
    for each in chance.sample(CLUTTER, chance.randint(0, 3)):
        write(chance.choice([top, Path("in")]) / each, "id,label\n")
    return expected


def source(chance):
    format = chance.choice([None, None, "zip", "gztar"])
    return shutil.make_archive("packed", format, "in") if format else "in"


def without_folders(records):
    """An archive's wrapper is no part of a filename, and a table has its own."""
    return sorted((split, Path(path).name, target) for split, path, target in records)


@pytest.mark.parametrize("seed", range(48))
def test_a_plain_dataset_ends_right(seed, capsys):
    chance = random.Random(seed)
    expected = build(chance, PLAIN[seed % len(PLAIN)], None)
    assert command(source(chance), capsys) == (0, "")
    assert without_folders(record.split(":") for record in dataset().split("; ")) == without_folders(expected)


@pytest.mark.parametrize("seed", range(24))
def test_a_dataset_with_files_that_would_be_misread_or_lost_is_refused(seed, capsys):
    chance = random.Random(seed)
    build(chance, PLAIN[seed % len(PLAIN)], ODD[seed // len(PLAIN) % len(ODD)])
    code, message = command(source(chance), capsys)
    assert code == 2
    assert "_depth" in message or ".pts" in message
    assert not Path("out").exists()
