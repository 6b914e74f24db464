"""The cards of the preview's page: each shows one record."""

import collections
from typing import Any, NamedTuple

import numpy as np

from ...console import counted
from ...reader.contents import Contents
from ...reader.decoding import as_text, image_size
from ...reader.objects import RecordObjects
from ...reader.records import ShardRecord
from ..class_names import ClassLabel
from .thumbnails import class_indices, thumbnail

# The longest width and height of the picture, for each of the style sheet's kinds of card.
_PICTURE_SIZES = {"plain": (176, 176), "wide": (400, 120), "large": (320, 320), "aligned": (480, 240)}


class Card(NamedTuple):
    """A card shows one sampled record. Its picture is a data URL, or None if the image does not decode."""

    picture: str | None
    caption: str
    filename: str
    details: str
    kind: str
    mask_classes: list[int]


def card(record: ShardRecord, contents: Contents, labels: list[ClassLabel], names: list[str]) -> Card:
    """Return the card of a record. `names` are what the page calls its `labels`."""
    values = record.values
    kind, caption = "plain", ", ".join(dict.fromkeys(names))
    if "unpadded_label" in values:
        kind, caption = "wide", as_text(values.get("text", ""))
    elif contents.is_detection:
        counts = collections.Counter(names).most_common()
        kind, caption = "large", ", ".join(name if count == 1 else f"{name} ×{count}" for name, count in counts)
    elif not names and "label" in values:
        caption = _label_text(values["label"])
    details = list(contents.splits)
    if size := image_size(values["image"]):
        details.append("×".join(map(str, size)))
    objects = RecordObjects(record) if contents.has_boxes else None
    aligned = [name for name, feature in contents.features.items() if feature.aligned]
    if aligned:
        kind = "aligned"
        details.append(f"beside it: {', '.join(aligned)}")
    picture = thumbnail(values, _PICTURE_SIZES[kind], objects, labels if contents.is_detection else [], aligned)
    indices = class_indices(values)
    mask_classes = [] if indices is None else np.unique(indices).tolist()
    return Card(picture, caption, as_text(values.get("filename", "")), ", ".join(details), kind, mask_classes)


def _label_text(label: Any) -> str:
    """Spell out a label that is no class."""
    if isinstance(label, bytes):
        return counted(len(label), "byte")
    try:
        return np.array2string(np.asarray(label), precision=4, threshold=8)
    except ValueError:  # Its steps differ in length.
        return str(label)
