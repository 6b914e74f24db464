"""Receipts: the proof that a piece or a shard is finished. Each is written only after the bytes it speaks of."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ..sample import Piece
from .folders import Folders, is_ours

PIECE_RECEIPT, SHARD_RECEIPT = ".piece.json", ".shard.json"


def combined_stamp(stamps: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(stamps).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class PieceReceipt:
    name: str
    stamp: str  # Of the source files, as they were when they were read.
    size: int
    crc: int
    tally: dict[str, Any]
    rejections: list[Any]
    file: str = ""  # The piece's own file, or the shard that it has become part of.
    offset: int = 0
    sha256: str = ""  # These two are set for a piece that is a whole shard, which is then not read again.
    index: str = ""


@dataclass(frozen=True)
class ShardReceipt:
    file: str  # Empty if every row was rejected.
    size: int
    sha256: str
    index: str
    pieces: list[PieceReceipt]

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "pieces": [vars(piece) for piece in self.pieces]}

    def moved(self, file: str, index: str) -> "ShardReceipt":
        pieces = [replace(piece, file=file, sha256="", index="") for piece in self.pieces]
        return replace(self, file=file, index=index, pieces=pieces)


def shard_key(piece: Piece) -> str:
    return f"{piece.split}-{piece.shard:05d}"


class Receipts:
    """Finds what is finished. A receipt counts only while its file is there, with the right size."""

    def __init__(self, folders: Folders, repair: bool) -> None:
        self._folders = folders
        self._places = [Folders.WORK, Folders.DONE] if repair else [Folders.WORK]
        self._last: tuple[str, dict[str, PieceReceipt]] = ("", {})

    def holds(self, file: str, size: int | None = None) -> bool:
        found = is_ours(file) and self._folders.store.stat(self._folders.path(file))
        return size == 0 or bool(found and size in (None, found.size))

    def piece(self, name: str) -> PieceReceipt | None:
        """A piece that is not yet part of a shard."""
        json = self._folders.state(f"{Folders.WORK}/{name}{PIECE_RECEIPT}")
        return PieceReceipt(**json) if json and self.holds(json["file"], json["size"]) else None

    def shard(self, key: str) -> ShardReceipt | None:
        for place in self._places:
            json = self._folders.state(f"{place}/{key}{SHARD_RECEIPT}")
            if json and self.holds(json["file"], json["size"]):
                return ShardReceipt(**{**json, "pieces": [PieceReceipt(**piece) for piece in json["pieces"]]})
        return None

    def find(self, piece: Piece) -> PieceReceipt | None:
        """The newest copy of a piece, wherever it lies."""
        if loose := self.piece(piece.name):
            return loose
        if self._last[0] != (key := shard_key(piece)):
            shard = self.shard(key)
            self._last = (key, {receipt.name: receipt for receipt in shard.pieces} if shard else {})
        return self._last[1].get(piece.name)
