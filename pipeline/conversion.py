"""`convert`: survey the source, see what OUT holds, run the graph, and say what came of it."""

import tempfile
import time
from typing import Any

from . import console, runners
from .machine import usable_cores
from .options import Options
from .planning import make_plan
from .progress import Progress
from .resume import begin, claimed, identity_of
from .summary import Summary, forecast, outcome
from .transforms import storage
from .transforms.errors import ConversionError, TooManyRejected, UsageError
from .transforms.manifest.sources import survey_source
from .transforms.manifest.survey import Survey
from .transforms.record.schema import Schema
from .transforms.record.serializer import Serializer
from .transforms.shard.folders import METADATA, REJECTED, Folders
from .transforms.shard.job import Job
from .transforms.shard.metadata import find_info


def convert(source: Any, out: Any, **options: Any) -> Summary:
    """Convert the images of `source` into a dataset in the folder `out`.

    `source` is a manifest, a folder or a glob; or a `{path: label}` dict, a pyarrow table, a pandas frame or an
    iterable of rows, in which numpy arrays may stand for paths. The options are those of `imgshard convert`, and
    Beam's own, as keywords: `layout="raw"`, `resize=256`, `shuffle=False`, `runner="FlinkRunner"`.

    Raises UsageError for a wrong call, ConversionError if the job fails, and TooManyRejected if the dataset is
    written but more rows were rejected than `max_rejected` allows.
    """
    start, settings = time.monotonic(), Options.of(options)
    if not out:
        raise UsageError("OUT is empty. Name a folder for the dataset.")
    folders = Folders(storage.absolute(out))
    runner = runners.choose(settings)
    runner.check_paths(source, folders.out)
    try:
        if settings.running.dry_run or runner.only_builds:
            return _rehearse(source, folders, settings, runner)
        with claimed(folders):
            summary = _convert(source, folders, settings, runner)
    except OSError as error:
        cause = f"{error.filename or folders.out}: {error.strerror or error}"
        raise ConversionError(f"Cannot use {cause}. Mend that, then run the same command to resume.") from error
    summary.seconds = time.monotonic() - start

    if summary.rejected > (limit := settings.running.most_rejected(summary.rows)):
        raise TooManyRejected(
            f"{summary.rejected:,} of {summary.rows:,} rows were rejected, and --max-rejected allows {limit:,}. "
            f"The dataset is usable. Mend the rows in {folders.path(REJECTED)} and run again, or raise --max-rejected.",
            summary,
        )
    return summary


def _convert(source: Any, folders: Folders, options: Options, runner: runners.Runner) -> Summary:
    survey, schema = _survey(source, folders.out, folders.spool, options, runner)
    job = begin(folders, survey, schema, options, lambda: make_plan(survey, options, runner.workers)[0])
    before = folders.store.stat(folders.path(METADATA))
    runner.run(survey, job, Progress(job, options.running.quiet))
    if not (info := find_info(folders.out, folders.store)):
        raise ConversionError(f"The job ended, but {folders.out} has no dataset. Can the workers see that folder?")
    unchanged = job.repair and before == folders.store.stat(folders.path(METADATA))
    return outcome(info, survey, unchanged)


def _rehearse(source: Any, folders: Folders, options: Options, runner: runners.Runner) -> Summary:
    """Everything but the writing."""
    with tempfile.TemporaryDirectory(prefix="imgshard-") as spool:
        survey, schema = _survey(source, folders.out, spool, options, runner)
        plan, trials = make_plan(survey, options, runner.workers)
        if runner.only_builds:
            job = Job(folders, plan, identity_of(survey, options))
            runner.run(survey, job, Progress(job, quiet=True))
    return forecast(folders.out, survey, schema, options, plan, trials, runner.workers or usable_cores())


def _survey(source: Any, out: str, spool: str, options: Options, runner: runners.Runner) -> tuple[Survey, Schema]:
    layout = options.writing.spec
    survey = survey_source(source, options.reading, wants_text=layout.text, out=out, spool=spool)
    runner.check_paths(*(storage.join(row.root, row.image) for row in survey.rows_with_paths()))
    serializer = Serializer(options.writing, survey)
    for warning in survey.warnings:
        console.warn(warning)
    if serializer.dropped:
        dropped = console.some(serializer.dropped)
        console.warn(f"The {layout.name} layout has no room for the columns {dropped}. Use tensor-example for them.")
    if (charset := serializer.schema.charset) and charset.has_gaps:
        console.warn("The charset's ids have gaps. Attention OCR counts its lines, and needs ids without any.")
    return survey, serializer.schema
