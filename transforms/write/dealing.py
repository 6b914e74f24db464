"""Dealing the records of piles out to shards, so that those of one row lie apart.

A pile is a new part, or a shard of the old dataset. A record's shard and its place there follow from its row's name and
cells alone. So an update gives the shards of a fresh conversion, and copies every record whose row has not changed.
"""

import collections
import dataclasses
import functools
import hashlib
import io
import pickle
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .. import storage
from ..errors import ConversionError
from ..out import DONE
from ..out.checkpoints import Checkpoints, ShardCheckpoint, combined_version
from ..out.contents import Shard
from ..out.job import Dealing, Job
from ..storage.threads import thread_map
from .outputs import Output, checkpoint_of, is_sound, outputs_in
from .parts import WrittenPart

_PLACES = 2**64
_READS_AHEAD = 32
_FILES_KEPT_OPEN = 128


class Pile(NamedTuple):
    """Some outputs of one split, which is to have this many `shards`."""

    split: str
    name: str  # Of a part, or the key of an old shard.
    is_old: bool
    shards: int


class _Pick(NamedTuple):
    """An output on its way to its shard. Its bytes stay in `file` until then."""

    place: int
    number: int
    ordinal: int
    file: str
    output: Output


def numbers_file(job: Job) -> str:
    """Return the name of the file that has, at each old row's number, its new one. That is 0 unless it is copied."""
    return f"{job.work}/numbers"


def piles_of(written: list[WrittenPart], job: Job) -> Iterator[Pile]:
    """Yield the job's piles. Only now is it known how large each split is."""
    assert job.plan and job.dealing
    parts, sizes = job.plan.parts_to_write(), {part.name: part.size for part in written}
    resumed = [part.name for part in parts if part.name not in sizes]
    found = storage.for_each(Checkpoints(job).loose_part, resumed, job.out.store.is_remote)
    sizes |= {part.name: part.size for part in found if part}
    totals = collections.Counter(job.dealing.old_bytes)
    for part in parts:
        totals[part.split] += sizes.get(part.name, 0)
    shards = {split: job.dealing.sharding.shard_count(_PLACES, size) for split, size in totals.items()}
    yield from (Pile(part.split, part.name, False, shards[part.split]) for part in parts)
    yield from (Pile(split, key, True, shards[split]) for split, key in job.dealing.old_shards)


def dealt_out(pile: Pile, job: Job) -> Iterator[tuple[str, bytes]]:
    """Yield the pile's outputs for each shard that gets some, under the shard's key."""
    assert job.dealing
    file, outputs = _old_outputs(pile, job) if pile.is_old else _new_outputs(pile, job)
    by_shard = collections.defaultdict(list)
    for output in outputs:
        place = _place_of(output, pile.split, job.dealing)
        by_shard[place * pile.shards // _PLACES].append(_Pick(place, output.number, output.ordinal, file, output))
    for shard, picks in by_shard.items():
        yield f"{pile.split}-{shard:05d}", pickle.dumps(picks)  # Beam would pickle each by itself, far more slowly.


def _new_outputs(pile: Pile, job: Job) -> tuple[str, list[Output]]:
    part = Checkpoints(job).loose_part(pile.name)
    if part is None:
        raise _gone(pile, job)
    return part.file, outputs_in(part)[0]


def _old_outputs(pile: Pile, job: Job) -> tuple[str, list[Output]]:
    shard = Checkpoints(job).shard_in(DONE, pile.name)
    if shard is None:
        raise _gone(pile, job)
    outputs, _ = outputs_in(shard.parts[0])
    new_numbers = np.frombuffer(job.out.store.read(job.out.path(numbers_file(job))), np.int64)
    numbers = new_numbers[[output.number for output in outputs]].tolist()
    return shard.file, [output.renumbered(number) for output, number in zip(outputs, numbers, strict=True) if number]


def _gone(pile: Pile, job: Job) -> ConversionError:
    return ConversionError(f"{pile.name} has gone from {job.out.root}. Run the same command to resume.")


def _place_of(output: Output, split: str, dealing: Dealing) -> int:
    """Return a number below `_PLACES`. Those of a split are spread evenly, and are its order."""
    if dealing.sharding.shuffle:
        key = ascii((dealing.sharding.seed, output.filename, output.cells, output.ordinal))
        return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest())
    first, last = dealing.spans[split]
    step = (output.number - first) * output.siblings + output.ordinal
    return step * _PLACES // ((last - first + 1) * output.siblings)


def write_shard(key: str, packs: Iterable[bytes], job: Job) -> tuple[Shard, ShardCheckpoint]:
    """Write one shard, unless the old dataset has it. It is safe to repeat, or to kill."""
    split, checkpoints = key.rpartition("-")[0], Checkpoints(job)
    picks = sorted((pick for pack in packs for pick in pickle.loads(pack)), key=lambda pick: pick[:3])
    outputs, size = [], 0
    for pick in picks:
        outputs.append(pick.output._replace(offset=size))
        size += pick.output.length
    records = [pick for pick in picks if pick.output.length]
    content = combined_version(f"{pick.file} {pick.output.offset} {pick.output.version}" for pick in records)

    shard = _as_it_was(checkpoints, key, records, size) or _copied(records, f"{job.work}/{key}.{content}", job)
    part = checkpoint_of(f"{key}-dealt", "", outputs, job.rules.get(split, ""))
    shard = dataclasses.replace(shard, parts=[dataclasses.replace(part, file=shard.file, size=size)])
    checkpoints.keep_shard(key, shard, loose=())
    return Shard(split, key, [part.name]), shard


def _as_it_was(checkpoints: Checkpoints, key: str, records: list[_Pick], size: int) -> ShardCheckpoint | None:
    """Return the old shard of this key if it holds the very same records, in the same order."""
    old = checkpoints.shard_in(DONE, key) if records else None
    if old is None or old.size != size or not checkpoints.has_its_index(old):
        return None
    offsets = [pick.output.offset for pick in records]
    return old if {pick.file for pick in records} == {old.file} and offsets == sorted(offsets) else None


def _copied(records: list[_Pick], name: str, job: Job) -> ShardCheckpoint:
    out, digest, lines, size = job.out, hashlib.sha256(), io.BytesIO(), 0
    if not records:
        return ShardCheckpoint("", 0, digest.hexdigest(), "", [])
    file, index = f"{name}.shard", f"{name}.index" if job.compression == "none" else ""
    with out.store.create(out.path(file), sum(pick.output.length for pick in records)) as copy:
        for data in _bytes_of(records, job):
            copy.write(data)
            digest.update(data)
            lines.write(b"%d %d\n" % (size, len(data)))
            size += len(data)
    if index:
        out.store.write(out.path(index), lines.getvalue())
    for each in filter(None, (file, index)):
        out.store.flush(out.path(each))
    return ShardCheckpoint(file, size, digest.hexdigest(), index, [])


def _bytes_of(records: list[_Pick], job: Job) -> Iterator[bytes]:
    """Each record must match its own checksum, so that damage never gets a fresh one."""
    out = job.out
    ranges_of = functools.lru_cache(_FILES_KEPT_OPEN)(lambda file: out.store.open_ranges(out.path(file)))

    def read(pick: _Pick) -> bytes:
        data = ranges_of(pick.file)(pick.output.offset, pick.output.length)
        if not is_sound(data, job.compression == "gzip"):
            path = out.path(pick.file)
            raise ConversionError(f"{path} is damaged. Delete it, then run the same command to rebuild it.")
        return data

    return thread_map(read, records, _READS_AHEAD if out.store.is_remote else 1)
