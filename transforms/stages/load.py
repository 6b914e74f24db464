"""The second half of `ReadManifest`: from the rows of a part to samples that hold their files' bytes."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from ..format.rejections import Rejection
from ..manifest.loader import PlacedRow, RowLoader
from ..manifest.plan import Plan
from ..manifest.read_ahead import DownloadQueue, read_ahead
from ..out import REFUSED
from ..out.checkpoints import Checkpoints, PartCheckpoint, combined_version
from ..out.job import Job
from ..sample import Part, Sample
from ..storage.web.faults import is_of_a_link
from ..sync.orders import OrderedRows
from ..sync.plan import UpdatePlan
from ..sync.reuse import OldParts, PartUpdate
from ..write.batches import Batch, in_batches
from ..write.grouping import unpack
from .samples import ROWS_READ


class _PartToRead(NamedTuple):
    """A part that no earlier attempt has finished."""

    part: Part
    rows: list[PlacedRow]  # Those whose files are to be read.
    batches: Callable[[Iterator[Sample]], Iterator[Batch]]  # It takes the samples of those rows.


class ReadFiles(beam.DoFn):
    """It takes the rows of one part, and gives their samples in order, in batches."""

    def __init__(self, loader: RowLoader, plan: Plan, job: Job | None) -> None:
        self._loader, self._plan, self._job = loader, plan, job
        self._checkpoints: Checkpoints | None = None

    def setup(self) -> None:
        if self._job:
            self._old_parts = OldParts(self._job)

    def start_bundle(self) -> None:
        if self._job and (self._job.resume or self._job.repair):
            self._checkpoints = Checkpoints(self._job)

    def process(self, group: tuple[str, Iterable[bytes]]) -> Iterator[Batch]:
        if work := self._unless_finished(*group):
            yield from work.batches(read_ahead(self._loader.load, work.rows, self._loader.stores))

    def _unless_finished(self, name: str, packs: Iterable[bytes]) -> _PartToRead | None:
        part = self._plan.part(name)
        if self._job and isinstance(self._plan, UpdatePlan):
            ordered = OrderedRows(part, packs)
            if self._is_finished(part, map(ordered.placed, range(part.rows))):
                return None
            update = PartUpdate(ordered, self._loader, self._job, self._old_parts)
            work = _PartToRead(part, update.rows_to_load(), update.batches)
        else:
            work = _PartToRead(part, unpack(part, packs), functools.partial(in_batches, part, 0))
            if self._is_finished(part, work.rows):
                return None
        ROWS_READ.inc(part.rows)
        return work

    def _is_finished(self, part: Part, rows: Iterable[PlacedRow]) -> bool:
        """Whether an earlier attempt of this job wrote `part` from the same files."""
        checkpoint = self._checkpoints.find(part) if self._checkpoints else None
        return checkpoint is not None and self.is_current(checkpoint, list(rows))

    def is_current(self, checkpoint: PartCheckpoint, rows: list[PlacedRow]) -> bool:
        """Whether the part's files are as they were when `checkpoint` was written."""
        return checkpoint.stamp == combined_version(read_ahead(self._loader.version, rows, self._loader.stores))


class DownloadFiles(ReadFiles):
    """It does the same for a source with web addresses.

    A part waits until enough later rows have come, so that their downloads are under way while it is converted.
    """

    def start_bundle(self) -> None:
        super().start_bundle()
        self.teardown()
        self._downloads = DownloadQueue(self._loader)
        self._waiting = collections.deque[_PartToRead]()
        self._waiting_rows = 0

    def process(self, group: tuple[str, Iterable[bytes]]) -> Iterator[Batch]:
        if work := self._unless_finished(*group):
            self._downloads.add(work.rows)
            self._waiting.append(work)
            self._waiting_rows += work.part.rows
        while self._waiting and self._waiting_rows - self._waiting[0].part.rows >= self._loader.stores.web.lead:
            yield from self._first_part()

    def finish_bundle(self) -> Iterator[Any]:
        try:
            while self._waiting:
                yield from map(GlobalWindows.windowed_value, self._first_part())
        finally:
            self.teardown()

    def teardown(self) -> None:
        self._loader.stores.web.close()

    def _first_part(self) -> Iterator[Batch]:
        work = self._waiting.popleft()
        self._waiting_rows -= work.part.rows
        try:
            yield from work.batches(self._downloads.load(len(work.rows)))
        except BaseException:
            self.teardown()
            raise

    def is_current(self, checkpoint: PartCheckpoint, rows: list[PlacedRow]) -> bool:
        """A job that was refused for its rejected rows would be so for ever, unless it tried their links again."""
        assert self._job
        if not super().is_current(checkpoint, rows):
            return False
        failed = {each.row for each in map(Rejection._make, checkpoint.rejections) if is_of_a_link(each.reason)}
        if not (failed and self._job.out.has(f"{self._job.work}/{REFUSED}")):
            return True
        begun = [self._loader.begin(placed) for placed in rows if placed.number in failed]
        return all(self._loader.load(placed).rejection for placed in begun)
