"""Writing one part: its file, and the checkpoint that makes it count."""

import collections
import contextlib
import dataclasses
import hashlib
import io
import zlib
from collections.abc import Callable
from typing import Any

import google_crc32c

from ..format.index import IndexWriter
from ..format.rejections import Rejection
from ..format.tally import Form, Record, Tally
from ..out.checkpoints import Checkpoints, PartCheckpoint, combined_version
from ..out.job import Job
from ..out.ledger import Facts, Ledger
from ..sample import Sample
from ..storage.base import cannot_write

WRITEBACK_BYTES = 1 << 23  # A shard starts for the disk in steps of this size, so that little is left to wait for.
_GZIP_LEVEL = 4  # Within a few percent of the default's size on pixels, in half its time.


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
        self._compressor = gzip_compressor() if job.compression == "gzip" else None
        self._digest = hashlib.sha256()
        self._index = io.BytesIO()
        self._index_writer = IndexWriter(self._index)
        self._stack = contextlib.ExitStack()
        self._file = self._stack.enter_context(self._store.create(path))

    def write(self, framed: bytes) -> None:
        """Add one framed record."""
        self._emit(self._compressor.compress(framed) if self._compressor else framed)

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

    `open_writer` takes the part's name, and returns a writer of Beam's sink whose handle is a `PartFile`.
    """

    def __init__(self, job: Job, name: str, open_writer: Callable[[str], Any]) -> None:
        self.name = name
        self.tally = Tally()
        self.rejections: list[Rejection] = []
        self._job, self._open_writer = job, open_writer
        self._writer: Any = None  # The first record opens it, as S3 takes no empty file.
        self._versions: list[str] = []
        self._ledger = Ledger("")
        self._forms: collections.Counter[tuple[Form, ...]] = collections.Counter()

    @property
    def rows(self) -> int:
        """The number of samples so far, rejected ones among them."""
        return len(self._versions)

    @property
    def size(self) -> int:
        """The number of bytes so far."""
        return self._writer.temp_handle.size if self._writer else 0

    def add(self, sample: Sample) -> None:
        """Write a sample's record, or note its rejection."""
        self._versions.append(sample.place.version if sample.place else "")
        if sample.rejection:
            self.rejections.append(sample.rejection)
            self._note(sample, sample.rejection, 0, sample.place.source_id if sample.place else None)
            return
        record = sample.content
        assert isinstance(record, Record)
        if self._writer is None:
            self._writer = self._open_writer(self.name)
        self._writer.write(record.data)
        self._note(sample, Facts.of(record), len(record.data), record.source_id)

        self.tally.records += 1
        self.tally.add_mask_pixels(record.mask_pixels)
        self.tally.add_repairs(record.repairs, sample.place.row if sample.place else None, sample.filename)
        self._forms[record.forms] += 1
        for id in record.class_ids:
            self.tally.classes[id] += 1
        for change in record.changes:
            self.tally.changes[change] += 1

    def _note(self, sample: Sample, outcome: Facts | Rejection, length: int, source_id: int | None) -> None:
        """Add a row to the ledger. A user's own pipeline cannot be updated, and keeps none."""
        place = sample.place
        if place and self._job.recipe:
            ledger = self._ledger
            ledger.rules = self._job.rules[sample.split]
            ledger.filenames.append(sample.filename)
            ledger.roots.append(place.root)
            ledger.cells.append(place.cells)
            ledger.versions.append(place.version)
            ledger.source_ids.append(source_id)
            ledger.lengths.append(length)
            ledger.outcomes.append(outcome)

    def finish(self) -> None:
        """Close the file, and write the checkpoint."""
        for forms, count in self._forms.items():
            for form in forms:
                self.tally.add_form(form, count)
        empty = PartCheckpoint(self.name, combined_version(self._versions), 0, 0, self.tally.to_json(), self.rejections)
        if self._ledger.filenames:
            empty = dataclasses.replace(empty, ledger=self._ledger.to_text())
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
