"""Reading every slice of a source into a piece. Workers share a large source out among them, in sections.

The sections depend on the source alone, and never on the number of workers.
"""

import dataclasses
import marshal
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .. import storage
from ..errors import ConversionError
from ..sources.rows import Slice
from ..targets.cells import Notation
from .piece import ChunkFolder, Piece

# These are costs, as `Slice.cost` gives them.
LARGE_SOURCE = 500_000  # A smaller one is one section.
SMALLEST_SECTION = 100_000

_MOST_SECTIONS = 1000  # Roughly. A job's graph grows with the sections, so they must not grow with the rows.


class Section(NamedTuple):
    """Consecutive slices that one worker reads: some whole ones, or one that was cut from a file."""

    number: int
    slices: list[Slice]
    folder: ChunkFolder
    needs_splits: bool

    @property
    def cost(self) -> int:
        """The cost of reading it."""
        return sum(slice.cost() for slice in self.slices)

    def read(self) -> list[Piece]:
        """Read its slices in this process."""
        return [Piece.read(slice, self.folder, self.needs_splits) for slice in self.slices]

    def try_reading(self) -> list[Piece] | None:
        """Do as `read` does, but return None if that fails for any reason but the storage.

        It may start or end at a wrong cut, or hold a fault that is not the source's first.
        """
        try:
            return self.read()
        except OSError:
            raise
        except Exception:
            return None

    def read_for_launcher(self) -> None:
        """Do that on a worker. No runner hands results back, so a file does."""
        self.folder.room = 0
        pieces = self.try_reading() or ()
        report = [(dataclasses.astuple(each.notation), each.stored, each.rows, each.lacks_bytes) for each in pieces]
        storage.store(self._report).write(self._report, marshal.dumps(report))

    def read_by_worker(self) -> list[Piece] | None:
        """Return what `try_reading` gave on a worker."""
        try:
            report = marshal.loads(storage.store(self._report).read(self._report))
        except FileNotFoundError:
            raise ConversionError(f"{self._report} is missing. Can the workers see that folder?") from None
        key = self.folder.key
        pieces = [
            Piece(Notation(*notation), stored, rows, lacks_bytes, slice, needs_splits=self.needs_splits, key=key)
            for slice, (notation, stored, rows, lacks_bytes) in zip(self.slices, report, strict=False)
        ]
        return pieces or None

    @property
    def _report(self) -> str:
        return f"{self.folder.path}/section-{self.number}"


# It has workers call `read_for_launcher` on each section, or returns False if there are none that would be quicker.
OnWorkers = Callable[[list[Section]], bool]


def in_sections(slices: list[Slice]) -> list[list[Slice]]:
    """Cut the large slices of a large source, and gather its small ones."""
    total = sum(slice.cost() for slice in slices)
    if total < LARGE_SOURCE:
        return [slices]
    wanted = max(SMALLEST_SECTION, total // _MOST_SECTIONS)

    sections: list[list[Slice]] = []
    room = 0
    for slice in (cut for whole in slices for cut in whole.cut(wanted)):
        if room <= 0 or slice.is_cut:
            sections.append([])
            room = 0 if slice.is_cut else wanted
        sections[-1].append(slice)
        room -= slice.cost()
    return sections


def read_sections(sections: list[Section], on_workers: OnWorkers | None) -> Iterator[list[Piece]]:
    """Yield the pieces of each section in turn. The first comes before any worker starts, with most faults.

    A section that fails is read again here, so that every refusal is that of the source's first fault. A cut is only a
    guess, but the first starts at a row, and one that starts at a row and ends inside quotes fails. So each cut is
    proved in turn, and from the first that is not, the rest of its file is read in one go.
    """
    are_on_workers, finished_file = False, None
    for section in sections:
        first = section.slices[0]
        if first.is_cut and first.name == finished_file:
            continue
        if section.number == 1 and on_workers:
            are_on_workers = on_workers(sections[1:])
        if are_on_workers:
            pieces = section.read_by_worker()
        elif first.is_cut:
            pieces = section.try_reading()
        else:
            pieces = None
        if not pieces and first.is_cut:
            section, finished_file = section._replace(slices=[first.with_the_rest()]), first.name
        yield pieces or section.read()
