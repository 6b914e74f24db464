"""Beam wiring for reading a source."""

import atexit
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam

from .. import storage
from ..runs import LONGEST_RUN, Run, in_runs
from ..sample import Sample
from ..shard.job import Job
from ..shard.plan import Plan, Sharding
from ..shard.receipts import Receipts, combined_stamp
from ..wiring import ROWS_READ, Context, annotate, part_rejected
from . import grouping
from .options import Reading
from .recipe import Recipe
from .sources import survey_source
from .survey import Survey


class ReadManifest(beam.PTransform):
    """Reads any source that `convert` takes, and gives shuffled `Sample`s that hold their files' bytes.

    It takes `convert`'s options about the source, such as `root`, `label_column`, `classes` and `split`.
    `text=True` reads a text for each image, as the fsns layout needs. Images held in the source itself are
    first written to the folder `spool`, which the workers must be able to see.

    `convert` passes its own survey as `source`, and a `job`: the plan to follow and the finished work to skip.
    """

    def __init__(
        self,
        source: Any,
        *,
        seed: int = 0,
        shuffle: bool = True,
        text: bool = False,
        spool: str | None = None,
        job: Job | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._job = job
        self._spool = job.folders.spool if job else storage.absolute(spool or _temporary_folder())
        if not isinstance(source, Survey):
            source = survey_source(source, Reading(**options), wants_text=text, out=None, spool=self._spool)
        self.survey = source
        sharding = Sharding(seed=seed, shuffle=shuffle)
        self._plan = job.plan if job else Plan.in_small_pieces(source.splits, sharding)

    def expand(self, begin: Any) -> beam.PCollection:
        read = beam.ParDo(_ReadFiles(self.survey.recipe, self._plan, self._job))
        samples = (
            begin
            | "Chunks" >> beam.Create(self.survey.spans).with_output_types(Any)
            | "ReadRows"
            >> beam.FlatMap(grouping.batches_by_piece, self._plan, self._spool).with_output_types(tuple[str, bytes])
            | "GroupIntoPieces" >> beam.GroupByKey()
            | "ReadFiles" >> read.with_output_types(Run if self._job else Sample)
        )
        annotate(samples, Context(survey=self.survey, job=self._job))
        return samples if self._job else part_rejected(samples)


class _ReadFiles(beam.DoFn):
    def __init__(self, recipe: Recipe, plan: Plan, job: Job | None) -> None:
        self._recipe, self._plan, self._job = recipe, plan, job

    def start_bundle(self) -> None:
        self._receipts = Receipts(self._job.folders, self._job.repair) if self._job and self._job.has_past else None

    def process(self, group: tuple[str, Iterable[bytes]]) -> Iterator[Any]:
        piece, rows = self._plan.piece(group[0]), grouping.unpack(group[1])
        finished = self._receipts and self._receipts.find(piece)
        if finished and finished.stamp == combined_stamp(grouping.stamps(rows, piece, self._recipe)):
            return
        ROWS_READ.inc(len(rows))
        samples = grouping.samples(rows, piece, self._recipe)
        # A run is weighed by its images alone.
        longest = LONGEST_RUN if self._recipe.reads_only_images(piece.split) else 1
        yield from in_runs(samples, longest) if self._job else samples


def _temporary_folder() -> str:
    folder = tempfile.mkdtemp(prefix="imgshard-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
