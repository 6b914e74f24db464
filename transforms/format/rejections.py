"""rejected.csv: the rows that gave no record, each with its reason."""

import csv
import io
from collections.abc import Iterable
from typing import NamedTuple

from ..messages import printable

REJECTED_HEADER = "row,path,reason,detail"


class Rejection(NamedTuple):
    """One line of rejected.csv."""

    row: int | None
    path: str
    reason: str
    detail: str


def rejected_csv(rejections: Iterable[Rejection]) -> str:
    """Return the text of the file, in the order of the source."""
    file = io.StringIO()
    file.write(REJECTED_HEADER + "\n")
    writer = csv.writer(file, lineterminator="\n")
    for row, *texts in sorted(rejections, key=lambda rejection: (rejection.row or 0, *rejection[1:])):
        writer.writerow([row, *map(_plain_cell, texts)])
    return file.getvalue()


def _plain_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    if text.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + printable(text)
    return printable(text)
