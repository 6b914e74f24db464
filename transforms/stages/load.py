"""The second half of `ReadManifest`: from the rows of a part to samples that hold their files' bytes."""

from collections.abc import Iterable, Iterator

import apache_beam as beam

from ..manifest.loader import PlacedRow, RowLoader
from ..manifest.plan import Plan
from ..manifest.read_ahead import read_ahead
from ..out.checkpoints import Checkpoints, combined_version
from ..out.job import Job
from ..sample import Part, Sample
from ..sync.orders import unpack_ordered
from ..sync.plan import UpdatePlan
from ..sync.reuse import reusing
from ..write.grouping import unpack
from .samples import ROWS_READ


class ReadFiles(beam.DoFn):
    """It takes the rows of one part, and gives their samples in order."""

    def __init__(self, loader: RowLoader, plan: Plan, job: Job | None) -> None:
        self._loader, self._plan, self._job = loader, plan, job
        self._checkpoints: Checkpoints | None = None

    def start_bundle(self) -> None:
        if self._job and (self._job.resume or self._job.repair):
            self._checkpoints = Checkpoints(self._job)

    def process(self, group: tuple[str, Iterable[bytes]]) -> Iterator[Sample]:
        name, packs = group
        part = self._plan.part(name)
        if self._job and isinstance(self._plan, UpdatePlan):
            rows, origins = unpack_ordered(part, packs)
            samples = reusing(rows, origins, self._loader, self._job)
        else:
            rows = unpack(part, packs)
            samples = read_ahead(self._loader.load, rows)
        if not self._is_finished(part, rows):
            ROWS_READ.inc(len(rows))
            yield from samples

    def _is_finished(self, part: Part, rows: list[PlacedRow]) -> bool:
        """Whether an earlier attempt of this job wrote `part` from the same files."""
        checkpoint = self._checkpoints.find(part) if self._checkpoints else None
        return checkpoint is not None and checkpoint.stamp == combined_version(read_ahead(self._loader.version, rows))
