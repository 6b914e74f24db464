"""The classes by which --stratify goes. They are read from a cell before anything is known of the other cells."""

from typing import Any

from ..options import SourceOptions
from .annotation import Annotation
from .cells import Notation, as_int, as_name, is_array
from .label import Label
from .label_scan import label_items
from .objects import Objects


def classes_in(kind: str, cell: Any, notation: Notation, options: SourceOptions) -> list[str]:
    """List the classes in a cell that holds the kind of target called `kind`."""
    return [options.renames.get(name, name) for name in _classes_in(kind, cell, notation, options)]


def _classes_in(kind: str, cell: Any, notation: Notation, options: SourceOptions) -> list[str]:
    if kind == Objects.name:
        return [drawn.name for drawn in Annotation.from_cell(cell).objects]
    if kind != Label.name or is_array(cell):
        return []
    if notation.labels_are_flags:
        return [name for name, digit in zip(notation.class_names or (), cell, strict=True) if digit == "1"]
    return [_class_name(item) for item in label_items(cell, options.label_separator)]


def _class_name(item: Any) -> str:
    """3 and 3.0 are one class."""
    number = as_int(item)
    return as_name(item if number is None else number)
