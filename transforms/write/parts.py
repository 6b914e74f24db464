"""Writing one part: its file, and the checkpoint that makes it count."""

import contextlib
import dataclasses
import hashlib
import io
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import google_crc32c

from ..format.index import IndexWriter
from ..format.rejections import Rejection
from ..format.tally import Record, Tally
from ..out.checkpoints import Checkpoints, PartCheckpoint, combined_version
from ..out.job import Job
from ..out.ledger import Ledger
from ..sample import Part, Place, Sample
from ..storage.base import cannot_write
from .batches import Copies

WRITEBACK_BYTES = 1 << 23  # A shard starts for the disk in steps of this size, so that little is left to wait for.
_GZIP_LEVEL = 4  # Within a few percent of the default's size on pixels, in half its time.
_NOWHERE = Place(None, Part("", 0, 0, 0), 0, "")  # For a sample that a user's DoFn has made.


class WrittenPart(NamedTuple):
    """A part that a worker has finished."""

    split: str
    name: str
    size: int


def gzip_compressor() -> Any:
    """Start a gzip stream without a timestamp. TensorFlow reads such streams joined end to end."""
    return zlib.compressobj(_GZIP_LEVEL, wbits=31)


class PartFile:
    """The file that Beam's sink frames records into. It appears under its name only once it is closed.

    A part that is a whole shard gets its SHA-256 and its index on the way, so that it need not be read again.
    """

    def __init__(self, job: Job, path: str, is_whole_shard: bool) -> None:
        self.path, self.size, self.crc = path, 0, 0
        self._store, self._is_whole_shard = job.out.store, is_whole_shard
        self._compresses_each = job.compression == "gzip" and job.dealing is not None
        self._compressor = gzip_compressor() if job.compression == "gzip" and not job.dealing else None
        self._digest = hashlib.sha256()
        self._index = io.BytesIO()
        self._index_writer = IndexWriter(self._index)
        self._stack = contextlib.ExitStack()
        self._file = self._stack.enter_context(self._store.create(path))
        self._waiting: list[bytes] = []

    def write(self, framed: bytes) -> None:
        """Add one framed record. It waits for `flush`, since checksums and writes are cheaper for many at once."""
        self._waiting.append(framed)

    def flush(self) -> None:
        """Pass on the records that wait. The compressor gets each by itself, so that its bytes follow from them."""
        waiting, self._waiting = self._waiting, []
        if self._compresses_each:
            waiting = [zlib.compress(b"".join(waiting), _GZIP_LEVEL, wbits=31)]
        self._emit(b"".join(map(self._compressor.compress, waiting) if self._compressor else waiting))

    def _emit(self, data: bytes) -> None:
        try:
            self._file.write(data)
        except OSError as error:
            self.abandon()
            raise cannot_write(self.path, error) from error
        self.crc = google_crc32c.extend(self.crc, data)
        self.size += len(data)
        if self._is_whole_shard:
            self._digest.update(data)
            if not self._compressor:
                self._index_writer.feed(data)
            if self.size % WRITEBACK_BYTES < len(data):
                self._store.start_writeback(self._file)

    def close(self) -> None:
        """Give the file its name."""
        if self._compressor:
            self._emit(self._compressor.flush())
        self._stack.close()
        if self._is_whole_shard:  # Nothing reads it again, so nothing would notice what a power failure left of it.
            self._store.flush(self.path)

    def abandon(self) -> None:
        """Delete what was written."""
        with contextlib.suppress(Exception):
            self._stack.__exit__(InterruptedError, InterruptedError(), None)

    @property
    def sha256(self) -> str:
        """The checksum of a whole shard. Any other part has none."""
        return self._digest.hexdigest() if self._is_whole_shard else ""

    @property
    def index(self) -> bytes:
        """The index of a whole, uncompressed shard. Any other part has none."""
        return self._index.getvalue()


class OpenPart:
    """A part that is being written. It counts only after `finish`, so a retry or a kill leaves nothing twice.

    `open_writer` returns a writer of Beam's sink whose handle is a `PartFile`.
    """

    def __init__(self, job: Job, split: str, name: str, open_writer: Callable[[], Any]) -> None:
        self.name = name
        self.rejections: list[Rejection] = []
        self._job, self._open_writer = job, open_writer
        self._writer: Any = None  # The first record opens it, as S3 takes no empty file.
        self._ledger = Ledger(job.rules.get(split, ""))
        self._numbers: list[int | None] = []  # Of the rows, in the source.

    @property
    def rows(self) -> int:
        """The number of rows so far, rejected ones among them."""
        return len(self._numbers)

    @property
    def size(self) -> int:
        """The number of bytes so far."""
        return self._writer.temp_handle.size if self._writer else 0

    def add(self, samples: list[Sample]) -> None:
        """Write each sample's record, or note its rejection."""
        ledger = self._ledger
        for sample in samples:
            record, place = sample.content, sample.place or _NOWHERE
            self._numbers.append(place.row)
            ledger.filenames.append(sample.filename)
            ledger.roots.append(place.root)
            ledger.cells.append(place.cells)
            ledger.versions.append(place.version)
            if sample.rejection:
                self.rejections.append(sample.rejection)
                ledger.source_ids.append(place.source_id)
                ledger.lengths.append(0)
                ledger.outcomes.append(sample.rejection)
                continue
            assert isinstance(record, Record)
            self._writer = self._writer or self._open_writer()
            self._writer.write(record.data)
            ledger.source_ids.append(record.source_id)
            ledger.lengths.append(len(record.data))
            ledger.outcomes.append(record.facts)
        if self._writer:
            self._writer.temp_handle.flush()

    def add_copies(self, copies: Copies) -> None:
        """Write records that Beam's sink has framed in an earlier job."""
        self._writer = self._writer or self._open_writer()
        file = self._writer.temp_handle
        for framed in copies.framed:
            file.write(framed)
        file.flush()
        self._numbers += copies.numbers
        self._ledger.extend(copies.ledger)

    def finish(self) -> None:
        """Close the file, and write the checkpoint. A user's own pipeline cannot be updated, and keeps no ledger."""
        ledger = self._ledger
        tally = Tally.of(ledger.outcomes, self._numbers, ledger.filenames)
        empty = PartCheckpoint(self.name, combined_version(ledger.versions), 0, 0, tally.to_json(), self.rejections)
        if self._job.recipe:
            empty = dataclasses.replace(empty, ledger=ledger.to_text())
        Checkpoints(self._job).keep_part(self._close_file(empty) if self._writer else empty)

    def _close_file(self, checkpoint: PartCheckpoint) -> PartCheckpoint:
        out, file = self._job.out, self._writer.temp_handle
        name = self._writer.close().removeprefix(f"{out.root}/")
        index = f"{self._job.work}/{self.name}.index" if file.index else ""
        if index:
            out.store.write(out.path(index), file.index)
        return dataclasses.replace(checkpoint, file=name, size=file.size, crc=file.crc, sha256=file.sha256, index=index)

    def abandon(self) -> None:
        """Delete what was written."""
        if self._writer:
            self._writer.temp_handle.abandon()
