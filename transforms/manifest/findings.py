"""What the scan finds in consecutive rows. Merging a report gives what reading its rows in their turn would."""

import collections
import hashlib
import heapq
import itertools
import random
import shlex
from typing import Any, NamedTuple

from .. import storage
from ..errors import UsageError
from ..format.splits import DEFAULT_SPLIT, check_split_name
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..options import SourceOptions
from ..sources.fetch import MISSING_FILE, fault_of
from ..sources.pictures import NOT_READ
from ..sources.rows import PIXELS_ADVICE, Row, Slice, fingerprint
from ..targets import KINDS
from ..targets.cells import is_run_of_numbers
from ..targets.text import Text
from .columns import SeenColumn
from .digest import new_digest
from .identity import named
from .numbered import NumberedSlice
from .repeats import PathKeys
from .sections import Section

FIRST_ROWS = 20  # If none of these has its file, the paths are wrong.

_TRIAL_ROWS = 64  # For each split.
_MOST_SPLITS = 100
_MOST_FOLDERS = 200_000

Drawn = tuple[float, int, Row]  # A random key, and a row with its number.


class SliceFindings(NamedTuple):
    """Where one slice lies among the rows that were read, and the digest of its own."""

    rows_before: dict[str | None, int]  # In each split.
    sound_rows_before: int
    first: int  # The number of its first row.
    digest: str


class Report(NamedTuple):
    """The findings of a section that was scanned apart, as values that `marshal` can store. See `Findings`."""

    first: int | None  # The number that its first row was said to have. Without one, its rows count from 1.
    slices: list[tuple[Any, ...]]
    chosen: dict[str, str]
    warnings: dict[str, None]
    counts: dict[str | None, int]
    problems: dict[tuple[str | None, str], int]
    sound_rows: int
    rows_with_split: int
    targets: dict[str, Any]  # What each kind has observed, if any row has it.
    splits_with: dict[str, set[str]]
    columns: dict[str, dict[str, Any]]
    folders: list[str]
    paths: bytes | None  # It is None if they were not to be compared.
    drawn: dict[str, list[tuple[float, int, tuple[Any, ...]]]]


class Findings:
    """They are those of the source's first rows, unless they are made for a section that is scanned `apart`."""

    def __init__(self, options: SourceOptions, apart: Section | None = None) -> None:
        self._starts_the_source = apart is None
        self._stated_first = apart.first if apart else 1
        self._compares_paths = apart.compares_paths if apart else True
        self._options = options
        self.slices: list[SliceFindings] = []
        self.chosen: dict[str, str] = {}
        self.warnings: dict[str, None] = {}  # Those of the slices, in order.
        self.counts: collections.Counter[str | None] = collections.Counter()  # Rows, by split.
        self.problems: collections.Counter[tuple[str | None, str]] = collections.Counter()  # By split and reason.
        self.sound_rows = 0
        self.rows_with_split = 0  # Sound rows for which the source names one.
        self.targets = {name: kind() for name, kind in KINDS.items()}
        self.splits_with: dict[str, set[str]] = {name: set() for name in KINDS}
        self.columns: dict[str, SeenColumn] = collections.defaultdict(SeenColumn)
        self.first_rows: list[Row] = []
        self.folders: dict[str, None] = {}  # In order.
        self.paths = PathKeys()
        self.drawn: dict[str, list[Drawn]] = {}  # For each split, a heap.
        self.rows_left_out = 0
        self.digest_of_left_out = ""  # A source with a selection is one section, so this is never merged.

    @property
    def _next_number(self) -> int:
        return (self._stated_first or 1) + self.counts.total() + self.rows_left_out

    # Reading rows.

    def read(self, section: Section) -> None:
        """Take note of the rows that follow. Raises UsageError for a source that cannot be converted."""
        draw, left_out = random.Random(section.number), hashlib.sha256()
        for slice, choices in section.with_choices():
            numbered = NumberedSlice(slice, dict(self.counts), self._options.split, self._next_number, choices)
            self._read_slice(numbered, draw, left_out)
            self.chosen.update(slice.chosen)
            self.warnings.update(dict.fromkeys(slice.warnings))
        if self.rows_left_out:
            self.digest_of_left_out = left_out.hexdigest()

    def _read_slice(self, numbered: NumberedSlice, draw: random.Random, left_out: Any) -> None:
        slice, sound_rows_before = numbered.slice, self.sound_rows
        digest = new_digest(slice)
        for number, split, row in numbered.every_row(named if self._stated_first else _already_named):
            if numbered.choices and numbered.leaves_out(number):
                left_out.update(fingerprint(row, slice.typed))
                self._observe_left_out(row, split, slice)
                continue
            digest.update(fingerprint(row, slice.typed))
            if split is not None and split not in self.counts:
                self._start_split(split, f"{slice.name}, row {number}")
            self.counts[split] += 1
            if row.problem:
                reason, _ = row.problem
                self.problems[split, reason] += 1
                if reason == NOT_READ:  # A class of only such pictures is lost, and must show.
                    self._observe_targets(row, split or DEFAULT_SPLIT, slice)
            elif split is not None:
                self._observe_row(row)
                self._observe_cells(row, split, slice)
                _maybe_keep(self.drawn[split], (draw.random(), number, row))
        self.slices.append(SliceFindings(numbered.rows_before, sound_rows_before, numbered.first, digest.hexdigest()))

    def _observe_left_out(self, row: Row, split: str | None, slice: Slice) -> None:
        """A sample has the classes and the characters of the whole source, so that a trial has the real ids."""
        self.rows_left_out += 1
        if row.problem or split is None:
            return
        self._observe_targets(row, split, slice)
        if Text.name in row.columns:
            self._observe_target(Text.name, row.columns[Text.name], split, slice)

    def _start_split(self, split: str, place: str) -> None:
        check_split_name(split, place)
        if len(self.drawn) == _MOST_SPLITS:
            raise UsageError(f"{place} starts split number {_MOST_SPLITS + 1}. Name the right --split-column, or none.")
        self.drawn[split] = []

    def _observe_row(self, row: Row) -> None:
        self.sound_rows += 1
        self.rows_with_split += row.split is not None
        if self.sound_rows <= FIRST_ROWS and self._starts_the_source:
            self.first_rows.append(row)
            if self.sound_rows == FIRST_ROWS:
                check_some_exist(self.first_rows)
        if len(self.folders) < _MOST_FOLDERS:
            self.folders[row.filename.rpartition("/")[0]] = None
        if self._compares_paths:
            self.paths.add(row)

    def _observe_cells(self, row: Row, split: str, slice: Slice) -> None:
        self._observe_targets(row, split, slice)
        for name, cell in row.columns.items():
            self.columns[name].add(cell, slice, row.root)
            if name in KINDS and KINDS[name].is_column:
                self._observe_target(name, cell, split, slice)

    def _observe_targets(self, row: Row, split: str, slice: Slice) -> None:
        for name, cell in row.targets.items():
            self._observe_target(name, cell, split, slice)

    def _observe_target(self, name: str, cell: Any, split: str, slice: Slice) -> None:
        target = self.targets[name]
        if not target.is_absent(cell):
            self.splits_with[name].add(split)
            target.observe(cell, split, slice, self._options)

    # Merging.

    def report(self) -> Report:
        """Return what the findings of the rows before these need, in order to merge them."""
        return Report(
            first=self._stated_first,
            slices=[tuple(found) for found in self.slices],
            chosen=self.chosen,
            warnings=self.warnings,
            counts=dict(self.counts),
            problems=dict(self.problems),
            sound_rows=self.sound_rows,
            rows_with_split=self.rows_with_split,
            targets={name: target.observed() for name, target in self.targets.items() if self.splits_with[name]},
            splits_with=self.splits_with,
            columns={name: vars(seen) for name, seen in self.columns.items()},
            folders=list(self.folders),
            paths=self.paths.to_bytes() if self._compares_paths else None,
            drawn={
                split: [(key, number, tuple(row)) for key, number, row in drawn] for split, drawn in self.drawn.items()
            },
        )

    def can_merge(self, later: Report) -> bool:
        """Whether the rows that follow would show nothing else if they were read here, knowing the rows before."""
        shared_columns = self.columns.keys() & later.columns.keys()
        return (
            self.sound_rows >= FIRST_ROWS
            and later.first in (None, self._next_number)
            and (later.paths is not None or self.paths.is_full)
            and len(self.drawn.keys() | later.drawn.keys()) <= _MOST_SPLITS
            and all(self.targets[name].can_merge(observed) for name, observed in later.targets.items())
            and all(self.columns[name].can_merge(SeenColumn.of(later.columns[name])) for name in shared_columns)
        )

    def merge(self, later: Report) -> None:
        """Add the report of the rows that follow, which `can_merge` has allowed."""
        shift = self._next_number - (later.first or 1)
        for found in map(SliceFindings._make, later.slices):
            rows_before = dict(self.counts + collections.Counter(found.rows_before))
            sound_rows_before = self.sound_rows + found.sound_rows_before
            self.slices.append(SliceFindings(rows_before, sound_rows_before, found.first + shift, found.digest))
        for split, drawn in later.drawn.items():
            kept = self.drawn.setdefault(split, [])
            for key, number, row in drawn:
                _maybe_keep(kept, (key, number + shift, Row._make(row)))

        self.chosen.update(later.chosen)
        self.warnings.update(later.warnings)
        self.counts.update(later.counts)
        self.problems.update(later.problems)
        self.sound_rows += later.sound_rows
        self.rows_with_split += later.rows_with_split
        for name, observed in later.targets.items():
            self.splits_with[name] |= later.splits_with[name]
            self.targets[name].merge(observed)
        for name, seen in later.columns.items():
            self.columns[name].merge(SeenColumn.of(seen))
        new_folders = (folder for folder in later.folders if folder not in self.folders)
        self.folders.update(dict.fromkeys(itertools.islice(new_folders, _MOST_FOLDERS - len(self.folders))))
        self.paths.merge(later.paths or b"")


def scan_section(section: Section, options: SourceOptions) -> Report | None:
    """Scan a section without the rows before it. Return None if that fails for any reason but the storage.

    The section may start at a wrong cut, or hold a fault that is not the source's first. So no such error is reported
    from here: the section is read again in its turn.
    """
    findings = Findings(options, apart=section)
    try:
        findings.read(section)
    except OSError:
        raise
    except Exception:
        return None
    return findings.report()


def _already_named(row: Row, number: int) -> Row:
    if named(row, number) is not row:
        raise LookupError("The row is to be named after its number, which is not known yet.")
    return row


def _maybe_keep(drawn: list[Drawn], entry: Drawn) -> None:
    if len(drawn) < _TRIAL_ROWS:
        heapq.heappush(drawn, entry)
    else:
        heapq.heappushpop(drawn, entry)


def check_some_exist(rows: list[Row]) -> None:
    """Refuse a source whose first rows all point at missing files."""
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
