"""From finished shards to a dataset, in five steps. Until the journal is stored, an old dataset in OUT is untouched.

    check        one worker     refuses a dataset that is not good enough, names the shards, and describes the dataset
    stage        all workers    get each shard's files ready
    begin        one worker     stores the journal, and withdraws the old dataset.json
    move         all workers    delete the old files, move the new ones in, and confirm them
    close_swap   one worker     places dataset.json

No step of one worker makes a request for each shard. Each step is safe to repeat, also at the same time or late.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from .. import storage
from ..errors import ImgshardError
from ..format.dataset_json import find_info
from . import CONFIRMED_SWAP, DONE
from .claim import give_up_permit, other_runs, refuse_if_submitted, shut_out_others
from .contents import Contents
from .draft import name_shards, small_files
from .fence import taken_over
from .folder import OutFolder, encoded, is_ours, writing_to
from .job import Job, dataset_digest, job_of
from .journal import Journal, Moves, Placement, close_swap, confirmed_swap, given_up, has_begun, in_batches, move
from .lock import locked
from .ownership import owned
from .refusals import check_good_enough
from .reports import stage_report
from .staging import NamedShard, Staged, stage_shard

Result = TypeVar("Result")

_SHARDS_IN_A_BATCH = 32


class DatasetDraft(NamedTuple):
    """What `check` hands on to `begin`."""

    swap: str
    follows: str | None  # The swap that made what OUT held.
    texts: dict[str, str] | None  # It is None if another attempt had begun the swap.
    reports: dict[str, Placement]


class ToStage(NamedTuple):
    """One worker's share of the staging."""

    swap: str
    shards: list[NamedShard]


@contextlib.contextmanager
def in_turn(job: Job) -> Iterator[None]:
    """Claim OUT for a job that has no launcher, unless another run has come between. Its permit outlasts the block."""
    out = job.out
    with writing_to(out), locked(out):
        try:
            refuse_if_submitted(out)
            _refuse_if_replaced(job)
            journal = Journal.read(out)
            if journal and job_of(journal.id) != job.id:
                raise taken_over(out.root)
            if other_runs(out) and not out.store.has_files(out.path(job.work)):  # One of them has cleared it away.
                raise taken_over(out.root)
        except ImgshardError:
            give_up_permit(out)
            raise
        shut_out_others(out)
        yield


def commit(contents: Contents, swap: str, job: Job) -> None:
    """Take all five steps in this process. `swap` is an id that all attempts at this commit share, and no other."""
    draft, to_stage = check(contents, swap, job)
    batches = begin(draft, [stage(some, job) for some in to_stage], job)
    close_swap([move(batch, job.out) for batch in batches], job.out)


def check(contents: Contents, swap: str, job: Job) -> tuple[DatasetDraft, list[ToStage]]:
    """Return the draft of the dataset and its shards in batches, or raise ConversionError if it is not good enough."""
    follows, named = confirmed_swap(job.out), name_shards(contents, job)

    def files_if_good_enough() -> tuple[dict[str, str], dict[str, Placement]]:
        _refuse_if_replaced(job)
        check_good_enough(contents, job)
        texts, reports = small_files(contents, named, job), {section.report for section in contents.sections}
        return texts, {name: stage_report(contents.sections_of(name), name, job) for name in reports}

    texts, reports = _unless_begun(files_if_good_enough, job.out, swap) or (None, {})
    starts = range(0, len(named) if texts else 0, _SHARDS_IN_A_BATCH)
    batches = [ToStage(swap, named[start : start + _SHARDS_IN_A_BATCH]) for start in starts]
    return DatasetDraft(swap, follows, texts, reports), batches


def stage(some: ToStage, job: Job) -> list[Staged] | None:
    """Get some shards ready to be moved in. Return None if another attempt has begun the swap."""

    def stage_all() -> list[Staged]:
        return storage.for_each(lambda named: stage_shard(named, job), some.shards, job.out.store.is_remote)

    return _unless_begun(stage_all, job.out, some.swap)


def begin(draft: DatasetDraft, staged: list[list[Staged] | None], job: Job) -> list[Moves]:
    """Begin the swap, or join the one that another attempt has begun. Return one batch or more for `move`."""
    out = job.out
    planned = _unless_begun(lambda: _plan_swap(draft, staged, job), out, draft.swap)
    if planned is None:
        return _join_swap(draft.swap, job)
    journal, changes_anything = planned
    if not changes_anything:
        return in_batches(None, journal.remove, {})
    journal.store(out)
    return journal.open(out)


def _join_swap(swap: str, job: Job) -> list[Moves]:
    """Return what is left to do of a swap that has begun. Another job's would not give this one's dataset."""
    stored = Journal.read(job.out)
    if stored and job_of(stored.id) == job.id:
        return stored.open(job.out)
    if stored:
        raise taken_over(job.out.root)
    if confirmed_swap(job.out) != swap:
        raise given_up(job.out)
    return in_batches(None, [], {})


def _refuse_if_replaced(job: Job) -> None:
    """A job replaces only the dataset that it was planned against, or its own, as a template runs many times."""
    if job.found is None or dataset_digest(find_info(job.out.root, job.out.store)) in (job.found, ""):
        return
    if job_of(confirmed_swap(job.out)) != job.id:
        raise taken_over(job.out.root)


def _unless_begun(step: Callable[[], Result], out: OutFolder, swap: str) -> Result | None:
    """Return None if a swap began before `step` ended, since neither its result nor its error can then be trusted."""
    if has_begun(out, swap):
        return None
    try:
        result = step()
    except (ImgshardError, OSError):
        if has_begun(out, swap):
            return None
        raise
    return None if has_begun(out, swap) else result


def _plan_swap(draft: DatasetDraft, batches: list[list[Staged] | None], job: Job) -> tuple[Journal, bool]:
    """Return the swap that makes the dataset, and whether OUT differs from that dataset."""
    out, texts = job.out, draft.texts
    _refuse_if_replaced(job)
    if texts is None or None in batches or confirmed_swap(out) != draft.follows:
        raise given_up(out)
    shards = [shard for batch in filter(None, batches) for shard in batch]
    staged = {name: file for shard in shards for name, file in shard.files.items()} | draft.reports
    obsolete = [name for shard in shards for name in shard.obsolete]

    old_state = {f"{DONE}/{name}" for name in out.names_in(DONE)} - {CONFIRMED_SWAP}
    old = owned(out) | set(filter(is_ours, old_state))
    files = {name: file._replace(replaces=name in old) for name, file in sorted(staged.items())}
    remove = old - files.keys() - texts.keys() - {file.staged for file in files.values()}
    journal = Journal(draft.swap, sorted([*remove, *obsolete]), files, texts)
    if remove or any(file.staged for file in files.values()):
        return journal, True
    return journal, any(out.read(name) != encoded(text) for name, text in texts.items())
