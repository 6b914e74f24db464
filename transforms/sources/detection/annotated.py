"""What the sources of objects share."""

import abc
import math
import re
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

from ...errors import BadRow, UsageError
from ...options import SourceOptions
from ...targets.annotation import Annotation
from ...targets.cells import as_name
from ...targets.objects import Objects
from ..rows import Row, Slice
from ..stated import as_stated

BROKEN = "broken annotation"

_LARGEST_NUMBER = 1e15
_THOUSANDS = re.compile(r"\s*-?[1-9][0-9]{0,2},[0-9]{3}\s*")


class Annotated(Slice):
    """A source with a row for each image, whose target is the image's objects."""

    can_be_read_again = False  # Gathering objects by image is slow.
    has_objects = True

    def __init__(self, name: str, options: SourceOptions) -> None:
        super().__init__(name)
        self.options = options
        self.class_ids: dict[str, int] = {}
        self.typed = options.object_masks  # Its cells are bytes then.

    @abc.abstractmethod
    def annotated_rows(self) -> Iterator[Row]:
        """Yield a row for each image, and a bad one for each annotation that has no image."""

    def rows(self) -> Iterator[Row]:
        rows = self.annotated_rows()
        if self.options.pattern:
            rows = as_stated(rows, self, self.options)
        first, has_sound_row = None, False
        for row in rows:
            first = first or row
            has_sound_row |= not row.problem
            yield row
        if first and first.problem and not has_sound_row:
            reason, detail = first.problem
            raise UsageError(f"No row of {self.name} can be used. The first is {first.filename} ({reason}): {detail}")

    def tell_of_shapes(self, counts: Counter[str], with_an_area: Container[str]) -> None:
        """Say which kinds of shape have no box. A source that has mostly those is for another task."""
        others = {kind: count for kind, count in counts.items() if kind not in with_an_area}
        found = ", ".join(f"{count:,} of the kind {kind}" for kind, count in others.items())
        if 2 * sum(others.values()) > counts.total():
            self.doubt(
                f"Most annotations of {self.name} are no boxes or outlines ({found}), and those are not read. "
                "Export them as COCO or as a table. For only the pictures, add --layout encoded."
            )
        elif others:
            self.advice.append(f"Annotations that have no area are left out: {found}.")

    def with_objects(self, row: Row, annotation: Annotation) -> Row:
        """Return the row with the annotation as its target."""
        return row._replace(targets={**row.targets, Objects.name: annotation.to_cell(self.options.object_masks)})


def with_fault(row: Row, fault: BadRow, place: str) -> Row:
    """Return the row as a bad one. `place` is the file that has the fault."""
    return row._replace(problem=(fault.reason, f"{place}: {fault.detail}"))


def numbers(cells: Any, what: str, count: int | None = None) -> list[float]:
    """Return the finite numbers in a list of numbers or of their texts, or raise BadRow. `what` names the list."""
    try:
        found = [float(_with_point(cell) if type(cell) is str else cell) for cell in cells]
    except (TypeError, ValueError, OverflowError):
        found = [math.nan]
    is_finite = sum(map(abs, found)) < _LARGEST_NUMBER
    if not is_finite or isinstance(cells, str) or count not in (None, len(found)):
        wanted = {None: "numbers", 1: "a number"}.get(count, f"{count} numbers")
        raise BadRow(BROKEN, f"{what} is {str(cells)[:100]}, and must be {wanted}. Mend it.")
    return found


def _with_point(text: str) -> str:
    """A comma is a decimal point, unless it may as well part thousands."""
    return text if _THOUSANDS.fullmatch(text) else text.replace(",", ".")


def class_name(cell: Any) -> str:
    """Return the name of a class, on one line, as the files that list classes need it."""
    return " ".join(as_name(cell).splitlines())


def declared_side(cell: Any) -> float:
    """Return a declared height or width, or 0 if none is declared."""
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return 0
    (side,) = numbers([cell], "the image's size", 1)
    return max(0, side)


def as_flag(cell: Any) -> int:
    """Return 1 for a cell that says yes, and 0 for any other."""
    return int(str(cell).strip().lower() in ("1", "1.0", "true", "yes"))
