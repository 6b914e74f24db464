"""Reading the files of many rows in order, with several requests under way where they lie in an object store."""

import collections
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from .. import storage
from ..sample import Sample
from ..sources.rows import Row
from ..targets.cells import Blob
from .loader import PlacedRow

Result = TypeVar("Result")

_READS_AHEAD = 32
_BYTES_AHEAD = 1 << 27
_ROWS_LOOKED_AT = 8


def read_ahead(read: Callable[[PlacedRow], Result], rows: list[PlacedRow], may_stop: bool = False) -> Iterator[Result]:
    """Yield what `read` gives for each row. The larger the files turn out to be, the fewer are read ahead.

    For a caller that `may_stop` early, at most half as many are read ahead as it has taken.
    """
    if not any(_is_remote(placed.row) for placed in rows[:_ROWS_LOOKED_AT]):
        yield from map(read, rows)
        return
    pending: collections.deque[Future[Result]] = collections.deque()
    most_pending, taken = _READS_AHEAD, 0
    with ThreadPoolExecutor(_READS_AHEAD) as threads:
        for placed in rows:
            pending.append(threads.submit(read, placed))
            while len(pending) > min(most_pending, taken // 2 if may_stop else most_pending):
                taken += 1
                result = pending.popleft().result()
                room = _BYTES_AHEAD // (_size(result) + 1)
                most_pending = max(2, min(most_pending, room))
                yield result
        while pending:
            yield pending.popleft().result()


def _is_remote(row: Row) -> bool:
    path = Blob(*row.image).path if isinstance(row.image, tuple) else row.image
    return storage.is_url(row.root) or (isinstance(path, str) and storage.is_url(path))


def _size(result: object) -> int:
    if isinstance(result, Sample) and isinstance(result.content, bytes):
        return len(result.content)
    return 0
