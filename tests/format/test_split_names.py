"""The one notion of a split's name, which the writer and the reader share."""

import pytest

from imgshard.transforms.format.splits import split_kind

NAMES = {
    "train": ["train", "TRAIN", "seg_train", "train2017", "trainLabels", "Training Set", "trainval", "TrainVal"],
    "validation": ["val", "Valid", "dev", "eval", "val2017", "ILSVRCValidation", "my.val.v2"],
    "test": ["test1", "Testing", "segTest", "test-dev2017"],
    None: ["", "contest", "strain", "valley", "Devon", "CONTEST", "trainée", "train_test_split"],
}


@pytest.mark.parametrize("kind", NAMES)
def test_a_split_word_counts_only_as_a_whole_word(kind):
    assert {name: split_kind(name) for name in NAMES[kind]} == dict.fromkeys(NAMES[kind], kind)
