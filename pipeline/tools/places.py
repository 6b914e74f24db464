"""Where records are, and going back to them once a pass over the dataset has picked some out."""

import collections
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..reader.opened import Dataset
from ..reader.shards import ShardFile
from ..transforms.format.fields import Values
from ..transforms.format.framing import frames
from .records import RecordReader, as_text


class Place(NamedTuple):
    """One record of a dataset. Records count from 0 in each shard."""

    split: str
    shard: ShardFile
    record: int

    def __str__(self) -> str:
        return f"{self.shard.name}, record {self.record}"


@dataclass(frozen=True)
class NamedRecord:
    """A record as a report names it. The filename is empty if it has none."""

    split: str
    shard: str
    record: int
    filename: str

    def __str__(self) -> str:
        place = f"{self.shard}, record {self.record}"
        return f"{self.filename} ({place})" if self.filename else place


class RecordTable:
    """A few bytes about each record of a dataset. A row is of a numpy type that has the field `record`."""

    def __init__(self, row_type: np.dtype) -> None:
        self._row_type = row_type
        self._rows = bytearray()
        self._owners: list[tuple[str, ShardFile]] = []
        self._ends: list[int] = []  # For each owner, the number of rows up to and with its own.

    def add(self, split: str, shard: ShardFile, rows: bytearray) -> None:
        """Take the rows of some records of `shard`."""
        self._rows += rows
        self._owners.append((split, shard))
        self._ends.append(len(self._rows) // self._row_type.itemsize)

    @property
    def rows(self) -> np.ndarray:
        """All the rows so far, as an array."""
        return np.frombuffer(self._rows, self._row_type)

    def places(self, groups: Iterable[np.ndarray]) -> Iterator[list[Place]]:
        """Yield the places for each group of row numbers, in the order of the dataset."""
        ends, records = np.array(self._ends), self.rows["record"]
        first_seen = {owner: number for number, owner in enumerate(dict.fromkeys(self._owners))}
        for group in groups:
            owners = [self._owners[number] for number in np.searchsorted(ends, group, side="right")]
            numbers = records[group].tolist()
            places = [Place(split, shard, number) for (split, shard), number in zip(owners, numbers, strict=True)]
            yield sorted(places, key=lambda place: (first_seen[place.split, place.shard], place.record))


def equal_rows(column: np.ndarray) -> list[np.ndarray]:
    """Return the row numbers of each value that a column has more than once."""
    order = np.argsort(column, kind="stable")
    values = column[order]
    equals_next = np.concatenate([[False], values[1:] == values[:-1], [False]])
    runs = np.flatnonzero(np.diff(equals_next)).reshape(-1, 2)
    return [order[first : last + 1] for first, last in runs]


def read_places(dataset: Dataset, places: Iterable[Place]) -> Iterator[tuple[Place, Values]]:
    """Yield the values of the records at `places`, which have been read before. Each shard is opened once."""
    wanted: dict[tuple[str, ShardFile], set[int]] = collections.defaultdict(set)
    for place in places:
        wanted[place.split, place.shard].add(place.record)
    for (split, shard), numbers in wanted.items():
        reader = RecordReader(dataset.fields(split))
        for number, frame in zip(range(max(numbers) + 1), frames(shard.path, shard.compression), strict=False):
            if number in numbers and isinstance(frame, bytes):
                yield Place(split, shard, number), reader.read(frame)


def name_records(dataset: Dataset, places: Iterable[Place]) -> dict[Place, NamedRecord]:
    """Return how to call each record, with its filename if it has one."""
    filenames = dict.fromkeys(places, "")
    for place, values in read_places(dataset, list(filenames)):
        filenames[place] = as_text(values.get("filename", ""))
    return {place: NamedRecord(place.split, place.shard.name, place.record, name) for place, name in filenames.items()}
