"""One pass over a source, in bounded memory, for all that must be known before the first record is written."""

import array
import collections
import hashlib
import heapq
import itertools
import random
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import storage
from ..errors import ConversionError, UsageError
from ..format.splits import DEFAULT_SPLIT, check_split_name, hashed_split
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..options import SourceOptions
from ..sample import Part, Sample
from ..targets import KINDS, Target
from ..targets.cells import CellType, is_run_of_numbers
from ..targets.label import Label
from ..targets.objects import Objects
from ..targets.text import Text
from .columns import SeenColumn
from .fetch import MISSING_FILE, fault_of
from .folder_names import Folders
from .identity import Earlier, key_of, named
from .loader import PlacedRow, RowLoader
from .read_ahead import read_ahead
from .rows import PIXELS_ADVICE, Row, Slice, fingerprint
from .selection import LEFT_OUT, UNDECIDED, Selection, select

_FIRST_ROWS = 20  # If none of these has its file, the paths are wrong.
_TRIAL_ROWS = 64  # For each split.
_MOST_SPLITS = 100
_MOST_FOLDERS = 200_000
_MOST_NAMES_COMPARED = 20_000_000  # Each takes 8 bytes.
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
        digest = hashlib.sha256()
        for number, split, row in self.rows():
            cells = fingerprint(row, self.slice.typed)
            digest.update(cells)
            yield number, split, row, key_of(cells)
        if digest.hexdigest() != self.digest:
            raise self.has_changed()

    def has_changed(self) -> ConversionError:
        """Return the error for rows that are no longer those of the scan."""
        return ConversionError(f"{self.slice.name} changed during the run. Run it again with --overwrite, or --sync.")

    def leaves_out(self, number: int) -> bool:
        """Whether the row with this number is outside the sample of --limit."""
        index = number - self.first
        return index < len(self.choices) and self.choices[index] == LEFT_OUT

    def every_row(self) -> Iterator[tuple[int, str | None, Row]]:
        """Do as `rows` does, with the rows that are left out too."""
        split_names = list(self.shares or ())
        choices = itertools.chain(self.choices, itertools.repeat(UNDECIDED))
        for number, row, choice in zip(itertools.count(self.first), self.slice.rows(), choices):
            row = named(row, number)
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


@dataclass(frozen=True)
class Scan:
    """What one pass over a source learnt."""

    slices: list[NumberedSlice]
    splits: dict[str, int]  # The rows in each. Bad rows without a split are counted in the first.
    sound_rows: dict[str, int]  # Those in which the source alone shows no fault.
    problems: dict[str, int]  # The others, by reason.
    digest: str
    targets: dict[str, Target]  # Those that some row has, by the name of their kind.
    loader: RowLoader
    trial_rows: dict[str, list[tuple[int, Row]]]  # A seeded random draw from each split, with their numbers.
    chosen: dict[str, str]  # Which column plays which role.
    warnings: list[str]
    # These are for `judge`.
    names_splits: bool  # Whether the source puts any row in a split.
    folders: set[Folders]  # The folders in the rows' paths, up to a limit.
    few_values: dict[str, set[str]]  # All the values of each column that has few.

    @property
    def rows(self) -> int:
        """The number of rows, bad ones among them."""
        return sum(self.splits.values())

    @property
    def form(self) -> str:
        """What the source was taken for, in words."""
        form = self.slices[0].slice.form
        return form if self.targets else f"{form}; it has no labels"

    @property
    def splits_with_serial_ids(self) -> list[str]:
        """The splits whose records have a serial number as their source id."""
        objects = self.targets.get(Objects.name)
        if not isinstance(objects, Objects):
            return []
        return [split for split in self.splits if split not in objects.splits_with_own_ids]

    def trial_paths(self) -> list[str]:
        """List the images of the trial rows, where they are files of their own."""
        rows = [row for drawn in self.trial_rows.values() for _, row in drawn]
        return [storage.join(row.root, row.image) for row in rows if isinstance(row.image, str)]

    def trial_samples(self, split: str | None = None) -> Iterator[Sample]:
        """Load the trial rows of one split, or of each in turn, as they are asked for."""
        for name in [split] if split else self.splits:
            rows = [PlacedRow(row, number, Part(name, 0, 0, 0), 0) for number, row in self.trial_rows.get(name, ())]
            yield from read_ahead(self.loader.load, rows, may_stop=True)


def scan_slices(slices: list[Slice], options: SourceOptions, earlier: Earlier | None = None) -> Scan:
    """Read every row once. Raises UsageError for a source that cannot be converted."""
    scanner = _Scanner(slices[0].name if slices else "The source", options, earlier)
    selection = Selection([b""] * len(slices), [])
    if slices and (options.limit or options.balances_splits):
        selection = select(slices, options, earlier)
    for slice, choices in zip(slices, selection.choices, strict=True):
        scanner.read(slice, choices)
    scan = scanner.finish()
    scan.warnings.extend(selection.warnings)
    return scan


class _Scanner:
    def __init__(self, source: str, options: SourceOptions, earlier: Earlier | None) -> None:
        self._source, self._options = source, options
        self._slices: list[NumberedSlice] = []
        self._counts: collections.Counter[str | None] = collections.Counter()  # Rows, by split.
        self._problems: collections.Counter[tuple[str | None, str]] = collections.Counter()  # By split and reason.
        self._sound_rows = 0
        self._rows_with_split = 0  # Sound rows for which the source names one.
        self._targets = {name: kind() for name, kind in KINDS.items()}
        if earlier:
            for target in self._targets.values():
                target.keep_to(earlier.schema, earlier.splits_with_serial_ids)
        self._splits_with: dict[str, set[str]] = {name: set() for name in KINDS}
        self._columns: dict[str, SeenColumn] = collections.defaultdict(SeenColumn)
        self._first_rows: list[Row] = []
        self._folders: set[str] = set()
        self._name_hashes = array.array("q")
        self._drawn: dict[str, list[tuple[float, int, Row]]] = {}  # For each split, a heap by random key.
        self._random = random.Random(0)
        self._rows_left_out = 0
        self._digest_of_left_out = hashlib.sha256()

    def read(self, slice: Slice, choices: bytes) -> None:
        first = self._counts.total() + self._rows_left_out + 1
        numbered = NumberedSlice(slice, dict(self._counts), self._options.split, first, choices)
        digest = hashlib.sha256()
        for number, split, row in numbered.every_row():
            if choices and numbered.leaves_out(number):
                self._observe_left_out(row, split, slice)
                continue
            digest.update(fingerprint(row, slice.typed))
            if split is not None and split not in self._counts:
                self._start_split(split, f"{slice.name}, row {number}")
            self._counts[split] += 1
            if row.problem:
                reason, _ = row.problem
                self._problems[split, reason] += 1
            elif split is not None:
                self._observe_row(row)
                self._observe_cells(row, split, slice)
                self._maybe_draw(row, number, split)
        self._slices.append(numbered._replace(digest=digest.hexdigest()))

    def _observe_left_out(self, row: Row, split: str | None, slice: Slice) -> None:
        """A sample has the classes and the characters of the whole source, so that a trial has the real ids."""
        self._rows_left_out += 1
        self._digest_of_left_out.update(fingerprint(row, slice.typed))
        if row.problem or split is None:
            return
        for name, cell in row.targets.items():
            self._observe_target(name, cell, split, slice)
        if Text.name in row.columns:
            self._observe_target(Text.name, row.columns[Text.name], split, slice)

    def _start_split(self, split: str, place: str) -> None:
        check_split_name(split, place)
        if len(self._drawn) == _MOST_SPLITS:
            raise UsageError(f"{place} starts split number {_MOST_SPLITS + 1}. Name the right --split-column, or none.")
        self._drawn[split] = []

    def _observe_row(self, row: Row) -> None:
        self._sound_rows += 1
        self._rows_with_split += row.split is not None
        if self._sound_rows <= _FIRST_ROWS:
            self._first_rows.append(row)
        if self._sound_rows == _FIRST_ROWS:
            _check_some_exist(self._first_rows)
        if len(self._folders) < _MOST_FOLDERS:
            self._folders.add(row.filename.rpartition("/")[0])
        if self._sound_rows <= _MOST_NAMES_COMPARED:
            self._name_hashes.append(_name_hash(row))

    def _observe_cells(self, row: Row, split: str, slice: Slice) -> None:
        for name, cell in row.targets.items():
            self._observe_target(name, cell, split, slice)
        for name, cell in row.columns.items():
            self._columns[name].add(cell, slice, row.root)
            if name in KINDS and KINDS[name].is_column:
                self._observe_target(name, cell, split, slice)

    def _observe_target(self, name: str, cell: Any, split: str, slice: Slice) -> None:
        target = self._targets[name]
        if not target.is_absent(cell):
            self._splits_with[name].add(split)
            target.observe(cell, split, slice, self._options)

    def _maybe_draw(self, row: Row, number: int, split: str) -> None:
        drawn, entry = self._drawn[split], (self._random.random(), number, row)
        if len(drawn) < _TRIAL_ROWS:
            heapq.heappush(drawn, entry)
        else:
            heapq.heappushpop(drawn, entry)

    def finish(self) -> Scan:
        if not self._counts:
            raise UsageError(f"{self._source} has no rows. List at least one image.")
        if self._sound_rows < _FIRST_ROWS:
            _check_some_exist(self._first_rows)

        splits = {name: self._counts[name] for name in sorted(self._drawn)} or {DEFAULT_SPLIT: 0}
        splits[min(splits)] += self._counts[None]
        sound_rows, problems = self._counts.copy(), collections.Counter[str]()
        for (split, reason), count in self._problems.items():
            sound_rows[split] -= count
            problems[reason] += count

        slices = [numbered.slice for numbered in self._slices]
        warnings = list(dict.fromkeys(warning for slice in slices for warning in slice.warnings))
        warnings += [*self._repeat_warnings(), *self._split_warnings()]
        targets = {name: target for name, target in self._targets.items() if self._splits_with[name]}
        for name, target in targets.items():
            target.splits_without = self._splits_without(name, set(splits))
            warnings += target.conclude(self._source, self._options)
        self._check_stratified(targets.get(Label.name))
        columns = {name: self._column_type(name) for name in self._columns}
        warnings += self._column_warnings()

        apart_from_columns = [target for target in targets.values() if not target.is_column]
        return Scan(
            slices=self._slices,
            splits=splits,
            sound_rows={name: sound_rows[name] for name in splits},
            problems=problems,
            digest=self._digest(),
            targets=targets,
            loader=RowLoader(apart_from_columns, columns, self._options.max_file_bytes),
            trial_rows={split: _in_drawn_order(drawn) for split, drawn in self._drawn.items()},
            chosen={role: name for slice in slices for role, name in slice.chosen.items()},
            warnings=warnings,
            names_splits=self._rows_with_split > 0,
            folders={tuple(step for step in folder.split("/") if step not in ("", ".")) for folder in self._folders},
            few_values={name: seen.few_values for name, seen in self._columns.items() if seen.few_values},
        )

    def _digest(self) -> str:
        digests = [numbered.digest for numbered in self._slices]
        if self._rows_left_out:
            digests.append(self._digest_of_left_out.hexdigest())
        return hashlib.sha256("".join(digests).encode()).hexdigest()

    def _check_stratified(self, label: Target | None) -> None:
        if self._options.stratify and isinstance(label, Label) and label.type and label.type.kind == "float":
            raise UsageError(
                f"{self._source} has numbers with fractions as its labels, and --stratify needs classes. "
                "Leave it out, or add --label-type name."
            )

    def _splits_without(self, target: str, splits: set[str]) -> frozenset[str]:
        if self._options.split:  # Each is a random draw from one whole, so what is missing is missing from its rows.
            return frozenset()
        return frozenset(splits - self._splits_with[target])

    def _column_type(self, name: str) -> CellType:
        seen = self._columns[name]
        type = CellType("text") if name == Text.name else seen.type(self._sound_rows)
        if type.kind == "array" and not seen.has_bytes and seen.first_array and fault_of(*seen.first_array):
            return CellType("text")  # These are paths, but not of files that came with the images.
        if type.kind == "text" and seen.has_bytes:
            mixture = f"{self._source} has arrays or bytes in the column {name!r}, among other values"
            raise UsageError(f"{mixture}. Make them alike.")
        return type

    def _column_warnings(self) -> Iterator[str]:
        for name, seen in self._columns.items():
            word = seen.stray_word()
            if word and name != Text.name:
                yield (
                    f"{self._source}: the column {name!r} is mostly numbers, but is stored as text because of "
                    f"{word[:60]!r}. For numbers, make every cell a plain number or empty."
                )

    def _split_warnings(self) -> Iterator[str]:
        shares = self._options.split or {}
        if shares and self._rows_with_split:
            option = "--folds" if self._options.folds else "--split"
            yield f"{self._source} has splits of its own. {option} replaces them."
        elif 0 < self._rows_with_split < self._sound_rows:
            yield (
                f"{self._sound_rows - self._rows_with_split:,} of the rows name no split, though others do. "
                f"They join {DEFAULT_SPLIT}. If that is not meant, give each row one."
            )
        for split in shares:
            if split not in self._drawn:
                yield f"No row fell into the split {split}."

    def _repeat_warnings(self) -> Iterator[str]:
        hashes = np.sort(np.frombuffer(self._name_hashes, np.int64))
        repeats = hashes[1:][hashes[1:] == hashes[:-1]]
        if repeats.size:
            wanted = set(repeats[:1000].tolist())
            rows = (row for numbered in self._slices for _, _, row in numbered.rows())
            example = next(row.filename for row in rows if _name_hash(row) in wanted)
            yield f"{repeats.size:,} of the rows list a path twice or more, such as {example}. Every one is stored."


def _name_hash(row: Row) -> int:
    return hash((row.root, row.filename))


def _in_drawn_order(drawn: list[tuple[float, int, Row]]) -> list[tuple[int, Row]]:
    return [(number, row) for _, number, row in sorted(drawn, reverse=True)]


def _check_some_exist(rows: list[Row]) -> None:
    if not rows or not all(
        isinstance(row.image, str) and fault_of(row.root, row.image) == MISSING_FILE for row in rows
    ):
        return
    first = rows[0]
    if is_run_of_numbers(first.image):
        raise UsageError(f"The image cells hold pixels, such as {first.image[:30]!r}. Instead, {PIXELS_ADVICE}")
    advice = "Name the folder that the paths start from with --root, or another column with --image-column."
    for name, cell in first.columns.items():
        if isinstance(cell, str) and extension(cell) in IMAGE_EXTENSIONS and not fault_of(first.root, cell):
            advice = f"The column {name!r} names files that exist. Add --image-column {shlex.quote(name)}."
            break
    path = storage.join(first.root, first.image)
    if storage.is_bucket(path) and storage.store(path).hides_missing_files(path):
        advice += " This bucket gives the same answer for a file that may not be read, so check the permissions too."
    which = "The only row points" if len(rows) == 1 else f"The first {len(rows)} rows all point"
    raise UsageError(f"{which} at missing files, such as {path}. {advice}")
