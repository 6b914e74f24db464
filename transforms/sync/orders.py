"""What the launcher tells workers about each row of an update, and those rows on their way to their parts."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..manifest.identity import NO_ID
from ..manifest.loader import PlacedRow
from ..out.job import Job
from ..sample import Part
from ..sources.rows import Row
from ..write.grouping import Packer, PieceToPack, entries_in
from .plan import ORDER, UpdatePlan


def orders_file(job: Job) -> str:
    """Return the name of the file that has an `ORDER` for each row of the source."""
    return f"{job.work}/orders"


def pack_as_ordered(work: PieceToPack, job: Job, spool_folder: str) -> Iterator[tuple[str, bytes]]:
    """Yield packs of a piece's rows, for those parts that are to be written."""
    plan, packer = job.plan, Packer(work.piece, spool_folder)
    assert isinstance(plan, UpdatePlan)
    if not plan.rows_to_write:
        return
    part_names = np.array([part.name for part in plan.parts], object)
    with job.out.store.open(job.out.path(orders_file(job))) as file:
        file.seek(sum(work.rows_before.values()) * ORDER.itemsize)
        for chunk, _ in work.kept_chunks():
            orders = np.frombuffer(file.read(len(chunk) * ORDER.itemsize), ORDER)
            rows = np.flatnonzero(~np.isin(orders["part"], list(plan.kept)))
            orders = orders[rows]
            places = part_names[orders["part"]].tolist(), orders["position"].tolist()
            origins = orders[["action", "old_part", "old_position"]].tolist()
            yield from packer.packs(chunk.take(rows), *places, orders["source_id"].tolist(), origins)


class OrderedRows:
    """The rows of one part with their orders, in columns. Most are copied, and never become a `PlacedRow`."""

    def __init__(self, part: Part, packs: Iterable[bytes]) -> None:
        entries = entries_in(packs)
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
