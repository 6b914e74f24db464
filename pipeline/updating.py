"""`--sync` on the launcher: running an update or rehearsing it, and counting what it has changed."""

from collections.abc import Iterator

from .graph import step_stages
from .planning import check_masks
from .transforms.errors import UsageError
from .transforms.format.dataset_json import DatasetInfo
from .transforms.format.tally import Record
from .transforms.messages import say, warn
from .transforms.sample import Part
from .transforms.settings import Settings
from .transforms.source.loader import PlacedRow
from .transforms.source.scan import Scan
from .transforms.steps import attempt
from .transforms.update.begin import Update
from .transforms.update.changes import Counts, compare
from .transforms.update.old_dataset import add_records, rows_in_shards
from .transforms.update.rows import RowsBuilder
from .transforms.write.job import Job
from .transforms.write.out_folder import OutFolder
from .transforms.write.plan import Plan


def update_job(update: Update, scan: Scan, settings: Settings) -> Job:
    """Return the job of an update, and write nothing."""
    return update.job(try_masks=lambda: check_masks(scan, settings))


def begin_update(update: Update, scan: Scan, settings: Settings) -> Job:
    """Get OUT ready for an update, or refuse it."""
    if refusal := update.mass_removal():
        raise UsageError(refusal)
    if not (update.old.has_ledgers or settings.running.quiet):
        say(f"{update.old.info.path} has no record of its source's files, so this once every image is read.")
    return update.begin(update_job(update, scan, settings))


def counts_after(update: Update, out: OutFolder, info: DatasetInfo) -> Counts:
    """Return what an update has changed. Where no ledgers told it beforehand, the records are compared."""
    if update.counts is not None:
        return update.counts
    if info.shards == update.old.info.shards:
        return Counts()
    return compare(update.old.rows, rows_in_shards(out, info)).counts()


def rehearsed_counts(update: Update, scan: Scan, settings: Settings) -> Counts:
    """Return what an update would change. Without ledgers, every record is made here and then dropped."""
    if refusal := update.mass_removal():
        warn(refusal)
    if update.counts is not None:
        return update.counts
    plan, rows = update_job(update, scan, settings).plan, RowsBuilder()
    for split in scan.splits:
        add_records(rows, _records(scan, split, settings, plan), split, update.old.info)
    return compare(update.old.rows, rows.finish()).counts()


def _records(scan: Scan, split: str, settings: Settings, plan: Plan | None) -> Iterator[bytes]:
    steps = [stage.step(scan) for stage in step_stages(scan, settings, plan)]
    rows = (entry for numbered in scan.slices for entry in numbered.rows())
    for number, its_split, row in rows:
        if its_split != split:
            continue
        sample = scan.loader.load(PlacedRow(row, number, Part(split, 0, 0, 0), 0))
        for step in steps:
            sample = attempt(step, sample)
        if isinstance(sample.content, Record):
            yield sample.content.data
