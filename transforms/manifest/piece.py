"""The rows of one slice, once they are read: a list of chunks, each in memory or in a file of the spool."""

import hashlib
import heapq
import itertools
import marshal
import os
import random
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .. import storage
from ..errors import ConversionError
from ..sources.rows import Row, Slice, digested
from ..sources.spool import Spool, left_in_source, without_bytes
from ..targets.cells import Notation
from ..targets.objects import Objects
from .chunk import LACKS_BYTES, MARSHAL_VERSION, Chunk, columns_to_bytes, rows_to_bytes

CHUNK_ROWS = 1 << 16

_CHUNK_BYTES = 1 << 24
_NONCE_BYTES = 12
_ROWS_WEIGHED_AT_ONCE = 64
_ROWS_WITH_BYTES = 64  # In each chunk, so that a trial need not go back to the source.
_NO_SPLIT = ("no split", "Other rows name one. Fill in the cell, or remove the row.")


class ChunkFolder:
    """A folder in the spool for the chunks of one manifest. The first `room` bytes of them stay in memory.

    Cells may be signed addresses, and a run that is killed leaves its spool behind. So the files are encrypted, with a
    key that travels only in the pipeline.
    """

    PREFIX = "manifest-"

    def __init__(self, spool: str, room: int = 0) -> None:
        self.spool, self.path, self.room = spool, f"{spool}/{self.PREFIX}{uuid.uuid4().hex}", room
        self.key = os.urandom(32)

    def keep(self, chunk: bytes) -> bytes | str:
        """Return the chunk, or else the path of the file that it is now in."""
        self.room -= len(chunk)
        if self.room >= 0:
            return chunk
        path = f"{self.path}/{uuid.uuid4().hex}.arrow"
        nonce = os.urandom(_NONCE_BYTES)
        storage.store(path).write(path, nonce + AESGCM(self.key).encrypt(nonce, chunk, None))
        return path


@dataclass(frozen=True)
class Piece:
    """One worker gets it, to send its rows to their parts."""

    notation: Notation
    stored: list[bytes | str]  # Each chunk, or its path.
    rows: int
    lacks_bytes: bool = False  # Whether any row has left bytes in the source.
    slice: Slice | None = None  # It is None where it cannot be read again, or need not be.
    first: int = 1  # The number of its first row.
    # A piece that is `detached` reads its slice again, and must find chunks with these digests.
    digests: list[bytes] | None = None
    needs_splits: bool = False
    key: bytes = field(default=b"", repr=False)  # Of the chunks that lie in files.
    # What other rows have changed in its own: for each column, the new cells by their rows' numbers.
    amended: dict[str, dict[int, Any]] = field(default_factory=dict)

    @property
    def needs_its_slice(self) -> bool:
        """Whether its rows can be had only with another look at the source."""
        return self.lacks_bytes or self.digests is not None

    @classmethod
    def read(cls, slice: Slice, folder: ChunkFolder, needs_splits: bool) -> "Piece":
        """Read a slice. With `needs_splits`, a row is bad if its cell for the split is empty."""
        stored, rows, lacks_bytes = [], 0, False
        spool = Spool(folder.path if slice.can_be_read_again else folder.spool)
        for chunk, count, lacks_any in _chunks_of(slice, spool, needs_splits):
            stored.append(folder.keep(chunk))
            rows += count
            lacks_bytes |= lacks_any
        spool.flush()
        again = slice if slice.can_be_read_again else None
        return cls(slice.notation(), stored, rows, lacks_bytes, again, needs_splits=needs_splits, key=folder.key)

    def chunks(self, keys: Sequence[str] | None = None) -> Iterator[Chunk]:
        """Yield its chunks. With `keys`, they have only those columns."""
        first = self.first
        for data in map(self._content, self.stored) if self.digests is None else self._read_again():
            chunk = Chunk.from_bytes(data, first, keys)
            first += len(chunk)
            for key, cells in self.amended.items():
                if keys is None or key in keys:
                    chunk.amend(key, cells)
            yield chunk

    def with_cells(self, key: str, cells: dict[int, Any]) -> "Piece":
        """Return the piece in which the rows with these numbers have other cells in one column."""
        return replace(self, amended=self.amended | {key: self.amended.get(key, {}) | cells}) if cells else self

    def source_rows(self) -> Iterator[tuple[int, Row]]:
        """Yield the slice's rows with their numbers, for `with_bytes`. Nothing is read until one is asked for."""
        assert self.slice
        yield from enumerate(self.slice.rows(), self.first)

    def with_bytes(self, chunk: Chunk, source_rows: Iterator[tuple[int, Row]]) -> Iterator[Row]:
        """Yield the rows of one of its chunks. Bytes that were left in the source are taken from `source_rows`."""
        rows = chunk.rows()
        for number, row, lacks_bytes in zip(chunk.numbers.tolist(), rows, chunk.cells(LACKS_BYTES), strict=True):
            if lacks_bytes:
                again = next((each for its_number, each in source_rows if its_number == number), None)
                row = self._refilled(row, again)
            yield row

    def _refilled(self, row: Row, again: Row | None) -> Row:
        by_digest = {digested(cell): cell for cell in again.cells() if isinstance(cell, bytes)} if again else {}

        def refilled(cell: Any) -> Any:
            if not left_in_source(cell):
                return cell
            if digested(cell) not in by_digest:
                raise self._has_changed()
            return by_digest[digested(cell)]

        return row.with_cells(refilled)

    def detached(self) -> "Piece":
        """Return the piece for workers that cannot see the spool, or that start when it is gone."""
        if not self.slice:
            return replace(self, stored=list(map(self._content, self.stored)))
        return replace(self, stored=[], digests=list(map(self._digest, replace(self, amended={}).chunks())))

    def _read_again(self) -> Iterator[bytes]:
        assert self.slice and self.digests is not None
        first = self.first
        for digest, found in itertools.zip_longest(self.digests, _chunks_of(self.slice, None, self.needs_splits)):
            if not found or self._digest(Chunk.from_bytes(found[0], first)) != digest:
                raise self._has_changed()
            data, rows, _ = found
            first += rows
            yield data

    def _digest(self, chunk: Chunk) -> bytes:
        return hashlib.sha256(b"".join(chunk.fingerprints(self.notation.typed))).digest()

    def _has_changed(self) -> ConversionError:
        name = self.notation.name
        return ConversionError(f"{name} changed during the run. Run it again with --overwrite, or --sync.")

    def _content(self, stored: bytes | str) -> bytes:
        if isinstance(stored, bytes):
            return stored
        try:
            sealed = storage.store(stored).read(stored)
        except FileNotFoundError:
            raise ConversionError(f"{stored} is missing. Can the workers see that folder?") from None
        return AESGCM(self.key).decrypt(sealed[:_NONCE_BYTES], memoryview(sealed)[_NONCE_BYTES:], None)


def _chunks_of(slice: Slice, spool: Spool | None, needs_splits: bool) -> Iterator[tuple[bytes, int, bool]]:
    """Yield the stored form of each chunk, the number of its rows, and whether any of them lacks its bytes."""
    if columns := slice.columns():
        for start in range(0, len(columns.filename), CHUNK_ROWS):
            count = min(CHUNK_ROWS, len(columns.filename) - start)
            yield columns_to_bytes(columns, start, count), count, False
        return
    rows = slice.rows()
    if needs_splits:
        rows = (row._replace(problem=row.problem or _NO_SPLIT) if row.split == "" else row for row in rows)
    while (filling := _Filling(slice, spool)).take_from(rows):
        filling.spool_the_drawn()
        yield rows_to_bytes(filling.rows, filling.lacks_bytes), len(filling.rows), any(filling.lacks_bytes)


class _Filling:
    """The rows of the next chunk, with blobs for their bytes.

    A source that can be read again keeps its bytes, so that a dry run or an update copies none that it has no use for.
    Only those of a few rows are spooled, drawn by chance.
    """

    def __init__(self, slice: Slice, spool: Spool | None) -> None:
        self.rows: list[Row] = []
        self.lacks_bytes: list[bool | None] = []
        self._slice, self._spool = slice, spool
        self._chance = random.Random(0)
        self._drawn: list[tuple[float, int, Row]] = []  # A heap, with each row's position.

    def take_from(self, rows: Iterator[Row]) -> bool:
        """Take rows until the chunk is full, and return whether there were any."""
        size = 0
        while len(self.rows) < CHUNK_ROWS and size < _CHUNK_BYTES:
            start = len(self.rows)
            for row in itertools.islice(rows, _ROWS_WEIGHED_AT_ONCE):
                self._add(row)
            if len(self.rows) == start:
                break
            size += len(marshal.dumps(list(map(tuple, self.rows[start:])), MARSHAL_VERSION))
        return bool(self.rows)

    def _add(self, row: Row) -> None:
        lacks_bytes = None
        if self._slice.typed and bytes in map(type, _without_objects(row).cells()):
            if self._slice.can_be_read_again:
                heapq.heappush(self._drawn, (self._chance.random(), len(self.rows), row))
                if len(self._drawn) > _ROWS_WITH_BYTES:
                    heapq.heappop(self._drawn)
                row, lacks_bytes = _lightened(row, without_bytes), True
            elif self._spool:
                row = _lightened(row, self._spool.lighten)
        self.rows.append(row)
        self.lacks_bytes.append(lacks_bytes)

    def spool_the_drawn(self) -> None:
        if self._spool:
            for _, position, row in self._drawn:
                self.rows[position], self.lacks_bytes[position] = _lightened(row, self._spool.lighten), None


def _without_objects(row: Row) -> Row:
    """Objects with outlines are bytes too, but stay in the manifest, which learns its classes from them."""
    if Objects.name not in row.targets:
        return row
    return row._replace(targets={**row.targets, Objects.name: None})


def _lightened(row: Row, lighten: Callable[[Row], Row]) -> Row:
    light = lighten(_without_objects(row))
    if Objects.name in row.targets:
        light.targets[Objects.name] = row.targets[Objects.name]
    return light
