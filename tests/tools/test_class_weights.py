"""`info(...).class_weights`, judged by scikit-learn."""

import numpy as np
import pytest
from sklearn.utils.class_weight import compute_class_weight

import imgshard

from helpers import convert, examples, picture


def rows(**labels_by_split):
    pairs = [(split, label) for split, labels in labels_by_split.items() for label in labels]
    return [{"path": picture(f"{i}.png"), "label": label, "split": split} for i, (split, label) in enumerate(pairs)]


def scikit_learns_weights(*splits):
    ids = [id for split in splits for example in examples("out", split) for id in example["image/class/label"]]
    present = np.unique(ids)
    return dict(zip(present.tolist(), compute_class_weight("balanced", classes=present, y=ids), strict=True))


def test_the_weights_are_those_of_train_unless_splits_are_named():
    convert(rows(train="aaaaaabbc", val="abbbcc"))
    info = imgshard.info("out")
    assert info.class_weights() == pytest.approx(scikit_learns_weights("train"))
    assert info.class_weights("val") == pytest.approx(scikit_learns_weights("val"))
    assert info.class_weights(["train", "val"]) == pytest.approx(scikit_learns_weights("train", "val"))


def test_without_train_all_splits_count_and_an_id_without_samples_weighs_one():
    convert(rows(fold0=[1, 1, 1, 3], fold1=[1, 3, 4]))
    expected = {0: 1, 2: 1} | scikit_learns_weights("fold0", "fold1")
    assert imgshard.info("out").class_weights() == pytest.approx(expected)


def test_labels_that_are_no_classes_and_unknown_splits_are_refused():
    convert(rows(train=[0.5, 1.5]))
    with pytest.raises(imgshard.UsageError, match="no classes to weigh in train"):
        imgshard.info("out").class_weights()
    with pytest.raises(imgshard.UsageError, match="no split 'val'"):
        imgshard.info("out").class_weights("val")
