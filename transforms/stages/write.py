"""`WriteDataset`: from records to parts, from parts to shards, and the commit."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from .. import storage
from ..errors import UsageError
from ..format.names import REJECTED_CSV
from ..format.rejections import Rejection
from ..options import RunOptions, ShardOptions
from ..options.declaring import takes_options
from ..out.contents import Contents, Shard
from ..out.folder import OutFolder
from ..out.job import Job
from ..out.reports import ROWS_OF_A_SECTION, ReportLine, lines_of
from ..out.resume import begin_own_pipeline
from ..write.assemble import assemble, planned_shards, shared_out
from ..write.dealing import dealt_out, piles_of, write_shard
from ..write.parts import WrittenPart
from .commit import commit_in_one_step, commit_in_parallel, merged
from .serialize import SerializeExamples
from .sink import AsPlanned, AsTheyCome, PartWriter, WriteParts
from .upstream import find_upstream, stage_that_made

# Beyond this many shards, each worker sums up several, so that the commit has no more tallies than this to add.
_MOST_REPORTS = 4096
_MOST_PART_ROWS = 10_000
# A dataset with no more than these is so small that one worker commits it sooner than many would.
_FEW_SHARDS, _FEW_ROWS = 32, 10_000
_KEYED = tuple[int, Any]


class WriteDataset(beam.PTransform):
    """Writes what `SerializeExamples` gives as shards, with dataset.json and the rows that any stage rejected."""

    @takes_options(ShardOptions)
    def __init__(self, out: Any, *, overwrite: bool = False, job: Job | None = None, **options: Any) -> None:
        """Samples may come in any order and number, unless `convert` passes a `job` whose plan they follow."""
        super().__init__()
        self.options = ShardOptions(**options)
        self._out, self._overwrite, self._job = OutFolder(storage.absolute(out)), overwrite, job

    def expand(self, serialized: beam.PCollection) -> beam.PCollection:
        if self._job and (plan := self._job.plan):
            job, written = self._job, _written(serialized, AsPlanned(self._job))
            if job.dealing:
                return _commit(_dealt(written, job), [], job, is_small=_rows_of(job) <= _FEW_ROWS)
            is_small = next(itertools.islice(plan.shards(), _FEW_SHARDS, None), None) is None
            return _commit(_assembled(written, lambda _: planned_shards(plan), job), [], job, is_small)

        samples = getattr(serialized, "samples", serialized)
        stage = stage_that_made(samples, SerializeExamples)
        if stage is None:
            raise UsageError("WriteDataset comes straight after SerializeExamples. Put other steps ahead of that.")
        upstream = find_upstream(samples)
        job = Job(self._out, stage.options.layout, stage.step_for(samples).schema, self.options.compression)
        manifest = upstream.manifest
        if manifest and manifest.is_checked:
            job = dataclasses.replace(job, most_doubted=RunOptions().most_rejected(manifest.rows))
        job = begin_own_pipeline(job, manifest.splits if manifest else (), self._overwrite)
        options, rows, shards = self.options, manifest.rows if manifest else 10**6, self.options.shards or 1
        most_rows = max(1, min(rows // (4 * shards), _MOST_PART_ROWS))
        writer = AsTheyCome(job, most_rows, most_bytes=(options.shard_size or 10**8) // 8)
        is_small = rows <= _FEW_ROWS and shards <= _FEW_SHARDS
        assembled = _assembled(_written(samples, writer), lambda written: shared_out(written, options), job)
        return _commit(assembled, upstream.rejected, job, is_small)


def _written(records: beam.PCollection, writer: PartWriter) -> beam.PCollection:
    """Give one list of the parts, once all are written."""
    return _gather([records | WriteParts(writer)], "Parts", start_with=lambda: None)


def _assembled(
    written: beam.PCollection, shards_of: Callable[[list[WrittenPart]], Iterator[Shard]], job: Job
) -> beam.PCollection:
    return (
        written
        | "FormShards" >> beam.FlatMap(lambda parts: _spread(shards_of(parts))).with_output_types(_KEYED)
        | "SpreadShards" >> beam.GroupByKey()
        | "Assemble" >> beam.FlatMap(_assemble, job).with_output_types(Any)
    )


def _dealt(written: beam.PCollection, job: Job) -> beam.PCollection:
    """Only the places of records cross the shuffle. Their bytes go from file to file."""
    return (
        written
        | "FormPiles" >> beam.FlatMap(lambda parts: _spread(piles_of(parts, job))).with_output_types(_KEYED)
        | "SpreadPiles" >> beam.GroupByKey()
        | "DealOut" >> beam.FlatMap(_deal_out, job).with_output_types(tuple[str, bytes])
        | "GroupIntoShards" >> beam.GroupByKey()
        | "WriteShards" >> beam.FlatMap(_write_dealt, job).with_output_types(Any)
    )


def _rows_of(job: Job) -> int:
    assert job.recipe
    return job.recipe.source["rows"]


def _commit(shards: beam.PCollection, rejected: list[beam.PCollection], job: Job, is_small: bool) -> beam.PCollection:
    found = [shards]
    for number, rejections in enumerate(rejected):
        found.append(rejections | f"Report{number}" >> beam.Map(_as_line).with_output_types(Any))
    if not (_rows_of(job) <= ROWS_OF_A_SECTION if job.recipe else is_small):
        found = [_with_lines_in_sections(found, job)]
    # The swap's id is drawn while the job runs, as a template runs many times, and before any attempt at the commit.
    gathered = _gather(found, "Shards", start_with=job.new_swap)
    if is_small and not job.out.store.is_remote:
        return commit_in_one_step(gathered, job)
    return commit_in_parallel(gathered, job)


def _as_line(rejection: Rejection) -> Any:
    return ReportLine(REJECTED_CSV, rejection)


def _with_lines_in_sections(found: list[beam.PCollection], job: Job) -> beam.PCollection:
    """Give only `Contents`. All the lines of a large job would not fit in the one element that the commit takes."""
    return (
        found
        | "FlattenFound" >> beam.Flatten()
        | "KeyBySection" >> beam.Map(_by_section).with_output_types(tuple[str, Any])
        | "GroupSections" >> beam.GroupByKey()
        | "WriteSections" >> beam.MapTuple(lambda _, elements: merged(elements, job)).with_output_types(Any)
    )


def _by_section(element: Any) -> tuple[str, Any]:
    return str(element.section) if isinstance(element, ReportLine) else "", element


def _gather(collections: list[beam.PCollection], name: str, start_with: Callable[[], Any]) -> beam.PCollection:
    """Give one list of all the elements of several collections, once they are all there, and even if it is empty.

    The list also has what `start_with` returns, unless that is None.
    """
    start = collections[0].pipeline | f"Start{name}" >> beam.Impulse()
    keyed = [start | f"Placeholder{name}" >> beam.Map(lambda _: (0, start_with())).with_output_types(_KEYED)]
    for number, collection in enumerate(collections, 1):
        keyed.append(collection | f"Key{name}{number}" >> beam.Map(lambda each: (0, each)).with_output_types(_KEYED))
    return (
        keyed
        | f"Flatten{name}" >> beam.Flatten()
        | f"Group{name}" >> beam.GroupByKey()
        | f"List{name}" >> beam.MapTuple(_without_placeholder).with_output_types(Any)
    )


def _without_placeholder(key: int, elements: Iterable[Any]) -> list[Any]:
    return [element for element in elements if element is not None]


def _spread(items: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    for number, item in enumerate(items):
        yield number % _MOST_REPORTS, item


def _assemble(group: tuple[int, Iterable[Any]], job: Job) -> Iterator[Any]:
    _, shards = group
    contents = Contents()
    for shard in shards:
        checkpoint = assemble(shard, job)
        contents.add_shard(shard, checkpoint)
        yield from lines_of(checkpoint)
    yield contents


def _deal_out(group: tuple[int, Iterable[Any]], job: Job) -> Iterator[tuple[str, bytes]]:
    _, piles = group
    for pile in piles:
        yield from dealt_out(pile, job)


def _write_dealt(group: tuple[str, Iterable[Any]], job: Job) -> Iterator[Any]:
    shard, checkpoint = write_shard(*group, job)
    contents = Contents()
    contents.add_shard(shard, checkpoint)
    yield from lines_of(checkpoint)
    yield contents
