"""What type a column has, and its cells as values of that type."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from ..errors import BadRow
from ..image import arrays
from .classes import MOST_CLASSES
from .rows import Chunk, stored_name

# No leading zeros and no plus signs: 007 and +4930123 are names.
_INTEGER = re.compile(r"(-?(?:0|[1-9][0-9]{0,18}))(?:[.,]0+)?")
_DECIMAL = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_THOUSANDS = re.compile(r"\s*-?[1-9][0-9]{0,2},[0-9]{3}\s*")
_LEAD_OF_WORDS = 100  # Over numbers. Then a column is plainly text, and its other cells need no look.
_FLOAT32_EXACT, _FLOAT32_MAX = 2**24, 3.4028234e38
# How R, numpy and spreadsheets write a gap among numbers. In a column of words, each is a word.
_NOT_FINITE = dict.fromkeys(("na", "n/a", "#n/a", "nan", "null", "none"), math.nan)
_NOT_FINITE |= {sign + word: float(sign + word) for sign in ("", "-") for word in ("inf", "infinity")}


@dataclass(frozen=True)
class CellType:
    kind: str  # int, float, text, bytes or array
    many: bool = False


def is_empty(cell: Any) -> bool:
    return cell is None or cell == [] or (isinstance(cell, str) and not cell.strip())


def is_array(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.rstrip()[-4:].lower() == ".npy"
    return cell.startswith(arrays.MAGIC) if isinstance(cell, bytes) else isinstance(cell, tuple) and cell[1]


def as_int(cell: Any) -> int | None:
    if isinstance(cell, str):
        cell = int(match[1]) if (match := _INTEGER.fullmatch(cell.strip())) else None
    elif isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return int(cell) if isinstance(cell, int) and -(2**63) <= cell < 2**63 else None


def as_float(cell: Any) -> float | None:
    """Not for whole numbers too long for int64, which are ids, and would lose digits."""
    if isinstance(cell, str):
        cell = cell.strip()
        if not _DECIMAL.fullmatch(cell) or (len(cell) > 18 and cell.lstrip("-").isdecimal()):
            return None
        cell = float(cell.replace(",", "."))
    elif isinstance(cell, int) and as_int(cell) is None:
        return None
    return float(cell) if isinstance(cell, int | float) and abs(cell) <= _FLOAT32_MAX else None


def _not_finite(cell: Any) -> float | None:
    return _NOT_FINITE.get(str(cell).strip().lower()) if isinstance(cell, str | float) else None


def as_text(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=repr)
    return "" if cell is None else str(cell)


def as_name(cell: Any) -> str:
    return stored_name(str(int(cell)) if isinstance(cell, float) and cell.is_integer() else as_text(cell).strip())


def _parted(cell: Any, separator: str | None) -> list[Any]:
    if isinstance(cell, str) and separator:
        return cell.split(None if separator == " " else separator)
    return cell if isinstance(cell, list) else [cell]


def label_items(cell: Any, separator: str | None) -> list[Any]:
    return [item for item in _parted(cell, separator) if not is_empty(item)]


class LabelTally:
    """Sees every label once, and then knows their type."""

    def __init__(self, separator: str | None) -> None:
        self._separator = separator
        self.names: set[str] = set()  # Grows only a little past MOST_CLASSES.
        self.numbers = 0  # How many of the names are numbers.
        self.first_word = ""  # The first name that is no number.
        self.kinds: set[str] = set()
        self.many = separator is not None

    def add(self, cell: Any, chunk: Chunk) -> None:
        if type(cell) is str and cell in self.names and not self.many:
            return
        if is_array(cell):
            self.kinds.add("array")
            return
        self.many |= isinstance(cell, list)
        for item in label_items(cell, self._separator):
            name = as_name(item)
            if name in self.names:
                continue
            comma = chunk.decimal_comma or "," not in name
            if isinstance(item, bool) or not comma:
                kind = "text"
            elif as_int(item) is not None:
                kind = "int"
            else:
                kind = "float" if chunk.float_labels and as_float(item) is not None else "text"
            self.kinds.add(kind)
            if kind == "text" and not self.first_word:
                self.first_word = name
            if len(self.names) <= MOST_CLASSES:
                self.names.add(name)
                self.numbers += kind != "text"

    def type(self) -> CellType:
        kind = next((kind for kind in ("array", "text", "float") if kind in self.kinds), "int")
        return CellType(kind, self.many and kind != "array")


class ColumnTally:
    """Sees every cell of a column once, and then knows its type."""

    def __init__(self) -> None:
        self.filled = 0
        self.first_array: tuple[str, Any] | None = None  # The root and the cell.
        self.has_bytes = False  # Whether any cell is bytes or an array, and so cannot be spelt as text.
        self._kinds: set[str] = set()
        self._has_lists = self._has_scalars = self._has_gaps_in_lists = False
        self._largest = self._numbers = self._words = 0
        self._first_word = ""

    def add(self, cell: Any, chunk: Chunk, root: str) -> None:
        if _is_gap(cell):
            return
        self.filled += 1
        self.has_bytes |= isinstance(cell, bytes | tuple)
        is_list = isinstance(cell, list)
        self._has_lists |= is_list
        self._has_scalars |= not is_list
        for item in cell if is_list else (cell,):
            if is_list and item is None:
                self._has_gaps_in_lists = True
            elif self._words < self._numbers + _LEAD_OF_WORDS:
                self._kinds.add(kind := self._kind(item, chunk))
                if kind == "text":
                    self._words += 1
                    # 007 and a long id are text by design.
                    self._first_word = self._first_word or ("" if str(item).strip().isdecimal() else as_text(item))
                elif kind == "array":
                    self.first_array = self.first_array or (root, cell)
                elif kind != "bytes":
                    self._numbers += 1

    def stray_word(self) -> str:
        """The first cell that keeps a column of mostly numbers from being stored as numbers, if there is one."""
        return self._first_word if self._numbers > self._words else ""

    def _kind(self, cell: Any, chunk: Chunk) -> str:
        if is_array(cell):
            return "array"
        if isinstance(cell, bytes | tuple):
            return "bytes"
        if isinstance(cell, str) and (chunk.typed or ("," in cell and not chunk.decimal_comma)):
            return "text"
        if (number := as_int(cell)) is not None:
            self._largest = max(self._largest, abs(number))
            has_point = isinstance(cell, float) or not str(cell).strip().lstrip("-").isalnum()
            return "whole float" if has_point else "int"
        return "text" if as_float(cell) is None else "float"

    def type(self, rows: int) -> CellType:
        too_long = self._largest > _FLOAT32_EXACT
        # Whole numbers with a point are floats, unless that would round them.
        whole = "int" if too_long and "float" not in self._kinds else "float"
        kinds, many = {whole if kind == "whole float" else kind for kind in self._kinds}, self._has_lists
        if (self._has_lists and self._has_scalars) or not kinds:
            return CellType("text")
        if kinds <= {"int", "float"}:
            gaps = self._has_gaps_in_lists if many else self.filled < rows
            if kinds == {"int"} and not gaps:
                return CellType("int", many)
            # A gap is NaN, which only floats have. Integers that a float would round stay whole, as text.
            would_round = too_long and (gaps or ("int" in kinds and not many))
            return CellType("text" if would_round else "float", many)
        if kinds <= {"array", "bytes"} and not many:
            return CellType("array" if kinds == {"array"} else "bytes")
        return CellType("text", many)


def _is_gap(cell: Any) -> bool:
    return is_empty(cell) or _not_finite(cell) is not None


def typed_label(cell: Any, type: CellType, separator: str | None, decimal_comma: bool = True) -> Any:
    if not (items := label_items(cell, separator)):
        raise no_label()
    if type.kind == "text":
        values: list[Any] = list(map(as_name, items))
    else:
        # Numbers may be a vector, in which each has its place. Only a list of ids may end in its separator.
        places = _parted(cell, separator)
        if any(map(is_empty, places[:-1] if type.kind == "int" and isinstance(cell, str) else places)):
            raise BadRow("label has a gap", f"It is {cell!r}. Fill in the number, or remove the row.")
        values = [_number(item, type.kind, decimal_comma) for item in items]
    return values if type.many else values[0]


def _number(item: Any, kind: str, decimal_comma: bool) -> float:
    if isinstance(item, str):
        if not decimal_comma and _THOUSANDS.fullmatch(item):
            raise BadRow("label is ambiguous", f"The comma in {item!r} may be a point or not. Write it without one.")
        if re.fullmatch(r"\s*\+?[0-9]{1,18}\s*", item):
            return int(item) if kind == "int" else float(item)  # Asked for with --label-type, 007 is 7.
    if (value := as_int(item) if kind == "int" else as_float(item)) is None:
        what = "an integer" if kind == "int" else "a number"
        raise BadRow(f"label is not {what}", f"It is {item!r}. Mend it, or set another --label-type.")
    return value


def no_label() -> BadRow:
    return BadRow("no label", "Other rows of its split have one. Give it a label, or remove the row.")


def typed_cell(cell: Any, type: CellType) -> Any:
    if type.many:
        return [typed_cell(item, CellType(type.kind)) for item in cell or ()]
    if type.kind == "text":
        return cell if isinstance(cell, bytes) else as_text(cell)
    if type.kind == "int":
        return as_int(cell)
    number = as_float(cell)
    return _not_finite(cell) or math.nan if number is None else number
