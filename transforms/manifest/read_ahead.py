"""Reading the files of many rows in order, with several requests under way where they lie in an object store."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from ..sample import Sample
from ..sources.rows import Row
from ..storage import Stores
from ..storage.threads import thread_map
from ..targets.cells import Blob
from .loader import PlacedRow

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


def _is_remote(row: Row, stores: Stores) -> bool:
    path = Blob(*row.image).path if isinstance(row.image, tuple) else row.image
    return stores.is_remote(row.root) or (isinstance(path, str) and stores.is_remote(path))


def _size(result: object) -> int:
    if isinstance(result, Sample) and isinstance(result.content, bytes):
        return len(result.content)
    return 0
