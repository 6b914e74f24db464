"""What OUT already holds, and so whether a job starts afresh, resumes, repairs or is refused.

Nothing in OUT is touched before the job is known to be welcome, except to finish a commit.

    OUT holds                  This job
    this job, finished         repairs it, unless --overwrite asks for a new one
    this job, unfinished       resumes it
    another job's results      is refused, unless --overwrite lets it start afresh
    nothing worth keeping      starts afresh
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import UsageError
from ..format.dataset_json import DatasetInfo, find_info
from ..format.names import DATASET_JSON, REJECTED_CSV, STATE_FOLDER
from ..format.schema import Schema
from ..settings import Settings
from ..source.scan import Scan
from ..storage.base import DRAFT, cannot_write
from .checkpoints import PART_CHECKPOINT, SHARD_CHECKPOINT
from .job import Job, Recipe
from .journal import finish_swap
from .out_folder import FINISHED_JOB, UNFINISHED_JOB, WORK, OutFolder
from .ownership import check_room, likely_side_files
from .plan import Plan


def new_job(out: OutFolder, schema: Schema, settings: Settings, recipe: Recipe) -> Job:
    """Return the job that follows `recipe` from its start."""
    return Job(out, settings.records.layout, schema, settings.sharding.compression, recipe, recipe.digest())


def new_recipe(scan: Scan, settings: Settings, plan: Plan) -> Recipe:
    """Return the recipe of a conversion that has no earlier attempt."""
    return Recipe(settings.to_json(), {"rows": scan.rows, "digest": scan.digest}, plan)


def begin_conversion(
    out: OutFolder, scan: Scan, schema: Schema, settings: Settings, make_plan: Callable[[], Plan]
) -> Job:
    """Get OUT ready for `convert`. `make_plan` is called only if no earlier attempt has left a plan."""
    overwrite = settings.running.overwrite
    has_just_committed = finish_swap(out)
    info = find_info(out.root, out.store)
    finished, unfinished = _read_recipe(out, FINISHED_JOB), _read_recipe(out, UNFINISHED_JOB)
    if not overwrite:
        earlier = unfinished if unfinished and _has_checkpoints(out, WORK) else finished
        _refuse_another_job(out, info, earlier, scan, settings)
        _refuse_other_ids(out, info, schema)
    check_room(out, scan.splits, likely_side_files(settings.records.layout, schema, settings.sharding.compression))

    def is_this_job(recipe: Recipe) -> bool:
        return not _differences(recipe.options, recipe.source, scan, settings)

    repair = False
    if finished and is_this_job(finished) and (has_just_committed or not overwrite):
        recipe, repair = finished, True
    elif unfinished and is_this_job(unfinished):
        recipe = unfinished
    else:
        recipe = new_recipe(scan, settings, make_plan())

    job = new_job(out, schema, settings, recipe)
    _clear_leftovers(job)
    if not repair:  # A repair that finds nothing to do must write nothing.
        out.store.write_json(out.path(UNFINISHED_JOB), recipe.to_json())
    return dataclasses.replace(
        job,
        resume=_has_checkpoints(out, job.work),
        repair=repair,
        most_rejected=_most_rejected(info, scan, settings, repair) if info else None,
    )


def begin_own_pipeline(job: Job, splits: Iterable[str], overwrite: bool) -> None:
    """Get OUT ready for a user's own pipeline, which always starts afresh."""
    out = job.out
    finish_swap(out)
    if out.has(DATASET_JSON) and not overwrite:
        raise UsageError(f"{out.root} already holds a dataset. Pass overwrite=True, or use another folder.")
    check_room(out, splits, likely_side_files(job.layout, job.schema, job.compression))
    _clear_leftovers(job)
    out.store.write_json(out.path(UNFINISHED_JOB), {})  # From here on, readers say that the dataset is unfinished.


def _read_recipe(out: OutFolder, name: str) -> Recipe | None:
    document = out.read_state(name)
    return Recipe.from_json(document) if document else None


def _has_checkpoints(out: OutFolder, folder: str) -> bool:
    return any(name.endswith((PART_CHECKPOINT, SHARD_CHECKPOINT)) for name in out.store.walk(out.path(folder)))


def _most_rejected(old: DatasetInfo, scan: Scan, settings: Settings, repair: bool) -> int:
    """A dataset is not given up for a much worse one, as when the disk with its images is not mounted."""
    allowed = settings.running.most_rejected(scan.rows)
    if repair or not settings.running.overwrite:
        return max(allowed, sum(old.rejected.values()))
    return allowed


def _clear_leftovers(job: Job) -> None:
    """Delete the work of other jobs, the report of a refused one, and the drafts of a killed one."""
    store, state, work = job.out.store, f"{job.out.root}/{STATE_FOLDER}", job.out.path(WORK)
    try:
        for name in store.names(state):
            if name == REJECTED_CSV or name.endswith(DRAFT):
                store.delete(f"{state}/{name}")
        if job.id not in store.names(work):
            store.delete_tree(work)
    except OSError as error:
        raise cannot_write(job.out.root, error) from error


def _refuse_another_job(
    out: OutFolder, info: DatasetInfo | None, earlier: Recipe | None, scan: Scan, settings: Settings
) -> None:
    """A finished dataset speaks for itself. Without one, `earlier` is what another attempt set out to do."""
    if info and info.options and info.source:
        what, found = "a dataset", _differences(info.options, info.source, scan, settings)
    elif info:
        raise UsageError(f"{out.root} holds the dataset of another pipeline. Add --overwrite to replace it.")
    elif earlier:
        what, found = "an unfinished dataset", _differences(earlier.options, earlier.source, scan, settings)
    else:
        return
    if found:
        raise UsageError(
            f"{out.root} holds {what} made differently: {'; '.join(found)}. "
            "Add --overwrite to replace it, or use another OUT."
        )


def _refuse_other_ids(out: OutFolder, info: DatasetInfo | None, schema: Schema) -> None:
    """Another release may have read the same rows as other classes. Its records must not get new names."""
    if info and (info.schema.classes, info.schema.charset) != (schema.classes, schema.charset):
        raise UsageError(
            f"{out.root} holds a dataset of these rows whose classes or characters have other ids. "
            "Add --overwrite to replace it, or use another OUT."
        )


def _differences(options: dict[str, Any], source: dict[str, Any], scan: Scan, settings: Settings) -> list[str]:
    found = settings.differences_from(options)
    if source["rows"] != scan.rows:
        found.append(f"the source had {source['rows']:,} rows and now has {scan.rows:,}")
    elif source["digest"] != scan.digest and not found:
        found.append("the source's rows have changed, in their paths, labels, other cells or order")
    return found
