"""Bytes that a source holds itself are put in files, so that only references cross the shuffle."""

import uuid
from typing import Any

from .. import storage
from ..targets.cells import Blob, is_array
from .rows import Row, content_digest

_PACK_BYTES = 1 << 24


class Spool:
    """It gathers the bytes of many cells in each file. They can be read once `flush` has been called."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._start_pack()

    def _start_pack(self) -> None:
        self._path = f"{self._folder}/{uuid.uuid4().hex}.pack"
        self._pack = bytearray()

    def lighten(self, row: Row) -> Row:
        """Return the row with a blob in the place of each cell that holds bytes."""
        return row.with_cells(self._add)

    def _add(self, cell: Any) -> Any:
        if not isinstance(cell, bytes):
            return cell
        blob = Blob(content_digest(cell), is_array(cell), self._path, len(self._pack), len(cell))
        self._pack += cell
        if len(self._pack) >= _PACK_BYTES:
            self.flush()
        return tuple(blob)

    def flush(self) -> None:
        """Write out the bytes that are still in memory."""
        if self._pack:
            storage.store(self._path).write(self._path, bytes(self._pack))
            self._start_pack()


def without_bytes(row: Row) -> Row:
    """Return the row with blobs that have only the digests of its bytes. Those must be taken from the source again."""

    def digest_only(cell: Any) -> Any:
        return tuple(Blob(content_digest(cell), is_array(cell), "", 0, len(cell))) if isinstance(cell, bytes) else cell

    return row.with_cells(digest_only)


def left_in_source(cell: Any) -> bool:
    """Whether a cell is such a blob."""
    return isinstance(cell, tuple) and not Blob(*cell).path


def read_blob(blob: Blob) -> bytes:
    """Return the bytes that `blob` stands for."""
    if not blob.length:
        return b""
    with storage.store(blob.path).open_at(blob.path, blob.offset, blob.length) as file:
        file.seek(blob.offset)
        return file.read(blob.length)
