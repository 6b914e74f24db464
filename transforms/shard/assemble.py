"""Streaming pieces into a shard."""

import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Iterator
from typing import IO, NamedTuple

import google_crc32c

from ..errors import ConversionError
from .folders import Folders
from .plan import Sharding
from .receipts import PIECE_RECEIPT, PieceReceipt, Receipts, ShardReceipt, combined_stamp

_BLOCK = 1 << 20
_FRAMING = 16  # A record's length, and two checksums.


class Shard(NamedTuple):
    split: str
    key: str
    pieces: list[str]


class Written(NamedTuple):
    """A piece of a pipeline that follows no plan."""

    name: str
    split: str
    records: int
    size: int


def pack(pieces: list[Written], sharding: Sharding) -> Iterator[Shard]:
    """Shards of about equal length, from whatever pieces there are."""
    for split, group in itertools.groupby(sorted(pieces, key=lambda p: (p.split, p.name)), lambda p: p.split):
        members = list(group)
        count = sharding.count(len(members), sum(piece.size for piece in members))
        for number in range(count):
            share = members[number * len(members) // count : (number + 1) * len(members) // count]
            yield Shard(split, f"{split}-{number:05d}", [piece.name for piece in share])


class _Index:
    """The `offset length` lines of DALI and the tfrecord package, from a shard's bytes as they pass."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._next = self._seen = 0
        self._held = b""  # The start of a length field that a block has cut.

    def feed(self, block: bytes) -> None:
        data, start = self._held + block, self._seen - len(self._held)
        self._seen += len(block)
        lines = []
        while self._next + 8 <= self._seen:
            length = int.from_bytes(data[self._next - start : self._next - start + 8], "little") + _FRAMING
            lines.append(f"{self._next} {length}\n")
            self._next += length
        self._held = data[self._next - start :]
        self._file.write("".join(lines).encode())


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

    # Named by its content, so that it never replaces a file that it is being copied from.
    stem = f"{Folders.WORK}/{shard.key}.{combined_stamp(f'{piece.crc} {piece.size}' for piece in pieces)[:16]}"
    size, digest = sum(piece.size for piece in pieces), hashlib.sha256()
    copy = len(pieces) > 1
    file = "" if not size else f"{stem}.shard" if copy else pieces[0].file
    index = f"{stem}.index" if size and compression == "none" else ""
    with contextlib.ExitStack() as stack:
        sinks = [digest.update]
        if size and copy:
            sinks.append(stack.enter_context(store.create(folders.path(file))).write)  # type: ignore[arg-type]
        if index:
            sinks.append(_Index(stack.enter_context(store.create(folders.path(index)))).feed)  # type: ignore[arg-type]
        for piece in pieces:
            for block in _blocks(piece, folders):
                for sink in sinks:
                    sink(block)

    offsets = itertools.accumulate((piece.size for piece in pieces), initial=0)
    placed = [dataclasses.replace(piece, file=file, offset=at) for piece, at in zip(pieces, offsets, strict=False)]
    whole = ShardReceipt(file, size, digest.hexdigest(), index, placed)
    store.write_json(f"{folders.work}/{shard.key}.shard.json", whole.to_json())
    for piece in loose.values():
        store.delete(f"{folders.work}/{piece.name}{PIECE_RECEIPT}")
        if copy and piece.size:
            store.delete(folders.path(piece.file))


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
