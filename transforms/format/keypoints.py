"""Which keypoints change places in a mirror, where the left eye becomes the right one."""

import itertools
import re
from collections.abc import Iterator, Sequence

FlipOrder = tuple[int, ...]  # For each keypoint, the index of its partner on the other side, or its own.

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]")  # LShoulder, l_shoulder and shoulderL have two.
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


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
    has_pairs = order != list(range(count))
    if not has_pairs and _may_hide_sides(spelt):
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
    for side in re.finditer("left|right|^[lr]|[lr]$", name):  # As in lefteye and rsho.
        yield name[: side.start()] + _OTHER_SIDE[side[0]] + name[side.end() :]


def _may_hide_sides(spelt: list[list[str]]) -> bool:
    """Whether two names are as alike as eye1 and eye2, or as oeil_gauche and oeil_droit."""
    if any(word.isdigit() for words in spelt for word in words) or all(len("".join(words)) <= 1 for words in spelt):
        return True
    for first, second in itertools.combinations(spelt, 2):
        differences = sum(one != other for one, other in itertools.zip_longest(first, second))
        if len(first) == len(second) > 1 and differences == 1:
            return True
    return False
