"""What the names of folders say: which are splits, and which only hold the images or the masks."""

import collections
import re
from collections.abc import Collection, Iterable

from ...format.splits import SPLIT_NAMES, split_kind, split_words

Folders = tuple[str, ...]  # The folders above a file, from the top of the source.

_HELD_OUT = {"test", "testing", "val", "validation", "eval"}  # Alone, valid and dev are as likely to be classes.
_IMAGES = re.compile(r"(jpe?g|png)?[ _-]?(images?|imgs?)", re.IGNORECASE)
_MASKS = re.compile(
    r"masks?|labels?|annotations?|ann|gts?|ground[ _-]?truths?|seg(mentations?(class)?)?", re.IGNORECASE
)


def holds_images(name: str) -> bool:
    """Whether a folder is named for holding the images, and so for no class."""
    return _IMAGES.fullmatch(name) is not None


def holds_masks(name: str) -> bool:
    """Whether a folder beside such a one is named for holding what is predicted."""
    return _MASKS.fullmatch(name) is not None


def without_holders(folders: Folders) -> Folders:
    """Leave out the folders that only say whether a file is an image or a mask."""
    return tuple(name for name in folders if not (holds_images(name) or holds_masks(name)))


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
