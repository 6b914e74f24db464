"""Sources whose cells have types: JSON, JSON Lines, Parquet, and objects in Python."""

import decimal
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from .. import storage
from ..errors import UsageError
from . import text
from .delimited import TextTable
from .options import Reading
from .rows import IMAGE_EXTENSIONS, extension
from .tables import Line, Table, image_names, plain_name

_PAIR = ("path", "label")
_DECODER = json.JSONDecoder()
_BATCH_BYTES = 1 << 24


def plain(cell: Any) -> Any:
    """A cell as None, a number, text, bytes, or a list or dict of those. Arrays and images become file bytes."""
    if cell is None or type(cell) in (int, bool, bytes):
        return cell
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, np.generic) or (isinstance(cell, np.ndarray) and (cell.ndim == 0 or cell.dtype.kind in "OU")):
        return plain(cell.tolist())
    if isinstance(cell, float | decimal.Decimal):
        return None if cell != cell else int(cell) if str(cell).isdecimal() else float(cell)
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if isinstance(cell, Mapping):
        return {str(key): plain(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple | set | frozenset):
        items = sorted(cell) if isinstance(cell, set | frozenset) else cell
        return [plain(item.tolist() if isinstance(item, np.ndarray) else item) for item in items]
    if isinstance(cell, bytearray | memoryview):
        return bytes(cell)
    file = io.BytesIO()
    if isinstance(cell, Image.Image):
        cell.save(file, "PNG" if cell.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else "TIFF", exif=cell.getexif())
    elif hasattr(cell, "__array__"):
        np.save(file, np.asarray(cell), allow_pickle=False)
    else:
        return None if type(cell).__name__ in ("NAType", "NaTType") else str(cell)
    return file.getvalue()


def as_line(item: Any) -> Line:
    """A row given as a mapping, as an image with its label, or as an image alone."""
    if hasattr(item, "_asdict"):
        item = item._asdict()
    if isinstance(item, Mapping):
        return tuple(map(str, item)), [plain(cell) for cell in item.values()]
    cells = item if isinstance(item, list | tuple) else [item]
    if len(cells) not in (1, 2):
        return None, f"a row has {len(cells)} cells and no names. Give a path and a label, or named columns."
    return _PAIR[: len(cells)], [plain(cell) for cell in cells]


def mapping_lines(pairs: Iterable[tuple[Any, Any]], options: Reading) -> Iterator[Line]:
    """From path to label, or from path to named columns."""
    names = image_names(options)
    for path, value in pairs:
        if not isinstance(value, Mapping):
            yield as_line((path, value))
        elif extension(str(path)) not in IMAGE_EXTENSIONS and any(plain_name(str(key)) in names for key in value):
            # The key is a row's number, as pandas saves it.
            yield as_line(value)
        else:
            yield as_line({**value, "path": path})


def column_lines(columns: Mapping[str, Any], place: str) -> Iterator[Line]:
    """From column name to cells, as pandas saves JSON by default."""
    for name, column in columns.items():
        if isinstance(column, str | bytes) or not isinstance(column, Iterable):
            raise UsageError(f"The column {name!r} of {place} is one value. Give it one cell for every image.")
    cells = [list(column.values() if isinstance(column, Mapping) else column) for column in columns.values()]
    if len(set(map(len, cells))) > 1:
        raise UsageError(f"The columns of {place} differ in length. Give each one cell for every image.")
    for row in zip(*cells, strict=True):
        yield tuple(columns), [plain(cell) for cell in row]


def arrow_lines(batches: Iterable[pa.RecordBatch]) -> Iterator[Line]:
    for batch in batches:
        names = tuple(batch.schema.names)
        for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            yield names, [plain(cell) for cell in cells]


class JsonLines(TextTable):
    typed = True

    def lines(self) -> Iterator[Line]:
        for line in self.text_lines():
            if line.strip():
                try:
                    yield as_line(json.loads(line.lstrip("\ufeff")))
                except (ValueError, RecursionError) as error:
                    yield None, f"{line.strip()[:200]!r} is not JSON ({error}). Put one whole row on each line."


class Json(TextTable):
    typed = True

    def lines(self) -> Iterator[Line]:
        with text.open_text(self.name, self.encoding) as file:
            stream = _JsonStream(file, self.name, self.options.max_row_bytes)
            try:
                yield from self._lines(stream)
            except UnicodeError as error:
                raise text.undecodable(self.name, error) from error

    def _lines(self, stream: "_JsonStream") -> Iterator[Line]:
        if stream.peek() == "[":
            yield from (as_line(stream.value()) for _ in stream.items("[]"))
        elif stream.peek():
            columns: dict[str, Any] = {}
            for _ in stream.items("{}"):
                key = stream.value()
                stream.expect(":")
                value = stream.value()
                is_column = isinstance(value, list | dict) and not any(mark in str(key) for mark in "./\\")
                if is_column and len(columns) < 1000:
                    columns[key] = value  # Or else an id with several labels, which shows below.
                else:
                    yield from mapping_lines([*columns.items(), (key, value)], self.options)
                    columns.clear()
            if any(plain_name(name) in image_names(self.options) for name in columns):
                yield from column_lines(columns, self.name)
            elif any(isinstance(rows, list) and rows and isinstance(rows[0], dict) for rows in columns.values()):
                if len(columns) > 1:
                    raise UsageError(f"{self.name} holds {', '.join(columns)}. Save one list of rows, an image each.")
                yield from map(as_line, *columns.values())
            else:
                yield from mapping_lines(columns.items(), self.options)
        if stream.peek():
            raise UsageError(f"{self.name} goes on after its JSON ends. If it has a row on each line, name it .jsonl.")


class _JsonStream:
    """The items of a JSON list or object, one at a time. Unlike streaming libraries, it takes Python's NaN."""

    def __init__(self, file: io.TextIOWrapper, path: str, limit: int) -> None:
        self._file, self._path, self._limit = file, path, limit
        self._text, self._at = "", 0

    def _fill(self) -> bool:
        more = self._file.read(1 << 20)
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _invalid(self, cause: str) -> UsageError:
        near = self._text[self._at : self._at + 60]
        return UsageError(f"{self._path} is not valid JSON: {cause} near {near!r}. Mend it there.")

    def peek(self) -> str:
        while self._at < len(self._text) or self._fill():
            if not (character := self._text[self._at]).isspace():
                return character
            self._at += 1
        return ""

    def expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._invalid(f"expected {character!r}")
        self._at += 1

    def value(self) -> Any:
        self.peek()
        if len(self._text) - self._at < 1000:  # Or a number could be read in half.
            self._fill()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                end = len(self._text)
                if end - self._at <= self._limit:
                    if self._fill():
                        continue
                    raise self._invalid(getattr(error, "msg", "too deep").lower()) from error
            if end - self._at > self._limit:
                raise text.too_long(self._path, self._limit)
            self._at = end
            return value

    def items(self, brackets: str) -> Iterator[None]:
        """Stops before each item, for the caller to read it."""
        self.expect(brackets[0])
        while self.peek() != brackets[1]:
            yield
            if self.peek() != brackets[1]:
                self.expect(",")
        self._at += 1


class Parquet(Table):
    typed = True

    def lines(self) -> Iterator[Line]:
        import pyarrow.parquet

        try:
            with storage.store(self.name).open(self.name) as file:
                table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                groups = [table.metadata.row_group(i) for i in range(table.num_row_groups)]
                row_bytes = max((group.total_byte_size // max(1, group.num_rows) for group in groups), default=1)
                rows = min(1024, max(1, _BATCH_BYTES // max(1, row_bytes)))
                yield from arrow_lines(table.iter_batches(rows, use_threads=False))
        except pa.ArrowException as error:
            raise UsageError(f"{self.name} is not a whole Parquet file ({error}). Save or copy it again.") from error


class Objects(Table):
    """A dict, a pyarrow table, a pandas frame, or an iterable of rows. An iterator can be read only once."""

    typed = True

    def __init__(self, source: Any, options: Reading, wants_text: bool) -> None:
        super().__init__(f"The {type(source).__name__}", os.getcwd(), options, wants_text)
        self._source = source

    def lines(self) -> Iterator[Line]:
        source = self._source
        if isinstance(source, pa.Table | pa.RecordBatch):
            return arrow_lines(pa.table(source).to_batches(1024))
        if hasattr(source, "itertuples"):
            frame = source.reset_index() if source.index.name not in (None, *source.columns) else source
            names = tuple(map(str, frame.columns))
            return ((names, [plain(cell) for cell in row]) for row in frame.itertuples(index=False, name=None))
        if not isinstance(source, Mapping):
            return map(as_line, source)
        for key, cells in source.items():
            if isinstance(cells, list | tuple | np.ndarray) and plain_name(str(key)) in image_names(self.options):
                return column_lines(source, "the dict")
        return mapping_lines(source.items(), self.options)
