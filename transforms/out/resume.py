"""What OUT already holds, and so whether a job starts afresh, resumes, repairs or is refused.

Nothing in OUT is touched before the job is known to be welcome, except to finish a commit.

    OUT holds                  This job
    this job, finished         repairs it, unless --overwrite asks for a new one
    this job, unfinished       resumes it
    another job's results      is refused, unless --overwrite lets it start afresh, or --sync asks for an update
    nothing worth keeping      starts afresh
"""

import dataclasses
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import UsageError
from ..format.dataset_json import DatasetInfo, find_info
from ..format.documents import RecipeJson
from ..format.listed_options import has_former_defaults
from ..format.names import REJECTED_CSV, STATE_FOLDER
from ..format.schema import Schema
from ..manifest.manifest import Manifest
from ..manifest.plan import Plan
from ..messages import some, warn
from ..options.settings import Settings
from ..storage.base import DRAFT, cannot_write
from ..targets.label import Label
from ..targets.objects import Objects
from . import FINISHED_JOB, UNFINISHED_JOB, WORK
from .checkpoints import PART_CHECKPOINT, SHARD_CHECKPOINT
from .claim import give_up_permit, refuse_if_submitted, shut_out_others
from .folder import OutFolder, writing_to
from .job import Job, Recipe, dataset_digest, job_of
from .journal import confirmed_swap, finish_swap
from .ledger import record_rules
from .lock import locked
from .ownership import check_room, likely_side_files

_WITH_CLASSES = {Label.name, Objects.name}


def new_job(out: OutFolder, manifest: Manifest, schema: Schema, settings: Settings, recipe: Recipe) -> Job:
    """Return the job that follows `recipe` from its start."""
    layout, compression = settings.records.layout, settings.sharding.compression
    rules, reads_web = record_rules(manifest), manifest.loader.reads_web
    return Job(out, layout, schema, compression, recipe, recipe.digest(), rules=rules, reads_web=reads_web)


def new_recipe(manifest: Manifest, settings: Settings, plan: Plan) -> Recipe:
    """Return the recipe of a conversion that has no earlier attempt."""
    return Recipe(settings.to_json(), described_source(manifest), plan)


def described_source(manifest: Manifest) -> dict[str, Any]:
    """Return what dataset.json says of the source."""
    source: dict[str, Any] = {"rows": manifest.rows, "digest": manifest.name}
    if manifest.splits_with_serial_ids:
        source["serial_ids"] = manifest.splits_with_serial_ids
    return source


def begin_conversion(
    out: OutFolder, manifest: Manifest, schema: Schema, settings: Settings, make_plan: Callable[[], Plan]
) -> Job:
    """Get OUT ready for `convert`. `make_plan` is called only if no earlier attempt has left a plan."""
    overwrite = settings.running.overwrite
    has_just_committed = finish_swap(out)
    info = find_info(out.root, out.store)
    finished, unfinished = _read_recipe(out, FINISHED_JOB), _read_recipe(out, UNFINISHED_JOB)
    if has_just_committed and finished:  # What an earlier release began is not what --overwrite asks for.
        has_just_committed = job_of(confirmed_swap(out)) == finished.digest()
    if overwrite:
        _warn_of_other_ids(info, schema, "--overwrite", "--sync keeps the ids.")
    else:
        earlier = unfinished if unfinished and _has_checkpoints(out, WORK) else finished
        if settings.running.sync and earlier and not (finished or settings.differences_from(earlier.options)):
            earlier = None  # The rows have changed since a first conversion was interrupted. Nothing can be lost.
        refuse_another_job(out, info, earlier, manifest, settings)
        if info and finished and not (manifest.targets.keys() & _WITH_CLASSES or info.classes):
            schema = dataclasses.replace(schema, classes=None)  # The first release dropped --classes without labels.
        _refuse_other_ids(out, info, schema)

    def is_this_job(recipe: Recipe) -> bool:
        if has_former_defaults(recipe.options) and not (info and recipe is finished):
            return False  # Only a finished dataset tells which of those its records depend on.
        return not _differences(recipe.options, recipe.source, manifest, settings)

    repair = False
    if finished and finished.plan.splits and is_this_job(finished) and (has_just_committed or not overwrite):
        recipe, repair = finished, True
    elif unfinished and is_this_job(unfinished):
        recipe = unfinished
    else:
        recipe = new_recipe(manifest, settings, make_plan())

    job = dataclasses.replace(new_job(out, manifest, schema, settings, recipe), repair=repair)
    job = prepare(job, manifest, settings, info)
    if not repair:  # A repair that finds nothing to do must write nothing.
        out.store.write_json(out.path(UNFINISHED_JOB), recipe.to_json())
    return job


def prepare(job: Job, manifest: Manifest, settings: Settings, old: DatasetInfo | None) -> Job:
    """See that OUT has room for a job that is welcome, and tell the job what it finds there."""
    check_room(job.out, manifest.splits, likely_side_files(job.layout, job.schema, job.compression))
    _clear_leftovers(job)
    allowed = _most_rejected(old, manifest, settings, job.repair)
    return dataclasses.replace(
        job,
        resume=_has_checkpoints(job.out, job.work),
        most_rejected=allowed if old else None,
        most_doubted=allowed,
        found=dataset_digest(old),
    )


def begin_own_pipeline(job: Job, splits: Iterable[str], overwrite: bool) -> Job:
    """Get OUT ready for a user's own pipeline, which always starts afresh. Return the job, tied to what OUT holds."""
    held = OutFolder(job.out.root, uuid.uuid4().hex)
    with writing_to(held), locked(held):
        try:
            old = _make_room(dataclasses.replace(job, out=held), splits, overwrite)
        finally:
            give_up_permit(held)  # The pipeline may run much later, or never. Its commit gets a permit of its own.
    return dataclasses.replace(job, found=dataset_digest(old))


def _make_room(job: Job, splits: Iterable[str], overwrite: bool) -> DatasetInfo | None:
    """Return the dataset that an own pipeline is to replace."""
    out = job.out
    refuse_if_submitted(out)
    shut_out_others(out)
    finish_swap(out)
    old = find_info(out.root, out.store)
    if old and not overwrite:
        raise UsageError(f"{out.root} already holds a dataset. Pass overwrite=True, or use another folder.")
    check_room(out, splits, likely_side_files(job.layout, job.schema, job.compression))
    advice = "To keep the ids, give ReadManifest the old classes first in classes=, or keep the old charset."
    _warn_of_other_ids(old, job.schema, "overwrite=True", advice)
    _clear_leftovers(job)
    out.store.write_json(out.path(UNFINISHED_JOB), {})  # From here on, readers say that the dataset is unfinished.
    return old


def _read_recipe(out: OutFolder, name: str) -> Recipe | None:
    """No conversion can go on from an update's recipe, which has no plan: its rows lie where history put them."""
    document = out.read_state(name, RecipeJson)
    return Recipe.from_json(document) if document else None


def _has_checkpoints(out: OutFolder, folder: str) -> bool:
    return any(name.endswith((PART_CHECKPOINT, SHARD_CHECKPOINT)) for name in out.store.walk(out.path(folder)))


def _most_rejected(old: DatasetInfo | None, manifest: Manifest, settings: Settings, repair: bool) -> int:
    """A dataset is not given up for a much worse one, as when the disk with its images is not mounted."""
    allowed = settings.running.most_rejected(manifest.rows)
    if old and (repair or settings.running.sync or not settings.running.overwrite):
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


def refuse_another_job(
    out: OutFolder, info: DatasetInfo | None, earlier: Recipe | None, manifest: Manifest, settings: Settings
) -> None:
    """A finished dataset speaks for itself. Without one, `earlier` is what another attempt set out to do."""
    if info and info.options and info.source:
        what, found = "a dataset", _differences(info.options, info.source, manifest, settings)
    elif info:
        raise UsageError(f"{out.root} holds the dataset of another pipeline. Add --overwrite to replace it.")
    elif earlier:
        what, found = "an unfinished dataset", _differences(earlier.options, earlier.source, manifest, settings)
    else:
        return
    if found:
        has_other_rows = info and info.source and info.source["digest"] != manifest.name
        can_update = info and has_other_rows and not settings.conflicts_with(info.options or {})
        updating = "To update it with only what has changed, add --sync. " if can_update else ""
        raise UsageError(
            f"{out.root} holds {what} made differently: {'; '.join(found)}. {updating}"
            "Add --overwrite to replace it, or use another OUT."
        )


def _refuse_other_ids(out: OutFolder, info: DatasetInfo | None, schema: Schema) -> None:
    """Another release may have read the same rows as other classes. Its records must not get new names."""
    if info and (info.schema.classes, info.schema.charset) != (schema.classes, schema.charset):
        raise UsageError(
            f"{out.root} holds a dataset of these rows whose classes or characters have other ids. "
            "Add --overwrite to replace it, or use another OUT."
        )


def _warn_of_other_ids(old: DatasetInfo | None, schema: Schema, option: str, advice: str) -> None:
    """A model that was trained on the old dataset would name the wrong classes."""
    if not old:
        return
    before, now = _ids_by_name(old.schema), _ids_by_name(schema)
    names_now = {id: name for name, id in now.items()}
    moved = [f"{name!r} from {id} to {now[name]}" for name, id in before.items() if now.get(name, id) != id]
    gone = {name: id for name, id in before.items() if name not in now}
    moved += [f"{id} from {name!r} to {names_now[id]!r}" for name, id in gone.items() if id in names_now]
    if moved:
        what = "characters" if schema.charset else "classes"
        warn(
            f"{option} renumbers the {what} of {old.path}: {some(moved, 3)}. A model that was trained on the old "
            f"ids will be wrong with the new ones. {advice}"
        )


def _ids_by_name(schema: Schema) -> dict[str, int]:
    if schema.charset:
        return {"the padding": schema.charset.null_id} | {text: id for id, text in schema.charset.entries}
    return schema.class_ids


def _differences(options: dict[str, Any], source: dict[str, Any], manifest: Manifest, settings: Settings) -> list[str]:
    found = settings.differences_from(options)
    if source["rows"] != manifest.rows:
        found.append(f"the source had {source['rows']:,} rows and now has {manifest.rows:,}")
    elif not found and source["digest"] != manifest.name:
        found.append("the source's rows have changed, in their paths, labels, other cells or order")
    return found
