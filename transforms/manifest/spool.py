"""Bytes that a source holds itself are put in files, so that only references cross the shuffle."""

import uuid
from typing import Any

from .. import storage
from ..image import arrays
from .rows import Row, content_digest

_PACK_BYTES = 1 << 24

# A digest of the bytes, whether they are a .npy file, and their pack, offset and length.
Blob = tuple[str, bool, str, int, int]


class Spool:
    """Blobs can be read once `flush` has been called."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._start()

    def _start(self) -> None:
        self._path = f"{self._folder}/{uuid.uuid4().hex}.pack"
        self._pack = bytearray()

    def _add(self, cell: Any) -> Any:
        if not isinstance(cell, bytes):
            return cell
        blob: Blob = (content_digest(cell), cell.startswith(arrays.MAGIC), self._path, len(self._pack), len(cell))
        self._pack += cell
        if len(self._pack) >= _PACK_BYTES:
            self.flush()
        return blob

    def lighten(self, row: Row) -> Row:
        columns = {name: self._add(cell) for name, cell in row.columns.items()}
        return row._replace(
            image=self._add(row.image), label=self._add(row.label), mask=self._add(row.mask), columns=columns
        )

    def flush(self) -> None:
        if self._pack:
            storage.store(self._path).write(self._path, bytes(self._pack))
            self._start()


def read_blob(blob: Blob) -> bytes:
    _, _, path, offset, length = blob
    if not length:
        return b""
    with storage.store(path).open(path) as file:
        file.seek(offset)
        return file.read(length)
