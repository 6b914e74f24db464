"""Reading the files of many rows in order, with many requests under way where they lie in a bucket or on the web."""

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ..sample import Sample
from ..sources.rows import Row
from ..storage import Stores
from ..storage.threads import thread_map
from ..targets.cells import Blob
from .loader import PlacedRow, RowLoader

Result = TypeVar("Result")

_READS_AHEAD = 32
_BYTES_AHEAD = 1 << 27
_ROWS_LOOKED_AT = 8


def read_ahead(
    read: Callable[[PlacedRow], Result], rows: list[PlacedRow], stores: Stores, may_stop: bool = False
) -> Iterator[Result]:
    """Yield what `read` gives for each row. The larger the files turn out to be, the fewer are read ahead.

    For a caller that `may_stop` early, at most half as many are read ahead as it has taken.
    """
    if not any(_is_remote(placed.row, stores) for placed in rows[:_ROWS_LOOKED_AT]):
        yield from map(read, rows)
        return
    taken = largest = 0

    def lead() -> int:
        most = max(2, min(_READS_AHEAD, _BYTES_AHEAD // (largest + 1)))
        return min(most, taken // 2) if may_stop else most

    for result in thread_map(read, rows, _READS_AHEAD, lead):
        taken, largest = taken + 1, max(largest, _size(result))
        yield result


class DownloadQueue:
    """Rows that wait to be loaded. The downloads of the first few thousand are under way."""

    def __init__(self, loader: RowLoader) -> None:
        self._loader = loader
        self._begun = collections.deque[PlacedRow]()
        self._later = collections.deque[PlacedRow]()

    def add(self, rows: Iterable[PlacedRow]) -> None:
        """Put rows at the end."""
        self._later.extend(rows)
        self._begin_more()

    def load(self, count: int) -> Iterator[Sample]:
        """Yield the samples of the first `count` rows."""
        for _ in range(count):
            self._begin_more()
            yield self._loader.load(self._begun.popleft())

    def _begin_more(self) -> None:
        while self._later and len(self._begun) < self._loader.stores.web.lead:
            self._begun.append(self._loader.begin(self._later.popleft()))


def _is_remote(row: Row, stores: Stores) -> bool:
    path = Blob(*row.image).path if isinstance(row.image, tuple) else row.image
    return stores.is_remote(row.root) or (isinstance(path, str) and stores.is_remote(path))


def _size(result: object) -> int:
    if isinstance(result, Sample) and isinstance(result.content, bytes):
        return len(result.content)
    return 0
