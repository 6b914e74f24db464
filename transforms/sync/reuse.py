"""A worker's share of an update: following the orders, and taking what it can from the old records."""

import collections
import contextlib
import gzip
import itertools
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..format.fields import Field
from ..format.framing import record_between
from ..format.image_fields import ImageFile
from ..format.index import FRAMING
from ..format.rejections import Rejection
from ..image.kept import KeptPicture
from ..manifest.loader import PlacedRow, RowLoader
from ..manifest.read_ahead import read_ahead
from ..messages import without_secrets
from ..out.checkpoints import PartCheckpoint
from ..out.job import Job
from ..out.ledger import Facts, Ledger
from ..sample import Sample
from .old_dataset import image_field, read_checkpoint, stored_values
from .orders import Origin
from .plan import Action, UpdatePlan

_NO_FILE = b"kept"  # It stands in for an image that is not to be read.


class _OldRow(NamedTuple):
    """A row of the old dataset, and where its record lies."""

    ledger: Ledger
    position: int
    part: PartCheckpoint
    start: int  # In its part, before any compression.


def reusing(rows: list[PlacedRow], origins: list[Origin], loader: RowLoader, job: Job) -> Iterator[Sample]:
    """Yield the sample of each row of one part. One whose old record turns out to be damaged is read from its files."""
    plan = job.plan
    assert isinstance(plan, UpdatePlan)
    old_rows = _old_rows(origins, plan, job)

    def load(placed: PlacedRow) -> Sample:
        if origins[placed.position].action == Action.RELABEL:
            return loader.load(placed._replace(row=placed.row._replace(image=_NO_FILE)))
        return loader.load(placed)

    loaded = read_ahead(load, [placed for placed in rows if origins[placed.position].action != Action.COPY])
    with contextlib.closing(_OldRecords(job)) as old_records:
        for placed, origin in zip(rows, origins, strict=True):
            if origin.action == Action.CONVERT:
                yield next(loaded)
                continue
            old = old_rows[origin.old_part, origin.old_position]
            if origin.action == Action.COPY:
                sample = _copied(placed, old, old_records.read(old))
            else:
                field = image_field(plan.old_info, old.part.name.rsplit("-", 2)[0])
                sample = _relabelled(next(loaded), old, old_records.read(old), field)
            yield sample or loader.load(placed)


def _copied(placed: PlacedRow, old: _OldRow, record: bytes | None) -> Sample | None:
    """Return a sample that holds its record already, and so passes through the steps."""
    row, outcome = placed.row, old.ledger.outcomes[old.position]
    place = placed.place(old.ledger.versions[old.position])
    if isinstance(outcome, Rejection):
        filename, detail = without_secrets(row.filename), without_secrets(outcome.detail)
        return Sample(filename, placed.part.split, place=place).reject(outcome.reason, detail)
    if record is None:
        return None
    content = outcome.record(record, old.ledger.source_ids[old.position])
    return Sample(row.filename, placed.part.split, content=content, place=place)


def _relabelled(sample: Sample, old: _OldRow, record: bytes | None, field: Field) -> Sample | None:
    """Give a sample that was loaded without its image the picture of its old record, and that picture's version."""
    facts = old.ledger.outcomes[old.position]
    assert sample.place and isinstance(facts, Facts)
    if record is None:
        return None
    if sample.place.version:
        _, *of_other_files = sample.place.version.split(" ")
        version = " ".join([old.ledger.versions[old.position].partition(" ")[0], *of_other_files])
        sample = sample.replace(place=sample.place._replace(version=version))
    if sample.rejection:
        return sample
    image = field.read(stored_values(record, field))["image"]
    stored = image.data if isinstance(image, ImageFile) else image
    form = facts.forms[0]
    return sample.replace(content=KeptPicture.from_record(stored, form.shape, form.dtype, facts.frame, facts.changes))


def _old_rows(origins: list[Origin], plan: UpdatePlan, job: Job) -> dict[tuple[int, int], _OldRow]:
    """Look up the old rows that one part needs, by their part and position. Each checkpoint is read once."""
    wanted = collections.defaultdict(list)
    for origin in origins:
        if origin.action != Action.CONVERT:
            wanted[origin.old_part].append(origin.old_position)
    found: dict[tuple[int, int], _OldRow] = {}
    for key, numbers in itertools.groupby(sorted(wanted), lambda number: plan.old_parts[number].shard_key):
        shard = read_checkpoint(job.out, key)
        for number in numbers:
            part = shard.parts[plan.old_parts[number].number]
            ledger = Ledger.from_text(part.ledger, part.rejections)
            rows = zip(ledger.lengths, ledger.outcomes, strict=True)
            framed = (length + FRAMING if isinstance(outcome, Facts) else 0 for length, outcome in rows)
            starts = list(itertools.accumulate(framed, initial=0))
            found |= {(number, at): _OldRow(ledger, at, part, starts[at]) for at in wanted[number]}
    return found


class _OldRecords:
    """It reads records from the old shards. That is quickest in their own order, in which most are asked for."""

    def __init__(self, job: Job) -> None:
        self._out, self._is_compressed = job.out, job.compression == "gzip"
        self._files = contextlib.ExitStack()
        self._part: PartCheckpoint | None = None
        self._stream: Any = None
        self._reached = 0

    def read(self, old: _OldRow) -> bytes | None:
        """Return the row's record, or None if it has none or that fails its checksums."""
        if isinstance(old.ledger.outcomes[old.position], Rejection):
            return None
        length = old.ledger.lengths[old.position] + FRAMING
        try:
            if old.part is not self._part or old.start < self._reached:
                self._open(old.part)
            if old.start > self._reached:
                self._stream.seek(old.start - self._reached, 1)
            framed = self._stream.read(length)
        except (FileNotFoundError, EOFError, zlib.error, gzip.BadGzipFile):
            self._part = None
            return None
        self._reached = old.start + length
        record = record_between(framed, 0, length)
        return record if isinstance(record, bytes) else None

    def _open(self, part: PartCheckpoint) -> None:
        self.close()
        self._stream = self._files.enter_context(self._out.store.open(self._out.path(part.file)))
        self._stream.seek(part.offset)
        if self._is_compressed:  # Each part is a stream of its own.
            self._stream = self._files.enter_context(gzip.GzipFile(fileobj=self._stream, mode="rb"))
        self._part, self._reached = part, 0

    def close(self) -> None:
        self._files.close()
