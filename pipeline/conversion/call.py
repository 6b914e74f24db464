"""`convert`: read the source, see what OUT holds, run the graph, and say what came of it."""

import os
import tempfile
import time
from dataclasses import replace
from typing import Any, NamedTuple

from .. import runners
from ..console import from_here
from ..machine import usable_cores
from ..record_source import as_records, with_defaults
from ..transforms import storage
from ..transforms.errors import ConversionError, DatasetError, TooManyRejected, UsageError
from ..transforms.format.classes import as_the_labels_need, with_offset
from ..transforms.format.dataset_json import DatasetInfo, find_info
from ..transforms.format.names import DATASET_JSON, REJECTED_CSV
from ..transforms.format.schema import Schema
from ..transforms.manifest.build import Reading, read_manifest
from ..transforms.manifest.doubts import SourceInDoubt
from ..transforms.manifest.manifest import Manifest
from ..transforms.manifest.piece import ChunkFolder
from ..transforms.manifest.plan import Plan
from ..transforms.messages import some, warn
from ..transforms.options import GROUPS, SourceOptions
from ..transforms.options.declaring import takes_options
from ..transforms.options.settings import Settings
from ..transforms.out import JOURNAL, SPOOL
from ..transforms.out.claim import claimed
from ..transforms.out.folder import OutFolder
from ..transforms.out.job import Job
from ..transforms.out.journal import finish_swap
from ..transforms.out.resume import begin_conversion, described_source, new_job, new_recipe, refuse_another_job
from ..transforms.prepare.declaring import as_declared, for_preparing
from ..transforms.stages.mask_trial import mask_defaults
from ..transforms.storage.buckets.connecting import own_settings
from ..transforms.sync.begin import Update
from ..transforms.sync.changes import Counts
from ..transforms.sync.dealt import DealtDataset, DealtUpdate, dealing_for
from ..transforms.sync.old_dataset import OldDataset, info_to_keep
from ..transforms.sync.options import with_inherited
from ..transforms.sync.rerun import recognised
from ..transforms.sync.settled import has_only_pictures, settled_options, with_columns_of
from ..transforms.user_function import UserFunction
from ..transforms.write.serializer import Serializer
from .lost import describe_losses
from .progress import Progress
from .summary import Summary, forecast, outcome, update_forecast

with runners.without_beam_logs():
    from .planning import make_plan, with_doubts_about_pixels
    from .preparing import begin_dealt_update, keeping_random_state, transform_gives
    from .updating import begin_update, counts_after, rehearsed_counts


@takes_options(*GROUPS, and_others=True)
@own_settings()
@keeping_random_state()
def convert(source: Any, out: Any, **options: Any) -> Summary:
    """Convert the images of `source` into a dataset in the folder `out`.

    `source` is a manifest, a folder, an archive or a glob; or a `{path: label}` dict, a pyarrow table, a pandas frame
    or an iterable of rows, in which numpy arrays may stand for paths; or a dataset or any TFRecords, or a list of those
    to merge. The options are those of `imgshard convert`, and Beam's own, as keywords: `layout="raw"`, `resize=256`,
    `shuffle=False`, `runner="FlinkRunner"`. With `sync=True`, the dataset in `out` is brought up to date.

    Raises UsageError for a wrong call, ConversionError if the job fails, and TooManyRejected if the dataset is
    written but more rows were rejected than `max_rejected` allows, or all those of a class or a split.
    """
    start = time.monotonic()
    if not out:
        raise UsageError("OUT is empty. Name a folder for the dataset.")
    folder = OutFolder(storage.absolute(out))
    if options.get("transform") is not None:
        options["transform"] = UserFunction.of(options["transform"])
    runner = runners.choose(Settings.for_running(options))  # Its options may say how a bucket is reached.
    runner.check_paths(source, folder.root)
    running = runner.settings.running
    try:
        if running.dry_run or runner.only_builds:
            return _rehearse(source, folder, options, runner)
        with claimed(folder) as held:
            has_rejoined = runner.rejoin(source, held, options)
            summary = _convert(source, held, options, runner)
            summary.unchanged = summary.unchanged and not has_rejoined
    except OSError as error:
        cause = f"{error.filename or folder.root}: {error.strerror or error}"
        raise ConversionError(f"Cannot use {cause}. Mend that, then run the same command to resume.") from error
    summary.seconds = time.monotonic() - start

    limit = running.most_rejected(summary.rows)
    if summary.lost or summary.rejected > limit:
        raise _too_many_rejected(summary, limit, folder.path(REJECTED_CSV))
    return summary


def _too_many_rejected(summary: Summary, limit: int, report: str) -> TooManyRejected:
    sentences = [f"The dataset is usable, but lacks rows. Mend those in {from_here(report)} and run again."]
    if summary.rejected > limit:
        sentences.append(
            f"{summary.rejected:,} of {summary.rows:,} rows were rejected, and --max-rejected allows {limit:,}. "
            f"To accept that, add --max-rejected {summary.rejected}."
        )
    if summary.hosts:
        sentences.append("To try the failed links again, add --sync.")
    if summary.lost:
        sentences.append(summary.lost)
    return TooManyRejected(" ".join(sentences), summary)


class _Work(NamedTuple):
    """What is known once the source has been read."""

    manifest: Manifest
    settings: Settings
    schema: Schema
    update: Update | DealtUpdate | None  # It is None unless the dataset in OUT is to be brought up to date.


def _convert(source: Any, out: OutFolder, options: dict[str, Any], runner: runners.Runner) -> Summary:
    running = runner.settings.running
    if running.sync or not running.overwrite:
        finish_swap(out)  # What follows depends on the dataset that it leaves.
    manifest, settings, schema, update = _look(source, out, out.path(SPOOL), options, runner)

    def new_plan() -> Plan:
        plan, _ = make_plan(manifest, settings, runner.workers)
        return plan

    to_convert = manifest
    if isinstance(update, DealtUpdate):
        job, to_convert = begin_dealt_update(update, manifest, settings), update.to_convert
    elif not update:
        job = _with_dealing(begin_conversion(out, manifest, schema, settings, new_plan), manifest, settings)
    elif update.is_a_rerun:
        repairing = replace(settings, running=replace(running, overwrite=False))
        job = begin_conversion(out, manifest, schema, repairing, new_plan)
    else:
        job = begin_update(update, manifest, settings)
    before = out.store.stat(out.path(DATASET_JSON))
    runner.run(to_convert, settings, job, Progress(job, running.quiet))
    info = find_info(out.root, out.store)
    if not info:
        raise ConversionError(f"The job ended, but {out.root} has no dataset. Can the workers see that folder?")

    may_be_unchanged = job.repair or update is not None
    summary = outcome(info, manifest, unchanged=may_be_unchanged and before == out.store.stat(out.path(DATASET_JSON)))
    summary.lost = describe_losses(info, manifest)
    for warning in update.mixing_warnings() if isinstance(update, Update) and not job.repair else ():
        warn(warning)
    if running.sync:
        counts = update.counts if update else Counts(added=manifest.rows)
        if isinstance(update, Update):
            counts = counts_after(update, out, info)
        summary.update = counts and counts._asdict()
        if update and update.retried:
            summary.retried = update.retried
            summary.unchanged = counts == Counts() and info.shards == update.old.info.shards
    return summary


def _with_dealing(job: Job, manifest: Manifest, settings: Settings) -> Job:
    return replace(job, dealing=dealing_for(manifest, settings)) if settings.preparing.fans_out else job


def _rehearse(source: Any, out: OutFolder, options: dict[str, Any], runner: runners.Runner) -> Summary:
    """Do everything but the writing."""
    running = runner.settings.running
    if running.sync and out.read_state(JOURNAL, dict):
        raise DatasetError(f"The dataset in {out.root} is unfinished. Run the command without --dry-run to finish it.")
    with tempfile.TemporaryDirectory(prefix="imgshard-") as spool:
        manifest, settings, schema, update = _look(source, out, spool, options, runner)
        if update and runner.only_builds:
            raise UsageError("An update is planned from what OUT holds now, so it cannot be built to run later.")
        if update:
            counts = update.counts if isinstance(update, DealtUpdate) else rehearsed_counts(update, manifest, settings)
            return update_forecast(update.old.info, manifest, schema, counts)
        if runner.builds_template:
            _check_template(out, spool, manifest, settings)
        plan, trials = make_plan(manifest, settings, runner.workers)
        if runner.only_builds:
            job = new_job(out, manifest, schema, settings, new_recipe(manifest, settings, plan))
            job = _with_dealing(job, manifest, settings)
            runner.run(manifest.detached(), settings, job, Progress(job, quiet=True))
    summary = forecast(out.root, manifest, schema, settings, plan, trials, runner.workers or usable_cores())
    if running.sync:
        summary.update = Counts(added=manifest.rows)._asdict()
    return summary


def _check_template(out: OutFolder, spool: str, manifest: Manifest, settings: Settings) -> None:
    """A template's job starts later, when the launcher and its spool are gone."""
    if any(not name.startswith(ChunkFolder.PREFIX) for name in os.listdir(spool)):
        raise UsageError(
            "This source is unpacked or indexed for one run only, so it cannot be kept in a template. "
            "Leave out --template_location, or give a manifest of loose files."
        )
    if not settings.running.overwrite:
        refuse_another_job(out, find_info(out.root, out.store), None, manifest, settings)


def _look(source: Any, out: OutFolder, spool: str, options: dict[str, Any], runner: runners.Runner) -> _Work:
    """Settle the options, read the source, and compare it with the dataset that is to be updated, if there is one."""
    running = runner.settings.running
    info = info_to_keep(out, running, is_rehearsal=running.dry_run or runner.only_builds)
    inherits = info is not None and running.sync
    if info and inherits:
        options = with_inherited(options, info)
    if records := as_records(source, out.root):
        runner.check_paths(*records.paths)
        source = records.open(SourceOptions.picked_from(options), options.get("layout"), out.root)
        if not inherits:
            options = with_defaults(options, source)
    settled = settled_options(info) if info else {}
    settings = Settings.with_settled(options, settled)

    fans_out = settings.preparing.fans_out
    # A rerun is an update too once a dataset has been updated, or where a row gives any number of records.
    is_an_update = running.sync or fans_out or (info and info.updates)
    old = (DealtDataset if fans_out else OldDataset).read(out, info) if info and is_an_update else None
    how = Reading(
        wants_text=settings.records.chosen_layout.spells_text,
        wants_objects=settings.wants_objects,
        out=out.root,
        spool=spool,
        running=running,
        web=settings.web,
        finished=info.schema if info else None,
        uses_tables=not (info and has_only_pictures(info)),
        earlier=old.as_earlier(settings.source) if old else None,
        on_workers=runner.read_sections,
    )
    try:
        manifest = read_manifest(source, settings.source, how)
    except SourceInDoubt as found:
        raise with_doubts_about_pixels(found, settings, is_an_update=old is not None) from None
    settled |= manifest.settled
    runner.check_paths(*manifest.trial_paths())
    if fans_out:
        manifest = for_preparing(manifest, settings.preparing)
    elif info:
        manifest = recognised(manifest, old or OldDataset.from_ledgers(out, info), settings.sharding)
    if info and info.source == described_source(manifest):
        manifest = with_columns_of(info, manifest)
    if not (info and info.schema.mask):
        settled |= _settled_by_masks(manifest, settings, are_records=bool(records))
    settings = Settings.with_settled(options, settled).for_targets(manifest.targets)
    if info and not running.sync:
        refuse_another_job(out, info, None, manifest, settings)
    if settings.preparing.transform:
        settled.setdefault("transform_gives", settings.preparing.transform_gives or transform_gives(manifest, settings))
        settings = Settings.with_settled(options, settled).for_targets(manifest.targets)
        manifest = as_declared(manifest, settings.preparing.transform_gives, settings.source)
    schema = _schema(manifest, settings, old.info if old else None)
    if isinstance(old, DealtDataset):
        return _Work(manifest, settings, schema, DealtUpdate(out, old, manifest, schema, settings))
    return _Work(manifest, settings, schema, Update(out, old, manifest, schema, settings) if old else None)


def _settled_by_masks(manifest: Manifest, settings: Settings, are_records: bool) -> dict[str, Any]:
    """The masks of records hold class indices already, so they get no map."""
    defaults = mask_defaults(manifest, settings.decoding, settings.resizing, bool(settings.preparing.tile))
    if are_records:
        defaults.pop("mask_map", None)
    return defaults


def _schema(manifest: Manifest, settings: Settings, old: DatasetInfo | None) -> Schema:
    """Return what the records are to hold, and warn of whatever may not be meant."""
    layout = settings.records.chosen_layout
    serializer = Serializer(settings.records, manifest.targets, manifest.columns)
    for warning in manifest.warnings:
        warn(warning)
    if serializer.dropped_columns:
        dropped = some(serializer.dropped_columns)
        warn(f"The {layout.name} layout has no room for the columns {dropped}. Use tensor-example for them.")
    charset = serializer.schema.charset
    if charset and charset.has_gaps:
        warn("The charset's ids have gaps. Attention OCR counts its lines, and needs ids without any.")
    if charset or serializer.schema.label:
        return serializer.schema
    # Without labels, the classes are those that were given, or else those that the dataset had.
    if settings.source.classes:
        names, _ = as_the_labels_need(settings.source.classes, ())
        return replace(serializer.schema, classes=with_offset(names or (), settings.source.label_offset))
    return replace(serializer.schema, classes=old.schema.classes if old else None)
