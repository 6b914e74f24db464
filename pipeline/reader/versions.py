"""Holding shards to what their dataset lists, also while a commit may put others under the same names."""

import contextlib
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator

from ..transforms import storage
from ..transforms.errors import DatasetError
from ..transforms.format import framing
from ..transforms.format.dataset_json import find_info
from ..transforms.format.names import DATASET_JSON, TFDS_INFO
from ..transforms.storage.base import Changed, RangeReader, Stat, reading
from .shards import ShardFile, on_threads

REBUILD = "Run the same convert command to rebuild it."
WRITE_AGAIN = "Copy or write it again."
MISSING = "is missing"

_BLOCK = 1 << 20


def stats_of(shards: list[ShardFile]) -> list[Stat | None]:
    """Return the stat of each shard, or None for one that is missing."""
    with reading("the dataset"):
        return on_threads(lambda path: storage.store(path).stat(path), [shard.path for shard in shards])


def size_faults(shards: list[ShardFile], stats: list[Stat | None] | None = None) -> dict[str, str]:
    """Say, by path, which shards have the wrong size. TensorFlow reads one that is cut between records silently."""
    faults = {}
    for shard, stat in zip(shards, stats or stats_of(shards), strict=True):
        if not stat:
            faults[shard.path] = MISSING
        elif stat.size != shard.size:
            faults[shard.path] = f"has {stat.size:,} bytes, but {DATASET_JSON} lists {shard.size:,}"
    return faults


def check_sizes(shards: list[ShardFile], stats: list[Stat | None] | None = None) -> None:
    """Raise DatasetError for the first shard that is missing or has the wrong size."""
    for path, fault in size_faults(shards, stats).items():
        raise DatasetError(f"{path} {fault}. {REBUILD}")


def check_count(shard: ShardFile, count: int) -> None:
    """Raise DatasetError if a shard that has `count` records is listed with another number."""
    if shard.records in (None, count):
        return
    lister, way_out = (DATASET_JSON, REBUILD) if shard.sha256 else (TFDS_INFO, WRITE_AGAIN)
    raise DatasetError(f"{shard.path} has {count:,} records, but {lister} lists {shard.records:,}. {way_out}")


def with_versions(shards: list[ShardFile]) -> list[ShardFile]:
    """Return `shards` with the stats that they have now. Raises DatasetError for one that is not as it is listed."""
    stats = stats_of(shards)
    # A commit withdraws dataset.json before it touches a shard. So if that still stands, the stats are of its shards.
    checksums = functools.cache(_listed_checksums)
    for shard in shards:
        if shard.sha256 and shard.sha256 != checksums(shard.folder).get(shard.listed_name):
            raise DatasetError(replaced(shard.folder))
    check_sizes(shards, stats)
    return [shard._replace(stat=stat) for shard, stat in zip(shards, stats, strict=True)]


def replaced(path: str) -> str:
    """Return the message for a reader whose dataset is no longer the one at `path`."""
    return (
        f"{path} has been replaced or updated since it was opened, so its records and classes may be others now. "
        "Open it again. To train while it is updated, train on a copy."
    )


def _listed_checksums(folder: str) -> dict[str, str]:
    info = find_info(folder, storage.store(folder))
    return {shard.file: shard.sha256 for shard in info.shards} if info else {}


def open_ranges(path: str, stat: Stat) -> RangeReader:
    """Return a function that reads the file, and that raises Changed unless it has `stat`."""
    store = storage.store(path)

    def in_bucket(start: int, length: int) -> bytes:
        with store.open_at(path, start, length, stat) as file:  # Each answer states the version.
            file.seek(start)
            return file.read(length)

    if storage.is_remote(path):
        return in_bucket
    read_range = store.open_ranges(path)

    def on_disk(start: int, length: int) -> bytes:
        block = read_range(start, length)
        if store.stat(path) != stat:
            raise Changed(path)
        return block

    on_disk(0, 0)  # Another file must not be kept open under this one's stat.
    return on_disk


class ShardReader:
    """It gives the bytes that a shard had on opening, or raises DatasetError.

    While the shard's stat stays, that costs nothing. Once it differs, as after a touch or a copy, its checksum decides.
    """

    def __init__(self, shard: ShardFile) -> None:
        assert shard.stat
        self.shard = shard
        self._stat = shard.stat  # The last that is known to go with those bytes.

    def read(self, start: int, length: int, opener: Callable[[str, Stat], RangeReader]) -> bytes:
        """Return a range of the shard. `opener` is `open_ranges`, with some cache."""
        while True:
            stat = self._stat
            try:
                return opener(self.shard.path, stat)(start, length)
            except OSError:
                if self.check() == stat:
                    raise

    def records(self) -> Iterator[bytes]:
        """Yield the shard's records in order."""
        done = 0
        while True:
            stat = self._stat
            try:
                records = framing.records(self.shard.path, self.shard.compression)
                first = list(itertools.islice(records, done, done + 1))
                if self.check() != stat:  # The file is open by now, and will not turn into another unnoticed.
                    continue
                for record in itertools.chain(first, records):
                    yield record
                    done += 1
                return
            except DatasetError:
                if self.check() == stat:
                    raise

    def check(self) -> Stat:
        """Return the shard's present stat. Raises DatasetError unless it still has the bytes that it had on opening."""
        path = self.shard.path
        store = storage.store(path)
        with reading(path):
            stat = store.stat(path)
            if stat == self._stat:
                return self._stat
            if not (stat and self._has_listed_checksum(stat) and store.stat(path) == stat):
                raise DatasetError(self._explain_change())
        self._stat = stat
        return stat

    def _has_listed_checksum(self, stat: Stat) -> bool:
        shard = self.shard
        if not shard.sha256 or stat.size != shard.size:
            return False
        digest = hashlib.sha256()
        with contextlib.suppress(FileNotFoundError, Changed), storage.store(shard.path).open(shard.path) as file:
            while block := file.read(_BLOCK):
                digest.update(block)
        return digest.hexdigest() == shard.sha256

    def _explain_change(self) -> str:
        shard = self.shard
        if not shard.sha256:
            return replaced(shard.path)
        if _listed_checksums(shard.folder).get(shard.listed_name) != shard.sha256:
            return replaced(shard.folder)
        return (
            f"{shard.path} has been replaced or damaged since it was opened, and is not as {DATASET_JSON} lists it. "
            "Run imgshard verify to see every fault."
        )
