"""The cards of the preview's page: each shows one record."""

import collections
from typing import Any, NamedTuple

import numpy as np

from ...console import counted
from ...reader.opened import Dataset
from ...transforms.format.fields import Values
from ..class_names import ClassFinder, ClassLabel
from ..record_objects import RecordObjects, has_boxes, is_detection
from ..records import as_text, image_size
from .thumbnails import thumbnail

# The longest width and height of the picture, for each of the style sheet's kinds of card.
_PICTURE_SIZES = {"plain": (176, 176), "wide": (400, 120), "large": (320, 320)}


class Card(NamedTuple):
    """A card shows one sampled record. Its picture is a data URL, or None if the image does not decode."""

    picture: str | None
    caption: str
    filename: str
    details: str
    kind: str


class CardMaker:
    """It makes the cards for the records of one split."""

    def __init__(self, dataset: Dataset, split: str) -> None:
        self.classes = ClassFinder.of(dataset, split)
        self._split = split
        self._ours = bool(dataset.info)
        self._has_boxes = has_boxes(dataset.fields(split))
        self._is_detection = is_detection(dataset, split)

    def card(self, values: Values, labels: list[ClassLabel], names: list[str]) -> Card:
        """Return the card of a record. `names` are what the page calls its `labels`."""
        objects = RecordObjects.of(values, self._ours) if self._has_boxes else None
        kind = "plain"
        if "unpadded_label" in values:
            kind = "wide"
        elif self._is_detection:
            kind = "large"
        details = [self._split]
        if size := image_size(values["image"]):
            details.append("×".join(map(str, size)))
        return Card(
            picture=thumbnail(values, _PICTURE_SIZES[kind], objects, labels if self._is_detection else []),
            caption=self._caption(values, names),
            filename=as_text(values.get("filename", "")),
            details=", ".join(details),
            kind=kind,
        )

    def _caption(self, values: Values, names: list[str]) -> str:
        if "unpadded_label" in values:
            return as_text(values.get("text", ""))
        if self._is_detection:
            counts = collections.Counter(names).most_common()
            return ", ".join(name if count == 1 else f"{name} ×{count}" for name, count in counts)
        if not names and "label" in values:
            return _label_text(values["label"])
        return ", ".join(dict.fromkeys(names))


def _label_text(label: Any) -> str:
    """Spell out a label that is no class."""
    if isinstance(label, bytes):
        return counted(len(label), "byte")
    try:
        return np.array2string(np.asarray(label), precision=4, threshold=8)
    except ValueError:  # Its steps differ in length.
        return str(label)
