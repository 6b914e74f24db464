"""Where records are: sharing them out among the cores, and going back to those that a pass has picked out."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..reader.decoding import as_text
from ..reader.opened import Dataset
from ..reader.records import EVERY_RECORD, RecordReader, ShardRecord
from ..reader.shards import ShardFile
from .workers import parts_for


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


class Stripe(NamedTuple):
    """Every nth record of a shard. Each stripe reads the whole file, which is quick, and decodes only its own."""

    split: str
    shard: ShardFile
    numbers: range = EVERY_RECORD


def stripes_of(split: str, shard: ShardFile, all_shards: int) -> list[Stripe]:
    """Cut a shard into as many stripes as it takes to keep the cores busy."""
    count = parts_for(shard, all_shards)
    return [Stripe(split, shard, EVERY_RECORD[first::count]) for first in range(count)]


def read_places(dataset: Dataset, places: Iterable[Place]) -> Iterator[tuple[Place, ShardRecord]]:
    """Yield the records at `places`, which have been read before. Each shard is opened once."""
    wanted: dict[tuple[str, ShardFile], set[int]] = collections.defaultdict(set)
    for place in places:
        wanted[place.split, place.shard].add(place.record)
    for (split, shard), numbers in wanted.items():
        reader = RecordReader(dataset.contents(split).quick_fields, all_keys=True)
        for record in itertools.islice(reader.checked_records(shard, numbers), len(numbers)):
            yield Place(split, shard, record.number), record


def name_records(dataset: Dataset, places: Iterable[Place]) -> dict[Place, NamedRecord]:
    """Return how to call each record, with its filename if it has one."""
    return {
        place: NamedRecord(place.split, place.shard.name, place.record, as_text(record.values.get("filename", "")))
        for place, record in read_places(dataset, places)
    }
