"""Which splits the names of a source's files and folders stand for. Every kind of source asks here."""

import collections
import re
from collections.abc import Collection, Iterable

from ..errors import UsageError
from ..format.splits import SPLIT_NAMES, split_kind, split_words
from .folders.names import Folders

_HELD_OUT = {"test", "testing", "val", "validation", "eval"}  # Alone, valid and dev are as likely to be classes.


def split_named_in(path: str) -> str | None:
    """Return the split word in the path of a file, if it has exactly one."""
    words = set(split_words(path))
    return words.pop() if len(words) == 1 else None


def splits_of_files(named: dict[str, str | None], source: str) -> list[str | None]:
    """Check the splits that the tables, archives or annotations of one source are `named` for, and list them.

    Beside held-out data, a file that names no split may hold all splits together, and is refused.
    """
    unnamed = [path for path, split in named.items() if split is None]
    if not unnamed:
        return list(named.values())
    if any(split and split_kind(split) != "train" for split in named.values()):
        raise UsageError(
            f"{source} has files that are named for splits, and {unnamed[0]}. Rename that, or leave it out."
        )
    return [None] * len(named)


def sibling_splits(siblings: Collection[str]) -> dict[str, str]:
    """Return the split that each of these names stands for, or nothing if they are not splits.

    A name with a prefix or suffix counts only where all look like splits, of at least two kinds: bullet_train beside
    car is a class. It then stands for its split word, unless two would get the same one.
    """
    words = {name: split_words(name)[0] for name in siblings if split_kind(name)}
    if len({split_kind(name) for name in words}) < 2:
        return {}
    affixes = {name.partition(word)[::2] for name, word in words.items()}
    if len(affixes) == 1 and affixes != {("", "")}:  # seg_pred is of a piece with seg_train and seg_test.
        ((prefix, suffix),) = affixes
        alike = [name for name in siblings if name.startswith(prefix) and name.endswith(suffix)]
        words |= {name: name.removeprefix(prefix).removesuffix(suffix) or name for name in alike}
    if len(words) < len(siblings):
        return {}
    are_distinct = len(set(words.values())) == len(words)
    return words if are_distinct else {name: name for name in words}


def top_splits(places: Iterable[Folders]) -> dict[str, str]:
    """Return the split of each top folder that is one. `places` are the folders that hold images."""
    depths: dict[str, int] = {}
    for folders in filter(None, places):
        depths[folders[0]] = max(depths.get(folders[0], 0), len(folders))
    if splits := sibling_splits(depths):
        return splits
    # "train" can be a class too, beside "car" and "plane". A split has company, or class folders of its own.
    plain = [name for name in depths if name.lower() in SPLIT_NAMES]
    if len(plain) > 1 or any(len(depths) == 1 or depths[name] > 1 for name in plain):
        return {name: name for name in plain}
    return {}


def split_level(places: Collection[Folders]) -> int | None:
    """Return the first depth at which folders set test or validation data apart, if there is one."""
    for level in range(max(map(len, places), default=0)):
        siblings = collections.defaultdict(set)
        for folders in places:
            if len(folders) > level:
                siblings[folders[:level]].add(folders[level])
        for names in siblings.values():
            is_held_out = any(name.lower() in _HELD_OUT for name in names)
            if sibling_splits(names) or (is_held_out and len(places) > 1 and _differ_at(places, level)):
                return level
    return None


def _differ_at(places: Collection[Folders], level: int) -> bool:
    return len({folders[level : level + 1] for folders in places}) > 1


def likely_pattern(places: Collection[Folders], wants_label: bool = True) -> str:
    """Return the --pattern that takes the split from its folders, and the class from the first others that differ."""
    level_of_split, steps = split_level(places), []
    for level in range(min(map(len, places), default=0)):
        names = {folders[level] for folders in places}
        if level == level_of_split:
            steps.append("{split}")
        elif len(names) == 1:
            steps.append(re.sub(r"[{}*?]", "?", names.pop()))
        elif wants_label and "{label}" not in steps and not sibling_splits(names):
            steps.append("{label}")
        else:
            steps.append("*")
    while steps and "{" not in steps[-1]:
        steps.pop()
    return "/".join([*steps, "**"]).removeprefix("/")
