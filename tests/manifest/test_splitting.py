"""--stratify, --group-by, --folds and --limit."""

import collections
import json
import os
import random
import warnings

import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

import imgshard
from imgshard.transforms.manifest.build import Reading, read_manifest
from imgshard.transforms.options import SourceOptions

from helpers import by_name, convert, labels, manifest, picture, write


def splits_of(rows, **options):
    """Return the split of each path, as the manifest decides it. Only the first rows need their files."""
    if not os.path.exists(rows[0]["path"]):
        picture(rows[0]["path"])
    found = read_manifest(rows, SourceOptions(**options), Reading(wants_text=False, out=None, spool="spool"))
    return {row.filename: split for _, split, row in found.each_row()}


def labelled(class_sizes):
    return [{"path": f"{name}{i}.png", "label": name} for name, size in class_sizes.items() for i in range(size)]


def patients(seed):
    """Imbalanced classes, in groups of very different sizes that each lean to one class."""
    chance = np.random.default_rng(seed)
    odds = chance.dirichlet(np.full(chance.integers(2, 7), 0.7))
    rows = []
    for patient in range(chance.integers(12, 120)):
        usual = chance.choice(len(odds), p=odds)
        for _ in range(chance.geometric(0.12)):
            label = usual if chance.random() < 0.7 else chance.choice(len(odds), p=odds)
            rows.append({"path": f"{len(rows)}.png", "label": int(label), "patient": f"p{patient}"})
    return rows


@pytest.mark.parametrize("seed", range(5))
def test_stratify_gives_each_class_its_share_to_within_one_row(seed):
    chance = random.Random(seed)
    sizes = {f"c{number}_": chance.choice([1, 2, 3, 7, 50, 333]) for number in range(30)}
    shares = {"train": 0.7, "validation": 0.2, "test": 0.1}
    splits = splits_of(labelled(sizes), split=shares, stratify=True, seed=seed)
    counts = collections.Counter((path.split("_")[0] + "_", split) for path, split in splits.items())
    for split, share in shares.items():
        assert all(abs(counts[name, split] - share * size) < 1 for name, size in sizes.items())
        assert abs(list(splits.values()).count(split) - share * len(splits)) < 2


def test_many_tiny_classes_still_fill_the_small_split():
    splits = splits_of(labelled({f"c{n}_": 2 for n in range(200)}), split="train=0.8,test=0.2", stratify=True)
    assert collections.Counter(splits.values()) == {"train": 320, "test": 80}


@pytest.mark.parametrize("seed", range(12))
def test_folds_are_as_even_as_scikit_learns(seed):
    rows = patients(seed)
    classes, groups = np.array([row["label"] for row in rows]), [row["patient"] for row in rows]
    splits = splits_of(rows, folds=5, stratify=True, group_by="patient")
    ours = np.array([int(splits[row["path"]][4:]) for row in rows])
    theirs = np.empty(len(rows), int)
    with warnings.catch_warnings(action="ignore"):
        for fold, (_, held_out) in enumerate(StratifiedGroupKFold(5).split(classes, classes, groups)):
            theirs[held_out] = fold

    assert len(set(zip(groups, ours, strict=True))) == len(set(groups))
    for label in set(classes):
        is_in_class = classes == label
        largest_group = max(collections.Counter(np.array(groups)[is_in_class]).values())
        our_gap, their_gap = (
            np.abs(np.bincount(folds[is_in_class], minlength=5) - is_in_class.sum() / 5).max()
            for folds in (ours, theirs)
        )
        assert our_gap <= their_gap + largest_group


@pytest.mark.parametrize(
    "options",
    [
        {"folds": 3, "group_by": "none"},
        {"folds": 3, "stratify": True, "group_by": "none"},
        {"folds": 3, "stratify": True, "group_by": "patient"},
        {"limit": 40},
    ],
)
def test_the_result_depends_on_the_seed_and_not_on_the_order(options):
    rows = patients(1)
    for seed, row in enumerate(rows):
        picture(row["path"], seed)
    first = splits_of(rows, **options)
    assert splits_of(random.Random(0).sample(rows, len(rows)), **options) == first
    assert splits_of(rows, seed=1, **options) != first


def test_lists_of_labels_go_by_the_rarest():
    rows = [{"path": f"{i}.png", "label": ["common", "rare"] if i < 5 else ["common"]} for i in range(100)]
    splits = splits_of(rows, folds=5, stratify=True)
    assert len({splits[f"{i}.png"] for i in range(5)}) == 5


def test_objects_go_by_the_rarest():
    images = [{"id": i, "file_name": picture(f"in/{i}.png", i).name} for i in range(20)]
    classes = [(i, 1) for i in range(20)] + [(i, 2) for i in range(4)]
    boxes = [{"image_id": image, "category_id": id, "bbox": [1, 1, 4, 4]} for image, id in classes]
    categories = [{"id": 1, "name": "common"}, {"id": 2, "name": "rare"}]
    source = write("in/coco.json", json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    convert(source, folds=4, stratify=True)
    assert [split.class_counts for split in imgshard.info("out").splits.values()] == [{"common": 5, "rare": 1}] * 4


def test_groups_may_come_from_the_pattern():
    for i in range(40):
        picture(f"in/{'ab'[i % 2]}/p{i // 4}_{i}.png", i)
    convert("in", pattern="{label}/{patient}_*.png", group_by="patient", split="train=0.8,test=0.2")
    train, test = ({each["patient"][0] for each in by_name(split=split).values()} for split in ("train", "test"))
    assert (len(train), len(test)) == (8, 2)
    assert train.isdisjoint(test)


def test_no_split_stays_empty_while_there_are_groups_enough():
    rows = [{"path": f"{i}.png", "patient": i % 3} for i in range(30)]
    splits = splits_of(rows, split="train=0.9,validation=0.05,test=0.05", group_by="patient")
    assert len(set(splits.values())) == 3


def test_rows_without_a_group_are_counted():
    rows = [{"path": picture(f"{i}.png", i), "site": "a" * (i % 2)} for i in range(6)]
    assert "3 of the rows have no site" in str(convert(rows, folds=2, group_by="site"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stratify": True}, "Add --split"),
        ({"folds": 2, "split": "a=0.5,b=0.5"}, "only one"),
        ({"folds": 2, "group_by": "patiant"}, "no column 'patiant'.*Did you mean patient"),
        ({"folds": 2, "stratify": True}, "needs classes"),
        ({"folds": 2, "stratify": True, "label_column": "none"}, "no classes"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message):
    with pytest.raises(imgshard.UsageError, match=message):
        convert([{"path": picture(f"{i}.png", i), "label": i + 0.5, "patient": i} for i in range(4)], **options)


def test_limit_converts_a_sample_with_the_ids_of_the_whole_source():
    source = manifest(30, classes=tuple("abcdefghij"))
    convert(source, "whole")
    assert convert(source, limit=4).rows == 4
    assert len(labels()) == 4
    assert labels().items() <= labels("whole").items()
    assert convert(source, limit=4).unchanged
    assert convert(source, "more", limit=99).written == 30


def test_classes_may_be_those_of_a_dataset():
    convert(manifest(6, folder="all"), "first")
    convert(manifest(2, classes=("owl",)), classes="first")
    assert labels() == {"0.png": [2], "1.png": [2]}
    with pytest.raises(imgshard.UsageError, match=r"has no dataset\.json"):
        convert("in/manifest.csv", "other", classes="in")
