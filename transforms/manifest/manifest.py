"""The manifest: all rows of a source, and what follows from them.

Its rows lie in Arrow chunks, and it holds only a few numbers for each. A question about the whole source is a function
of it, which judges each distinct cell of a column once.
"""

import bisect
import collections
import functools
import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .. import storage
from ..format.fields import WAY_BACK
from ..format.splits import DEFAULT_SPLIT
from ..sample import Part, Sample
from ..sources.rows import Row
from ..targets import Target
from ..targets.cells import CellType, Counted, Notation, as_name, is_empty
from ..targets.objects import Objects
from .chunk import FILENAME, LACKS_BYTES, PROBLEM, SHAPE, Chunk, Distinct
from .identity import hashes, keys_of, text_keys
from .loader import PlacedRow, RowLoader
from .piece import Piece
from .read_ahead import read_ahead

NO_SPLIT = -1  # Only a bad row has none.
TRIAL_ROWS = 64  # For each split.

_FEWEST_TRIAL_ROWS = 16
_BYTES_AT_ONCE = 1 << 24


class Run(NamedTuple):
    """One column of consecutive rows that are written alike."""

    notation: Notation
    rows: slice  # Of the manifest's arrays.
    cells: list[Any]  # The different ones.
    indices: np.ndarray  # For each row, into `cells`.


class SplitRow(NamedTuple):
    """A row with its number, which counts from 1, and with the split that it has been given."""

    number: int
    split: str | None
    row: Row


@dataclass(frozen=True)
class Manifest:
    """Each array has an item for every row of the source. `read_manifest` fills in the fields from top to bottom."""

    pieces: list[Piece]
    is_sound: np.ndarray  # Whether the source alone shows no fault in the row.
    is_kept: np.ndarray  # Whether it is to be converted. --limit leaves the others out.
    most_rejected: int = 0  # So many rows that are in doubt may be rejected. More refuse the source.
    split_names: list[str] = field(default_factory=list)
    row_splits: np.ndarray = field(default_factory=lambda: np.empty(0, np.int16))  # Indices into those, or NO_SPLIT.
    shares: dict[str, float] | None = None  # Those of --split.
    is_selected: bool = False  # Whether a row's split, or its being kept, depends on the other rows.
    has_inferred_splits: bool = False  # Whether the first release would give the same rows other splits.
    split_column: str | None = None  # The column that was found to name the splits.
    targets: dict[str, Target] = field(default_factory=dict)  # Those that some row has, by the name of their kind.
    loader: RowLoader = field(default_factory=lambda: RowLoader([], {}, 0))
    few_values: dict[str, set[str]] = field(default_factory=dict)  # All the values of each column that has few.
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # Each says what is unclear, and which options settle it.
    advice: list[str] = field(default_factory=list)  # The summary has these.
    settled: dict[str, Any] = field(default_factory=dict)  # The options that nobody gave, and that the rows imply.
    ignored: int = 0  # The files that --ignore has left out.
    is_checked: bool = True  # It is False if a user's DoFn mends the rows, so that no doubt refuses the source.
    known_name: str | None = None  # What a dataset that was made from the same rows calls them.
    left_out: dict[str, int] = field(default_factory=dict)  # The rows that --exclude and --drop-copies have taken.
    unmatched: list[str] = field(default_factory=list)  # The names of --exclude that no row has.
    changed_columns: dict[str, CellType | None] = field(default_factory=dict)  # By tiles, or by a user's function.
    is_on_web: np.ndarray | bool = False  # Whether the row names a file by its web address.
    was_fetched: np.ndarray | bool = False  # Whether the dataset in OUT has tried those addresses already.
    most_trial_rows: int = field(default_factory=lambda: TRIAL_ROWS)

    # What it holds.

    @property
    def columns(self) -> dict[str, CellType]:
        """The columns that its records get."""
        return {name: type for name, type in (self.loader.columns | self.changed_columns).items() if type}

    @property
    def notation(self) -> Notation:
        """That of its first slice, which names the source in messages."""
        return self.pieces[0].notation

    @property
    def form(self) -> str:
        """What the source was taken for, in words."""
        return self.notation.form if self.has_targets else f"{self.notation.form}; it has no labels"

    @property
    def has_targets(self) -> bool:
        """Whether its rows have anything to predict."""
        return bool(self.targets.keys() - {WAY_BACK})

    @property
    def chosen(self) -> dict[str, str]:
        """Which column plays which role."""
        chosen = {role: column for piece in self.pieces for role, column in piece.notation.chosen.items()}
        return chosen | {"split": self.split_column} if self.split_column else chosen

    @property
    def is_usable(self) -> np.ndarray:
        """For each row, whether it is kept and sound."""
        return self.is_kept & self.is_sound

    @property
    def kept_on_web(self) -> np.ndarray:
        """For each kept row, whether it names a file by its web address."""
        return (self.is_kept & self.is_on_web)[self.is_kept]

    @property
    def rows(self) -> int:
        """The number of rows that are kept, bad ones among them."""
        return sum(self.splits.values())

    @functools.cached_property
    def splits(self) -> dict[str, int]:
        """The rows in each split. Bad rows without one are counted in the first."""
        counts = self._count_by_split(self.is_kept)
        without_split = counts.pop(None, 0)
        splits = {str(name): count for name, count in counts.items()} or {DEFAULT_SPLIT: 0}
        splits[min(splits)] += without_split
        return dict(sorted(splits.items()))

    @functools.cached_property
    def sound_rows(self) -> dict[str, int]:
        """The sound ones among those."""
        counts = self._count_by_split(self.is_usable)
        return {split: counts.get(split, 0) for split in self.splits}

    @functools.cached_property
    def problems(self) -> dict[str, int]:
        """The others, by reason."""
        reasons = collections.Counter[str]()
        for each in self.counted(PROBLEM, self.is_kept & ~self.is_sound):
            reasons[each.cell[0]] += each.rows
        return reasons

    @property
    def splits_with_serial_ids(self) -> list[str]:
        """The splits whose records have a serial number as their source id."""
        objects = self.targets.get(Objects.name)
        if not isinstance(objects, Objects):
            return []
        return [split for split in self.splits if split not in objects.splits_with_own_ids]

    @functools.cached_property
    def name(self) -> str:
        """A name that only manifests with the same rows share. It tells a job's rows where there are no ledgers."""
        if self.known_name:
            return self.known_name
        of_slices = []  # Datasets store the name, so this must not change.
        for piece in self.pieces:
            if not (piece.slice and piece.slice.continues_its_file):
                of_slices.append(hashlib.sha256())
            for chunk in piece.chunks():
                of_slices[-1].update(b"".join(chunk.fingerprints(piece.notation.typed)))
        if self.has_inferred_splits:
            of_slices.append(hashlib.sha256(ascii(self.split_names).encode() + self.row_splits.tobytes()))
        if self.left_out:
            of_slices.append(hashlib.sha256(self.is_kept.tobytes()))
        return hashlib.sha256("".join(each.hexdigest() for each in of_slices).encode()).hexdigest()

    def _count_by_split(self, among: np.ndarray) -> dict[str | None, int]:
        indices, counts = np.unique(self.row_splits[among], return_counts=True)
        return dict(zip(map(self.split_named, indices.tolist()), counts.tolist(), strict=True))

    def split_named(self, index: int) -> str | None:
        """Return the name of a split in `row_splits`."""
        return None if index == NO_SPLIT else self.split_names[index]

    def is_in(self, split: str) -> np.ndarray:
        """Tell for each row whether it is in `split`."""
        if split not in self.split_names:
            return np.zeros_like(self.is_kept)
        return self.row_splits == self.split_names.index(split)

    def in_order_of(self, split: str) -> np.ndarray:
        """Return the indices among the kept rows of those in `split`, as a plan counts them."""
        rows = np.flatnonzero(self.is_in(split)[self.is_kept])
        if split != min(self.splits):
            return rows
        return np.concatenate([rows, np.flatnonzero(self.row_splits[self.is_kept] == NO_SPLIT)[::-1]])

    def only(self, marked: np.ndarray) -> "Manifest":
        """Return the manifest that keeps fewer rows. `marked` has an item for each that this one keeps."""
        is_kept = self.is_kept.copy()
        is_kept[self.is_kept] = marked
        return replace(self, is_kept=is_kept, is_selected=True)

    def with_cells(self, key: str, cells: Mapping[int, Any]) -> "Manifest":
        """Return the manifest in which some rows, given by their indices, have other cells in one column."""
        starts = [piece.first - 1 for piece in self.pieces]
        by_piece: dict[int, dict[int, Any]] = collections.defaultdict(dict)
        for index, cell in cells.items():
            by_piece[bisect.bisect_right(starts, index) - 1][index + 1] = cell
        return replace(self, pieces=[piece.with_cells(key, by_piece[at]) for at, piece in enumerate(self.pieces)])

    def in_doubt(self, marked: np.ndarray, problem: tuple[str, str], doubt: str) -> "Manifest":
        """Reject the marked rows if they are few. Otherwise the source is in doubt."""
        if np.count_nonzero(marked) > self.most_rejected or not (self.is_sound & ~marked).any():
            self.doubts.append(doubt)
            return self
        rejecting = self.with_cells(PROBLEM, dict.fromkeys(np.flatnonzero(marked).tolist(), problem))
        return replace(rejecting, is_sound=self.is_sound & ~marked, is_selected=True)

    def detached(self) -> "Manifest":
        """Return the manifest for workers that cannot see its files. They read the source again, and compare it."""
        return replace(self, pieces=[piece.detached() for piece in self.pieces])

    # Columns.

    def runs(self, key: str) -> Iterator[Run]:
        """Yield one column of all rows. Its cells are gathered over many chunks, so that few come more than once."""
        start = 0
        for notation, columns in self._gathered(key):
            column = pa.concat_arrays(columns)
            yield Run(notation, slice(start, start + len(column)), *Distinct.of(column))
            start += len(column)

    def _gathered(self, key: str) -> Iterator[tuple[Notation, list[pa.Array]]]:
        columns = ((piece.notation, chunk.column(key)) for piece in self.pieces for chunk in piece.chunks([key]))
        for (notation, _), alike in itertools.groupby(columns, lambda each: (each[0], each[1].type)):
            held, size = [], 0
            for _, column in alike:
                held.append(column)
                size += column.nbytes
                if size > _BYTES_AT_ONCE:
                    yield notation, held
                    held, size = [], 0
            if held:
                yield notation, held

    def counted(self, key: str, among: np.ndarray | None = None) -> Iterator[Counted]:
        """Yield each cell of a column once for each split, with its count. It looks `among` the usable rows."""
        among = self.is_usable if among is None else among
        names = [*self.split_names, DEFAULT_SPLIT]  # The last is for NO_SPLIT.
        for run in self.runs(key) if among.any() else ():
            is_among = among[run.rows]
            of_cells, of_splits = run.indices[is_among].astype(np.int64), self.row_splits[run.rows][is_among]
            pairs, counts = np.unique(of_cells * len(names) + of_splits % len(names), return_counts=True)
            cells = map(run.cells.__getitem__, (pairs // len(names)).tolist())
            splits = map(names.__getitem__, (pairs % len(names)).tolist())
            yield from map(Counted, cells, counts.tolist(), splits, itertools.repeat(run.notation))

    def cell_hashes(self, key: str) -> np.ndarray:
        """Return for every row a hash of its cell in one column, as a name."""
        return np.concatenate([hashes(list(map(as_name, run.cells)))[run.indices] for run in self.runs(key)])

    def is_filled(self, key: str) -> np.ndarray:
        """Tell for every row whether its cell in one column holds anything."""
        return np.concatenate([~np.array(list(map(is_empty, run.cells)))[run.indices] for run in self.runs(key)])

    def names_in(self, among: np.ndarray) -> tuple[list[str], list[str]]:
        """List the kinds of target and the other columns that these rows have, in the order in which they come."""
        shapes = [each.cell for each in self.counted(SHAPE, among)]
        targets = dict.fromkeys(name for names, _ in shapes for name in names)
        columns = dict.fromkeys(name for _, names in shapes for name in names)
        return list(targets), list(columns)

    # Rows.

    def chunks(
        self, keys: Sequence[str] | None = None, among: np.ndarray | None = None
    ) -> Iterator[tuple[Notation, Chunk]]:
        """Yield the kept rows, or else those that `among` marks. With `keys`, the chunks have only those columns."""
        for piece in self.pieces:
            yield from ((piece.notation, chunk) for chunk in self._chunks_of(piece, keys, among))

    def _chunks_of(self, piece: Piece, keys: Sequence[str] | None, among: np.ndarray | None) -> Iterator[Chunk]:
        among = self.is_kept if among is None else among
        if among[piece.first - 1 :][: piece.rows].any():
            for chunk in piece.chunks(keys):
                positions = np.flatnonzero(among[chunk.numbers - 1])
                if positions.size:
                    yield chunk.take(positions)

    def each_row(self, among: np.ndarray | None = None, with_bytes: bool = False) -> Iterator[SplitRow]:
        """Yield the same as objects. Only `with_bytes` can all their files be loaded."""
        for piece in self.pieces:
            source_rows = piece.source_rows()
            for chunk in self._chunks_of(piece, None, among):
                rows = piece.with_bytes(chunk, source_rows) if with_bytes else chunk.rows()
                splits = map(self.split_named, self.row_splits[chunk.numbers - 1].tolist())
                yield from map(SplitRow, chunk.numbers.tolist(), splits, rows)

    def first_rows(self, among: np.ndarray, count: int, with_bytes: bool = False) -> Iterator[SplitRow]:
        """Do as `each_row` does, for only the first `count`."""
        return self.each_row(self.marking(np.flatnonzero(among)[:count]), with_bytes)

    def marking(self, indices: np.ndarray) -> np.ndarray:
        """Return the array that marks the rows with these indices."""
        marked = np.zeros_like(self.is_kept)
        marked[indices] = True
        return marked

    def name_keys(self, among: np.ndarray | None = None) -> np.ndarray:
        """Return the key of each kept or marked row's filename."""
        return np.concatenate([text_keys(chunk.cells(FILENAME)) for _, chunk in self.chunks([FILENAME], among)])

    def cell_keys(self, among: np.ndarray | None = None) -> np.ndarray:
        """Return the key of each such row's fingerprint, as a ledger has it."""
        return np.concatenate([keys_of(chunk.fingerprints(each.typed)) for each, chunk in self.chunks(among=among)])

    # The trial.

    @property
    def may_be_tried(self) -> np.ndarray:
        """For each row, whether a trial may read its files. It downloads none that an update need not."""
        return self.is_usable & np.logical_not(self.was_fetched)

    @functools.cached_property
    def trial_rows(self) -> dict[str, list[SplitRow]]:
        """A seeded random draw from the usable rows of each split, for whatever needs their files."""
        lacks_bytes = np.zeros_like(self.is_kept)
        if any(piece.lacks_bytes for piece in self.pieces):
            for run in self.runs(LACKS_BYTES):
                lacks_bytes[run.rows] = np.array(run.cells, bool)[run.indices]
        drawn, fewest = {}, min(_FEWEST_TRIAL_ROWS, self.most_trial_rows)
        for split in self.splits:
            is_among = self.may_be_tried & self.is_in(split)
            at_hand = drawn_from(is_among & ~lacks_bytes, self.most_trial_rows)
            others = drawn_from(is_among & lacks_bytes, max(0, fewest - len(at_hand)))
            drawn[split] = np.concatenate([at_hand, others])
        marked = self.marking(np.concatenate(list(drawn.values())))
        by_index = {each.number - 1: each for each in self.each_row(marked, with_bytes=True)}
        return {split: [by_index[index] for index in indices.tolist()] for split, indices in drawn.items()}

    def trial_paths(self) -> list[str]:
        """List the images of the trial rows, where they are files of their own."""
        rows = [each.row for drawn in self.trial_rows.values() for each in drawn]
        return [storage.join(row.root, row.image) for row in rows if isinstance(row.image, str)]

    def trial_samples(self, split: str | None = None) -> Iterator[Sample]:
        """Load the trial rows of one split, or of each in turn, as they are asked for."""
        for name in [split] if split else self.splits:
            yield from self.samples(self.trial_rows.get(name, []))

    def samples(self, rows: Sequence[SplitRow]) -> Iterator[Sample]:
        """Load rows in this process, as they are asked for."""
        placed = [PlacedRow(row, number, Part(split or min(self.splits), 0, 0, 0), 0) for number, split, row in rows]
        if self.loader.reads_web:
            return self._downloaded(placed)
        return read_ahead(self.loader.load, placed, self.loader.stores, may_stop=True)

    def _downloaded(self, rows: list[PlacedRow]) -> Iterator[Sample]:
        for start in range(0, len(rows), TRIAL_ROWS):
            some = rows[start : start + TRIAL_ROWS]
            self.loader.stores.web.keep(address for placed in some for address in self.loader.addresses(placed))
            yield from map(self.loader.load, some)


def drawn_from(among: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of `count` of the marked rows, in a random order."""
    indices = np.flatnonzero(among)
    # This generator's stream never changes. The draw decides the number of shards, and so the bytes.
    chances = -np.random.RandomState([0]).random_sample(len(indices))
    luckiest = np.argpartition(chances, count)[:count] if count < len(indices) else np.arange(len(indices))
    return indices[luckiest[np.argsort(chances[luckiest])]]
