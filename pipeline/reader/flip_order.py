"""Which keypoints change places when a reader mirrors their picture."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from ..transforms.checks import suggestion
from ..transforms.errors import UsageError
from ..transforms.format.keypoints import FlipOrder, flip_order_of
from ..transforms.format.object_fields import KEYPOINT_KEYS
from .contents import Contents

FOREIGN_POINT_KEYS = KEYPOINT_KEYS[:2]


def flip_order(contents: Contents, flip_pairs: Any, is_needed: bool) -> FlipOrder:
    """Return how a flip reorders each object's keypoints. It is empty unless it `is_needed` or stated."""
    if flip_pairs is None and not is_needed:
        return ()
    count, names, order = _keypoints_of(contents)
    if flip_pairs is not None:
        return _stated_order(flip_pairs, count, names or ())
    if order is None:
        known = f"Their names are: {', '.join(names)}." if names else f"They are numbered from 0 to {count - 1}."
        raise UsageError(
            f"A flip must swap the left keypoints with the right ones, and {contents.path} does not tell which those "
            f"are. {known} Give flip_pairs=[(left, right), ...], or flip_pairs=[] if none has a side."
        )
    return order


def _keypoints_of(contents: Contents) -> tuple[int, Sequence[str] | None, FlipOrder | None]:
    """Return how many keypoints each object has, their names, and the order that the dataset gives them in a mirror."""
    features = contents.features
    if contents.info and "keypoints" in features and "boxes" in features:
        schema = contents.info.schema
        return features["keypoints"].shape[1] or 0, schema.keypoint_names, schema.flip_order
    if not features.keys() >= {"boxes", *FOREIGN_POINT_KEYS}:
        raise UsageError(f"{contents.path} has no keypoints in {', '.join(contents.splits)}. Leave out flip_pairs=.")
    if not contents.sampled_keypoints:
        raise UsageError(
            f"The first objects of {contents.path} do not all have the same number of keypoints, so a flip cannot "
            "swap the left ones with the right ones. Leave out flip= and flip_pairs=."
        )
    count, names = contents.sampled_keypoints
    return count, names, flip_order_of(names, count)


def _stated_order(flip_pairs: Any, count: int, names: Sequence[str]) -> FlipOrder:
    if isinstance(flip_pairs, dict):
        flip_pairs = flip_pairs.items()
    pairs = list(flip_pairs) if _is_collection(flip_pairs) else [flip_pairs]
    partners: dict[int, int] = {}
    for pair in pairs:
        points = [_index(point, count, names) for point in pair] if _is_collection(pair) else []
        if len(points) != 2:
            raise UsageError(f"flip_pairs must be pairs of names or indices, such as [(1, 2), (3, 4)], not {pair!r}.")
        for own, partner in (points, points[::-1]):
            if partners.setdefault(own, partner) != partner:
                raise UsageError(f"flip_pairs gives the keypoint {own} two partners. List each in one pair.")
    return tuple(partners.get(index, index) for index in range(count))


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _index(point: Any, count: int, names: Sequence[str]) -> int:
    if isinstance(point, numbers.Integral) and 0 <= int(point) < count:
        return int(point)
    if isinstance(point, str) and point in names:
        return names.index(point)
    known = f"Give an index from 0 to {count - 1}"
    if names:
        known += f", or one of: {', '.join(names)}"
    raise UsageError(f"flip_pairs has {point!r}, which is no keypoint. {known}.{suggestion(str(point), names)}")
