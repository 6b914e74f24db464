"""The faults that are not inside a shard: files that are missing, and strays that a glob would find."""

import collections
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...reader.opened import Dataset
from ...reader.versions import WRITE_AGAIN
from ...transforms import storage
from ...transforms.format.names import DATASET_JSON, SHARD_NAME
from .side_checks import side_file_faults

_NUMBERED = re.compile(r"(?P<start>.*[-_])(?P<number>\d+)(?P<end>-of-(?P<count>\d+).*)")
_MOST_SHARDS_SOUGHT = 10**5


def folder_faults(dataset: Dataset) -> Iterator[str]:
    """Yield the faults that are not inside a shard."""
    if not dataset.info:
        yield from _series_faults(dataset)
    elif dataset.whole:
        yield from _strays(dataset)
        yield from side_file_faults(dataset.info)


def _strays(dataset: Dataset) -> Iterator[str]:
    listed = {shard.name for shard in dataset.shards}
    for name in sorted(storage.store(dataset.path).names(dataset.path) - listed):
        if name.startswith(tuple(dataset.splits)) or SHARD_NAME.fullmatch(name):
            yield f"{name} is a stray: {DATASET_JSON} does not list it, but a glob would find it. Move it away."


class _Series(NamedTuple):
    """Files whose paths are `start`, a number and `end`, such as train-00003-of-00008."""

    start: str
    end: str
    digits: int
    length: int  # How many files their names say there are.

    def path(self, number: int) -> str:
        return f"{self.start}{number:0{self.digits}d}{self.end}"

    def __str__(self) -> str:
        return f"{self.start.rpartition('/')[2]}*{self.end}"


def _series_faults(dataset: Dataset) -> Iterator[str]:
    """Another tool's shards say in their names how many there are. One file that is named is checked alone."""
    if len(dataset.shards) == 1 and not dataset.whole:
        return
    numbers: dict[_Series, set[int]] = collections.defaultdict(set)
    for shard in dataset.shards:
        if match := _NUMBERED.fullmatch(shard.path):
            series = _Series(match["start"], match["end"], len(match["number"]), int(match["count"]))
            numbers[series].add(int(match["number"]))

    by_start: dict[str, list[_Series]] = collections.defaultdict(list)
    for series, present in numbers.items():
        by_start[series.start].append(series)
        first = 1 if series.length in present else 0
        for number in range(first, first + min(series.length, _MOST_SHARDS_SOUGHT)):
            path = series.path(number)
            if number not in present and not storage.store(path).stat(path):
                yield f"{path.rpartition('/')[2]} is missing. {WRITE_AGAIN}"
    for alike in by_start.values():
        if len({series.length for series in alike}) > 1:
            names = " and ".join(map(str, alike))
            yield f"{names} are of different runs, and one glob would find both. Move the strays away."
