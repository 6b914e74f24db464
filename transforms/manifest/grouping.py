"""Rows into pieces, and pieces into samples."""

import collections
import hashlib
import marshal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from .. import storage
from ..errors import ConversionError
from ..sample import Piece, Sample
from ..shard.plan import Plan
from .recipe import Recipe
from .rows import Row, fingerprint
from .spool import Spool
from .survey import Span

T = TypeVar("T")

_BATCH_ROWS = 50_000
_READS_AHEAD = 32
_BYTES_AHEAD = 1 << 27

Placed = tuple[int, int, Row]  # A row's position in its piece, its number in the source, and the row.


def batches_by_piece(span: Span, plan: Plan, spool_folder: str) -> Iterator[tuple[str, bytes]]:
    """A chunk's rows under the names of their pieces. They are packed, so the runner moves a few large values."""
    spool, digest = Spool(spool_folder), hashlib.sha256()
    first = min(plan.splits)
    done = collections.Counter(span.rows_before)
    waiting: dict[str | None, list[tuple[int, tuple[Any, ...]]]] = collections.defaultdict(list)

    def flush() -> Iterator[tuple[str, bytes]]:
        spool.flush()
        groups: dict[str, list[Any]] = collections.defaultdict(list)
        for split, rows in waiting.items():
            indices = done[split] + np.arange(len(rows))
            done[split] += len(rows)
            if (split or first) not in plan.splits or done[split] > plan.splits[split or first].rows:
                raise _changed(span)
            if split is None:  # These count from the end of the first split.
                indices = plan.splits[first].rows - 1 - indices
            for (piece, position), (number, row) in zip(plan.place(split or first, indices), rows, strict=True):
                groups[piece].append((position, number, row))
        waiting.clear()
        return ((piece, marshal.dumps(rows)) for piece, rows in sorted(groups.items()))

    for number, split, row in span.rows():
        digest.update(fingerprint(row, span.chunk.typed))
        waiting[split].append((number, tuple(spool.lighten(row) if span.chunk.typed else row)))
        if number % _BATCH_ROWS == 0:
            yield from flush()
    if digest.hexdigest() != span.digest:
        raise _changed(span)
    yield from flush()


def _changed(span: Span) -> ConversionError:
    return ConversionError(f"{span.chunk.name} changed during the run. Run it again with --overwrite.")


def unpack(batches: Iterable[bytes]) -> list[Placed]:
    rows = sorted((entry for batch in batches for entry in marshal.loads(batch)), key=lambda entry: entry[0])
    return [(position, number, Row(*row)) for position, number, row in rows]


def stamps(rows: list[Placed], piece: Piece, recipe: Recipe) -> Iterator[str]:
    return _overlapped(lambda placed: recipe.stamp(placed[2], piece.split), rows, lambda _: 0)


def samples(rows: list[Placed], piece: Piece, recipe: Recipe) -> Iterator[Sample]:
    def read(placed: Placed) -> Sample:
        position, number, row = placed
        return recipe.sample(row, number, piece, position)

    return _overlapped(read, rows, lambda sample: len(sample.content) if isinstance(sample.content, bytes) else 0)


def _is_remote(row: Row) -> bool:
    path = row.image[2] if isinstance(row.image, tuple) else row.image or ""
    return storage.is_url(row.root) or storage.is_url(path)


def _overlapped(read: Callable[[Placed], T], rows: list[Placed], size: Callable[[T], int]) -> Iterator[T]:
    """Results in order. Reads from an object store run ahead on threads, as far as their sizes allow."""
    if not any(_is_remote(row) for _, _, row in rows[:8]):
        yield from map(read, rows)
        return
    pending: collections.deque[Future[T]] = collections.deque()
    ahead = _READS_AHEAD
    with ThreadPoolExecutor(_READS_AHEAD) as threads:
        for placed in rows:
            pending.append(threads.submit(read, placed))
            while len(pending) > ahead:
                result = pending.popleft().result()
                ahead = max(2, min(ahead, _BYTES_AHEAD // (size(result) + 1)))
                yield result
        while pending:
            yield pending.popleft().result()
