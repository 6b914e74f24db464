"""A trial on a sample of the rows, with the real options, and the plan that follows from it."""

import collections
import dataclasses
import math
import statistics
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from .options import Options
from .transforms.errors import UsageError
from .transforms.image import arrays, steps
from .transforms.manifest.survey import Survey
from .transforms.record.options import layouts_for
from .transforms.record.serializer import Record, Serializer
from .transforms.runs import Run, attempt
from .transforms.sample import Sample
from .transforms.shard.index import FRAMING
from .transforms.shard.pieces import gzip_compressor
from .transforms.shard.plan import Plan, Sharding

_FEWEST_TRIED = 6


@dataclass
class Trial:
    """What the tried rows of one split gave."""

    sizes: list[int] = field(default_factory=list)  # 0 for a rejected row.
    seconds: float = 0
    reasons: collections.Counter[str] = field(default_factory=collections.Counter)
    types: collections.Counter[tuple[str, str, int]] = field(default_factory=collections.Counter)

    def scaled(self, figure: float, rows: int) -> float:
        return figure * rows / max(1, len(self.sizes))

    def size(self, rows: int) -> float:
        return self.scaled(sum(self.sizes), rows)

    def settles(self, rows: int, sharding: Sharding) -> bool:
        """Whether more rows would hardly change the number of shards."""
        if len(self.sizes) < _FEWEST_TRIED:
            return False
        size, doubt = self.size(rows), 3 * rows * statistics.stdev(self.sizes) / math.sqrt(len(self.sizes))
        return doubt < size / 6 or sharding.count(rows, size - doubt) == sharding.count(rows, size + doubt)


def make_plan(survey: Survey, options: Options, workers: int | None) -> tuple[Plan, dict[str, Trial]]:
    _refuse_arrays_as_pictures(survey, options)
    decoding, sharding = options.decoding, options.sharding
    if survey.has_masks and not decoding.mask_dtype:
        decoding = dataclasses.replace(decoding, mask_dtype=steps.widest_mask_type(survey.samples(), decoding))
    options = dataclasses.replace(options, decoding=decoding)

    trials = {split: _try(survey, split, options) for split in survey.splits}
    shards = {split: sharding.count(rows, trials[split].size(rows)) for split, rows in survey.splits.items()}
    # Where arrays differ in type, the commonest wins. The others could not be parsed with it, and are rejected.
    types = sum((trial.types for trial in trials.values()), collections.Counter())
    expected = {name: (dtype, rank) for (name, dtype, rank), _ in reversed(types.most_common())}
    plan = Plan.cut(survey.splits, shards, sharding, expected=expected, mask_dtype=decoding.mask_dtype)
    return plan.with_uncut_shards(workers) if workers and sharding.compression == "none" else plan, trials


def _refuse_arrays_as_pictures(survey: Survey, options: Options) -> None:
    layout, found = options.writing.spec, False
    if layout.dtypes is None:
        return
    for sample in survey.samples():
        if isinstance(sample.content, bytes) and not (found := sample.content.startswith(arrays.MAGIC)):
            return
    if found:
        raise UsageError(f"The source holds arrays, and the {layout.name} layout pictures. Use {layouts_for(None)}.")


def _try(survey: Survey, split: str, options: Options) -> Trial:
    trial, sharding, start = Trial(), options.sharding, time.perf_counter()
    compressor = gzip_compressor() if sharding.compression == "gzip" else None
    for record in _records(survey, split, options):
        if not trial.sizes:
            start = time.perf_counter()  # The first row pays for imports.
        if record.rejection:
            trial.sizes.append(0)
            trial.reasons[record.rejection.reason] += 1
            continue
        packed = compressor and compressor.compress(record.data) + compressor.flush(zlib.Z_SYNC_FLUSH)
        trial.sizes.append(len(packed) if packed else len(record.data) + FRAMING)
        trial.types.update((name, dtype, len(shape)) for name, dtype, shape in record.forms)
        alike = len(trial.types) == len(record.forms)
        if alike and trial.settles(survey.splits[split], sharding) and not options.running.dry_run:
            break
    trial.seconds = (time.perf_counter() - start) * len(trial.sizes) / max(1, len(trial.sizes) - 1)
    return trial


def _records(survey: Survey, split: str, options: Options) -> Iterator[Record]:
    serializer = Serializer(options.writing, survey)

    def prepared(sample: Sample) -> Sample:
        return steps.resize(steps.normalise(steps.decode(sample, options.decoding), options.colour), options.frame)

    for sample in survey.samples(split):
        yield from serializer.records(Run([attempt(prepared, sample)]))
