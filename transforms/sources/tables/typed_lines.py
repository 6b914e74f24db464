"""What the sources whose cells have types share: JSON, Parquet, and objects in Python."""

import decimal
import io
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from ...errors import UsageError
from ...image.signatures import IMAGE_EXTENSIONS, extension
from ..split_names import sibling_splits
from .base import Line, Table, image_names, plain_name

_PAIR = ("path", "label")
_MOST_SPLIT_KEYS = 10
_FILES_TRIED = 5


def plain(cell: Any) -> Any:
    """Return a cell as None, a number, text, bytes, or a list or dict of those. Arrays and images become file bytes."""
    if cell is None or type(cell) in (int, bool, bytes):
        return cell
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, np.generic) or _is_list_in_disguise(cell):
        return plain(cell.tolist())
    if isinstance(cell, float | decimal.Decimal):
        return _plain_number(cell)
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if isinstance(cell, Mapping):
        return {str(key): plain(value) for key, value in cell.items()}
    if isinstance(cell, set | frozenset):
        return plain(sorted(cell))
    if isinstance(cell, list | tuple):
        return [plain(item.tolist() if isinstance(item, np.ndarray) else item) for item in cell]
    if isinstance(cell, bytearray | memoryview):
        return bytes(cell)
    if isinstance(cell, Image.Image) or hasattr(cell, "__array__"):
        return _as_file(cell)
    is_gap_of_pandas = type(cell).__name__ in ("NAType", "NaTType")
    return None if is_gap_of_pandas else str(cell)


def _is_list_in_disguise(cell: Any) -> bool:
    """Whether `cell` is an array of one value, of texts or of objects, and so no image."""
    return isinstance(cell, np.ndarray) and (cell.ndim == 0 or cell.dtype.kind in "OU")


def _plain_number(number: float | decimal.Decimal) -> int | float | None:
    if number != number:  # NaN marks a gap.
        return None
    return int(number) if str(number).isdecimal() else float(number)


def _as_file(cell: Any) -> bytes:
    file = io.BytesIO()
    if isinstance(cell, Image.Image):
        fits_png = cell.mode in ("1", "L", "LA", "P", "RGB", "RGBA")
        cell.save(file, "PNG" if fits_png else "TIFF", exif=cell.getexif())
    else:
        np.save(file, np.asarray(cell), allow_pickle=False)
    return file.getvalue()


def as_line(item: Any) -> Line:
    """Read a row that is given as a mapping, as an image with its label, or as an image alone."""
    if hasattr(item, "_asdict"):
        item = item._asdict()
    if isinstance(item, Mapping):
        return tuple(map(str, item)), [plain(cell) for cell in item.values()]
    cells = item if isinstance(item, list | tuple) else [item]
    if len(cells) not in (1, 2):
        return None, f"a row has {len(cells)} cells and no names. Give a path and a label, or named columns."
    return _PAIR[: len(cells)], [plain(cell) for cell in cells]


def mapping_lines(pairs: Collection[tuple[Any, Any]], table: Table) -> Iterator[Line]:
    """Read a mapping from path to label, from path to named columns, or from a class or a split to its paths."""
    names = image_names(table.options)
    are_splits = bool(sibling_splits([str(key) for key, _ in itertools.islice(pairs, _MOST_SPLIT_KEYS)]))
    for path, value in pairs:
        if _lists_files(path, value, table):
            role = "split" if are_splits else "label"
            yield from ((("path", role), [plain(item), plain(path)]) for item in value)
        elif not isinstance(value, Mapping):
            yield as_line((path, value))
        elif extension(str(path)) not in IMAGE_EXTENSIONS and any(plain_name(str(key)) in names for key in value):
            # The key is a row's number, as pandas saves it.
            yield as_line(value)
        else:
            yield as_line({**value, "path": path})


def _lists_files(key: Any, value: Any, table: Table) -> bool:
    if not (isinstance(value, list | tuple) and value and isinstance(value[0], str | os.PathLike)):
        return False
    if not isinstance(key, str | int) or extension(str(key)) in IMAGE_EXTENSIONS:
        return False
    return not table.names_a_file(str(key)) and any(table.names_a_file(str(item)) for item in value[:_FILES_TRIED])


def column_lines(columns: Mapping[str, Any], place: str) -> Iterator[Line]:
    """Read a mapping from column name to cells, as pandas saves JSON by default."""
    for name, column in columns.items():
        if isinstance(column, str | bytes) or not isinstance(column, Iterable):
            raise UsageError(f"The column {name!r} of {place} is one value. Give it one cell for every image.")
    cells = [list(column.values() if isinstance(column, Mapping) else column) for column in columns.values()]
    if len(set(map(len, cells))) > 1:
        raise UsageError(f"The columns of {place} differ in length. Give each one cell for every image.")
    for row in zip(*cells, strict=True):
        yield tuple(columns), [plain(cell) for cell in row]


def arrow_lines(batches: Iterable[pa.RecordBatch]) -> Iterator[Line]:
    """Read the rows of Arrow batches."""
    for batch in batches:
        names = tuple(batch.schema.names)
        for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            yield names, [plain(cell) for cell in cells]
