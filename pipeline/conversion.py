"""`convert`: scan the source, see what OUT holds, run the graph, and say what came of it."""

import tempfile
import time
from typing import Any

from . import runners
from .machine import usable_cores
from .progress import Progress
from .record_source import as_records, with_defaults
from .summary import Summary, forecast, outcome
from .transforms import storage
from .transforms.errors import ConversionError, TooManyRejected, UsageError
from .transforms.format.dataset_json import find_info
from .transforms.format.names import DATASET_JSON, REJECTED_CSV
from .transforms.format.schema import Schema
from .transforms.image.colour import loss_warnings
from .transforms.messages import some, warn
from .transforms.option_groups import takes_options
from .transforms.options import GROUPS, SourceOptions
from .transforms.settings import Settings
from .transforms.source.scan import Scan
from .transforms.source.sources import scan_source
from .transforms.targets.objects import repair_warnings
from .transforms.write.lock import claimed
from .transforms.write.out_folder import SPOOL, OutFolder
from .transforms.write.plan import Plan
from .transforms.write.resume import begin_conversion, new_job, new_recipe
from .transforms.write.serializer import Serializer

with runners.without_beam_logs():
    from .planning import make_plan


@takes_options(*GROUPS, and_others=True)
def convert(source: Any, out: Any, **options: Any) -> Summary:
    """Convert the images of `source` into a dataset in the folder `out`.

    `source` is a manifest, a folder, an archive or a glob; or a `{path: label}` dict, a pyarrow table, a pandas frame
    or an iterable of rows, in which numpy arrays may stand for paths; or a dataset or any TFRecords, or a list of those
    to merge. The options are those of `imgshard convert`, and Beam's own, as keywords: `layout="raw"`, `resize=256`,
    `shuffle=False`, `runner="FlinkRunner"`.

    Raises UsageError for a wrong call, ConversionError if the job fails, and TooManyRejected if the dataset is
    written but more rows were rejected than `max_rejected` allows.
    """
    start = time.monotonic()
    if not out:
        raise UsageError("OUT is empty. Name a folder for the dataset.")
    folder = OutFolder(storage.absolute(out))
    runner = runners.choose(Settings.for_running(options))  # Its options may say how a bucket is reached.
    runner.check_paths(source, folder.root)
    if records := as_records(source, folder.root):
        runner.check_paths(*records.paths)
        source = records.open(SourceOptions.picked_from(options), options.get("layout"), folder.root)
        options = with_defaults(options, source)
    settings = Settings.of(options)
    try:
        if settings.running.dry_run or runner.only_builds:
            return _rehearse(source, folder, settings, runner)
        with claimed(folder):
            summary = _convert(source, folder, settings, runner)
    except OSError as error:
        cause = f"{error.filename or folder.root}: {error.strerror or error}"
        raise ConversionError(f"Cannot use {cause}. Mend that, then run the same command to resume.") from error
    summary.seconds = time.monotonic() - start

    limit = settings.running.most_rejected(summary.rows)
    if summary.rejected > limit:
        raise TooManyRejected(
            f"{summary.rejected:,} of {summary.rows:,} rows were rejected, and --max-rejected allows {limit:,}. "
            f"The dataset is usable. Mend the rows in {folder.path(REJECTED_CSV)} and run again, "
            "or raise --max-rejected.",
            summary,
        )
    return summary


def _convert(source: Any, out: OutFolder, settings: Settings, runner: runners.Runner) -> Summary:
    scan = _scan(source, out, out.path(SPOOL), settings, runner)
    settings = settings.for_targets(scan.targets)
    schema = _schema(scan, settings)

    def new_plan() -> Plan:
        plan, _ = make_plan(scan, settings, runner.workers)
        return plan

    job = begin_conversion(out, scan, schema, settings, new_plan)
    before = out.store.stat(out.path(DATASET_JSON))
    runner.run(scan, settings, job, Progress(job, settings.running.quiet))
    info = find_info(out.root, out.store)
    if not info:
        raise ConversionError(f"The job ended, but {out.root} has no dataset. Can the workers see that folder?")
    unchanged = job.repair and before == out.store.stat(out.path(DATASET_JSON))
    for warning in (*loss_warnings(info.changes), *repair_warnings(info.repairs)):
        warn(warning)
    return outcome(info, scan, unchanged)


def _rehearse(source: Any, out: OutFolder, settings: Settings, runner: runners.Runner) -> Summary:
    """Do everything but the writing."""
    with tempfile.TemporaryDirectory(prefix="imgshard-") as spool:
        scan = _scan(source, out, spool, settings, runner)
        settings = settings.for_targets(scan.targets)
        schema = _schema(scan, settings)
        plan, trials = make_plan(scan, settings, runner.workers)
        if runner.only_builds:
            job = new_job(out, schema, settings, new_recipe(scan, settings, plan))
            runner.run(scan, settings, job, Progress(job, quiet=True))
    return forecast(out.root, scan, schema, settings, plan, trials, runner.workers or usable_cores())


def _scan(source: Any, out: OutFolder, spool: str, settings: Settings, runner: runners.Runner) -> Scan:
    scan = scan_source(
        source,
        settings.source,
        wants_text=settings.records.chosen_layout.spells_text,
        wants_objects=settings.wants_objects,
        out=out.root,
        spool=spool,
        quiet=settings.running.quiet,
    )
    runner.check_paths(*scan.trial_paths())
    return scan


def _schema(scan: Scan, settings: Settings) -> Schema:
    """Return what the records are to hold, and warn of whatever may not be meant."""
    layout = settings.records.chosen_layout
    serializer = Serializer(settings.records, scan.targets, scan.loader.columns)
    for warning in scan.warnings:
        warn(warning)
    if serializer.dropped_columns:
        dropped = some(serializer.dropped_columns)
        warn(f"The {layout.name} layout has no room for the columns {dropped}. Use tensor-example for them.")
    charset = serializer.schema.charset
    if charset and charset.has_gaps:
        warn("The charset's ids have gaps. Attention OCR counts its lines, and needs ids without any.")
    return serializer.schema
