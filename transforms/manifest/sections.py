"""Sharing a source's slices out into sections, each of which one worker scans.

The sections depend on the source alone, and never on the number of workers.
"""

from dataclasses import dataclass, replace

from ..sources.rows import Slice

# These are costs, as `Slice.cost` gives them.
LARGE_SOURCE = 500_000  # A smaller one is one section.
SMALLEST_SECTION = 100_000

_MOST_SECTIONS = 1000  # Roughly. The launcher's work and memory grow with the sections, so they must not with the rows.


@dataclass(frozen=True)
class Section:
    """Consecutive slices of a source: some whole ones, or one piece of a file."""

    number: int  # From 0. It seeds the draw of trial rows.
    slices: list[Slice]
    first: int | None = None  # The number of its first row, if the slices before it know their lengths.
    choices: list[bytes] | None = None  # Those of a selection, for each slice.
    compares_paths: bool = True  # False if it probably lies past the rows whose paths are compared.

    @property
    def cost(self) -> int:
        """The cost of scanning it."""
        return sum(slice.cost() for slice in self.slices)

    def with_choices(self) -> list[tuple[Slice, bytes]]:
        """List each slice with the choices for its rows, which are empty without a selection."""
        return list(zip(self.slices, self.choices or [b""] * len(self.slices), strict=True))


def in_sections(slices: list[Slice]) -> list[Section]:
    """Cut the large slices of a large source, and gather its small ones."""
    total = sum(slice.cost() for slice in slices)
    if total < LARGE_SOURCE:
        return [Section(0, slices)]
    wanted = max(SMALLEST_SECTION, total // _MOST_SECTIONS)

    sections: list[Section] = []
    first: int | None = 1
    room = 0
    for slice in (piece for whole in slices for piece in whole.cut(wanted)):
        if room <= 0 or slice.piece is not None:
            sections.append(Section(len(sections), [], first))
            room = wanted if slice.piece is None else 0
        sections[-1].slices.append(slice)
        room -= slice.cost()
        rows = slice.row_count()
        first = None if first is None or rows is None else first + rows
    return sections


def with_sound_end(sections: list[Section], number: int) -> tuple[Section, int]:
    """Return a section that starts at a row, joined with as many after it as it needs to end at one, and their count.

    The first section starts at a row. So by this check, every cut is proved in turn or undone.
    """
    section, count = sections[number], 1
    while section.slices and not section.slices[-1].ends_between_rows():
        following = sections[number + count : number + 2 * count]  # Doubling keeps the work linear.
        for later in following:
            if not later.slices[0].piece:
                break
            section = replace(section, slices=[section.slices[0].up_to(later.slices[0])])
            count += 1
    return section, count
