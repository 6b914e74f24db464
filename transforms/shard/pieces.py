"""Writing one piece."""

import collections
import contextlib
import hashlib
import io
import zlib
from collections.abc import Callable
from typing import IO, Any

import google_crc32c

from ..record.serializer import Record
from ..sample import Rejection
from ..storage.base import cannot_write
from .folders import Folders
from .index import Index
from .receipts import PIECE_RECEIPT, PieceReceipt, combined_stamp
from .tally import Tally

_LET_GO_BYTES = 1 << 23
_GZIP_LEVEL = 4  # Within a few percent of the default's size on pixels, in half its time.


def gzip_compressor() -> Any:
    """Each piece is a gzip stream without a timestamp. TensorFlow reads such streams joined end to end."""
    return zlib.compressobj(_GZIP_LEVEL, wbits=31)


class PieceWriter:
    """A piece counts only once `finish` has written its receipt, so a retry or a kill leaves nothing twice."""

    def __init__(
        self, folders: Folders, name: str, compression: str, frame: Callable[[Any, bytes], None], alone: bool
    ) -> None:
        """`alone` says that the piece is a whole shard."""
        self.name, self.size = name, 0
        self._folders, self._frame, self._alone = folders, frame, alone
        self._file_name = f"{Folders.WORK}/{name}.piece"
        self._compressor = gzip_compressor() if compression == "gzip" else None
        self._stack = contextlib.ExitStack()
        self._file: IO[bytes] | None = None  # Opened by the first record, as S3 takes no empty file.
        self._crc = 0
        self._digest = hashlib.sha256() if alone else None
        self._lines = io.BytesIO()
        self._index = Index(self._lines) if alone and not self._compressor else None
        self._stamps: list[str] = []
        self._forms: collections.Counter[Any] = collections.Counter()
        self.tally = Tally()
        self.rejections: list[Rejection] = []

    @property
    def rows(self) -> int:
        return len(self._stamps)

    def add(self, record: Record) -> None:
        self._stamps.append(record.place.stamp if record.place else "")
        if record.rejection:
            self.rejections.append(record.rejection)
            return
        self._frame(self, record.data)
        tally = self.tally
        tally.records += 1
        self._forms[record.forms] += 1
        for id in record.class_ids:
            tally.classes[id] += 1
        for change in record.changes:
            tally.changes[change] += 1

    def write(self, framed: bytes) -> None:
        """Called by Beam's sink, as it would call a file."""
        self._emit(self._compressor.compress(framed) if self._compressor else framed)

    def _emit(self, data: bytes) -> None:
        path = f"{self._folders.out}/{self._file_name}"
        if self._file is None:
            self._file = self._stack.enter_context(self._folders.store.create(path))
        try:
            self._file.write(data)
        except OSError as error:
            self.abandon(error)
            raise cannot_write(path, error) from error
        self._crc = google_crc32c.extend(self._crc, data)
        self.size += len(data)
        if self._digest:
            self._digest.update(data)
        if self._index:
            self._index.feed(data)
        if self._alone and self.size % _LET_GO_BYTES < len(data):  # Any other piece is soon read again, to be joined.
            self._folders.store.let_go(self._file)

    def abandon(self, cause: BaseException) -> None:
        with contextlib.suppress(Exception):
            self._stack.__exit__(type(cause), cause, None)

    def finish(self) -> None:
        if self._compressor and self._file:
            self._emit(self._compressor.flush())
        path = f"{self._folders.work}/{self.name}{PIECE_RECEIPT}"
        self._stack.close()
        for forms, count in self._forms.items():
            for name, dtype, shape in forms:
                self.tally.add_shape(name, dtype, shape, count)
        index = f"{Folders.WORK}/{self.name}.index" if self._lines.tell() else ""
        if index:
            self._folders.store.write(self._folders.path(index), self._lines.getvalue())
        receipt = PieceReceipt(
            self.name,
            combined_stamp(self._stamps),
            self.size,
            self._crc,
            self.tally.to_json(),
            self.rejections,
            self._file_name,
            sha256=self._digest.hexdigest() if self._digest and self.size else "",
            index=index,
        )
        self._folders.store.write_json(path, vars(receipt))
