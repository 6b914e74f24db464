"""Held-out rows never join train, and what belongs together stays on one side."""

import os
import zipfile

import pytest

import imgshard

from helpers import by_name, convert, encoded, picture, pixels, write

HALVES = {"split": "train=0.5,test=0.5"}


def split_of(out="out"):
    return {name: split for split in imgshard.info(out).counts for name in by_name(out, f"{split}-")}


def twins(count=20):
    """Each picture is there twice. As BMP, all have one size, so that only their bytes tell them apart."""
    for number in range(count):
        for name in (f"{number}.bmp", f"copy of the picture {number}x.bmp"):
            write(f"in/{name}", encoded(pixels(number), "BMP"))
    return [(f"{number}.bmp", f"copy of the picture {number}x.bmp") for number in range(count)]


@pytest.mark.parametrize("options", [HALVES, {"folds": 3}, {**HALVES, "stratify": True}])
@pytest.mark.parametrize("source", ["in/m.csv", "in.zip/m.csv"])
def test_identical_pictures_stay_on_one_side(source, options):
    pairs = twins()
    write("in/m.csv", "path,label\n" + "".join(f"{name},cat\n" for pair in pairs for name in pair))
    with zipfile.ZipFile("in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in os.listdir("in"):
            archive.write(f"in/{name}", name)
    convert(source, **options)
    splits = split_of()
    assert [splits[first] for first, _ in pairs] == [splits[second] for _, second in pairs]
    assert len(set(splits.values())) == options.get("folds", 2)


def test_a_copy_that_comes_later_joins_its_picture():
    for number in range(12):
        picture(f"in/{number}.png", number)
    convert("in", **HALVES)
    before = split_of()
    for number in range(12):
        picture(f"in/{number + 100}.png", number)
    convert("in", sync=True)
    assert split_of() == before | {f"{number + 100}.png": before[f"{number}.png"] for number in range(12)}


def test_a_file_that_has_moved_keeps_its_split():
    for number in range(16):
        picture(f"in/{'cat' if number < 12 else 'dog'}/{number}.png", number)
    convert("in", **HALVES)
    before = {os.path.basename(name): split for name, split in split_of().items()}
    for number in range(8):
        os.rename(f"in/cat/{number}.png", f"in/dog/{number}.png")
    convert("in", sync=True)
    assert {os.path.basename(name): split for name, split in split_of().items()} == before


def test_only_the_training_rows_are_shared_out():
    for number in range(24):
        picture(f"in/{'test' if number < 8 else 'train'}/{number}.png", number)
    assert convert("in", split="train=0.5,validation=0.5").splits.keys() == {"train", "validation", "test"}
    assert {name for name, split in split_of().items() if split == "test"} == {f"test/{i}.png" for i in range(8)}
    assert convert("in", "all", split="a=0.5,b=0.5", split_from="all").splits.keys() == {"a", "b"}


def test_a_patients_pictures_stay_together_unless_that_is_turned_off():
    rows = [{"path": picture(f"{i}.png", i), "label": i % 2, "Patient ID": i // 4} for i in range(40)]
    assert "Patient ID" in str(convert(rows, **HALVES))
    convert(rows, "apart", group_by="none", **HALVES)
    together, apart = (
        {(int(name[:-4]) // 4, split) for name, split in split_of(out).items()} for out in ("out", "apart")
    )
    assert len(together) == 10 < len(apart)


def test_no_split_that_is_asked_for_is_empty():
    rows = [picture(f"{i}.png", i) for i in range(3)]
    assert convert(rows, split="train=0.98,val=0.01,test=0.01").splits == {"train": 1, "val": 1, "test": 1}
    with pytest.raises(imgshard.UsageError, match="only 3 different pictures"):
        convert(rows, "more", folds=4)
