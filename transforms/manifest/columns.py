"""The columns that are neither the image nor a target: what type each has, and its cells as values of that type."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from ..targets.cells import CellType, Notation, as_float, as_int, as_text, is_array, is_empty

_LEAD_OF_WORDS = 100  # With this many more words than numbers a column is plainly text, and needs no further look.
_FEW_VALUES = 12
_LONGEST_VALUE = 100
_GROUPED_NUMBER = re.compile(r"\s*-?[1-9][0-9]{0,2}([,.' \u00a0\u202f][0-9]{3})+([.,][0-9]+)?\s*")
_ESCAPE = re.compile("[\udc80-\udcff]")
_FLOAT32_EXACT, _FLOAT64_EXACT = 2**24, 2**53  # They hold every whole number up to these.
_FLOAT32_DIGITS = 6
_FLOAT32_LEAST = 1.2e-38  # Below this it has fewer digits.
# How R, numpy and spreadsheets write a gap among numbers. In a column of words, each is a word.
_NOT_FINITE = dict.fromkeys(("na", "n/a", "#n/a", "nan", "null", "none"), math.nan)
_NOT_FINITE |= {sign + word: float(sign + word) for sign in ("", "-") for word in ("inf", "infinity")}


class SeenColumn:
    """It is shown every cell of a column once, and then knows the column's type."""

    def __init__(self) -> None:
        self.filled = 0
        self.first_array: tuple[str, Any] | None = None  # The root and the cell.
        self.has_bytes = False  # Whether any cell is bytes or an array, and so cannot be spelt as text.
        self._kinds: set[str] = set()
        self._has_lists = self._has_scalars = self._has_gaps_in_lists = False
        self._largest = self._numbers = self._words = 0
        self._longest_lead = 0  # The most by which the words have outnumbered the numbers.
        self._first_word = ""
        self._grouped_numbers = 0  # Words such as 1,234, which are numbers to a person.
        self.few_values: set[str] | None = set()  # All its values, unless there are many.

    @classmethod
    def of(cls, attributes: dict[str, Any]) -> "SeenColumn":
        """Return the one whose `vars` these are."""
        seen = cls()
        vars(seen).update(attributes)
        return seen

    def add(self, cell: Any, notation: Notation, root: str) -> None:
        """Take note of one cell. A path in it starts from `root`."""
        if is_empty(cell) or _not_finite(cell) is not None:
            return
        self.filled += 1
        self.has_bytes |= isinstance(cell, bytes | tuple)
        if self.few_values is not None:
            self._note_value(cell)
        is_list = isinstance(cell, list)
        self._has_lists |= is_list
        self._has_scalars |= not is_list
        for item in cell if is_list else [cell]:
            if item is None:
                self._has_gaps_in_lists = True
            elif self._words < self._numbers + _LEAD_OF_WORDS:
                self._add_item(item, notation)
        if "array" in self._kinds and not self.first_array:
            self.first_array = (root, cell)

    def _note_value(self, cell: Any) -> None:
        assert self.few_values is not None
        self.few_values.add(str(int(cell) if isinstance(cell, bool) else cell)[:_LONGEST_VALUE].strip())
        if len(self.few_values) > _FEW_VALUES or self.has_bytes:
            self.few_values = None

    def _add_item(self, item: Any, notation: Notation) -> None:
        kind = self._kind(item, notation)
        self._kinds.add(kind)
        if kind == "text":
            self._words += 1
            self._longest_lead = max(self._longest_lead, self._lead)
            self._grouped_numbers += bool(_GROUPED_NUMBER.fullmatch(str(item))) and not notation.typed
            is_text_by_design = str(item).strip().isdecimal()  # Such as 007, or a long id.
            if not self._first_word and not is_text_by_design:
                self._first_word = as_text(item)
        elif kind not in ("array", "bytes"):
            self._numbers += 1

    def _kind(self, item: Any, notation: Notation) -> str:
        if is_array(item):
            return "array"
        if isinstance(item, bytes | tuple):
            return "bytes"
        if isinstance(item, str) and (notation.typed or ("," in item and not notation.decimal_comma)):
            return "text"
        number = as_int(item)
        if number is None:
            return _fraction_kind(as_float(item))
        self._largest = max(self._largest, abs(number))
        has_point = isinstance(item, float) or not str(item).strip().lstrip("-").isalnum()
        return "whole float" if has_point else "int"

    @property
    def _lead(self) -> int:
        return self._words - self._numbers

    def can_merge(self, later: "SeenColumn") -> bool:
        """Whether the cells that follow would be looked at just as far as `later` has looked, or else not at all."""
        if self._lead == 0 or self._lead >= _LEAD_OF_WORDS:
            return True
        return max(0, self._lead) + later._longest_lead < _LEAD_OF_WORDS

    def merge(self, later: "SeenColumn") -> None:
        """Take note of the cells that follow, which `later` has seen."""
        self.filled += later.filled
        self.has_bytes |= later.has_bytes
        self._has_lists |= later._has_lists
        self._has_scalars |= later._has_scalars
        self._has_gaps_in_lists |= later._has_gaps_in_lists
        if self.few_values is None or later.few_values is None or len(self.few_values | later.few_values) > _FEW_VALUES:
            self.few_values = None
        else:
            self.few_values |= later.few_values
        if self._lead >= _LEAD_OF_WORDS:
            return
        self.first_array = self.first_array or later.first_array
        self._kinds |= later._kinds
        self._largest = max(self._largest, later._largest)
        self._longest_lead = max(self._longest_lead, self._lead + later._longest_lead)
        self._numbers += later._numbers
        self._words += later._words
        self._grouped_numbers += later._grouped_numbers
        self._first_word = self._first_word or later._first_word

    def stray_word(self) -> str:
        """Return the first cell that keeps a column of mostly numbers from being stored as numbers, if there is one."""
        is_mostly_numbers = self._numbers + self._grouped_numbers > self._words - self._grouped_numbers
        return self._first_word if is_mostly_numbers else ""

    def type(self, rows: int) -> CellType:
        """Return the column's type, in a source of `rows` sound rows."""
        kinds, many = self._kinds, self._has_lists
        if not kinds or (self._has_lists and self._has_scalars):
            return CellType("text")
        if kinds <= {"int", "float", "double", "whole float"}:
            has_gaps = self._has_gaps_in_lists if many else self.filled < rows
            return CellType(self._numeric_kind(has_gaps), many)
        if kinds <= {"array", "bytes"} and not many:
            return CellType("array" if kinds == {"array"} else "bytes")
        return CellType("text", many)

    def _numeric_kind(self, has_gaps: bool) -> str:
        """A gap is NaN, which only floats have. Long integers among gaps are ids, and stay whole as text."""
        if self._largest <= _FLOAT32_EXACT:
            if "double" in self._kinds:
                return "double"
            return "int" if self._kinds == {"int"} and not has_gaps else "float"
        has_fractions = not self._kinds.isdisjoint(("float", "double"))
        if not has_fractions:
            return "text" if has_gaps else "int"
        would_round = "int" in self._kinds and self._largest > _FLOAT64_EXACT
        return "text" if would_round else "double"


def _fraction_kind(number: float | None) -> str:
    """Return float for a number whose every digit float32 keeps, double for any other, and text for none."""
    if number is None:
        return "text"
    is_short = abs(number) >= _FLOAT32_LEAST and float(f"{number:.{_FLOAT32_DIGITS}g}") == number
    return "float" if is_short or float(np.float32(number)) == number else "double"


def typed_cell(cell: Any, type: CellType) -> Any:
    """Return a cell as a value of its column's type."""
    if type.many:
        items = cell if isinstance(cell, list) else []  # Anything else is a gap, such as NaN.
        item_type = replace(type, many=False)
        return [typed_cell(item, item_type) for item in items]
    if type.is_escaped and isinstance(cell, str) and _ESCAPE.search(cell):
        return cell.encode(errors="surrogateescape")
    if type.kind == "text":
        return cell if isinstance(cell, bytes) else as_text(cell)
    if type.kind == "int":
        return as_int(cell)
    number = as_float(cell)
    if number is None:
        return _not_finite(cell) or math.nan
    return number


def _not_finite(cell: Any) -> float | None:
    if not isinstance(cell, str | float):
        return None
    return _NOT_FINITE.get(str(cell).strip().lower())
