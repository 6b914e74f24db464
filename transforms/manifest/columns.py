"""The columns that are neither the image nor a target, and what type each has."""

import contextlib
import re
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import BadRow, UsageError
from ..format.schema import PICTURE, Schema
from ..image.decode import open_picture
from ..options import SourceOptions
from ..options.source import AlignedPlace
from ..sources.fetch import fault_of, fetch, tidy_path
from ..targets.aligned import Aligned, usual_kind
from ..targets.cells import (
    CellType,
    Notation,
    as_float,
    as_int,
    as_text,
    has_bytes_inside,
    is_array,
    is_empty,
    not_finite,
)
from ..targets.text import Text
from .chunk import column_key
from .loader import RowLoader
from .manifest import Manifest

_LEAD_OF_WORDS = 100  # With this many more words than numbers a column is plainly text, and needs no further look.
_FEW_VALUES = 12
_FILES_TRIED = 20
_LONGEST_VALUE = 100
_GROUPED_NUMBER = re.compile(r"\s*-?[1-9][0-9]{0,2}([,.' \u00a0\u202f][0-9]{3})+([.,][0-9]+)?\s*")
_FLOAT32_EXACT, _FLOAT64_EXACT = 2**24, 2**53  # They hold every whole number up to these.
_FLOAT32_DIGITS = 6
_FLOAT32_LEAST = 1.2e-38  # Below this it has fewer digits.


def with_column_types(manifest: Manifest, options: SourceOptions, finished: Schema | None) -> Manifest:
    """Return the manifest with the loader, which knows each column's type."""
    types, few_values = {}, {}
    aligned = {
        each.name: _kind_of(each, manifest, finished, options.max_file_bytes) for each in options.aligned_pictures
    }
    for name in manifest.names_in(manifest.is_usable)[1]:
        if name in aligned or name == manifest.split_column:
            continue
        seen = _SeenColumn()
        for cell, rows, _, notation in manifest.counted(column_key(name)):
            seen.add(cell, rows, notation)
        types[name] = _type_of(name, seen, manifest)
        if seen.few_values:
            few_values[name] = seen.few_values
        if (word := seen.stray_word()) and name != Text.name:
            manifest.warnings.append(
                f"{manifest.notation.name}: the column {name!r} is mostly numbers, but is stored as text because of "
                f"{word[:60]!r}. For numbers, make every cell a plain number or empty."
            )
    apart_from_columns = [target for target in manifest.targets.values() if not target.is_column]
    loader = RowLoader(apart_from_columns, types, options.max_file_bytes, manifest.loader.stores, aligned)
    targets = manifest.targets | {Aligned.name: Aligned(aligned)} if aligned else manifest.targets
    return replace(manifest, targets=targets, loader=loader, few_values=few_values)


def _kind_of(wanted: AlignedPlace, manifest: Manifest, finished: Schema | None, most_bytes: int) -> str:
    """Say whether an aligned picture is a picture or a map of values. Unless that is stated, its first file tells."""
    has_one = manifest.is_usable & manifest.is_filled(column_key(wanted.name))
    if not has_one.any():
        raise UsageError(f"--with {wanted.name}={wanted.place} finds no partner for any image. Check their names.")
    if finished and wanted.name in finished.aligned:
        return finished.aligned[wanted.name].aligned
    if wanted.kind:
        return wanted.kind
    for _, _, row in manifest.first_rows(has_one, _FILES_TRIED, with_bytes=True):
        with contextlib.suppress(BadRow):
            data, _ = fetch(manifest.loader.stores, row.root, tidy_path(row.columns[wanted.name]), most_bytes)
            return usual_kind(open_picture(data).origin)
    return PICTURE


def _type_of(name: str, seen: "_SeenColumn", manifest: Manifest) -> CellType:
    type = CellType("text") if name == Text.name else seen.type(sum(manifest.sound_rows.values()))
    if type.kind == "array" and not seen.has_bytes:
        first = next(each.row for each in manifest.each_row(manifest.is_usable) if is_array(each.row.columns.get(name)))
        if fault_of(manifest.loader.stores, first.root, first.columns[name]):
            return CellType("text")  # These are paths, but not of files that came with the images.
    if seen.has_nested_bytes:
        raise UsageError(f"{manifest.notation.name} has lists of files or bytes in the column {name!r}. Leave it out.")
    if type.kind == "text" and seen.has_bytes:
        mixture = f"{manifest.notation.name} has arrays or bytes in the column {name!r}, among other values"
        raise UsageError(f"{mixture}. Make them alike.")
    return type


class _SeenColumn:
    """What the cells of a column have in common."""

    def __init__(self) -> None:
        self.filled = 0
        self.has_bytes = False  # Whether any cell is bytes or an array, and so cannot be spelt as text.
        self.has_nested_bytes = False  # Whether any lie inside a structure, which would be spelt as JSON.
        self._kinds: set[str] = set()
        self._has_lists = self._has_scalars = self._has_gaps_in_lists = False
        self._largest = self._numbers = self._words = 0
        self._lead = 0  # By how many the different words outnumber the different numbers.
        self._first_word = ""
        self._grouped_numbers = 0  # Words such as 1,234, which are numbers to a person.
        self.few_values: set[str] | None = set()  # All its values, unless there are many.

    def add(self, cell: Any, rows: int, notation: Notation) -> None:
        """Take note of a cell that so many rows have."""
        if self._lead >= _LEAD_OF_WORDS and self._has_scalars and self.few_values is None and type(cell) is str:
            return  # One more word changes nothing.
        if is_empty(cell) or not_finite(cell) is not None:
            return
        self.filled += rows
        self.has_bytes |= isinstance(cell, bytes | tuple)
        self.has_nested_bytes |= any(map(has_bytes_inside, cell if isinstance(cell, list) else [cell]))
        if self.few_values is not None:
            self._note_value(cell)
        is_list = isinstance(cell, list)
        self._has_lists |= is_list
        self._has_scalars |= not is_list
        for item in cell if is_list else [cell]:
            if item is None:
                self._has_gaps_in_lists = True
            elif self._lead < _LEAD_OF_WORDS:
                self._add_item(item, rows, notation)

    def _note_value(self, cell: Any) -> None:
        assert self.few_values is not None
        self.few_values.add(str(int(cell) if isinstance(cell, bool) else cell)[:_LONGEST_VALUE].strip())
        if len(self.few_values) > _FEW_VALUES or self.has_bytes:
            self.few_values = None

    def _add_item(self, item: Any, rows: int, notation: Notation) -> None:
        kind = self._kind(item, notation)
        self._kinds.add(kind)
        if kind == "text":
            self._words += rows
            self._lead += 1
            if _GROUPED_NUMBER.fullmatch(str(item)) and not notation.typed:
                self._grouped_numbers += rows
            is_text_by_design = str(item).strip().isdecimal()  # Such as 007, or a long id.
            if not self._first_word and not is_text_by_design:
                self._first_word = as_text(item)
        elif kind not in ("array", "bytes"):
            self._numbers += rows
            self._lead -= 1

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
