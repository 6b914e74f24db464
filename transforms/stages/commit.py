"""The commit as Beam steps. What each does is in `out/commit.py`."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam

from ..out.claim import give_up_permit
from ..out.commit import DatasetDraft, begin, check, commit, in_turn, stage
from ..out.contents import Contents
from ..out.folder import OutFolder, writing_to
from ..out.job import Job
from ..out.journal import close_swap, move
from ..out.reports import ReportLine, sections_of

_KEYED = tuple[int, Any]
_Group = tuple[int, Iterable[Any]]


def commit_in_one_step(gathered: beam.PCollection, job: Job) -> beam.PCollection:
    """Commit on one worker. For a few shards on a disk, that takes less time than Beam needs to start more steps.

    `gathered` is one list of the workers' `Contents`, of any lines of reports, and of the swap's id.
    """
    return gathered | "Commit" >> beam.Map(_commit, job)


def commit_in_parallel(gathered: beam.PCollection, job: Job) -> beam.PCollection:
    """Commit what `commit_in_one_step` takes, and have all workers make the requests that each shard needs."""
    if job.out.run:
        return _five_steps(gathered, job)
    job = _as_its_own_run(job)
    permitted = gathered | "TakeTurn" >> beam.Map(_take_turn, job).with_output_types(Any)
    return _five_steps(permitted, job) | "EndTurn" >> beam.Map(_end_turn, job)


def _as_its_own_run(job: Job) -> Job:
    """No launcher holds OUT for a user's own pipeline or a template, so the commit claims it in the job's name."""
    return dataclasses.replace(job, out=OutFolder(job.out.root, job.id))


def _five_steps(gathered: beam.PCollection, job: Job) -> beam.PCollection:
    return (
        gathered
        | "CheckDataset" >> beam.FlatMap(_check, job).with_output_types(_KEYED)
        | "SpreadStaging" >> beam.GroupByKey()
        | "StageShards" >> beam.Map(_stage, job).with_output_types(_KEYED)
        | "GroupStaged" >> beam.GroupByKey()
        | "BeginSwap" >> beam.FlatMap(_begin, job).with_output_types(_KEYED)
        | "SpreadMoves" >> beam.GroupByKey()
        | "MoveShards" >> beam.Map(_move, job).with_output_types(_KEYED)
        | "GroupMoved" >> beam.GroupByKey()
        | "Commit" >> beam.Map(_close, job)
    )


def merged(elements: Iterable[Any], job: Job) -> Contents:
    """Add up the `Contents` and the lines of reports among `elements`."""
    contents, lines = Contents(), []
    for element in elements:
        if isinstance(element, Contents):
            contents.add(element)
        elif isinstance(element, ReportLine):
            lines.append(element)
    contents.sections += sections_of(lines, job)
    return contents


def _contents_and_swap(gathered: list[Any], job: Job) -> tuple[Contents, str]:
    (swap,) = {element for element in gathered if isinstance(element, str)}
    return merged(gathered, job), swap


def _commit(gathered: Any, job: Job) -> str:
    with contextlib.ExitStack() as stack:
        if not job.out.run:
            job = _as_its_own_run(job)
            stack.enter_context(in_turn(job))
        commit(*_contents_and_swap(gathered, job), job)
    return job.out.root


def _take_turn(gathered: Any, job: Job) -> Any:
    with in_turn(job):
        return gathered


def _end_turn(root: str, job: Job) -> str:
    with writing_to(job.out):
        give_up_permit(job.out)
    return root


def _check(gathered: Any, job: Job) -> Iterator[tuple[int, Any]]:
    draft, to_stage = check(*_contents_and_swap(gathered, job), job)
    yield from enumerate([draft, *to_stage])


def _stage(group: _Group, job: Job) -> tuple[int, Any]:
    _, (element,) = group
    return 0, element if isinstance(element, DatasetDraft) else stage(element, job)


def _begin(group: _Group, job: Job) -> Iterator[tuple[int, Any]]:
    _, grouped = group
    elements = list(grouped)
    (draft,) = [element for element in elements if isinstance(element, DatasetDraft)]
    yield from enumerate(begin(draft, [element for element in elements if element is not draft], job))


def _move(group: _Group, job: Job) -> tuple[int, Any]:
    _, (batch,) = group
    return 0, move(batch, job.out)


def _close(group: _Group, job: Job) -> str:
    _, moved = group
    close_swap(list(moved), job.out)
    return job.out.root
