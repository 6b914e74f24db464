"""Keeping a reader to the dataset that it opened, while a commit may put other shards under the same names."""

import contextlib
import functools
import hashlib
import itertools
from collections.abc import Iterator

from ..transforms import storage
from ..transforms.errors import DatasetError, UsageError
from ..transforms.format import framing
from ..transforms.format.dataset_json import find_info
from ..transforms.format.names import DATASET_JSON
from ..transforms.storage.base import Changed, RangeReader, Stat, reading
from .datasets import check_sizes, stats_of
from .shards import ShardFile

_MOST_OPEN_FILES = 32
_BLOCK = 1 << 20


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
    info = find_info(folder, storage.reader(folder))
    return {shard.file: shard.sha256 for shard in info.shards} if info else {}


class OpenFiles:
    """The files that were read last. Threads may share it, and a fork may inherit it. A pickle of it is empty."""

    def __init__(self) -> None:
        self.open = functools.lru_cache(_MOST_OPEN_FILES)(_open_ranges)

    def __reduce__(self) -> tuple[type["OpenFiles"], tuple[()]]:
        return OpenFiles, ()

    def close(self) -> None:
        """Close them all. Reading opens them again."""
        self.open.cache_clear()


def _open_ranges(path: str, stat: Stat) -> RangeReader:
    """Return a function that reads the file, and that raises Changed unless it has `stat`."""
    store = storage.reader(path)

    def in_bucket(start: int, length: int) -> bytes:
        with store.open_at(path, start, length, stat) as file:  # Each answer states the version.
            file.seek(start)
            return file.read(length)

    if storage.is_url(path):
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

    def read(self, start: int, length: int, files: OpenFiles) -> bytes:
        """Return a range of the shard."""
        while True:
            stat = self._stat
            try:
                return files.open(self.shard.path, stat)(start, length)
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
        store = storage.reader(path)
        with reading(path):
            stat = store.stat(path)
            if stat == self._stat:
                return self._stat
            if not (stat and self._has_listed_checksum(stat) and store.stat(path) == stat):
                raise DatasetError(self._explain_change())
        self._stat = stat
        return stat

    @contextlib.contextmanager
    def explaining_faults(self) -> Iterator[None]:
        """Blame a fault on the change, if the shard has been changed."""
        try:
            yield
        except (UsageError, OSError):
            self.check()
            raise

    def _has_listed_checksum(self, stat: Stat) -> bool:
        shard = self.shard
        if not shard.sha256 or stat.size != shard.size:
            return False
        digest = hashlib.sha256()
        with contextlib.suppress(FileNotFoundError, Changed), storage.reader(shard.path).open(shard.path) as file:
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
