"""A worker's share of an update: following the orders, and taking what it can from the old records."""

import contextlib
import dataclasses
import functools
import gzip
import itertools
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..format.framing import record_between
from ..format.image_fields import ImageFile
from ..format.index import FRAMING
from ..format.rejections import Rejection
from ..format.tally import Facts
from ..image.kept import KeptPicture
from ..manifest.loader import PlacedRow, RowLoader
from ..out.checkpoints import PartCheckpoint
from ..out.job import Job
from ..out.ledger import Ledger
from ..sample import Sample
from ..write.batches import MOST_WEIGHT, Batch, Copies, in_batches
from .old_dataset import image_field, read_checkpoint, stored_values
from .orders import OrderedRows
from .plan import Action, UpdatePlan

_NO_FILE = b"kept"  # It stands in for an image that is not to be read.
_RUN_BYTES = MOST_WEIGHT // 4
_SHARDS_KEPT = 64  # Their ledgers take some 30 bytes a row.
_CONVERT, _COPY = int(Action.CONVERT), int(Action.COPY)  # An enum's member is slow to look up for each row.


class _OldPart(NamedTuple):
    """A part of the old dataset."""

    checkpoint: PartCheckpoint
    ledger: Ledger
    starts: list[int]  # Of each row's record before any compression, and then the end. A rejected row takes no room.


class OldParts:
    """It looks up the parts of the old dataset for one worker. Those of a shard are in one file, which it keeps."""

    def __init__(self, job: Job) -> None:
        self._out = job.out
        self._of_shard = functools.lru_cache(_SHARDS_KEPT)(self._read)

    def _read(self, shard_key: str) -> list[PartCheckpoint]:
        return [dataclasses.replace(part, tally={}) for part in read_checkpoint(self._out, shard_key).parts]

    def get(self, shard_key: str, number: int) -> _OldPart:
        """Return one part of a shard."""
        checkpoint = self._of_shard(shard_key)[number]
        ledger = Ledger.from_text(checkpoint.ledger, checkpoint.rejections)
        outcomes = zip(ledger.lengths, ledger.outcomes, strict=True)
        sizes = [length + FRAMING if isinstance(outcome, Facts) else 0 for length, outcome in outcomes]
        return _OldPart(checkpoint, ledger, list(itertools.accumulate(sizes, initial=0)))


class PartUpdate:
    """It gives the batches of one part. A row whose old record turns out to be damaged is read from its files."""

    def __init__(self, rows: OrderedRows, loader: RowLoader, job: Job, old_parts: OldParts) -> None:
        assert isinstance(job.plan, UpdatePlan)
        self._rows, self._loader, self._plan = rows, loader, job.plan
        numbers = {number for action, number, _ in rows.origins if action != _CONVERT}
        wanted = {number: job.plan.old_parts[number] for number in sorted(numbers)}
        self._old_parts = {number: old_parts.get(part.shard_key, part.number) for number, part in wanted.items()}
        self._records = _OldRecords(job)

    def rows_to_load(self) -> list[PlacedRow]:
        """List the rows that are not copied. One that keeps its old picture names no image."""
        rows = self._rows
        return [self._to_load(rows.placed(at)) for at, (action, _, _) in enumerate(rows.origins) if action != _COPY]

    def batches(self, samples: Iterator[Sample]) -> Iterator[Batch]:
        """Yield all the rows of the part, in order. `samples` are those of `rows_to_load`."""
        rows = self._rows
        loaded = map(self._with_old_picture, samples)
        with contextlib.closing(self._records):
            for source, run in _runs(self._sources(), 0):
                if source:
                    yield from self._copied(run)
                else:
                    yield from in_batches(rows.part, run.start, itertools.islice(loaded, len(run)))

    def _sources(self) -> Iterator[tuple[int, int, int] | None]:
        """Yield equal values for rows whose records are copied in one read, and None for those that are not copied."""
        for position, (action, number, old_position) in enumerate(self._rows.origins):
            if action == _COPY:
                yield number, old_position - position, self._old_parts[number].starts[old_position] // _RUN_BYTES
            else:
                yield None

    def _origin(self, position: int) -> tuple[_OldPart, int]:
        """Return the old part of a row, and its position there."""
        _, number, old_position = self._rows.origins[position]
        return self._old_parts[number], old_position

    def _copied(self, whole_run: range) -> Iterator[Batch]:
        rows = self._rows
        framed = self._records.read(*self._origin(whole_run.start), len(whole_run))
        for is_sound, run in _runs(map(bool, framed), whole_run.start):
            if not is_sound:
                yield from in_batches(rows.part, run.start, map(self._without_record, run))
                continue
            old, first = self._origin(run.start)
            new = slice(run.start, run.stop)
            ledger = old.ledger.between(first, first + len(run))
            ledger.filenames, ledger.roots, ledger.cells = rows.filenames[new], rows.roots[new], rows.cells[new]
            copies = Copies(framed[run.start - whole_run.start :][: len(run)], rows.numbers[new], ledger)
            yield Batch(rows.part, run.start, [], sum(ledger.lengths), copies)

    def _without_record(self, position: int) -> Sample:
        """Return the sample of a row that is rejected as before, or whose record is damaged."""
        placed, (old, old_position) = self._rows.placed(position), self._origin(position)
        outcome = old.ledger.outcomes[old_position]
        if isinstance(outcome, Rejection):
            return placed.rejected(old.ledger.versions[old_position], outcome.reason, outcome.detail)
        return self._loader.load(placed)

    def _is_relabelled(self, position: int) -> bool:
        action, _, _ = self._rows.origins[position]
        return action == Action.RELABEL

    def _to_load(self, placed: PlacedRow) -> PlacedRow:
        if self._is_relabelled(placed.position):
            return placed._replace(row=placed.row._replace(image=_NO_FILE))
        return placed

    def _with_old_picture(self, sample: Sample) -> Sample:
        """Give a sample that was loaded without its image the picture of its old record, and that picture's version."""
        place = sample.place
        assert place
        if not self._is_relabelled(place.position):
            return sample
        old, old_position = self._origin(place.position)
        (framed,) = self._records.read(old, old_position, 1)
        if not framed:
            return self._loader.load(self._rows.placed(place.position))
        if place.version:
            _, *of_other_files = place.version.split(" ")
            version = " ".join([old.ledger.versions[old_position].partition(" ")[0], *of_other_files])
            sample = sample.replace(place=place._replace(version=version))
        if sample.rejection:
            return sample
        facts, record = old.ledger.outcomes[old_position], record_between(framed, 0, len(framed))
        assert isinstance(facts, Facts) and isinstance(record, bytes)
        field = image_field(self._plan.old_info, old.checkpoint.name.rsplit("-", 2)[0])
        image = field.read(stored_values(record, field))["image"]
        stored = image.data if isinstance(image, ImageFile) else image
        _, dtype, shape = facts.forms[0]
        return sample.replace(content=KeptPicture.from_record(stored, shape, dtype, facts.frame, facts.changes))


def _runs(values: Iterator[Any], start: int) -> Iterator[tuple[Any, range]]:
    """Yield the value and the positions of each run of equal values. The first value is at `start`."""
    for value, equal in itertools.groupby(values):
        run = range(start, start + len(list(equal)))
        yield value, run
        start = run.stop


class _OldRecords:
    """It reads records from the old shards. That is quickest in their own order, in which most are asked for."""

    def __init__(self, job: Job) -> None:
        self._out, self._is_compressed = job.out, job.compression == "gzip"
        self._files = contextlib.ExitStack()
        self._part: PartCheckpoint | None = None
        self._stream: Any = None
        self._reached = 0

    def read(self, old: _OldPart, first: int, count: int) -> list[bytes]:
        """Return the framed records of consecutive rows. That of a row is empty if it has none, or a damaged one."""
        start, end = old.starts[first], old.starts[first + count]
        block = self._block(old.checkpoint, start, end) if end > start else b""
        bounds = itertools.pairwise([bound - start for bound in old.starts[first : first + count + 1]])
        return [
            block[at:to] if at < to and isinstance(record_between(block, at, to), bytes) else b"" for at, to in bounds
        ]

    def _block(self, part: PartCheckpoint, start: int, end: int) -> bytes:
        try:
            if part is not self._part or start < self._reached:
                self._open(part)
            if start > self._reached:
                self._stream.seek(start - self._reached, 1)
            self._reached = end
            return self._stream.read(end - start)
        except (FileNotFoundError, EOFError, zlib.error, gzip.BadGzipFile):
            self._part = None
            return b""

    def _open(self, part: PartCheckpoint) -> None:
        self.close()
        self._stream = self._files.enter_context(self._out.store.open(self._out.path(part.file)))
        self._stream.seek(part.offset)
        if self._is_compressed:  # Each part is a stream of its own.
            self._stream = self._files.enter_context(gzip.GzipFile(fileobj=self._stream, mode="rb"))
        self._part, self._reached = part, 0

    def close(self) -> None:
        self._files.close()
