"""What OUT already holds, and so whether a run starts afresh, resumes, repairs or is refused."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from .options import Options, differences
from .transforms import storage
from .transforms.errors import UsageError
from .transforms.manifest.survey import Survey
from .transforms.record.schema import Schema
from .transforms.shard.folders import REJECTED, STATE, Folders
from .transforms.shard.job import Job
from .transforms.shard.journal import finish_swap
from .transforms.shard.metadata import DatasetInfo, find_info
from .transforms.shard.ownership import check_room, likely_side_files
from .transforms.shard.plan import Plan
from .transforms.shard.receipts import PIECE_RECEIPT, SHARD_RECEIPT
from .transforms.storage.base import cannot_write

_LOCK_PATIENCE = 1.5  # Seconds. The workers of a killed run need a moment to notice and let go.


@contextlib.contextmanager
def claimed(folders: Folders) -> Iterator[None]:
    """Keep other runs out of OUT, and leave behind neither spooled images nor folders that stayed empty."""
    with contextlib.ExitStack() as stack:
        if not storage.is_url(folders.out):
            stack.enter_context(_locked(folders.out))
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                folders.store.delete_tree(folders.spool)


@contextlib.contextmanager
def _locked(out: str) -> Iterator[None]:
    """The lock is the kernel's, on the folder itself, so it goes with the process."""
    made, folder = [f"{out}/{STATE}"], out
    while not os.path.lexists(folder):
        made.append(folder)
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder. Name a folder as OUT.")
    try:
        os.makedirs(out, exist_ok=True)
        descriptor = os.open(out, os.O_RDONLY)
    except OSError as error:
        raise cannot_write(out, error) from error

    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor)
        deadline = time.monotonic() + _LOCK_PATIENCE
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                raise UsageError(f"{out} is in use by another imgshard run. Wait for it, or use another OUT.")
            time.sleep(0.05)
        try:
            yield
        finally:
            for folder in made:
                with contextlib.suppress(OSError):
                    os.rmdir(folder)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # Some network file systems have no locks.
        return not isinstance(error, BlockingIOError)
    return True


def identity_of(survey: Survey, options: Options) -> dict[str, Any]:
    return {"options": options.to_json(), "source": {"rows": survey.rows, "digest": survey.digest}}


def begin(folders: Folders, survey: Survey, schema: Schema, options: Options, new_plan: Callable[[], Plan]) -> Job:
    """Nothing in OUT is touched before the run is known to be welcome, except to finish a commit.

    OUT holds                  This run
    this job, finished         repairs it, unless --overwrite asks for a new one
    this job, unfinished       resumes it
    another job's results      is refused, unless --overwrite lets it start afresh
    nothing worth keeping      starts afresh
    """
    store, identity, overwrite = folders.store, identity_of(survey, options), options.running.overwrite
    just_committed = finish_swap(folders)
    info = find_info(folders.out, store)
    done, work = (folders.state(f"{place}/job.json") for place in (Folders.DONE, Folders.WORK))
    has_pieces = any(name.endswith((PIECE_RECEIPT, SHARD_RECEIPT)) for name in store.names(folders.work))
    if not overwrite:
        _refuse_another_job(folders.out, identity, info, work if work and has_pieces else done)
    check_room(folders, survey.splits, likely_side_files(options.writing.layout, schema, options.sharding.compression))

    def is_this_job(job: dict[str, Any] | None) -> bool:
        return bool(job and not _differences(job, identity))

    repair = is_this_job(done) and (just_committed or not overwrite)
    # A repair writes no job.json. So work without one is a repair's, and any other must be of this very job.
    resume = (work == done or not work) if repair else is_this_job(work)
    plan = Plan.from_json((done if repair else work)["plan"]) if repair or resume else new_plan()
    # A dataset is not given up for a much worse one, as when the disk with its images is not mounted.
    limit = None
    if info:
        rejected_before = sum(info.rejected.values()) if repair or not overwrite else 0
        limit = max(options.running.most_rejected(survey.rows), rejected_before)
    job = Job(folders, plan, identity, resume and has_pieces, repair, limit)
    try:
        store.delete(folders.path(f"{STATE}/{REJECTED}"))
        if not resume:
            store.delete_tree(folders.work)
    except OSError as error:
        raise cannot_write(folders.out, error) from error
    if not (repair or resume):
        store.write_json(f"{folders.work}/job.json", job.to_json())
    return job


def _refuse_another_job(out: str, identity: dict[str, Any], info: DatasetInfo | None, job: Any) -> None:
    """A finished dataset speaks for itself. Without one, `job` is what an earlier run set out to do."""
    if info and not info.options:
        raise UsageError(f"{out} holds the dataset of another pipeline. Add --overwrite to replace it.")
    earlier = {"options": info.options, "source": info.source} if info else job
    if earlier and (found := _differences(earlier, identity)):
        raise UsageError(
            f"{out} holds {'a' if info else 'an unfinished'} dataset made differently: {'; '.join(found)}. "
            "Add --overwrite to replace it, or use another OUT."
        )


def _differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    found = differences(before["options"], now["options"])
    old, new = before["source"], now["source"]
    if old["rows"] != new["rows"]:
        found.append(f"the source had {old['rows']:,} rows and now has {new['rows']:,}")
    elif old["digest"] != new["digest"] and not found:
        found.append("the source's rows have changed, in their paths, labels, other cells or order")
    return found
