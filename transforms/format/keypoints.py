"""What names say of places in a picture: which keypoints a mirror swaps, and which columns hold coordinates."""

import collections
import re
from collections.abc import Collection, Iterator, Sequence

FlipOrder = tuple[int, ...]  # For each keypoint, the index of its partner on the other side, or its own.

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]")  # LShoulder, l_shoulder and shoulderL have two.
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}
_ALIKE = 4  # Two names that start or end with so many of the same letters may be the two sides of one thing.

_ONE_COORDINATE = re.compile(r"(.*[_/])?([xy]_?(min|max)|(b?box|keypoints?|landmarks?)[_/][xy]\d?)", re.IGNORECASE)
_LIST_OF_PLACES = re.compile(r"(.*[_/])?(b?box(es)?|keypoints?|landmarks?|polygons?)", re.IGNORECASE)
_ALONG_Y = {"x": "y", "cx": "cy", "left": "top"}  # A column is a coordinate if it has such a twin.
# These go by x and y too, and are no places in the picture.
_MEASURE = re.compile("spacing|resolution|dpi|size|scale|^tile_.$", re.IGNORECASE)


def is_flip_order(order: Sequence[object], count: int) -> bool:
    """Whether `order` pairs up `count` keypoints, so that two flips undo each other."""
    if len(order) != count:
        return False
    for own, partner in enumerate(order):
        if type(partner) is not int or not 0 <= partner < count or order[partner] != own:
            return False
    return True


def flip_order_of(names: Sequence[str] | None, count: int) -> FlipOrder | None:
    """Return the order that the names of `count` keypoints give, or None if they do not tell their sides."""
    if count <= 1:
        return tuple(range(count))
    if not names:
        return None
    spelt = [_words(name) for name in names]
    indices = {"".join(words): index for index, words in enumerate(spelt)}
    order = []
    for own, words in enumerate(spelt):
        partners = [indices[name] for name in _on_the_other_side(words) if name in indices]
        if not partners and any(word in _OTHER_SIDE for word in words):
            return None
        order.append(partners[0] if partners else own)
    unpaired = [words for own, words in enumerate(spelt) if order[own] == own]
    if _has_numbered_pair(unpaired) or (len(unpaired) == count and _may_hide_sides(spelt)):
        return None
    return tuple(order) if is_flip_order(order, count) else None


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _on_the_other_side(words: list[str]) -> Iterator[str]:
    """Yield the names that a partner may have, the likeliest first."""
    name = "".join(words)
    swapped = "".join(_OTHER_SIDE.get(word, word) for word in words)
    if swapped != name:
        yield swapped
    for index, word in enumerate(words):
        for side in re.finditer("left|right|^[lr]|[lr]$", word):  # As in lefteye, rsho and FL_wheel.
            other = word[: side.start()] + _OTHER_SIDE[side[0]] + word[side.end() :]
            yield "".join([*words[:index], other, *words[index + 1 :]])


def _has_numbered_pair(spelt: list[list[str]]) -> bool:
    """Whether just two names differ only in a number, as ear1 and ear2 do. More are a chain, such as a spine."""
    stems = collections.Counter(tuple(words[:-1]) for words in spelt if words and words[-1].isdigit())
    return 2 in stems.values()


def _may_hide_sides(spelt: list[list[str]]) -> bool:
    """Whether the names are only numbers or letters, or two are as alike as oeil_gauche and oeil_droit."""
    names = ["".join(words) for words in spelt]
    if any(word.isdigit() for words in spelt for word in words) or max(map(len, names)) <= 1:
        return True
    starts, ends = {name[:_ALIKE] for name in names}, {name[-_ALIKE:] for name in names}
    return min(len(starts), len(ends)) < len(names)


def coordinate_columns(numbers: Collection[str], lists: Collection[str]) -> list[str]:
    """Name the columns that seem to hold places in the picture, among those of single `numbers` and of `lists`."""
    columns = [*numbers, *lists]
    spelt = {tuple(_words(name)): name for name in columns}
    found = {name for name in lists if _LIST_OF_PLACES.fullmatch(name)}
    found |= {name for name in columns if _ONE_COORDINATE.fullmatch(name)}
    for words, name in spelt.items():
        twins = {(*words[:at], _ALONG_Y[word], *words[at + 1 :]) for at, word in enumerate(words) if word in _ALONG_Y}
        for twin in twins & spelt.keys():
            if not _MEASURE.search(name):
                found |= {name, spelt[twin]}
    return sorted(found)
