"""Rows on their way to their parts. They cross the shuffle in packs, so that the runner moves a few large values."""

import collections
import marshal
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..manifest.loader import PlacedRow
from ..manifest.numbered import NumberedSlice
from ..manifest.plan import Plan
from ..sample import Part
from ..sources.rows import Row
from ..sources.spool import Spool

_ROWS_HELD = 50_000


def pack_by_part(numbered: NumberedSlice, plan: Plan, spool_folder: str) -> Iterator[tuple[str, bytes]]:
    """Read a slice of the source, and yield packs of its rows under the names of their parts."""
    packer = _Packer(numbered, plan, Spool(spool_folder))
    for number, split, row, cells in numbered.checked_rows():
        packer.add(number, split, row, cells)
        if number % _ROWS_HELD == 0:
            yield from packer.flush()
    yield from packer.flush()


def unpack(part: Part, packs: Iterable[bytes]) -> list[PlacedRow]:
    """Return the rows of one part, in their order."""
    entries = sorted(entry for pack in packs for entry in marshal.loads(pack))
    return [PlacedRow(Row._make(row), number, part, position, cells) for position, number, row, cells in entries]


class _Packer:
    def __init__(self, numbered: NumberedSlice, plan: Plan, spool: Spool) -> None:
        self._numbered, self._plan, self._spool = numbered, plan, spool
        self._placed = collections.Counter(numbered.rows_before)  # The rows so far, by split.
        self._held: dict[str | None, list[tuple[int, tuple[Any, ...], int]]] = collections.defaultdict(list)

    def add(self, number: int, split: str | None, row: Row, cells: int) -> None:
        if self._numbered.slice.typed:  # Only then can a cell hold bytes.
            row = self._spool.lighten(row)
        self._held[split].append((number, tuple(row), cells))

    def flush(self) -> list[tuple[str, bytes]]:
        self._spool.flush()
        by_part = collections.defaultdict(list)
        for split, rows in self._held.items():
            for (part, position), held in zip(self._places(split, len(rows)), rows, strict=True):
                by_part[part].append((position, *held))
        self._held.clear()
        return [(part, marshal.dumps(entries)) for part, entries in sorted(by_part.items())]

    def _places(self, split: str | None, count: int) -> list[tuple[str, int]]:
        """Place the next `count` rows of `split`. Bad rows without a split count from the end of the first."""
        indices = self._placed[split] + np.arange(count)
        self._placed[split] += count
        home = split or min(self._plan.splits)
        if home not in self._plan.splits or self._placed[split] > self._plan.splits[home].rows:
            raise self._numbered.has_changed()
        if split is None:
            indices = self._plan.splits[home].rows - 1 - indices
        return self._plan.place(home, indices)
