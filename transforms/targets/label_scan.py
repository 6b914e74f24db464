"""What all the labels of a source have in common, and so how they are to be stored."""

import re
from typing import Any

import numpy as np

from ..format.classes import MOST_CLASSES
from ..options import SourceOptions
from .cells import Notation, as_float, as_int, as_name, is_array, is_empty


class SeenLabels:
    """What all the labels of a source have in common."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # The kind of each, in order. It grows only a little past MOST_CLASSES.
        self.many = False
        self._kinds: set[str] = set()

    def add(self, cell: Any, notation: Notation, separator: str | None) -> None:
        """Take note of one cell."""
        self.many |= separator is not None or isinstance(cell, list)
        if type(cell) is str and cell in self.names and not self.many:
            return
        if is_array(cell):
            self._kinds.add("array")
            return
        for item in label_items(cell, separator):
            name = as_name(item)
            if name not in self.names:
                self._add_new(name, _kind_of(item, notation))

    def _add_new(self, name: str, kind: str) -> None:
        self._kinds.add(kind)
        if len(self.names) <= MOST_CLASSES:
            self.names[name] = kind

    @property
    def kind(self) -> str:
        """The narrowest kind that holds them all."""
        return next((kind for kind in ("array", "text", "float") if kind in self._kinds), "int")


def _kind_of(item: Any, notation: Notation) -> str:
    if isinstance(item, bool) or ("," in as_name(item) and not notation.decimal_comma):
        return "text"
    if as_int(item) is not None:
        return "int"
    if notation.float_labels and as_float(item) is not None:
        return "float"
    return "text"


def chosen_kind(seen: SeenLabels, options: SourceOptions, classes: tuple[str, ...] | None) -> str:
    """Return what the labels are taken for: text, int or float."""
    if options.label_type != "auto":
        return "text" if options.label_type == "name" else options.label_type
    if not classes or seen.kind == "text":
        return seen.kind
    # Integers that are none of the listed names are ids into the list.
    spellings = seen.names.keys() | {str(as_int(name)) for name in seen.names}
    are_ids = seen.kind == "int" and spellings.isdisjoint(classes)
    return "int" if are_ids else "text"


def blurred_by_float32(seen: SeenLabels) -> str | None:
    """Return a label that float32 would move by over a ten-thousandth of the span of all labels."""
    names = list(seen.names)
    numbers = np.array([as_float(name) or 0 for name in names])
    errors = np.abs(numbers.astype(np.float32) - numbers)
    if len(names) > 1 and errors.max() > np.ptp(numbers) / 10_000:
        return names[errors.argmax()]
    return None


def parted(cell: Any, separator: str | None) -> list[Any]:
    """Return the labels in one cell, with its gaps. A table may spell a list as Python prints it: ['a', 'b']."""
    if not (isinstance(cell, str) and separator):
        return cell if isinstance(cell, list) else [cell]
    printed_list = re.fullmatch(r"\s*\[(.*)\]\s*", cell)
    text = printed_list[1] if printed_list else cell
    items = text.split() if separator == " " else text.split(separator)
    return [item.strip().strip("'\"") for item in items] if printed_list else items


def label_items(cell: Any, separator: str | None) -> list[Any]:
    """Return the labels in one cell."""
    return [item for item in parted(cell, separator) if not is_empty(item)]
