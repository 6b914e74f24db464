"""Which parts make a shard, and joining them."""

import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import google_crc32c

from .. import storage
from ..errors import ConversionError
from ..format.index import IndexWriter
from ..manifest.plan import Plan
from ..options import ShardOptions
from ..out.checkpoints import Checkpoints, PartCheckpoint, ShardCheckpoint, combined_version
from ..out.contents import Shard
from ..out.folder import OutFolder
from ..out.job import Job
from ..storage.threads import thread_map
from .parts import WRITEBACK_BYTES, WrittenPart

_BLOCK = 1 << 21
_BLOCKS_AHEAD = 8  # In a bucket, each is a round trip.


def planned_shards(plan: Plan) -> Iterator[Shard]:
    """Yield the shards of a plan, which also has the parts that an earlier attempt finished."""
    for parts in plan.shards():
        yield Shard(parts[0].split, parts[0].shard_key, [part.name for part in parts])


def shared_out(written: list[WrittenPart], options: ShardOptions) -> Iterator[Shard]:
    """Yield shards that have about as many of the parts each."""
    for split, group in itertools.groupby(sorted(written), lambda part: part.split):
        parts = list(group)
        count = options.shard_count(len(parts), sum(part.size for part in parts))
        for number in range(count):
            start, end = number * len(parts) // count, (number + 1) * len(parts) // count
            yield Shard(split, f"{split}-{number:05d}", [part.name for part in parts[start:end]])


def assemble(shard: Shard, job: Job) -> ShardCheckpoint:
    """Join new parts, and any that an earlier copy of the shard still holds. It is safe to repeat, or to kill."""
    checkpoints = Checkpoints(job)
    earlier = checkpoints.shard(shard.key)
    in_bucket = job.out.store.is_remote
    loose = [part for part in storage.for_each(checkpoints.loose_part, shard.parts, in_bucket) if part]
    if earlier and not loose and earlier.consists_of(shard.parts) and checkpoints.has_its_index(earlier):
        return earlier

    found = {part.name: part for part in [*(earlier.parts if earlier else ()), *loose]}
    for name in shard.parts:
        if name not in found:
            work = job.out.path(job.work)
            raise ConversionError(f"The part {name} has gone from {work}. Run the same command to resume.")
    parts = [found[name] for name in shard.parts]

    first = parts[0]
    joined = ShardCheckpoint(first.file, first.size, first.sha256, first.index, parts)
    if not (first.sha256 and checkpoints.has_its_index(joined)):
        joined = _join(shard.key, parts, job)
    for name in filter(None, (joined.file, joined.index)):
        job.out.store.flush(job.out.path(name))
    checkpoints.keep_shard(shard.key, joined, loose)
    return joined


def _join(key: str, parts: list[PartCheckpoint], job: Job) -> ShardCheckpoint:
    """Read every part for the checksum and the index. Unless they make up one file, copy them into one too."""
    out, digest = job.out, hashlib.sha256()
    size = sum(part.size for part in parts)
    if not size:
        return ShardCheckpoint("", 0, digest.hexdigest(), "", parts)
    # It is named by its content, so that it never replaces a file that it is being copied from.
    content = combined_version(f"{part.crc} {part.size}" for part in parts)[:16]
    first_file, *other_files = {part.file for part in parts if part.size}
    needs_copy = bool(other_files) or out.size_of(first_file) != size
    file = f"{job.work}/{key}.{content}.shard" if needs_copy else first_file
    index = f"{job.work}/{key}.{content}.index" if job.compression == "none" else ""

    with contextlib.ExitStack() as stack:
        copy = stack.enter_context(out.store.create(out.path(file), size)) if needs_copy else None
        index_writer = IndexWriter(stack.enter_context(out.store.create(out.path(index)))) if index else None
        for block in _checked_blocks(parts, out):
            digest.update(block)
            if index_writer:
                index_writer.feed(block)
            if copy:
                copy.write(block)
                if copy.tell() % WRITEBACK_BYTES < len(block):
                    out.store.start_writeback(copy)

    placed, offset = [], 0
    for part in parts:
        placed.append(dataclasses.replace(part, file=file, offset=offset, sha256="", index=""))
        offset += part.size
    return ShardCheckpoint(file, size, digest.hexdigest(), index, placed)


class _Range(NamedTuple):
    """One block of a part, in the part's file."""

    part: PartCheckpoint
    start: int
    end: int


def _ranges(parts: list[PartCheckpoint]) -> Iterator[_Range]:
    for part in parts:
        end = part.offset + part.size
        for start in range(part.offset, end, _BLOCK):
            yield _Range(part, start, min(start + _BLOCK, end))


def _checked_blocks(parts: list[PartCheckpoint], out: OutFolder) -> Iterator[bytes]:
    """Each part must match its CRC, so that damage never gets a fresh checksum."""

    def read(block: _Range) -> tuple[_Range, bytes]:
        return block, out.store.open_ranges(out.path(block.part.file))(block.start, block.end - block.start)

    crc = 0
    for (part, start, end), data in thread_map(read, _ranges(parts), _BLOCKS_AHEAD):
        crc = google_crc32c.extend(0 if start == part.offset else crc, data)
        ends_part = end == part.offset + part.size
        if len(data) < end - start or (ends_part and crc != part.crc):
            path = out.path(part.file)
            raise ConversionError(f"{path} is damaged. Delete it, then run the same command to rebuild it.")
        yield data
