"""Getting shards, their indexes and their checkpoints ready to be moved in. Only the work folder is written to."""

import hashlib
import uuid
from typing import NamedTuple

from ..errors import ConversionError
from ..format.names import index_name
from . import DONE
from .checkpoints import SHARD_CHECKPOINT, Checkpoints, ShardCheckpoint
from .contents import FinishedShard
from .folder import compact_json, encoded
from .job import Job
from .journal import Placement


class NamedShard(NamedTuple):
    """A shard with its name in the dataset, which is empty if it has no records."""

    shard: FinishedShard
    name: str
    taken: set[str]  # Those of its present files' names that the new dataset has too.


class Staged(NamedTuple):
    """A shard that is ready to be moved in."""

    files: dict[str, Placement]  # By their final names.
    obsolete: list[str]  # Its checkpoint in the work folder, if it has one there.


def stage_shard(named: NamedShard, job: Job) -> Staged:
    """Get a shard ready. No file that an earlier or later call has staged gets other bytes."""
    out, key, staged = job.out, named.shard.key, Staged({}, [])
    folder, checkpoint = _find_checkpoint(named.shard, job)
    if folder == job.work:
        staged.obsolete.append(f"{folder}/{key}{SHARD_CHECKPOINT}")

    if named.name:
        waiting = _waiting_place(checkpoint.file, named.name, named, job)
        staged.files[named.name] = Placement(waiting, checkpoint.size, checkpoint.sha256)
    index = index_name(named.name) if checkpoint.index else ""
    if index:
        waiting = _waiting_place(checkpoint.index, index, named, job)
        staged.files[index] = _small_file(waiting, out.store.read(out.path(waiting or index)))
    if job.recipe:
        name = f"{DONE}/{key}{SHARD_CHECKPOINT}"
        data = encoded(compact_json(checkpoint.moved(named.name, index).to_json()))
        waiting = "" if out.read(name) == data else f"{job.work}/{key}.done"
        if waiting:
            out.store.write(out.path(waiting), data)
        staged.files[name] = _small_file(waiting, data)
    return staged


def _find_checkpoint(shard: FinishedShard, job: Job) -> tuple[str, ShardCheckpoint]:
    """Return the very checkpoint that was reported, and its folder. A shard that stays has it in the old dataset."""
    for folder in (job.work, DONE):
        checkpoint = Checkpoints(job).shard_in(folder, shard.key)
        if checkpoint and checkpoint.digest() == shard.checkpoint_digest:
            return folder, checkpoint
    raise ConversionError(f"The shard {shard.key} has gone from {job.out.root}. Run the same command again.")


def _waiting_place(present: str, final: str, named: NamedShard, job: Job) -> str:
    """Return where a file waits to be moved in, or nothing if it has its final name already."""
    if present == final:
        return ""
    if present not in named.taken:  # It is new, or is only renamed as its split has more or fewer shards.
        return present
    # Another shard gets its name, and a swap could not be repeated if its moves had an order. A late attempt may find
    # that other shard there already, so each attempt makes a copy of its own.
    out, copy = job.out, f"{job.work}/{named.shard.key}.{uuid.uuid4().hex}.copy"
    out.store.copy(out.path(present), out.path(copy))
    out.store.flush(out.path(copy))
    return copy


def _small_file(waiting: str, data: bytes) -> Placement:
    return Placement(waiting, len(data), hashlib.sha256(data).hexdigest())
