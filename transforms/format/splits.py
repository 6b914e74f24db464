"""The names of splits."""

import re
from typing import Literal

from ..errors import UsageError

SplitKind = Literal["train", "validation", "test"]

_KINDS: dict[str, SplitKind] = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "eval": "validation",
    "test": "test",
    "testing": "test",
}

DEFAULT_SPLIT = "train"
SPLIT_NAMES = frozenset(_KINDS)

_ALLOWED_NAME = re.compile(r"\w[\w.+ -]{0,99}")
_SPLIT_WORD = re.compile(
    f"({'|'.join(_KINDS)})(?:(?:data)?sets?|data|images|imgs|list|annot|labels|masks)?", re.IGNORECASE | re.ASCII
)
_LETTERS = re.compile(r"[^\W\d_]+")
_CHANGE_OF_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def split_words(name: str) -> list[str]:
    """Return the words of `name` that are in `SPLIT_NAMES`, in their own letter case.

    A word ends at anything that is not a letter, where the case changes, and before the set of testset.
    """
    found = []
    for letters in _LETTERS.findall(name):
        words = [letters] if _SPLIT_WORD.fullmatch(letters) else _CHANGE_OF_CASE.split(letters)
        found += [match[1] for match in map(_SPLIT_WORD.fullmatch, words) if match]
    return found


def split_kind(name: str) -> SplitKind | None:
    """Return what a split called `name`, such as seg_train or val2017, is for. None if it is not a split's name.

    The first split word decides, so train_val is for training and test-dev for testing. A name with words for both
    training and testing, such as train_test_split, is that of neither.
    """
    kinds = [_KINDS[word.lower()] for word in split_words(name)]
    if not kinds or ("train" in kinds and "test" in kinds):
        return None
    return kinds[0]


def held_out_rank(name: str) -> int:
    """Return a number that is lowest for the split that should keep a picture which several have."""
    return ["test", "validation", None, "train"].index(split_kind(name))


def check_split_name(name: str, place: str) -> None:
    """Refuse a name that could not start the name of a shard. `place` says where it comes from."""
    if not _ALLOWED_NAME.fullmatch(name):
        raise UsageError(f"{place}: {name!r} cannot name a split. Use letters, digits, '_' and '-'.")
