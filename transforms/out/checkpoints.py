"""Checkpoints: the proof that a part or a shard is finished. Each is written only after the bytes that it speaks of."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import storage
from ..format.documents import PartJson, ShardJson, only
from ..format.index import is_whole_index
from ..sample import Part
from . import DONE
from .folder import compact_json, is_ours
from .job import Job

PART_CHECKPOINT = ".part.json"
SHARD_CHECKPOINT = ".shard.json"


def combined_version(versions: Iterable[str]) -> str:
    """Return one short text that changes when any of `versions` does."""
    return hashlib.sha256("\n".join(versions).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class PartCheckpoint:
    """What a finished part holds, and where its bytes lie."""

    name: str
    stamp: str  # The combined version of its source files, as they were when they were read.
    size: int
    crc: int
    tally: dict[str, Any]
    rejections: list[Any]
    file: str = ""  # The part's own file, or the shard that it has been joined into.
    offset: int = 0
    sha256: str = ""  # These two are set for a part that is a whole shard, which then need not be read again.
    index: str = ""
    ledger: str = ""  # What each of its rows was made from. The first release kept none.
    outputs: Sequence[list[int]] = ()  # Only where a row gives any number of records. See write/outputs.py.

    @property
    def rows(self) -> int:
        """The number of the source's rows that it accounts for."""
        if self.outputs:
            _, ordinals, _, _ = self.outputs
            return ordinals.count(0)
        return self.tally["records"] + len(self.rejections)

    def to_json(self) -> dict[str, Any]:
        """Return the checkpoint as it is stored."""
        return {name: value for name, value in vars(self).items() if value or name not in ("ledger", "outputs")}


@dataclass(frozen=True)
class ShardCheckpoint:
    """What a finished shard holds, and where it and its index lie."""

    file: str  # It is empty if every row was rejected.
    size: int
    sha256: str
    index: str
    parts: list[PartCheckpoint]

    @property
    def records(self) -> int:
        """The number of its records."""
        return sum(part.tally["records"] for part in self.parts)

    def consists_of(self, part_names: list[str]) -> bool:
        """Whether its file holds these parts and nothing else. An update starts with only the parts that stay."""
        has_their_size = self.size == sum(part.size for part in self.parts)
        return has_their_size and [part.name for part in self.parts] == part_names

    def digest(self) -> str:
        """Return a short text that only equal checkpoints share."""
        return combined_version([compact_json(self.to_json())])

    def moved(self, file: str, index: str) -> "ShardCheckpoint":
        """Return the checkpoint as it is to be once the shard and its index have these names."""
        parts = [replace(part, file=file, sha256="", index="") for part in self.parts]
        return replace(self, file=file, index=index, parts=parts)

    def to_json(self) -> dict[str, Any]:
        """Return the checkpoint as it is stored. Finished datasets keep theirs, so the keys must not change."""
        parts = [part.to_json() for part in self.parts]
        return {"file": self.file, "size": self.size, "sha256": self.sha256, "index": self.index, "pieces": parts}

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> "ShardCheckpoint":
        """Read what `to_json` wrote."""
        parts = [PartCheckpoint(**only(part, PartJson)) for part in json["pieces"]]
        return cls(json["file"], json["size"], json["sha256"], json["index"], parts)


class Checkpoints:
    """It finds and keeps the checkpoints of one job. One counts only while its file is there, with the right size."""

    def __init__(self, job: Job) -> None:
        self._out, self._work = job.out, job.work
        self._shard_folders = [job.work, DONE] if job.repair else [job.work]
        self._last_shard = ""
        self._parts_of_last_shard: dict[str, PartCheckpoint] = {}

    def find(self, part: Part) -> PartCheckpoint | None:
        """Return the newest checkpoint of a part, whether or not it has been joined into its shard."""
        if loose := self.loose_part(part.name):
            return loose
        if self._last_shard != part.shard_key:
            shard = self.shard(part.shard_key)
            self._last_shard = part.shard_key
            self._parts_of_last_shard = {joined.name: joined for joined in shard.parts} if shard else {}
        return self._parts_of_last_shard.get(part.name)

    def loose_part(self, name: str) -> PartCheckpoint | None:
        """Return the checkpoint of a part that is not yet in a shard."""
        json = self._read(f"{self._work}/{name}{PART_CHECKPOINT}", PartJson)
        return PartCheckpoint(**only(json, PartJson)) if json else None

    def shard(self, key: str) -> ShardCheckpoint | None:
        """Return the newest checkpoint of a shard."""
        for folder in self._shard_folders:
            if checkpoint := self.shard_in(folder, key):
                return checkpoint
        return None

    def shard_in(self, folder: str, key: str) -> ShardCheckpoint | None:
        """Return the checkpoint that one folder has of a shard."""
        json = self._read(f"{folder}/{key}{SHARD_CHECKPOINT}", ShardJson)
        return ShardCheckpoint.from_json(json) if json else None

    def _read(self, name: str, form: Any) -> dict[str, Any] | None:
        json = self._out.read_state(name, form)
        if not json:
            return None
        has_its_bytes = json["size"] == 0 or (is_ours(json["file"]) and self._out.size_of(json["file"]) == json["size"])
        return json if has_its_bytes else None

    def has_its_index(self, shard: ShardCheckpoint) -> bool:
        """Whether the shard's index is whole, if it is to have one."""
        if not shard.index:
            return True
        return is_whole_index(self._out.read(shard.index) or b"", shard.records, shard.size)

    def keep_part(self, part: PartCheckpoint) -> None:
        """Note that a part is finished."""
        self._out.store.write_json(self._out.path(f"{self._work}/{part.name}{PART_CHECKPOINT}"), part.to_json())

    def keep_shard(self, key: str, shard: ShardCheckpoint, loose: Iterable[PartCheckpoint]) -> None:
        """Note that a shard is finished, and delete the `loose` parts that were joined into it."""
        store, path = self._out.store, self._out.path
        store.write_json(path(f"{self._work}/{key}{SHARD_CHECKPOINT}"), shard.to_json())

        def delete(part: PartCheckpoint) -> None:
            store.delete(path(f"{self._work}/{part.name}{PART_CHECKPOINT}"))
            if part.size and part.file != shard.file:
                store.delete(path(part.file))

        storage.for_each(delete, loose, self._out.store.is_remote)
