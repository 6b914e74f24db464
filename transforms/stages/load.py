"""The second half of `ReadManifest`: from the rows of a part to samples that hold their files' bytes."""

from collections.abc import Iterable, Iterator

import apache_beam as beam

from ..manifest.loader import PlacedRow, RowLoader
from ..manifest.plan import Plan
from ..manifest.read_ahead import read_ahead
from ..out.checkpoints import Checkpoints, combined_version
from ..out.job import Job
from ..sample import Part
from ..sync.orders import OrderedRows
from ..sync.plan import UpdatePlan
from ..sync.reuse import OldParts, PartUpdate
from ..write.batches import Batch, in_batches
from ..write.grouping import unpack
from .samples import ROWS_READ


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
        name, packs = group
        part = self._plan.part(name)
        if self._job and isinstance(self._plan, UpdatePlan):
            ordered = OrderedRows(part, packs)
            if self._is_finished(part, map(ordered.placed, range(part.rows))):
                return
            batches = PartUpdate(ordered, self._loader, self._job, self._old_parts).batches()
        else:
            rows = unpack(part, packs)
            if self._is_finished(part, rows):
                return
            batches = in_batches(part, 0, read_ahead(self._loader.load, rows, self._loader.stores))
        ROWS_READ.inc(part.rows)
        yield from batches

    def _is_finished(self, part: Part, rows: Iterable[PlacedRow]) -> bool:
        """Whether an earlier attempt of this job wrote `part` from the same files."""
        checkpoint = self._checkpoints.find(part) if self._checkpoints else None
        if checkpoint is None:
            return False
        return checkpoint.stamp == combined_version(read_ahead(self._loader.version, list(rows), self._loader.stores))
