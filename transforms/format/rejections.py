"""rejected.csv: the rows that gave no record, each with its reason."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .. import storage
from ..messages import printable, without_secrets
from ..storage.web.addresses import is_address, name_of
from .names import REJECTED_CSV

REJECTED_HEADER = "row,path,reason,detail"
# These are the reasons of rows that were left out as the user asked. They pass through the steps as rejected ones do.
BELOW_MIN_SIZE, DROPPED_BY_TRANSFORM = "below --min-size", "dropped by --transform"

_LONGEST_LINE = 10_000
# The folders of an absolute path in a sentence. Their names may have spaces, but none that ends a clause or starts
# another path or a quotation. What is in quotes is a user's cell, such as the class '/m/01g317'.
_FOLDERS = re.compile(r"""(?<![^\s(])/(?=[^\s/])(?:(?:[^/\s]|(?<![.:]) (?![/'"]))*+/)*""")
# A spreadsheet may also start a cell after a semicolon or a bar, as its locale says, or after a space or a colon.
_START_OF_A_FORMULA = re.compile(r"""(?:\A|(?<=[;|]))(?=(?:[ "]|\\[tnr])*+[-+=@])|(?<=[ :])(?=["]?=)""")


class Rejection(NamedTuple):
    """One line of rejected.csv."""

    row: int | None
    path: str
    reason: str
    detail: str

    @property
    def is_left_out(self) -> bool:
        """Whether the user has asked for this, so that it is in no report."""
        return self.reason in (BELOW_MIN_SIZE, DROPPED_BY_TRANSFORM)

    def order(self) -> tuple[int, str, str, str]:
        """Return what lines are sorted by."""
        return self.row or 0, self.path, self.reason, self.detail

    def for_others(self) -> "Rejection":
        """Return the line as it may leave this machine: with no secret, and no folder but those of its own cell.

        A detail may name a file of the source in full, for the terminal. An update also copies the details that
        earlier releases wrote.
        """
        path, detail = name_for_others(self.path), without_secrets(self.detail)
        around_the_cell = detail.split(path) if path.startswith("/") else [detail]
        detail = path.join(_FOLDERS.sub(".../", text) for text in around_the_cell)
        return self._replace(path=path, detail=detail)


def name_for_others(filename: str) -> str:
    """Return a row's name without any secret. That of a web address keeps what tells it from others."""
    if not is_address(filename):
        return without_secrets(filename)
    address, mark, digest = filename.partition("#")
    return name_of(address) + mark + digest


def csv_lines(rejections: Iterable[Rejection]) -> str:
    """Return their lines of the file, in the order of the source."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    for row, *texts in sorted(map(Rejection.for_others, rejections), key=Rejection.order):
        writer.writerow([row, *map(_plain_cell, texts)])
    return file.getvalue()


def read_rejected(folder: str) -> Iterator[Rejection]:
    """Yield the lines of a dataset's rejected.csv, if it has one. Those that are damaged are passed over."""
    path = f"{folder}/{REJECTED_CSV}"
    if not storage.store(path).stat(path):
        return
    with io.TextIOWrapper(storage.store(path).open(path), "utf-8-sig", "replace") as file:
        for line in itertools.islice(file, 1, None):
            cells = next(csv.reader([line[:_LONGEST_LINE]]), [])
            if len(cells) == len(Rejection._fields):
                row, *texts = cells
                yield Rejection(int(row) if row.isdecimal() and len(row) < 20 else None, *texts)


def _plain_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    return _START_OF_A_FORMULA.sub("'", printable(text))
