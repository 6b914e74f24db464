"""What finished shards add up to. Workers report it, so that the commit need not read each checkpoint itself."""

import collections
from dataclasses import dataclass, field
from typing import NamedTuple

from ..format.dataset_json import ShardInfo
from ..format.names import REJECTED_CSV
from ..format.rejections import Rejection
from ..format.tally import Tally
from .checkpoints import ShardCheckpoint
from .reports import ReportSection, first_of_each_reason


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
    sections: list[ReportSection] = field(default_factory=list)
    rows: int = 0
    left_out: collections.Counter[str] = field(default_factory=collections.Counter)

    @property
    def written(self) -> int:
        """The number of records."""
        return sum(tally.records for tally in self.tallies.values())

    def sections_of(self, report: str) -> list[ReportSection]:
        """List the sections of one report."""
        return [section for section in self.sections if section.report == report]

    @property
    def reasons(self) -> collections.Counter[str]:
        """The number of rejected rows for each reason."""
        return sum((section.reasons for section in self.sections_of(REJECTED_CSV)), collections.Counter())

    @property
    def examples(self) -> dict[str, Rejection]:
        """The first rejected row for each reason."""
        sections = self.sections_of(REJECTED_CSV)
        return first_of_each_reason(example for section in sections for example in section.examples.values())

    def add_shard(self, shard: Shard, checkpoint: ShardCheckpoint) -> None:
        """Add a shard that has been joined."""
        info = ShardInfo(checkpoint.file, checkpoint.records, checkpoint.size, checkpoint.sha256)
        self.shards.append(FinishedShard(shard.split, shard.key, info, checkpoint.index, checkpoint.digest()))
        for part in checkpoint.parts:
            self.tallies.setdefault(shard.split, Tally()).add(Tally.from_json(part.tally))
            self.rows += part.rows
            self.left_out.update(each.reason for each in map(Rejection._make, part.rejections) if each.is_left_out)

    def add(self, other: "Contents") -> None:
        """Add what another worker has reported."""
        self.shards += other.shards
        self.sections += other.sections
        self.rows += other.rows
        self.left_out += other.left_out
        for split, tally in other.tallies.items():
            self.tallies.setdefault(split, Tally()).add(tally)
