"""A trial on a few rows, with the real steps, and the plan that follows from it."""

import collections
import dataclasses
import itertools
import math
import statistics
import time
import zlib
from dataclasses import dataclass, field
from typing import Any

from ..transforms.checks import flag
from ..transforms.errors import UsageError
from ..transforms.format.index import FRAMING
from ..transforms.format.layouts import layouts_for
from ..transforms.format.tally import Record
from ..transforms.image import arrays
from ..transforms.image.colour import Colour
from ..transforms.manifest.doubts import SourceInDoubt
from ..transforms.manifest.manifest import Manifest
from ..transforms.manifest.plan import Plan
from ..transforms.options import ShardOptions
from ..transforms.options.settings import MASK_OPTIONS, Settings
from ..transforms.sample import Sample
from ..transforms.stages.mask_trial import check_masks
from ..transforms.stages.trial import PictureTrial
from ..transforms.steps import AnyStep, through
from ..transforms.targets.label import check_label_digits
from ..transforms.targets.mask import Mask
from ..transforms.write.parts import gzip_compressor
from .graph import step_stages

_FEWEST_TRIED = 6
_MOST_OF_A_ROW = 4  # Of its records, in the trial of a real run.
_MOST_RECORDS_TRIED = 500  # In a dry run.
_OPTIONS_OF_TABLES = {"columns", "delimiter", "root", "repeats"}
_OF_FOLDERS = ("none", "text")  # What a folder can be told of a column.


@dataclass
class Trial:
    """What the tried rows of one split gave."""

    sizes: list[int] = field(default_factory=list)  # The bytes that each takes in a shard: 0 if it is rejected.
    records: int = 0
    seconds: float = 0
    reasons: collections.Counter[str] = field(default_factory=collections.Counter)
    left_out: collections.Counter[str] = field(default_factory=collections.Counter)
    types: collections.Counter[tuple[str, str, int]] = field(default_factory=collections.Counter)  # Name, dtype, rank.

    def scaled(self, figure: float, rows: int) -> float:
        """Scale a figure of the tried rows up to `rows` rows."""
        return figure * rows / max(1, len(self.sizes))

    def size(self, rows: int) -> float:
        """Estimate the bytes that `rows` rows take."""
        return self.scaled(sum(self.sizes), rows)

    def is_conclusive(self, rows: int, sharding: ShardOptions) -> bool:
        """Whether the records are of one type, and more of them would hardly change the number of shards."""
        names = {name for name, _, _ in self.types}
        if len(self.sizes) < _FEWEST_TRIED or len(self.types) > len(names):
            return False
        size = self.size(rows)
        doubt = 3 * rows * statistics.stdev(self.sizes) / math.sqrt(len(self.sizes))
        return doubt < size / 6 or sharding.shard_count(rows, size - doubt) == sharding.shard_count(rows, size + doubt)


def make_plan(manifest: Manifest, settings: Settings, workers: int | None) -> tuple[Plan, dict[str, Trial]]:
    """Return the plan, and the trial of each split. `workers` is known only for a local run."""
    _refuse_arrays_as_pictures(manifest, settings)
    _refuse_idle_options(manifest, settings)
    check_label_digits(manifest.targets)
    pictures = try_pictures(manifest, settings)
    pictures.check(manifest, settings.running.most_rejected(manifest.rows))
    mask_dtype = check_masks(manifest, settings.decoding, settings.resizing.mask_fill)
    draft = Plan({}, None, mask_dtype=mask_dtype, uses_full_scale=pictures.uses_full_scale)
    steps = [stage.step(manifest) for stage in step_stages(manifest, settings, draft)]
    trials = {split: _try(manifest, split, steps, settings) for split in manifest.splits}

    draft = dataclasses.replace(draft, expected=_commonest_types(trials))
    if settings.preparing.fans_out:
        return draft.in_piles(manifest.splits, settings.preparing), trials

    sharding = settings.sharding
    shards = {split: sharding.shard_count(rows, trials[split].size(rows)) for split, rows in manifest.splits.items()}
    plan = Plan.cut(manifest.splits, shards, sharding)
    # Downloads run in few bundles, which end together only if all parts are alike.
    if workers and sharding.compression == "none" and not manifest.loader.reads_web:
        plan = plan.with_whole_shards(workers)
    return dataclasses.replace(draft, splits=plan.splits, seed=plan.seed), trials


def with_doubts_about_pixels(found: SourceInDoubt, settings: Settings, is_an_update: bool) -> SourceInDoubt:
    """Add what the trial would refuse next, so that one more command settles everything."""
    manifest, doubts = found.manifest, list(found.doubts)
    if is_an_update:
        doubts[-1] += " An option that --sync does not take needs --overwrite in its place."
    elif manifest:
        allowed = settings.running.most_rejected(manifest.rows)
        for check in (
            lambda: try_pictures(manifest, settings).check(manifest, allowed),
            lambda: check_masks(manifest, settings.decoding, settings.resizing.mask_fill),
        ):
            try:
                check()
            except UsageError as error:
                doubts.append(str(error))
    return SourceInDoubt(doubts)


def _refuse_idle_options(manifest: Manifest, settings: Settings) -> None:
    """Only a new dataset is refused for these, since one that exists may list them."""
    if Mask.name not in manifest.targets and (names := sorted(settings.given & MASK_OPTIONS)):
        raise UsageError(
            f"{flag(names[0])} is for masks, and the source has none. Leave it out, or name them with --masks or "
            "--mask-column."
        )
    if manifest.notation.is_folder:
        named = [
            f"{role}_column" for role, column in settings.source.named_columns().items() if column not in _OF_FOLDERS
        ]
        for name in [*named, *sorted(settings.given & _OPTIONS_OF_TABLES)]:
            raise UsageError(f"{flag(name)} is for tables, and {manifest.notation.name} is a folder. Leave it out.")
    unused = settings.source.renames.keys() - {old for each in manifest.targets.values() for old in each.renamed}
    if unused and not settings.source.classes:
        raise UsageError(f"--rename names {min(unused)!r}, and the source has no such class. Check its spelling.")
    records = settings.records
    has_jpeg = "jpeg" in records.chosen_layout.formats
    if records.quality and (records.format == "png" or not has_jpeg):
        chosen = "--format png" if has_jpeg else f"the {records.layout} layout"
        raise UsageError(f"--quality is for JPEG, and {chosen} writes none. Leave it out.")


def try_pictures(manifest: Manifest, settings: Settings) -> PictureTrial:
    """Open the pictures of the trial rows as `settings` say."""
    only_pictures = settings.records.chosen_layout.dtypes is not None
    return PictureTrial.of(manifest, settings.decoding, Colour(**vars(settings.channels)), only_pictures)


def _commonest_types(trials: dict[str, Trial]) -> dict[str, tuple[str, int]]:
    """Where arrays differ in type, the commonest wins. The others could not be parsed with it, and are rejected."""
    types = sum((trial.types for trial in trials.values()), collections.Counter())
    return {name: (dtype, rank) for (name, dtype, rank), _ in reversed(types.most_common())}


def _refuse_arrays_as_pictures(manifest: Manifest, settings: Settings) -> None:
    layout = settings.records.chosen_layout
    if layout.dtypes is None:
        return
    has_arrays = False
    for sample in manifest.trial_samples():
        if isinstance(sample.content, bytes):
            if not sample.content.startswith(arrays.MAGIC):
                return
            has_arrays = True
    if has_arrays:
        raise UsageError(f"The source holds arrays, and the {layout.name} layout pictures. Use {layouts_for(None)}.")


def _try(manifest: Manifest, split: str, steps: list[AnyStep], settings: Settings) -> Trial:
    """A dry run tries every trial row, for the sake of its estimates. A real one stops as soon as it can."""
    trial, start = Trial(), time.perf_counter()
    compressor = gzip_compressor() if settings.sharding.compression == "gzip" else None
    for sample in manifest.trial_samples(split):
        trial.sizes.append(0)
        for made in itertools.islice(through(steps, sample), None if settings.running.dry_run else _MOST_OF_A_ROW):
            _note(trial, made, compressor)
        if len(trial.sizes) == 1 and trial.records <= 1:
            start = time.perf_counter()  # The first row pays for imports.
        enough_records = _MOST_RECORDS_TRIED if settings.running.dry_run else _MOST_OF_A_ROW
        if settings.preparing.fans_out and trial.records >= enough_records:  # Its shards do not follow from the trial.
            break
        may_stop = trial.sizes[-1] and not settings.running.dry_run
        if may_stop and trial.is_conclusive(manifest.splits[split], settings.sharding):
            break
    timed_rows = max(1, len(trial.sizes) - 1)
    trial.seconds = (time.perf_counter() - start) * len(trial.sizes) / timed_rows
    return trial


def _note(trial: Trial, sample: Sample, compressor: Any) -> None:
    if sample.rejection:
        (trial.left_out if sample.rejection.is_left_out else trial.reasons)[sample.rejection.reason] += 1
        return
    record = sample.content
    assert isinstance(record, Record)
    trial.records += 1
    if compressor:
        trial.sizes[-1] += len(compressor.compress(record.data) + compressor.flush(zlib.Z_SYNC_FLUSH))
    else:
        trial.sizes[-1] += len(record.data) + FRAMING
    trial.types.update((form.name, form.dtype, len(form.shape)) for form in record.facts.forms)
