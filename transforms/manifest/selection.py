"""The choices that need all rows at once: the sample of --limit, and the splits of --stratify, --group-by and --folds.

They take a pass of their own ahead of the scan, which keeps a few numbers for each row.
"""

import array
import math
from typing import Any, NamedTuple

import numpy as np

from ..checks import suggestion
from ..errors import UsageError
from ..messages import some
from ..options import SourceOptions
from ..sources.rows import Row, Slice, fingerprint
from ..sources.tables.base import plain_name
from ..targets import KINDS
from ..targets.cells import as_int, as_name, decoded_text
from ..targets.strata import classes_in
from .identity import (
    UNPAIRED,
    Earlier,
    basename_key,
    is_unique,
    joint_keys,
    key_of,
    named,
    pair_up,
    seeded_keys,
    text_key,
)
from .shares import FREE, share_out

# A row's choice is one byte: the index of its split among the shares, or one of these.
LEFT_OUT = 255
UNDECIDED = 254

_NO_CLASS, _BAD_ROW = " no class", " bad row"  # No name of a class starts with a space.


class Selection(NamedTuple):
    """A choice for each row of each slice."""

    choices: list[bytes]
    warnings: list[str]


def select(slices: list[Slice], options: SourceOptions, earlier: Earlier | None) -> Selection:
    """Choose the rows and their splits. The result depends on the seed and the rows, and not on their order."""
    seen = _SeenRows(options)
    ends = [seen.read(slice) for slice in slices]
    kept = np.arange(len(seen.names))
    if options.limit:
        by_chance = np.argsort(seeded_keys(_numbered_names(seen), options.seed, "limit"))
        kept = np.sort(by_chance[: options.limit])

    choices = np.full(len(seen.names), LEFT_OUT, np.uint8)
    choices[kept] = UNDECIDED
    if options.balances_splits and kept.size:
        seen.check(slices[0].name)
        groups = seeded_keys(np.asarray(seen.groups), options.seed, "split")
        pinned = _pinned(seen, list(options.split), earlier)
        choices[kept] = share_out(list(options.split.values()), groups[kept], seen.rarest_classes(kept), pinned[kept])
    return Selection([part.tobytes() for part in np.split(choices, ends[:-1])], seen.warnings())


def _numbered_names(seen: "_SeenRows") -> np.ndarray:
    """Return a key for each row that owes nothing to its label, so that a relabelled row stays in the sample."""
    names = np.asarray(seen.names)
    order = np.lexsort((np.asarray(seen.cells), names))
    repeats_before = np.empty(len(names), np.int64)
    repeats_before[order] = np.arange(len(names)) - np.searchsorted(names[order], names[order])
    return joint_keys(names, repeats_before)


def _pinned(seen: "_SeenRows", splits: list[str], earlier: Earlier | None) -> np.ndarray:
    """Return the split that each row has in the dataset already."""
    pinned = np.full(len(seen.names), FREE)
    if earlier:
        names, basenames = np.asarray(seen.names), np.asarray(seen.basenames)
        rounds = [
            (earlier.cells, np.asarray(seen.cells)),
            (earlier.names, names),
            (_if_unique(earlier.basenames, earlier.names), _if_unique(basenames, names)),
        ]
        partners = pair_up(rounds)
        indices = np.array([splits.index(name) if name in splits else FREE for name in earlier.split_names], int)
        is_old = partners != UNPAIRED
        pinned[is_old] = indices[earlier.splits[partners[is_old]]]
    return pinned


def _if_unique(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.where(is_unique(keys), keys, others)


class _SeenRows:
    """The keys of each row's name, cells and group, and its classes."""

    def __init__(self, options: SourceOptions) -> None:
        self._options = options
        self.names, self.cells, self.groups = array.array("Q"), array.array("Q"), array.array("Q")
        self.basenames = array.array("Q")
        self._class_numbers: dict[str, int] = {}
        self._classes = array.array("i")  # Those of one row after another.
        self._class_starts = array.array("q")
        self._columns: dict[str, bool] = {}  # Whether each is the one of --group-by.
        self._rows_without_group = 0
        self._sound_rows = 0

    def read(self, slice: Slice) -> int:
        """Take note of the slice's rows, and return the number of all rows so far."""
        for row in slice.rows():
            row = named(row, len(self.names) + 1)
            self.names.append(text_key(row.filename))
            self.basenames.append(basename_key(row.filename))
            self.cells.append(key_of(fingerprint(row, slice.typed)))
            self._sound_rows += not row.problem
            # Without a group, the rows of one path still stay together, as they do under the hash.
            group = self._group(row, slice) if self._options.group_by else ""
            self.groups.append(text_key(f"group {group}") if group else self.names[-1])
            self._class_starts.append(len(self._classes))
            for name in self._class_names(row, slice):
                self._classes.append(self._class_numbers.setdefault(name, len(self._class_numbers)))
        return len(self.names)

    def _class_names(self, row: Row, slice: Slice) -> set[str]:
        if row.problem:
            return {_BAD_ROW}
        names: set[str] = set()
        if self._options.stratify:
            for kind, cell in row.targets.items():
                if not KINDS[kind].is_absent(cell):
                    names.update(classes_in(kind, cell, slice, self._options))
        return names or {_NO_CLASS}

    def _group(self, row: Row, slice: Slice) -> str:
        wanted = self._options.group_by or ""
        cells = {**row.targets, **row.columns}
        for role, column in slice.chosen.items():
            if role in cells:
                cells.setdefault(column, cells[role])
        for name in cells.keys() - self._columns.keys():
            self._columns[name] = plain_name(name) == plain_name(wanted)
        column = wanted if wanted in cells else next((name for name in cells if self._columns[name]), "")
        group = _group_name(cells.get(column), row, column)
        self._rows_without_group += not (group or row.problem)
        return group

    def check(self, source: str) -> None:
        """Refuse a source that lacks what the options go by."""
        options = self._options
        if not self._sound_rows:
            return
        if options.group_by and not any(self._columns.values()):
            columns = sorted(self._columns)
            way_out = suggestion(options.group_by, columns) or " Name one, or take it from the paths with --pattern."
            raise UsageError(
                f"{source} has no column {options.group_by!r} for --group-by. "
                f"Beside the image it has: {some(columns, 30) or 'none'}.{way_out}"
            )
        if options.stratify and self._class_numbers.keys() <= {_NO_CLASS, _BAD_ROW}:
            raise UsageError(f"{source} has no classes to --stratify by. Name a --label-column, or leave it out.")

    def warnings(self) -> list[str]:
        if not self._rows_without_group:
            return []
        return [
            f"{self._rows_without_group:,} of the rows have no {self._options.group_by}, so each may fall into any "
            "split. Fill in the cells to keep them with their groups."
        ]

    def rarest_classes(self, rows: np.ndarray) -> np.ndarray:
        """Return a number for the rarest class of each of `rows`. Rarer classes have lower numbers."""
        classes = np.asarray(self._classes)
        counts = np.bincount(classes).tolist()
        by_rarity = sorted(self._class_numbers.items(), key=lambda item: (counts[item[1]], item[0]))
        ranks = np.argsort([number for _, number in by_rarity])
        rarest = np.minimum.reduceat(ranks[classes], np.asarray(self._class_starts))
        return np.unique(rarest[rows], return_inverse=True)[1]


def _group_name(cell: Any, row: Row, column: str) -> str:
    """Return the group that a cell names, or nothing. 7, 7.0 and "7" are one group."""
    if isinstance(cell, list) and len(cell) <= 1:
        cell = cell[0] if cell else None
    if isinstance(cell, list):
        raise UsageError(f"{row.filename} has a list as its {column}. --group-by needs one name or number in each row.")
    if isinstance(cell, tuple):  # These are spooled bytes, and this is their digest.
        return cell[0]
    if isinstance(cell, float) and math.isnan(cell):
        return ""
    number = as_int(cell)
    return as_name(decoded_text(cell) if number is None else number)
