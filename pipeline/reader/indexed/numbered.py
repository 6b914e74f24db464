"""The records of some shards, by their numbers."""

import bisect
import contextlib
import functools
import itertools
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from ...transforms import storage
from ...transforms.errors import DatasetError, UsageError
from ...transforms.format import framing
from ...transforms.format.index import read_index
from ...transforms.format.names import index_name
from ...transforms.storage.base import reading
from ...transforms.storage.buckets.client import REQUESTS_AT_ONCE
from ...transforms.storage.threads import started_early, thread_pool
from ..shards import ShardFile
from ..versions import ShardReader, check_count, open_ranges

_MOST_OPEN_FILES = 32
_RUN_BYTES = 1 << 20  # Records that follow one another are read together, up to this much.


class _Run(NamedTuple):
    """Records that follow one another in one shard."""

    shard: int
    first: int  # The number of the first, in that shard.
    bounds: list[int]  # Where each starts, and where the last ends.


class NumberedRecords:
    """Records are numbered through all the shards. Threads may share it, and a fork may inherit it.

    It holds 8 bytes for each record. A pickle leaves those out, and they are found again on first use.
    """

    _bounds: list[np.ndarray]  # For each shard, where each record starts, and then the shard's size.

    def __init__(self, shards: list[ShardFile]) -> None:
        self._readers = [ShardReader(shard) for shard in shards]
        self._start_in_this_process()
        self._bounds = self._find_bounds()
        self._firsts = [0, *itertools.accumulate(len(bounds) - 1 for bounds in self._bounds)]

    def _start_in_this_process(self) -> None:
        self._open = functools.lru_cache(_MOST_OPEN_FILES)(open_ranges)
        self._bounds = []
        self._finding_bounds = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {"_readers": self._readers, "_firsts": self._firsts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_in_this_process()

    def __len__(self) -> int:
        return self._firsts[-1]

    @functools.cached_property
    def is_remote(self) -> bool:
        """Whether any shard is in a bucket."""
        return any(storage.is_remote(reader.shard.path) for reader in self._readers)

    def close(self) -> None:
        """Close the files that are open. Reading opens them again."""
        self._open.cache_clear()

    def check(self) -> None:
        """Raise DatasetError if any shard has been replaced since it was opened."""
        storage.for_each(ShardReader.check, self._readers, self.is_remote)

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """Do as `check` does at the end of a block that has looked at the shards, however it ends."""
        try:
            yield
        finally:
            self.check()

    def fault(self, number: int, cause: object) -> DatasetError:
        """Return the error for the record `number`, which names its shard and its place there."""
        shard = bisect.bisect_right(self._firsts, number) - 1
        path = self._readers[shard].shard.path
        return DatasetError(framing.Damage(str(cause)).explain(path, number - self._firsts[shard]))

    def read(self, numbers: Iterable[int], fetchers: Executor | None = None) -> Iterator[bytes]:
        """Return the records `numbers`. With `fetchers`, all are asked for now, and otherwise each when it is due."""
        runs = self._runs(numbers)
        return itertools.chain.from_iterable(
            fetchers.map(self._read_run, runs) if fetchers else map(self._read_run, runs)
        )

    def stream(self, numbers: Iterable[int]) -> Iterator[bytes]:
        """Yield the records `numbers`, however many they are. Those in a bucket are asked for a little early."""
        with self.fetchers() as fetchers:
            if not fetchers:
                yield from self.read(numbers)
                return
            requests = (fetchers.submit(self._read_run, run) for run in self._runs(numbers))
            for request in started_early(requests, REQUESTS_AT_ONCE):
                yield from request.result()

    def fetchers(self) -> contextlib.AbstractContextManager[Executor | None]:
        """Give the threads that wait for a bucket. A disk needs none."""
        return thread_pool(REQUESTS_AT_ONCE) if self.is_remote else contextlib.nullcontext()

    def _runs(self, numbers: Iterable[int]) -> Iterator[_Run]:
        all_bounds = self._bounds or self._find_bounds_again()
        run = None
        for number in numbers:
            shard = bisect.bisect_right(self._firsts, number) - 1
            place = number - self._firsts[shard]
            start, end = all_bounds[shard][place : place + 2].tolist()
            if run and run.shard == shard and run.bounds[-1] == start and end - run.bounds[0] <= _RUN_BYTES:
                run.bounds.append(end)
                continue
            if run:
                yield run
            run = _Run(shard, place, [start, end])
        if run:
            yield run

    def _read_run(self, run: _Run) -> Iterator[bytes]:
        """Read the run's bytes now. Each record is checked when it is due, so that damage spoils none before it."""
        start = run.bounds[0]
        try:
            block = self._readers[run.shard].read(start, run.bounds[-1] - start, self._open)
        except OSError as error:
            cause = f"it cannot be read ({error.strerror or error})"
            raise self.fault(self._firsts[run.shard] + run.first, cause) from error
        return self._checked(run, block)

    def _checked(self, run: _Run, block: bytes) -> Iterator[bytes]:
        block_start = run.bounds[0]
        for place, (start, end) in enumerate(itertools.pairwise(run.bounds), run.first):
            record = framing.record_between(block, start - block_start, end - block_start)
            if isinstance(record, framing.Damage):
                raise self.fault(self._firsts[run.shard] + place, record.cause)
            yield record

    def _find_bounds(self) -> list[np.ndarray]:
        with reading("the dataset"):
            return storage.for_each(_bounds_of, self._readers, self.is_remote)

    def _find_bounds_again(self) -> list[np.ndarray]:
        with self._finding_bounds:
            if not self._bounds:
                self._bounds = self._find_bounds()
        return self._bounds


def check_not_compressed(shards: list[ShardFile]) -> None:
    """Raise UsageError for a compressed shard, with the way to get a plain one."""
    for shard in shards:
        if shard.compression == "none":
            continue
        if shard.sha256:
            way_out = "Run the convert command again with --compression none --overwrite"
        else:
            program = "gzip -dc" if shard.compression == "gzip" else "pigz -dzc"
            way_out = f"Unpack each file, as with {program} < {shard.name} > plain.tfrecord"
        raise UsageError(
            f"{shard.path} is compressed with {shard.compression}, so its records can be read only in order. "
            f"{way_out}, or read it with imgshard.load."
        )


def _bounds_of(reader: ShardReader) -> np.ndarray:
    """Return where each record starts, and then the shard's size: from its index, or else from its headers."""
    shard = reader.shard
    bounds = _listed_bounds(shard) if shard.sha256 else None
    if bounds is not None:
        return bounds
    try:
        bounds = framing.find_records(shard.path, shard.size)
    finally:
        reader.check()  # If the shard has been changed, that is to blame for any fault.
    check_count(shard, len(bounds) - 1)
    return bounds


def _listed_bounds(shard: ShardFile) -> np.ndarray | None:
    path = f"{shard.folder}/{index_name(shard.listed_name)}"
    try:
        index = storage.store(path).read(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):  # A bucket may deny what it does not have.
        return None
    return read_index(index, shard.records or 0, shard.size)
