"""Which samples make a part, and which parts make a shard."""

import abc
import itertools
import uuid
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import ConversionError
from ..format.splits import check_split_name
from ..manifest.plan import Plan
from ..options import ShardOptions
from ..out.contents import Shard
from ..sample import Sample
from .parts import OpenPart

_MOST_PART_ROWS = 10_000
_FEW_SHARDS = 32
_FEW_ROWS = 10_000


class WrittenPart(NamedTuple):
    """A part that a worker has finished."""

    split: str
    name: str
    size: int


class Arrangement(abc.ABC):
    """The writer asks it where parts start and end, and how they are joined."""

    @abc.abstractmethod
    def part_name(self, first: Sample) -> str:
        """Name the part that starts with the sample `first`."""

    @abc.abstractmethod
    def is_full(self, part: OpenPart, last: Sample) -> bool:
        """Whether `part` ends with `last`, which has just been added to it."""

    @abc.abstractmethod
    def is_whole_shard(self, name: str) -> bool:
        """Whether the part called `name` is known to be the only one of its shard."""

    @abc.abstractmethod
    def shards(self, written: list[WrittenPart]) -> Iterator[Shard]:
        """Yield every shard of the dataset."""

    @abc.abstractmethod
    def has_few_shards(self) -> bool:
        """Whether the dataset is expected to be so small that one worker commits it sooner than many would."""


class AsPlanned(Arrangement):
    """The rows of a part arrive together and in order, because every runner fuses the steps after the grouping."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def part_name(self, first: Sample) -> str:
        assert first.place
        return first.place.part.name

    def is_full(self, part: OpenPart, last: Sample) -> bool:
        assert last.place
        if last.place.position != part.rows - 1:
            raise ConversionError("The runner parted the rows of one part. Leave its fusion of steps switched on.")
        return last.place.ends_part

    def is_whole_shard(self, name: str) -> bool:
        return self._plan.is_whole_shard(self._plan.part(name))

    def shards(self, written: list[WrittenPart]) -> Iterator[Shard]:
        """Parts that an earlier attempt finished are not among `written`, so the plan alone says what there is."""
        for parts in self._plan.shards():
            yield Shard(parts[0].split, parts[0].shard_key, [part.name for part in parts])

    def has_few_shards(self) -> bool:
        return next(itertools.islice(self._plan.shards(), _FEW_SHARDS, None), None) is None


class AsTheyCome(Arrangement):
    """A user's DoFns may give any samples in any order. They go into small parts, which are then shared out evenly."""

    def __init__(self, options: ShardOptions, rows: int | None) -> None:
        self._options, self._rows = options, rows
        self._most_bytes = (options.shard_size or 10**8) // 8
        quarter_shard = (rows or 10**6) // (4 * (options.shards or 1))
        self._most_rows = max(1, min(quarter_shard, _MOST_PART_ROWS))

    def part_name(self, first: Sample) -> str:
        """Sorted by name, parts are in the order that `ReadManifest` gave. A retried bundle's get new names."""
        check_split_name(first.split, "A sample")
        order = f"{first.place.part.number:09d}-{first.place.position:09d}" if first.place else "0"
        return f"{first.split}-{order}-{uuid.uuid4().hex}"

    def is_full(self, part: OpenPart, last: Sample) -> bool:
        if last.place and last.place.ends_part:  # What follows it may come from anywhere in the order.
            return True
        return part.rows >= self._most_rows or part.size >= self._most_bytes

    def is_whole_shard(self, name: str) -> bool:
        return False

    def shards(self, written: list[WrittenPart]) -> Iterator[Shard]:
        for split, group in itertools.groupby(sorted(written), lambda part: part.split):
            parts = list(group)
            count = self._options.shard_count(len(parts), sum(part.size for part in parts))
            for number in range(count):
                start, end = number * len(parts) // count, (number + 1) * len(parts) // count
                yield Shard(split, f"{split}-{number:05d}", [part.name for part in parts[start:end]])

    def has_few_shards(self) -> bool:
        return self._rows is not None and self._rows <= _FEW_ROWS and (self._options.shards or 1) <= _FEW_SHARDS
