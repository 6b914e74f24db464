"""Which records each of several training workers gets from `load`."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

from ..shards import ShardFile


class Span(NamedTuple):
    """What a worker reads of one shard: from the record `start` on, and up to `stop` if that is not the shard's end."""

    shard: ShardFile
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class Share:
    """The records of one of `workers`. They share out files if those divide evenly, and else take every nth record."""

    all_shards: list[ShardFile]
    workers: int
    worker: int
    even_batch_size: int | None  # If it is given, all get the same number of whole batches. The counts must be known.
    drop_remainder: bool

    @property
    def step(self) -> int:
        """The distance from one of its records to the next, within a span."""
        return 1 if len(self.all_shards) % self.workers == 0 else self.workers

    @property
    def is_levelled(self) -> bool:
        """Whether records are dropped or added at the end, so that it has as many as every other worker."""
        return self.even_batch_size is not None and self.workers > 1

    @functools.cached_property
    def spans(self) -> list[Span]:
        """What it reads, in stored order."""
        if self.step > 1:
            return self._every_nth_record()
        if self.is_levelled:
            return self._equal_stretch()
        return [Span(shard) for shard in self.all_shards[self.worker :: self.workers]]

    @property
    def real_count(self) -> int | None:
        """The number of records in its spans, if that is known."""
        if any(span.shard.records is None for span in self.spans):
            return None
        return sum(len(range(span.shard.records or 0)[span.start : span.stop : self.step]) for span in self.spans)

    @property
    def count(self) -> int | None:
        """The number of records that it gives, once it is levelled."""
        if not self.even_batch_size or not self.is_levelled:
            return self.real_count
        rounded = math.floor if self.drop_remainder else math.ceil
        return rounded(self._total / (self.workers * self.even_batch_size)) * self.even_batch_size

    @property
    def _total(self) -> int:
        return sum(shard.records or 0 for shard in self.all_shards)

    def _every_nth_record(self) -> list[Span]:
        """Each span says where its own first record is, so that the spans may be read in any order."""
        spans, records_before = [], 0
        for shard in self.all_shards:
            spans.append(Span(shard, (self.worker - records_before) % self.workers))
            # Where a count is not known, moving on by one is as fair.
            records_before += 1 if shard.records is None else shard.records
        return spans

    def _equal_stretch(self) -> list[Span]:
        """Whole files would not give equal counts, so the first and the last may be shared with a neighbour."""
        start, stop = (self._total * worker // self.workers for worker in (self.worker, self.worker + 1))
        spans = []
        for shard in self.all_shards:
            count = shard.records or 0
            if max(start, 0) < min(stop, count):
                spans.append(Span(shard, max(start, 0), stop if stop < count else None))
            start, stop = start - count, stop - count
        return spans or [Span(self.all_shards[0], 0, 0)]
