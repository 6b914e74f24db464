"""`--sync` on the launcher: running an update or rehearsing it, and counting what it has changed."""

from collections.abc import Iterator

from ..transforms.errors import UsageError
from ..transforms.format.dataset_json import DatasetInfo
from ..transforms.format.tally import Record
from ..transforms.image.doubts import Doubts
from ..transforms.manifest.loader import PlacedRow
from ..transforms.manifest.manifest import Manifest
from ..transforms.manifest.plan import Plan
from ..transforms.messages import say, warn
from ..transforms.options.settings import Settings
from ..transforms.out.folder import OutFolder
from ..transforms.out.job import Job
from ..transforms.sample import Part
from ..transforms.stages.mask_trial import check_masks
from ..transforms.steps import through
from ..transforms.sync.begin import Update
from ..transforms.sync.changes import Counts, compare
from ..transforms.sync.old_dataset import add_records, rows_in_shards
from ..transforms.sync.rows import KeyGatherer
from ..transforms.sync.settled import with_todays_defaults
from .graph import step_stages
from .planning import try_pictures

_OLD_ROWS_TRIED = 6  # They outweigh a few dark pictures among the new ones, but not a batch from another camera.


def update_job(update: Update, manifest: Manifest, settings: Settings) -> Job:
    """Return the job of an update, and write nothing. Raises UsageError if many new pictures need other options."""
    _refuse_new_losses(update, manifest, settings)
    uses_full_scale = _check_new_pictures(update, manifest, settings)
    if mask := update.old.info.schema.mask:
        return update.job(mask.dtype, uses_full_scale)
    return update.job(check_masks(manifest, settings.decoding, settings.resizing.mask_fill), uses_full_scale)


def _check_new_pictures(update: Update, manifest: Manifest, settings: Settings) -> bool:
    """Try the pictures that the update has to read, and return whether they use their full scale."""
    is_new = update.rows_to_convert
    if not is_new.any():
        return False
    new_rows = manifest.only(is_new)
    trial = try_pictures(new_rows, settings)
    if trial.crushed:
        trial.full += min(try_pictures(manifest.only(~is_new), settings).full, _OLD_ROWS_TRIED)
    doubts = trial.doubts(new_rows.splits)
    if doubts.fewest_rows() > settings.running.most_rejected(manifest.rows):
        raise _refusal(doubts, update)
    return trial.uses_full_scale


def _refuse_new_losses(update: Update, manifest: Manifest, settings: Settings) -> None:
    """A former default goes on for the sake of the old records. It must not spoil new pictures of another kind."""
    today = with_todays_defaults(settings)
    if today is None or not update.is_added.any():
        return
    added = manifest.only(update.is_added)
    trial = try_pictures(added, today)
    if not trial.doubts(added.splits).reasons:
        return
    others = manifest.only(~update.is_added)
    old_trial = try_pictures(others, today)
    trial.full += min(old_trial.full, _OLD_ROWS_TRIED)
    doubts = trial.doubts(added.splits)
    if doubts.reasons - old_trial.doubts(others.splits).reasons:
        raise _refusal(doubts, update)


def _refusal(doubts: Doubts, update: Update) -> UsageError:
    return UsageError(
        f"{doubts} --sync keeps the options of {update.old.info.path}, so convert anew with those added, with "
        "--overwrite and without --sync. Or leave these files out with --ignore."
    )


def begin_update(update: Update, manifest: Manifest, settings: Settings) -> Job:
    """Get OUT ready for an update, or refuse it."""
    if refusal := update.mass_removal():
        raise UsageError(refusal)
    if not (update.old.has_ledgers or settings.running.quiet):
        say(f"{update.old.info.path} has no record of its source's files, so this once every image is read.")
    return update.begin(update_job(update, manifest, settings))


def counts_after(update: Update, out: OutFolder, info: DatasetInfo) -> Counts:
    """Return what an update has changed. Where no ledgers told it beforehand, the records are compared."""
    if update.counts is not None:
        return update.counts
    if info.shards == update.old.info.shards:
        return Counts()
    return compare(update.old.rows, rows_in_shards(out, info)).counts()


def rehearsed_counts(update: Update, manifest: Manifest, settings: Settings) -> Counts:
    """Return what an update would change. Without ledgers, every record is made here and then dropped."""
    if refusal := update.mass_removal():
        warn(refusal)
    plan, rows = update_job(update, manifest, settings).plan, KeyGatherer()
    if update.counts is not None:
        return update.counts
    for split in manifest.splits:
        add_records(rows, _records(manifest, split, settings, plan), split, update.old.info)
    return compare(update.old.rows, rows.finish()).counts()


def _records(manifest: Manifest, split: str, settings: Settings, plan: Plan | None) -> Iterator[bytes]:
    steps = [stage.step(manifest) for stage in step_stages(manifest, settings, plan)]
    for number, _, row in manifest.each_row(manifest.is_kept & manifest.is_in(split), with_bytes=True):
        sample = manifest.loader.load(PlacedRow(row, number, Part(split, 0, 0, 0), 0))
        yield from (made.content.data for made in through(steps, sample) if isinstance(made.content, Record))
