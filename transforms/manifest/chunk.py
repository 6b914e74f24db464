"""Some consecutive rows of a source as Arrow columns, and the same rows as Python objects again.

A column that has only texts is one of strings. Any other is binary, and holds each cell as `marshal` writes it, since
Arrow has no type for a mixture, nor for a file's name that is not UTF-8.
"""

import contextlib
import itertools
import marshal
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..sources.rows import Row, digested
from ..storage.web.addresses import START
from ..targets.cells import unsigned

FILENAME, IMAGE, SPLIT, ROOT, PROBLEM = "filename", "image", "split", "root", "problem"
SHAPE = "shape"  # The names of a row's targets and of its columns, in their order.
LACKS_BYTES = "lacks bytes"  # It is True where bytes were left in the source, and None elsewhere.

_MOSTLY_DISTINCT = (FILENAME, IMAGE)  # The others are stored as their distinct cells, and an index for each row.
MARSHAL_VERSION = 2  # A later one writes equal values differently, by how they are shared in memory.
_IN_EVERY_FINGERPRINT = ("label", "mask")


def target_key(name: str) -> str:
    """Return the key under which a chunk holds this kind of target."""
    return f"target {name}"


def column_key(name: str) -> str:
    """Return the key under which a chunk holds one of the source's other columns."""
    return f"column {name!a}"


class Distinct(NamedTuple):
    """The different cells of a column in the order in which they first come, and each row's index into those."""

    cells: list[Any]
    indices: np.ndarray

    @classmethod
    def of(cls, column: pa.DictionaryArray) -> "Distinct":
        """Find them in a column of a chunk."""
        with_none = pa.concat_arrays([column.dictionary, pa.nulls(1, column.dictionary.type)])
        used = column.indices.fill_null(len(column.dictionary)).dictionary_encode()
        return cls(_decoded(with_none.take(used.dictionary)), used.indices.to_numpy())


class Chunk:
    """It has up to some ten thousand rows. `numbers` are their places in the whole source, from 1."""

    def __init__(self, columns: dict[str, pa.Array], numbers: np.ndarray) -> None:
        self.columns, self.numbers = columns, numbers
        if FILENAME in columns and columns[FILENAME].null_count:  # An image without a name is called by its number.
            columns[FILENAME] = pc.coalesce(columns[FILENAME], pa.array(numbers).cast(pa.string()))

    def __len__(self) -> int:
        return len(self.numbers)

    @classmethod
    def from_bytes(cls, data: bytes, first: int, keys: Sequence[str] | None = None) -> "Chunk":
        """Read what `rows_to_bytes` or `columns_to_bytes` wrote. With `keys`, only those columns are unpacked."""
        names = pa.ipc.open_stream(data).schema.names
        wanted = [index for index, name in enumerate(names) if keys is None or name in (*keys, SHAPE)]
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=wanted)
        batch = pa.ipc.open_stream(data, options=options).read_next_batch()
        return cls(dict(zip(batch.schema.names, batch.columns, strict=True)), np.arange(first, first + len(batch)))

    def take(self, positions: np.ndarray) -> "Chunk":
        """Return the chunk of the rows at these rising positions."""
        if len(positions) == len(self):
            return self
        return Chunk({key: column.take(positions) for key, column in self.columns.items()}, self.numbers[positions])

    def column(self, key: str) -> pa.Array:
        """Return a column, which is empty if no row of this chunk has it."""
        if key in self.columns:
            return self.columns[key]
        return pa.nulls(len(self), pa.string()).dictionary_encode()

    def cells(self, key: str) -> list[Any]:
        """List the cell of each row in one column."""
        if key in _MOSTLY_DISTINCT:
            return _decoded(self.columns[key])
        cells, indices = Distinct.of(self.column(key))
        return np.fromiter(cells, object, len(cells))[indices].tolist()

    def amend(self, key: str, cells: dict[int, Any]) -> None:
        """Give the rows with these numbers other cells in one column."""
        amended = _encoded(list(map(cells.get, self.numbers.tolist(), self.cells(key))))
        self.columns[key] = amended if key in _MOSTLY_DISTINCT else amended.dictionary_encode()

    def has_address(self, key: str) -> np.ndarray:
        """Tell for each row whether its cell in one column is a web address."""
        column = self.column(key)
        cells = column if key in _MOSTLY_DISTINCT else column.dictionary
        ahead_of_the_text = "" if cells.type == pa.string() else "(?s:.{5})"  # Marshal writes a type and a length.
        found = pc.match_substring_regex(cells, f"^{ahead_of_the_text}{START}")
        found = found if key in _MOSTLY_DISTINCT else found.take(column.indices)
        return found.fill_null(False).to_numpy(zero_copy_only=False)

    def is_sound(self) -> np.ndarray:
        """Tell for each row whether the source alone shows no fault in it."""
        return self.column(PROBLEM).is_null().to_numpy(zero_copy_only=False)

    def rows(self) -> list[Row]:
        """List the rows as the source gave them, but with blobs for their bytes."""
        rows = np.empty(len(self), object)
        for positions, alike, target_names, column_names in self._by_shape():
            targets = _dicts(target_names, [alike.cells(target_key(name)) for name in target_names])
            columns = _dicts(column_names, [alike.cells(column_key(name)) for name in column_names])
            filenames, images, splits, roots, problems = map(alike.cells, (FILENAME, IMAGE, SPLIT, ROOT, PROBLEM))
            made = map(Row, filenames, images, targets, splits, columns, roots, problems)
            rows[positions] = np.fromiter(made, object, len(alike))
        return rows.tolist()

    def fingerprints(self, typed: bool) -> list[bytes]:
        """Return what must be equal for two conversions to have the same row. Where the source lies is no part of it.

        Ledgers store a key of each, so the fingerprint of a row must not change. That is why a label and a mask always
        have a place in it, and other targets only where the row has them.
        """
        fingerprints = np.empty(len(self), object)
        for positions, alike, target_names, column_names in self._by_shape():
            targets = map(target_key, dict.fromkeys((*_IN_EVERY_FINGERPRINT, *target_names)))
            cells = [alike._unsigned_cells(key) for key in targets]
            is_on_web = alike.has_address(IMAGE)
            cells += [alike._unsigned_cells(column_key(name), is_on_web) for name in column_names]
            if typed:
                cells.append([None if isinstance(image, str) else image for image in alike.cells(IMAGE)])
                cells = [list(map(digested, column)) for column in cells]
            is_sound = alike.is_sound().tolist()
            names = map(itertools.repeat, column_names)
            rows = zip(alike.cells(FILENAME), alike.cells(SPLIT), is_sound, *names, *cells, strict=False)
            fingerprints[positions] = np.fromiter(map(str.encode, map(ascii, rows)), object, len(alike))
        return fingerprints.tolist()

    def _unsigned_cells(self, key: str, among: np.ndarray | bool = True) -> list[Any]:
        """A link that is signed anew is the same cell. In a row that is not `among` those marked, it is only a text."""
        cells = self.cells(key)
        if not np.any(among):
            return cells
        for position in np.flatnonzero(self.has_address(key) & among).tolist():
            cells[position] = unsigned(cells[position])
        return cells

    def _by_shape(self) -> Iterator[tuple[np.ndarray, "Chunk", tuple[str, ...], tuple[str, ...]]]:
        """Yield the positions and the chunk of the rows that have the same targets and columns, and those names."""
        shapes, indices = Distinct.of(self.columns[SHAPE])
        for index, (target_names, column_names) in enumerate(shapes):
            positions = np.flatnonzero(indices == index)
            yield positions, self.take(positions), target_names, column_names


def rows_to_bytes(rows: list[Row], lacks_bytes: list[bool | None]) -> bytes:
    """Return the stored form of a chunk of these rows."""
    filenames, images, targets, splits, columns, roots, problems = zip(*rows, strict=True)
    shapes = list(zip(map(tuple, targets), map(tuple, columns), strict=True))
    cells = {IMAGE: images, SPLIT: splits, ROOT: roots, PROBLEM: problems, SHAPE: shapes, LACKS_BYTES: lacks_bytes}
    for name in dict.fromkeys(itertools.chain.from_iterable(targets)):
        cells[target_key(name)] = [each.get(name) for each in targets]
    for name in dict.fromkeys(itertools.chain.from_iterable(columns)):
        cells[column_key(name)] = [each.get(name) for each in columns]
    names = [
        name.encode(errors="backslashreplace") if name or image is None else None
        for name, image in zip(filenames, images, strict=True)
    ]
    return _to_bytes({FILENAME: pa.array(names, pa.string()), **{key: _encoded(each) for key, each in cells.items()}})


def columns_to_bytes(rows: Row, start: int, count: int) -> bytes:
    """Do the same for `count` of the rows that `Slice.columns` gave."""
    columns = {FILENAME: rows.filename, IMAGE: rows.image, SPLIT: rows.split, ROOT: rows.root}
    columns |= {target_key(name): column for name, column in rows.targets.items()}
    columns |= {column_key(name): column for name, column in rows.columns.items()}
    columns[SHAPE] = (tuple(rows.targets), tuple(rows.columns))
    for key, column in columns.items():
        if isinstance(column, pa.Array):
            columns[key] = column.slice(start, count)
        else:
            columns[key] = _encoded([column]).dictionary_encode().take(np.zeros(count, np.int32))
    return _to_bytes(columns)


def _to_bytes(columns: dict[str, pa.Array]) -> bytes:
    stored = {key: each if key in _MOSTLY_DISTINCT else each.dictionary_encode() for key, each in columns.items()}
    batch, sink = pa.record_batch(stored), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as stream:
        stream.write_batch(batch)
    return sink.getvalue().to_pybytes()


def _encoded(cells: Sequence[Any]) -> pa.Array:
    if set(map(type, cells)) <= {str, type(None)}:
        with contextlib.suppress(UnicodeError):
            return pa.array(cells, pa.string())
    return pa.array([None if cell is None else marshal.dumps(cell, MARSHAL_VERSION) for cell in cells], pa.binary())


def _decoded(column: pa.Array) -> list[Any]:
    cells = column.to_numpy(zero_copy_only=False).tolist()
    if column.type == pa.string():
        return cells
    return [cell and marshal.loads(cell) for cell in cells]


def _dicts(names: tuple[str, ...], columns: list[list[Any]]) -> Iterator[dict[str, Any]]:
    """Yield for each row its cell under each name."""
    if not names:
        return itertools.repeat({})
    return map(dict, map(zip, itertools.repeat(names), zip(*columns, strict=True)))
