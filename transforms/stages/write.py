"""`WriteDataset`: from records to parts, from parts to shards, and the commit."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam

from .. import storage
from ..errors import UsageError
from ..format.rejections import Rejection
from ..option_groups import takes_options
from ..options import ShardOptions
from ..write.arrangement import Arrangement, AsPlanned, AsTheyCome, Shard
from ..write.assemble import assemble
from ..write.commit import commit
from ..write.job import Job
from ..write.out_folder import OutFolder
from ..write.resume import begin_own_pipeline
from .serialize import SerializeExamples
from .sink import WriteParts
from .upstream import find_upstream, stage_that_made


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
        begin_own_pipeline(job, scan.splits if scan else (), self._overwrite)
        return _write(samples, upstream.rejected, job, AsTheyCome(self.options, scan.rows if scan else None))


def _write(
    samples: beam.PCollection, rejected: list[beam.PCollection], job: Job, arrangement: Arrangement
) -> beam.PCollection:
    shards = (
        _gather([samples | WriteParts(job, arrangement)], "Parts")
        | "FormShards" >> beam.FlatMap(_form_shards, arrangement).with_output_types(tuple[str, Any])
        | "SpreadShards" >> beam.GroupByKey()
        | "Assemble" >> beam.Map(_assemble, job).with_output_types(Any)
    )
    return _gather([shards, *rejected], "Shards") | "Commit" >> beam.Map(_commit, job)


def _gather(collections: list[beam.PCollection], name: str) -> beam.PCollection:
    """Give one list of all the elements of several collections, once they are all there, and even if it is empty."""
    start = collections[0].pipeline | f"Start{name}" >> beam.Impulse()
    placeholder = start | f"Placeholder{name}" >> beam.Map(lambda _: None).with_output_types(Any)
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


def _form_shards(written: Any, arrangement: Arrangement) -> Iterator[tuple[str, Any]]:
    for shard in arrangement.shards(written):
        yield shard.key, shard


def _assemble(group: tuple[str, Iterable[Any]], job: Job) -> Any:
    _, (shard, *_) = group
    assemble(shard, job)
    return shard._replace(parts=[])  # The commit has no use for their names, and may have no room.


def _commit(gathered: Any, job: Job) -> str:
    shards = [element for element in gathered if isinstance(element, Shard)]
    shards.sort(key=lambda shard: (shard.split, len(shard.key), shard.key))
    commit(shards, [element for element in gathered if isinstance(element, Rejection)], job)
    return job.out.root
