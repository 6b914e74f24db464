"""Streaming pieces into a shard."""

import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import google_crc32c

from ..errors import ConversionError
from .folders import Folders
from .index import Index
from .plan import Sharding
from .receipts import PIECE_RECEIPT, SHARD_RECEIPT, PieceReceipt, Receipts, ShardReceipt, combined_stamp

_BLOCK = 1 << 20


class Shard(NamedTuple):
    split: str
    key: str
    pieces: list[str]


class Written(NamedTuple):
    """A piece of a pipeline that follows no plan."""

    name: str
    split: str
    size: int


def pack(pieces: list[Written], sharding: Sharding) -> Iterator[Shard]:
    """Shards of about equal length, from whatever pieces there are."""
    for split, group in itertools.groupby(sorted(pieces, key=lambda p: (p.split, p.name)), lambda p: p.split):
        members = list(group)
        count = sharding.count(len(members), sum(piece.size for piece in members))
        for number in range(count):
            share = members[number * len(members) // count : (number + 1) * len(members) // count]
            yield Shard(split, f"{split}-{number:05d}", [piece.name for piece in share])


def assemble(shard: Shard, folders: Folders, compression: str, repair: bool) -> None:
    """Join new pieces, and any that an earlier shard still holds. Safe to repeat, or to kill at any point."""
    receipts, store = Receipts(folders, repair), folders.store
    earlier = receipts.shard(shard.key)
    loose = {name: receipt for name in shard.pieces if (receipt := receipts.piece(name))}
    if earlier and not loose and (not earlier.index or receipts.holds(earlier.index)):
        return
    found = {**{piece.name: piece for piece in (earlier.pieces if earlier else ())}, **loose}
    if lost := [name for name in shard.pieces if name not in found]:
        raise ConversionError(f"The piece {lost[0]} has gone from {folders.work}. Run the same command to resume.")
    pieces = [found[name] for name in shard.pieces]

    first = pieces[0]
    if first.sha256 and (not first.index or receipts.holds(first.index)):
        whole = ShardReceipt(first.file, first.size, first.sha256, first.index, pieces)
    else:
        whole = _join(shard, pieces, folders, compression)
    store.write_json(f"{folders.work}/{shard.key}{SHARD_RECEIPT}", whole.to_json())
    for piece in loose.values():
        store.delete(f"{folders.work}/{piece.name}{PIECE_RECEIPT}")
        if piece.size and piece.file != whole.file:
            store.delete(folders.path(piece.file))


def _join(shard: Shard, pieces: list[PieceReceipt], folders: Folders, compression: str) -> ShardReceipt:
    # Named by its content, so that it never replaces a file that it is being copied from.
    stem = f"{Folders.WORK}/{shard.key}.{combined_stamp(f'{piece.crc} {piece.size}' for piece in pieces)[:16]}"
    size, digest = sum(piece.size for piece in pieces), hashlib.sha256()
    copy = len(pieces) > 1
    file = "" if not size else f"{stem}.shard" if copy else pieces[0].file
    index = f"{stem}.index" if size and compression == "none" else ""
    with contextlib.ExitStack() as stack:
        sinks: list[Callable[[bytes], object]] = [digest.update]
        if size and copy:
            sinks.append(stack.enter_context(folders.store.create(folders.path(file))).write)
        if index:
            sinks.append(Index(stack.enter_context(folders.store.create(folders.path(index)))).feed)
        for piece in pieces:
            for block in _blocks(piece, folders):
                for sink in sinks:
                    sink(block)

    offsets = itertools.accumulate((piece.size for piece in pieces), initial=0)
    placed = [dataclasses.replace(piece, file=file, offset=at) for piece, at in zip(pieces, offsets, strict=False)]
    return ShardReceipt(file, size, digest.hexdigest(), index, placed)


def _blocks(piece: PieceReceipt, folders: Folders) -> Iterator[bytes]:
    """Checked, so that damage never gets a fresh checksum."""
    if not piece.size:
        return
    path, left, crc = folders.path(piece.file), piece.size, 0
    with folders.store.open(path) as file:
        file.seek(piece.offset)
        while left and (block := file.read(min(left, _BLOCK))):
            left -= len(block)
            crc = google_crc32c.extend(crc, block)
            yield block
    if left or crc != piece.crc:
        raise ConversionError(f"{path} is damaged. Delete it, then run the same command to rebuild it.")
