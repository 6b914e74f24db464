"""What `verify` keeps of each record, to find what is wrong with records only when they are seen together."""

import collections
import enum
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...reader.shards import ShardFile
from ..places import Place


class Weight(enum.Enum):
    """What a remark does to the verdict."""

    FAULT = "It fails the check."
    LEAK = "It fails the check, unless leaks are allowed."
    WARNING = "It fails a strict check."
    NOTE = "It fails none."


Remarks = Iterator[tuple[Weight, str]]  # Each text names the way out, and may have several lines.


class Seen(NamedTuple):
    """So many `records` have shown one fact, and this is the `first` that was looked at."""

    records: int
    first: Place


class RecordTable:
    """A few bytes about each of many records. A row is of a numpy type that has the field `record`."""

    def __init__(self, row_type: np.dtype, rows_by_shard: dict[tuple[str, ShardFile], bytearray]) -> None:
        self.rows = np.frombuffer(b"".join(rows_by_shard.values()), row_type)
        self._shards = list(rows_by_shard)
        self._ends = np.cumsum([len(rows) // row_type.itemsize for rows in rows_by_shard.values()])

    def places(self, group: np.ndarray) -> list[Place]:
        """Return the places of some rows, in the order of the dataset."""
        shards: list[int] = np.searchsorted(self._ends, group, side="right").tolist()
        pairs = zip(shards, self.rows["record"][group].tolist(), strict=True)
        return [Place(*self._shards[shard], record) for shard, record in sorted(pairs)]

    def equal_rows(self, column: str) -> list[np.ndarray]:
        """Return the row numbers of each value that a column has more than once."""
        order = np.argsort(self.rows[column], kind="stable")
        values = self.rows[column][order]
        equals_next = np.concatenate([[False], values[1:] == values[:-1], [False]])
        runs = np.flatnonzero(np.diff(equals_next)).reshape(-1, 2)
        return [order[first : last + 1] for first, last in runs]


class Census:
    """It counts the facts that records show, by topic and split, and keeps the rows that they give to tables."""

    def __init__(self) -> None:
        self._facts: dict[str, dict[tuple[str, Hashable], Seen]] = collections.defaultdict(dict)
        self._rows: dict[np.dtype, dict[tuple[str, ShardFile], bytearray]] = collections.defaultdict(dict)

    def note(self, topic: str, facts: Iterable[Hashable], place: Place) -> None:
        """Count some facts about the record at `place`."""
        for fact in facts:
            _count(self._facts[topic], (place.split, fact), 1, place)

    def keep(self, row_type: np.dtype, row: bytes, place: Place) -> None:
        """Keep a row about the record at `place`."""
        self._rows[row_type].setdefault(place[:2], bytearray()).extend(row)

    def add(self, other: "Census") -> None:
        """Take in the census of records that come later in the dataset."""
        for topic, facts in other._facts.items():
            for key, seen in facts.items():
                _count(self._facts[topic], key, *seen)
        for row_type, rows_by_shard in other._rows.items():
            for shard, rows in rows_by_shard.items():
                self._rows[row_type].setdefault(shard, bytearray()).extend(rows)

    def seen(self, topic: str, split: str | None = None) -> dict[Any, Seen]:
        """Return the facts of a topic, in one split or in all."""
        found: dict[Any, Seen] = {}
        for (own_split, fact), seen in self._facts[topic].items():
            if split in (None, own_split):
                _count(found, fact, *seen)
        return found

    def take_table(self, row_type: np.dtype, split: str | None = None) -> RecordTable:
        """Hand over the rows of one split, or of all."""
        kept = self._rows[row_type]
        return RecordTable(row_type, {key: kept.pop(key) for key in list(kept) if split in (None, key[0])})


def _count(facts: dict[Any, Seen], key: Hashable, records: int, place: Place) -> None:
    earlier, first = facts.get(key, (0, place))
    facts[key] = Seen(earlier + records, first)
