"""Which splits the names of a source's files and folders stand for. Every kind of source asks here."""

import posixpath
import re
from collections.abc import Collection
from typing import NamedTuple

from ..errors import UsageError
from ..format.splits import DEFAULT_SPLIT, SPLIT_NAMES, split_kind, split_words
from ..storage import Stores
from .folders.names import Folders, holds_images

OUTSIDE = ""  # The split of a file that lies outside the split folders.

_AS_LIKELY_CLASSES = {"valid", "dev"}
# What may stand beside a split's word in a name that is plainly a split's, as in val2017 or test_images.
_FILLER = re.compile(r"(?:[\W_]|\d{4}|images?|imgs?|sets?|data|split|list|public|private)*", re.IGNORECASE)


class InSplit(NamedTuple):
    """The split of a place, and its other folders."""

    split: str
    folders: Folders


def split_named_in(path: str) -> str | None:
    """Return the split word of a file's name, or else of the nearest folder above it. A name with several has none."""
    words = next(filter(None, map(split_words, reversed(path.split("/")))), [])
    return words[0] if len(set(words)) == 1 else None


def plain_split(name: str) -> str | None:
    """Return the split word of a name that says nothing else. So test_images has one, and test_tube has none."""
    word = split_named_in(name)
    return word if word and _FILLER.fullmatch(name.replace(word, "")) else None


def is_held_out(split: str | None) -> bool:
    """Whether a split is named for validation or for testing."""
    return split_kind(split or DEFAULT_SPLIT) not in ("train", None)


def split_of_source(path: str, stores: Stores) -> str | None:
    """Return the held-out split that a whole source is named for, as test.csv, val/ and val/images are."""
    above, name = posixpath.split(path)
    word = split_named_in(name) if stores.is_file(path) else plain_split(name.partition(".")[0])
    of_folder = plain_split(posixpath.basename(above))
    if is_held_out(of_folder) and not split_words(name):
        has_company = stores.is_file(path) and stores.is_folder(f"{posixpath.dirname(above)}/{DEFAULT_SPLIT}")
        word = of_folder if holds_images(name) or has_company else word
    return word if is_held_out(word) else None


def splits_of_files(named: dict[str, str | None], source: str) -> list[str | None]:
    """Check the splits that the tables, archives or annotations of one source are `named` for, and list them.

    Beside held-out data, a file that names no split may hold all splits together, and is refused.
    """
    unnamed = [path for path, split in named.items() if split is None]
    if not unnamed:
        return list(named.values())
    if any(map(is_held_out, named.values())):
        raise UsageError(
            f"{source} has files that are named for splits, and {unnamed[0]}. Rename that, or leave it out."
        )
    return [None] * len(named)


def sibling_splits(siblings: Collection[str]) -> dict[str, str]:
    """Return the split that each of these names stands for, or nothing if they are not splits.

    They are if two are plainly splits of different kinds, or have their words in the same setting, or if all have such
    words: bullet_train and test_tube beside car are classes. Any other name, such as extra, is then a split of its own.
    """
    words = {name: split_words(name)[0] for name in siblings if split_kind(name)}
    settings = {name.partition(word)[::2] for name, word in words.items()}
    telling = words if len(settings) == 1 or len(words) == len(siblings) else filter(plain_split, words)
    if len(set(map(split_kind, telling))) < 2:
        return {}
    prefix, suffix = settings.pop() if len(settings) == 1 else ("", "")  # seg_pred is of a piece with seg_train.
    splits = {name: words.get(name) or name.removeprefix(prefix).removesuffix(suffix) or name for name in siblings}
    are_distinct = len(set(splits.values())) == len(splits)
    return splits if are_distinct else {name: name for name in siblings}


def splits_of_places(places: Collection[Folders]) -> dict[Folders, InSplit]:
    """Return the split of each of the folders that hold pictures, or nothing if no folder is one."""
    for level in range(max(map(len, places), default=0)):
        is_leaf: dict[str, bool] = {}
        for place in (place for place in places if len(place) > level):
            is_leaf[place[level]] = is_leaf.get(place[level], True) and len(place) == level + 1
        splits = sibling_splits(is_leaf) or _lone_splits(is_leaf)
        if splits:
            others = OUTSIDE if "train" in map(split_kind, splits.values()) else DEFAULT_SPLIT
            return {place: _in_split(place, level, splits, others) for place in places}
    return {}


def _lone_splits(is_leaf: dict[str, bool]) -> dict[str, str]:
    """A split is alone, or has folders of its own, or has a twin. Otherwise train is a class, as car and plane are."""
    plain = {name: word for name in is_leaf if (word := plain_split(name))}
    if len(plain) < 2 and len(is_leaf) > 1 and all(is_leaf[name] for name in plain):
        return {}
    if len(plain) > 1:
        plain = {name: name for name in plain}
    if any(map(is_held_out, plain.values())):
        return plain
    return {name: plain.get(name, name) for name in is_leaf} if plain else {}


def _in_split(place: Folders, level: int, splits: dict[str, str], others: str) -> InSplit:
    name = place[level] if len(place) > level else ""
    if name not in splits:
        return InSplit(others, place)
    below = place[level + 1 :]
    is_doubled = below[:1] == (name,)  # As archives unpack: train/train/cat.
    return InSplit(splits[name], place[:level] + (below[1:] if is_doubled else below))


def may_be_held_out(name: str) -> bool:
    """Whether a class of this name is more likely to be data for validation or for testing."""
    return name.lower() in SPLIT_NAMES - _AS_LIKELY_CLASSES and is_held_out(name)
