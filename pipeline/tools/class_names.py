"""The classes that records belong to, under names that keep them apart."""

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..reader.decoding import as_text
from ..reader.opened import Dataset
from ..transforms.format.classes import BACKGROUND, on_one_line
from ..transforms.format.fields import Values
from ..transforms.format.object_fields import OBJECT_NAMES

HIDDEN_LABEL = -1  # TFDS and Hugging Face give it to a record whose class is not published.
CLASS_TEXT = "image/class/text"

_NAME_KEYS = (CLASS_TEXT, OBJECT_NAMES)
_LONGEST_NAME = 1000


class ClassLabel(NamedTuple):
    """One class. Two may have the same name, as the bird and the machine called crane do in ImageNet."""

    name: str
    id: int | None

    @property
    def full_name(self) -> str:
        """The name that tells it from others of its name."""
        return f"{self.name} (id {self.id})"


def classes_in(values: Values, dataset: Dataset, split: str) -> list[ClassLabel]:
    """Return a record's classes. It has none if its label is something else, such as a text line or a number."""
    if "unpadded_label" in values:
        return []
    has_own_names = dataset.contents(split).has_usual_label
    labels = _as_list(values.get("label", []))
    if not labels and has_own_names:
        labels = _as_list(values.get(OBJECT_NAMES, []))  # The Object Detection API needs no ids beside them.
    if all(_is_name(label) for label in labels):
        return [ClassLabel(as_text(label), None) for label in labels]
    if not all(type(label) is int for label in labels):
        return []
    if names := dataset.classes:
        return [ClassLabel(names[id] if 0 <= id < len(names) else str(id), id) for id in labels if id != HIDDEN_LABEL]
    stated = next((_as_list(values[key]) for key in _NAME_KEYS if key in values), [])
    if not has_own_names or len(stated) != len(labels):
        stated = labels
    return [ClassLabel(as_text(name), id) for name, id in zip(stated, labels, strict=True)]


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        value = value.tolist() if value.dtype.kind == "i" and value.ndim <= 1 else None
    return value if isinstance(value, list) else [value]


def _is_name(label: Any) -> bool:
    """Whether a label is a short text, and not a file or the bytes of a number."""
    return isinstance(label, bytes) and len(label) <= _LONGEST_NAME and not any(byte < 9 for byte in label)


def names_for_a_source(classes: list[str]) -> list[str]:
    """Return names that each stand for one id, as a source needs. Only the unused background may repeat."""
    labels = [ClassLabel(on_one_line(name), id) for id, name in enumerate(classes)]
    names = distinct_names(labels)
    return [BACKGROUND if label.name == BACKGROUND else names[label] for label in labels]


def distinct_names(labels: Iterable[ClassLabel]) -> dict[ClassLabel, str]:
    """Return a name for each of `labels`: its own, with its id if another has that name too."""
    distinct = set(labels)
    uses = collections.Counter(label.name for label in distinct)
    return {label: label.name if uses[label.name] == 1 else label.full_name for label in distinct}
