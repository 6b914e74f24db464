"""`WriteDataset`: from records to parts, from parts to shards, and the commit."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from .. import storage
from ..errors import UsageError
from ..options import RunOptions, ShardOptions
from ..options.declaring import takes_options
from ..out.contents import Contents
from ..out.folder import OutFolder
from ..out.job import Job
from ..out.resume import begin_own_pipeline
from ..write.arrangement import Arrangement, AsPlanned, AsTheyCome
from ..write.assemble import assemble
from .commit import commit_in_one_step, commit_in_parallel
from .serialize import SerializeExamples
from .sink import WriteParts
from .upstream import find_upstream, stage_that_made

# Beyond this many shards, each worker sums up several, so that the commit has no more tallies than this to add.
_MOST_REPORTS = 4096


class WriteDataset(beam.PTransform):
    """Writes what `SerializeExamples` gives as shards, with dataset.json and the rows that any stage rejected."""

    @takes_options(ShardOptions)
    def __init__(self, out: Any, *, overwrite: bool = False, job: Job | None = None, **options: Any) -> None:
        """Samples may come in any order and number, unless `convert` passes a `job` whose plan they follow."""
        super().__init__()
        self.options = ShardOptions(**options)
        self._out, self._overwrite, self._job = OutFolder(storage.absolute(out)), overwrite, job

    def expand(self, serialized: beam.PCollection) -> beam.PCollection:
        samples = getattr(serialized, "samples", serialized)
        if self._job and self._job.plan:
            return _write(samples, [], self._job, AsPlanned(self._job.plan))

        stage = stage_that_made(samples, SerializeExamples)
        if stage is None:
            raise UsageError("WriteDataset comes straight after SerializeExamples. Put other steps ahead of that.")
        upstream = find_upstream(samples)
        job = Job(self._out, stage.options.layout, stage.step_for(samples).schema, self.options.compression)
        scan = upstream.scan
        if scan and scan.is_checked:
            job = dataclasses.replace(job, most_doubted=RunOptions().most_rejected(scan.rows))
        job = begin_own_pipeline(job, scan.splits if scan else (), self._overwrite)
        return _write(samples, upstream.rejected, job, AsTheyCome(self.options, scan.rows if scan else None))


def _write(
    samples: beam.PCollection, rejected: list[beam.PCollection], job: Job, arrangement: Arrangement
) -> beam.PCollection:
    contents = (
        _gather([samples | WriteParts(job, arrangement)], "Parts", start_with=lambda _: None)
        | "FormShards" >> beam.FlatMap(_form_shards, arrangement).with_output_types(tuple[int, Any])
        | "SpreadShards" >> beam.GroupByKey()
        | "Assemble" >> beam.Map(_assemble, job).with_output_types(Any)
    )
    # The swap's id is drawn while the job runs, as a template runs many times, and before any attempt at the commit.
    gathered = _gather([contents, *rejected], "Shards", start_with=lambda _: job.new_swap())
    if arrangement.has_few_shards() and not job.out.store.is_remote:
        return commit_in_one_step(gathered, job)
    return commit_in_parallel(gathered, job)


def _gather(collections: list[beam.PCollection], name: str, start_with: Callable[[Any], Any]) -> beam.PCollection:
    """Give one list of all the elements of several collections, once they are all there, and even if it is empty.

    The list also has what `start_with` returns, unless that is None.
    """
    start = collections[0].pipeline | f"Start{name}" >> beam.Impulse()
    placeholder = start | f"Placeholder{name}" >> beam.Map(start_with).with_output_types(Any)
    keyed = [
        collection | f"Key{name}{number}" >> beam.Map(lambda element: (0, element)).with_output_types(tuple[int, Any])
        for number, collection in enumerate([placeholder, *collections])
    ]
    return (
        keyed
        | f"Flatten{name}" >> beam.Flatten()
        | f"Group{name}" >> beam.GroupByKey()
        | f"List{name}" >> beam.MapTuple(_without_placeholder).with_output_types(Any)
    )


def _without_placeholder(key: int, elements: Iterable[Any]) -> list[Any]:
    return [element for element in elements if element is not None]


def _form_shards(written: Any, arrangement: Arrangement) -> Iterator[tuple[int, Any]]:
    for number, shard in enumerate(arrangement.shards(written)):
        yield number % _MOST_REPORTS, shard


def _assemble(group: tuple[int, Iterable[Any]], job: Job) -> Any:
    _, shards = group
    contents = Contents()
    for shard in shards:
        contents.add_shard(shard, assemble(shard, job))
    return contents
