"""Reading one cell of a source as a number, a name, a text or a file."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..format.keypoints import FlipOrder
from ..format.schema import Feature
from ..image import arrays
from ..storage.web.addresses import is_address, name_of, path_of

# No leading zeros and no plus signs: 007 and +4930123 are names.
_INTEGER = re.compile(r"(-?(?:0|[1-9][0-9]{0,18}))(?:[.,]0+)?")
_DECIMAL = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_RUN_OF_NUMBERS = re.compile(r"[\s\[]*(?:-?[0-9.]+[\s,]+){3}-?[0-9.]+(?:[\s,\]]|\Z)")
_ESCAPE = re.compile("[\udc80-\udcff]")
# How R, numpy and spreadsheets write a gap among numbers. In a column of words, each is a word.
_NOT_FINITE = dict.fromkeys(("na", "n/a", "#n/a", "nan", "null", "none"), math.nan)
_NOT_FINITE |= {sign + word: float(sign + word) for sign in ("", "-") for word in ("inf", "infinity")}
_FLOAT32_MAX = 3.4028234e38
_LONGEST_PATH = 1024
_DTYPES = {"int": "int64", "float": "float32", "double": "float64", "text": "string", "bytes": "string", "array": ""}


@dataclass(frozen=True)
class Notation:
    """What one slice of a source was taken for, and how it writes its cells."""

    name: str
    form: str  # In the words of the summary.
    is_folder: bool
    has_header: bool  # It is False if the names of its columns are guesses.
    column_names: tuple[str, ...]
    chosen: dict[str, str]  # Which column plays which role.
    wants_text: bool  # Whether the target is a text, and not a label.
    warnings: list[str]
    doubts: list[str]
    advice: list[str]  # For the summary.
    roles: dict[str, int]  # The number of files that have each, where the source is a folder.
    typed: bool  # Whether cells have types. Otherwise all are text, and "7" may mean a number.
    decimal_comma: bool
    float_labels: bool  # Whether a label such as 0.5 is a number, and not a class.
    class_names: tuple[str, ...] | None  # If the source lists its classes, its labels are ids into this.
    labels_are_flags: bool  # Whether each label is a text such as "010", with a digit for each of those classes.
    class_ids: Mapping[str, int]  # Those that it gives to the classes of its objects.
    keypoint_names: tuple[str, ...] | None
    flip_idx: FlipOrder | None


class Counted(NamedTuple):
    """A cell, with the number of rows in one split that have it. The same may come again, for later rows."""

    cell: Any
    rows: int
    split: str
    notation: Notation


@dataclass(frozen=True)
class CellType:
    """What all the cells of a column hold."""

    kind: str  # int, float, double, text, bytes or array
    many: bool = False  # Whether each cell is a list.
    is_escaped: bool = False  # Whether surrogates in its texts stand for bytes that are not UTF-8.

    def feature(self) -> Feature:
        """Return how such cells are stored. The dtype of arrays is not known until they are read."""
        shape = (None,) if self.many else ()
        return Feature(_DTYPES[self.kind], shape, array=self.kind == "array")


def is_empty(cell: Any) -> bool:
    """Whether a cell holds nothing, or only whitespace."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or cell == []


def is_array(cell: Any) -> bool:
    """Whether a cell stands for a .npy file: by its path, its bytes, or its entry in a spool."""
    if isinstance(cell, str):
        path = path_of(cell) if is_address(cell) else cell
        return path.rstrip()[-4:].lower() == ".npy"
    if isinstance(cell, bytes):
        return cell.startswith(arrays.MAGIC)
    return isinstance(cell, tuple) and Blob(*cell).is_array


class Blob(NamedTuple):
    """Where the bytes of a cell lie: in the spool, or in a shard. A row holds a plain tuple, which packs quickly."""

    digest: str
    is_array: bool
    path: str
    offset: int
    length: int
    is_spooled: bool = True  # Otherwise the file is the user's, and may change or vanish.
    head: bytes = b""  # What goes in front of those bytes, such as the header that makes them a .npy file.


def has_bytes_inside(cell: Any) -> bool:
    """Whether a cell is a list or a dict with bytes somewhere in it."""
    if not isinstance(cell, list | dict):
        return False
    items = cell.values() if isinstance(cell, dict) else cell
    return any(isinstance(item, bytes) or has_bytes_inside(item) for item in items)


def is_run_of_numbers(cell: Any) -> bool:
    """Whether a cell holds four numbers or more, as it does if it spells out pixels or a mask's run lengths."""
    return isinstance(cell, str) and _RUN_OF_NUMBERS.match(cell) is not None


def as_int(cell: Any) -> int | None:
    """Return the whole number in a cell, or None if it holds none that fits int64."""
    if isinstance(cell, str):
        match = _INTEGER.fullmatch(cell.strip())
        cell = int(match[1]) if match else None
    elif isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    if isinstance(cell, int) and -(2**63) <= cell < 2**63:
        return int(cell)
    return None


def as_float(cell: Any) -> float | None:
    """Return the number in a cell, or None. Whole numbers too long for int64 are ids, and would lose digits."""
    if isinstance(cell, str):
        cell = cell.strip()
        is_long_id = len(cell) > 18 and cell.lstrip("-").isdecimal()
        if is_long_id or not _DECIMAL.fullmatch(cell):
            return None
        cell = float(cell.replace(",", "."))
    elif isinstance(cell, int) and as_int(cell) is None:
        return None
    if isinstance(cell, int | float) and abs(cell) <= _FLOAT32_MAX:
        return float(cell)
    return None


def as_text(cell: Any) -> str:
    """Spell out any cell. Lists and dicts become JSON."""
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=repr)
    return "" if cell is None else str(cell)


def as_word(cell: Any) -> str:
    """Spell out a cell that names something. A table with gaps has made the name 3 into 3.0, which is undone."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return as_text(cell).strip()


def as_name(cell: Any) -> str:
    """Return the class name in a cell."""
    return stored_name(as_word(cell))


def stored_name(name: str) -> str:
    """Return a name in NFC. Bytes of a file's name that are not UTF-8 are spelt out."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def decoded_text(cell: Any) -> Any:
    """Decode names and texts that come as bytes, as from TensorFlow or a Parquet column of type binary."""
    if isinstance(cell, list):
        return [decoded_text(item) for item in cell]
    if isinstance(cell, bytes) and not is_array(cell):
        return cell.decode(errors="backslashreplace")
    return cell


def file_and_name(cell: Any) -> tuple[Any, str]:
    """For a cell that stands for a file, return its path or its bytes, and its name. An empty cell has neither."""
    if isinstance(cell, dict):  # As Hugging Face stores images.
        path, name = file_and_name(cell.get("path"))
        has_bytes = isinstance(cell.get("bytes"), bytes)
        return cell["bytes"] if has_bytes else path, name
    if isinstance(cell, bytes):
        may_be_a_name = len(cell) < _LONGEST_PATH or cell.startswith((b"http://", b"https://"))
        is_path = may_be_a_name and cell.isascii() and cell.decode().isprintable()
        if not is_path:
            return cell, ""
        cell = cell.decode()
    path = with_slashes(as_word(cell))
    return path or None, stored_name(unsigned(path))


def with_slashes(path: str) -> str:
    """Return a path of Windows as others write it. A web address stays exactly as it is."""
    return path if is_address(path) else path.replace("\\", "/")


def unsigned(cell: Any) -> Any:
    """Return a web address without its secrets, and any other cell as it is."""
    return name_of(cell) if is_address(cell) else cell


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
        return not_finite(cell) or math.nan
    return number


def not_finite(cell: Any) -> float | None:
    """Return the value of a cell that spells a gap among numbers or an infinity, or None."""
    if not isinstance(cell, str | float):
        return None
    return _NOT_FINITE.get(str(cell).strip().lower())
