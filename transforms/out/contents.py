"""What finished shards add up to. Workers report it, so that the commit need not read each checkpoint itself."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..format.dataset_json import ShardInfo
from ..format.rejections import Rejection
from ..format.tally import Tally
from .checkpoints import ShardCheckpoint


class Shard(NamedTuple):
    """A shard that is yet to be joined, with the names of its parts in order."""

    split: str
    key: str  # Its name until the commit.
    parts: list[str]


class FinishedShard(NamedTuple):
    """A shard that waits for the commit. Its file and its index are named as they lie now."""

    split: str
    key: str
    info: ShardInfo
    index_file: str
    checkpoint_digest: str


@dataclass
class Contents:
    """Some of a job's shards and rejected rows, in any order."""

    shards: list[FinishedShard] = field(default_factory=list)
    tallies: dict[str, Tally] = field(default_factory=dict)  # By split.
    rejections: list[Rejection] = field(default_factory=list)

    @property
    def written(self) -> int:
        """The number of records."""
        return sum(tally.records for tally in self.tallies.values())

    def add_shard(self, shard: Shard, checkpoint: ShardCheckpoint) -> None:
        """Add a shard that has been joined."""
        info = ShardInfo(checkpoint.file, checkpoint.records, checkpoint.size, checkpoint.sha256)
        self.shards.append(FinishedShard(shard.split, shard.key, info, checkpoint.index, checkpoint.digest()))
        for part in checkpoint.parts:
            self.tallies.setdefault(shard.split, Tally()).add(Tally.from_json(part.tally))
            self.rejections += [Rejection(*cells) for cells in part.rejections]

    def add(self, other: "Contents") -> None:
        """Add what another worker has reported."""
        self.shards += other.shards
        self.rejections += other.rejections
        for split, tally in other.tallies.items():
            self.tallies.setdefault(split, Tally()).add(tally)
