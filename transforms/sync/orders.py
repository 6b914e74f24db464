"""What the launcher tells workers about each row of an update, and those rows on their way to their parts."""

import collections
import itertools
import marshal
import operator
from collections.abc import Iterable, Iterator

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


class OrderedRows:
    """The rows of one part with their orders, in columns. Most are copied, and never become a `PlacedRow`."""

    def __init__(self, part: Part, packs: Iterable[bytes]) -> None:
        entries = sorted(itertools.chain.from_iterable(map(marshal.loads, packs)), key=operator.itemgetter(0))
        self.part = part
        # An origin is what is done with the row, and the part and the position that it has in the old dataset.
        _, self.numbers, self._rows, self.cells, self._source_ids, self.origins = map(list, zip(*entries, strict=True))
        fields = dict(zip(Row._fields, zip(*self._rows, strict=True), strict=True))
        self.filenames, self.roots = list(fields["filename"]), list(fields["root"])

    def placed(self, position: int) -> PlacedRow:
        """Return the row at `position`."""
        row, source_id = Row._make(self._rows[position]), self._source_ids[position]
        if source_id == NO_ID:
            source_id = None
        return PlacedRow(row, self.numbers[position], self.part, position, self.cells[position], source_id)
