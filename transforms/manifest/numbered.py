"""A slice that knows its place in the source."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..errors import ConversionError
from ..format.splits import DEFAULT_SPLIT, hashed_split
from ..sources.rows import Row, Slice, fingerprint
from .digest import new_digest
from .identity import key_of, named
from .selection import LEFT_OUT, UNDECIDED

_NO_SPLIT = ("no split", "Other rows name one. Fill in the cell, or remove the row.")


class NumberedSlice(NamedTuple):
    """A slice, with what a worker needs to number its rows without seeing the other slices."""

    slice: Slice
    rows_before: dict[str | None, int]  # In each split.
    shares: dict[str, float] | None  # Those of --split.
    first: int  # The number of its first row.
    choices: bytes = b""  # One for each row, if a selection has made them.
    digest: str = ""  # Of its rows as the scan saw them.

    def rows(self) -> Iterator[tuple[int, str | None, Row]]:
        """Yield each row that is to be converted, with its number and its split. A bad row may have no split."""
        if LEFT_OUT not in self.choices:
            return self.every_row()
        return (entry for entry in self.every_row() if not self.leaves_out(entry[0]))

    def checked_rows(self) -> Iterator[tuple[int, str | None, Row, int]]:
        """Yield what `rows` does, and the key of each row's cells. Fail at the end if the scan saw other rows."""
        digest = new_digest(self.slice)
        for number, split, row in self.rows():
            cells = fingerprint(row, self.slice.typed)
            digest.update(cells)
            yield number, split, row, key_of(cells)
        if digest.hexdigest() != self.digest:
            raise self.has_changed()

    def fingerprints(self) -> Iterator[bytes]:
        """Yield the fingerprint of each row that is to be converted."""
        return (fingerprint(row, self.slice.typed) for _, _, row in self.rows())

    def has_changed(self) -> ConversionError:
        """Return the error for rows that are no longer those of the scan."""
        return ConversionError(f"{self.slice.name} changed during the run. Run it again with --overwrite, or --sync.")

    def leaves_out(self, number: int) -> bool:
        """Whether the row with this number is outside the sample of --limit."""
        index = number - self.first
        return index < len(self.choices) and self.choices[index] == LEFT_OUT

    def every_row(self, name: Callable[[Row, int], Row] = named) -> Iterator[tuple[int, str | None, Row]]:
        """Do as `rows` does, with the rows that are left out too. `name` sees that each has a filename."""
        split_names = list(self.shares or ())
        choices = itertools.chain(self.choices, itertools.repeat(UNDECIDED))
        for number, row, choice in zip(itertools.count(self.first), self.slice.rows(), choices):
            row = name(row, number)
            if choice < UNDECIDED:
                yield number, split_names[choice], row
            elif self.shares:
                yield number, hashed_split(row.filename, self.shares), row
            elif row.split or row.problem:
                yield number, row.split or None, row
            elif row.split == "":
                yield number, None, row._replace(problem=_NO_SPLIT)
            else:
                yield number, DEFAULT_SPLIT, row
