"""A trial on a sample of the rows, with the real options, and the plan that follows from it."""

import collections
import dataclasses
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from .options import Options
from .transforms.errors import BadRow, UsageError
from .transforms.image import arrays, steps
from .transforms.manifest.survey import Survey
from .transforms.record.options import layouts_for
from .transforms.record.serializer import Record, Serializer
from .transforms.shard.pieces import gzip_compressor
from .transforms.shard.plan import Plan

_FEWEST_TRIED = 8
_FRAMING = 16


@dataclass
class Trial:
    """What the tried rows of one split gave."""

    rows: int = 0
    size: int = 0
    seconds: float = 0
    reasons: collections.Counter[str] = field(default_factory=collections.Counter)
    types: collections.Counter[tuple[str, str, int]] = field(default_factory=collections.Counter)

    def scaled(self, figure: float, rows: int) -> float:
        return figure * rows / max(1, self.rows)


def make_plan(survey: Survey, options: Options) -> tuple[Plan, dict[str, Trial]]:
    _refuse_arrays_as_pictures(survey, options)
    decoding, sharding = options.decoding, options.sharding
    if survey.has_masks and not decoding.mask_dtype:
        decoding = dataclasses.replace(decoding, mask_dtype=steps.widest_mask_type(survey.samples(), decoding))
    options = dataclasses.replace(options, decoding=decoding)

    trials = {split: _try(survey, split, options) for split in survey.splits}
    shards = {
        split: sharding.count(rows, trials[split].scaled(trials[split].size, rows))
        for split, rows in survey.splits.items()
    }
    # Where arrays differ in type, the commonest wins. The others could not be parsed with it, and are rejected.
    types = sum((trial.types for trial in trials.values()), collections.Counter())
    expected = {name: (dtype, rank) for (name, dtype, rank), _ in reversed(types.most_common())}
    return Plan.cut(survey.splits, shards, sharding, expected=expected, mask_dtype=decoding.mask_dtype), trials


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
        if not trial.rows:
            start = time.perf_counter()  # The first row pays for imports.
        trial.rows += 1
        if record.rejection:
            trial.reasons[record.rejection.reason] += 1
            continue
        if compressor:
            trial.size += len(compressor.compress(record.data) + compressor.flush(zlib.Z_SYNC_FLUSH))
        else:
            trial.size += len(record.data) + _FRAMING
        trial.types.update((name, dtype, len(shape)) for name, dtype, shape in record.forms)
        enough = trial.rows >= _FEWEST_TRIED and len(trial.types) == len(record.forms) and not options.running.dry_run
        if enough and (sharding.shards or trial.scaled(trial.size, survey.splits[split]) < sharding.shard_size / 3):
            break  # More rows would not change the number of shards.
    trial.seconds = (time.perf_counter() - start) * trial.rows / max(1, trial.rows - 1)
    return trial


def _records(survey: Survey, split: str, options: Options) -> Iterator[Record]:
    serialize = Serializer(options.writing, survey)
    for sample in survey.samples(split):
        try:
            if sample.rejection:
                yield Record.of_rejected(sample)
                continue
            decoded = steps.decode(sample, options.decoding)
            yield serialize(steps.resize(steps.normalise(decoded, options.colour), options.frame))
        except BadRow as fault:
            yield Record.of_rejected(sample.reject(fault.reason, fault.detail))
