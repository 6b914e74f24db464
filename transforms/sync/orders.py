"""What the launcher tells workers about each row of an update, and those rows on their way to their parts."""

import collections
import itertools
import marshal
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..manifest.loader import PlacedRow
from ..manifest.numbered import NumberedSlice
from ..out.job import Job
from ..sample import Part
from ..sources.rows import Row
from ..sources.spool import Spool
from .plan import ORDER, UpdatePlan
from .rows import NO_ID

_ROWS_HELD = 50_000
_ORDERS_AT_ONCE = 10_000


class Origin(NamedTuple):
    """What is done with a row, and where the old dataset has it."""

    action: int
    old_part: int
    old_position: int


def orders_file(job: Job) -> str:
    """Return the name of the file that has an `ORDER` for each row of the source."""
    return f"{job.work}/orders"


def pack_as_ordered(numbered: NumberedSlice, job: Job, spool_folder: str) -> Iterator[tuple[str, bytes]]:
    """Read a slice of the source, and yield packs of the rows of those parts that are to be written."""
    plan, spool, typed = job.plan, Spool(spool_folder), numbered.slice.typed
    assert isinstance(plan, UpdatePlan)
    if not plan.rows_to_write:
        return
    orders = _orders_from(sum(numbered.rows_before.values()), job)
    ordered = zip(numbered.checked_rows(), orders, strict=False)
    to_write = ((checked, order) for checked, order in ordered if order[0] not in plan.kept)
    while True:
        by_part = collections.defaultdict(list)
        for (number, _, row, cells), (part, position, *origin, source_id) in itertools.islice(to_write, _ROWS_HELD):
            packed_row = tuple(spool.lighten(row) if typed else row)
            by_part[part].append((position, number, packed_row, cells, source_id, origin))
        if not by_part:
            return
        spool.flush()
        yield from ((plan.parts[part].name, marshal.dumps(entries)) for part, entries in sorted(by_part.items()))


def _orders_from(first: int, job: Job) -> Iterator[tuple[int, ...]]:
    """Yield the orders from the `first` on. A source that has grown gets spare ones, until that is noticed."""
    with job.out.store.open(job.out.path(orders_file(job))) as file:
        file.seek(first * ORDER.itemsize)
        while block := file.read(_ORDERS_AT_ONCE * ORDER.itemsize):
            yield from np.frombuffer(block, ORDER).tolist()
    yield from itertools.repeat(np.zeros((), ORDER).tolist())


def unpack_ordered(part: Part, packs: Iterable[bytes]) -> tuple[list[PlacedRow], list[Origin]]:
    """Return the rows of one part in their order, and the origin of each."""
    rows, origins = [], []
    for position, number, row, cells, source_id, origin in sorted(
        each for pack in packs for each in marshal.loads(pack)
    ):
        rows.append(PlacedRow(Row._make(row), number, part, position, cells, None if source_id == NO_ID else source_id))
        origins.append(Origin._make(origin))
    return rows, origins
