"""Checking the objects of one record. No decoder does, so a bad box would first show as a NaN loss.

The checks look at the stored lists, since some that a detector reads are not among what `load` gives.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...reader.contents import Contents
from ...reader.decoding import as_text
from ...transforms.format.fields import Stored, Values
from ...transforms.format.names import unused_class
from ...transforms.format.object_fields import (
    AREA,
    BOX_KEYS,
    DIFFICULT,
    IS_CROWD,
    KEYPOINT_KEYS,
    OBJECT_LABELS,
    OBJECT_MASKS,
    OBJECT_NAMES,
    OBJECTS,
    OWN_ID,
    SOURCE_ID,
    SOURCE_ID_LIMIT,
)
from ...transforms.format.schema import Schema

_FLAGS = (IS_CROWD, DIFFICULT)
# These have an item for each object. Under other keys, a tool may keep lists of any length.
_ONE_FOR_EACH = (
    OBJECT_LABELS,
    OBJECT_NAMES,
    OBJECT_MASKS,
    AREA,
    *_FLAGS,
    *(OBJECTS + name for name in ("truncated", "occluded", "view", "group_of", "weight", "bbox/label")),
)
_ROUNDING = 1e-6  # Another tool's arithmetic may leave a corner so far outside, which does no harm.


@dataclass(frozen=True)
class ObjectRules:
    """What the objects of one split are held to. Only a dataset of ours has a `schema`."""

    lists: tuple[str, ...]  # The keys that have an item for each object.
    point_lists: tuple[str, ...]  # Those that have an item for each keypoint.
    schema: Schema | None

    @classmethod
    def of(cls, contents: Contents) -> "ObjectRules | None":
        """Return the rules for some records, or None if they have no boxes."""
        # Beside an image's label, another tool may keep some of the boxes' four lists for their own sake.
        if contents.layout != "detection" and not contents.keys >= set(BOX_KEYS):
            return None
        kinds = {key: spec.kind for field in contents.fields for key, spec in field.keys.items() if not spec.in_steps}
        box_kinds = {kinds[key] for key in BOX_KEYS if key in kinds}
        if not box_kinds or "bytes" in box_kinds:
            return None
        if kinds.get(OBJECT_MASKS) != "bytes":  # It has every pixel of every mask as a number.
            kinds.pop(OBJECT_MASKS, None)
        lists, point_lists = (tuple(key for key in keys if key in kinds) for keys in (_ONE_FOR_EACH, KEYPOINT_KEYS))
        return cls(lists, point_lists, contents.info.schema if contents.info else None)


def count_boxes(stored: Stored) -> int:
    """Return the number of objects in a record."""
    return len(stored.get(BOX_KEYS[0], ()))


def object_faults(stored: Stored, values: Values, rules: ObjectRules) -> Iterator[str]:
    """Yield each kind of fault that the objects of a record have, for the first object that has it."""
    corners = [stored.get(key, ()) for key in BOX_KEYS]
    if len(set(map(len, corners))) > 1:
        lengths = ", ".join(f"{key} has {len(items)}" for key, items in zip(BOX_KEYS, corners, strict=True))
        yield f"its lists differ in length: {lengths}"
        return
    yield from _box_faults(np.array(corners, float).T, tolerance=0 if rules.schema else _ROUNDING)
    yield from _length_faults(stored, rules)
    areas = _numbers(stored, AREA)
    if not (np.isfinite(areas) & (areas >= 0)).all():
        yield "the area of an object is negative or no number"
    if (_numbers(stored, OBJECT_LABELS) < 0).any():
        yield "the class id of an object is negative"
    if rules.schema:
        yield from _class_faults(stored, rules.schema.classes or ())
        yield from _value_faults(stored, values)


def _numbers(stored: Stored, key: str) -> np.ndarray:
    return np.array([item for item in stored.get(key, ()) if not isinstance(item, bytes)], float)


def _box_faults(boxes: np.ndarray, tolerance: float) -> Iterator[str]:
    top, left, bottom, right = boxes.T
    are_numbers = np.isfinite(boxes).all(axis=1)
    are_inverted = (top > bottom) | (left > right)
    wrong_by_cause = {
        "has a corner that is no number": ~are_numbers,
        "reaches outside 0 to 1": are_numbers & ((boxes < -tolerance) | (boxes > 1 + tolerance)).any(axis=1),
        "is inverted": are_numbers & are_inverted,
        "has no area": are_numbers & ~are_inverted & ((top == bottom) | (left == right)),
    }
    for cause, are_wrong in wrong_by_cause.items():
        if are_wrong.any():
            first, *others = np.flatnonzero(are_wrong)
            corners = f"x {left[first]:.7g} to {right[first]:.7g}, y {top[first]:.7g} to {bottom[first]:.7g}"
            more = f", and {len(others):,} more like it" if others else ""
            yield f"its box {first} {cause} ({corners}){more}"


def _length_faults(stored: Stored, rules: ObjectRules) -> Iterator[str]:
    """Another tool may leave a list out. Whether it does so in every record is judged later."""
    boxes = count_boxes(stored)
    for key in rules.lists:
        length = len(stored[key])
        if length != boxes and (length or rules.schema):
            yield f"its lists differ in length: the boxes have {boxes}, and {key} has {length}"

    lengths = {len(stored[key]) for key in rules.point_lists}
    points = max(lengths, default=0)
    if rules.schema and rules.point_lists:
        each = rules.schema.features["keypoints"].shape[1] or 0
    else:
        each = points // max(boxes, 1)
    if lengths - {0, points}:
        yield "its lists of keypoints differ in length"
    elif points != each * boxes:
        yield f"its keypoints do not fit its boxes: there are {points} for {boxes}"


def _class_faults(stored: Stored, classes: tuple[str, ...]) -> Iterator[str]:
    """An id beyond the classes is reported as any other label's is."""
    for id, text in dict.fromkeys(zip(stored[OBJECT_LABELS], stored[OBJECT_NAMES], strict=False)):
        if not 0 <= id < len(classes):
            continue
        if id == 0:
            yield "an object has the id 0, which is the background's"
        elif as_text(text) != classes[id]:
            own = "no class" if classes[id] == unused_class(id) else repr(classes[id])
            yield f"an object is called {as_text(text)!r}, but its id {id} is that of {own}"


def _value_faults(stored: Stored, values: Values) -> Iterator[str]:
    """Yield where one of our records breaks what the layout promises of its other values."""
    source_id = int(stored[SOURCE_ID][0])
    if source_id >= SOURCE_ID_LIMIT and not len(stored.get(OWN_ID, ())):  # A row of very many records needs such ids.
        yield f"its {SOURCE_ID} {source_id} is not below {SOURCE_ID_LIMIT:,}"
    for key in _FLAGS:
        if not set(stored[key]) <= {0, 1}:
            yield f"its {key} has values other than 0 and 1"
    if "keypoints" in values:
        points = values["keypoints"][..., :2]
        if not ((points >= 0) & (points <= 1)).all():
            yield "a keypoint is outside 0 to 1, or is no number"
    if "masks" in values and values["masks"].max(initial=0) > 1:
        yield "the mask of an object has values other than 0 and 1"
