"""One pass over a source, in bounded memory, for all that must be known before the first record is written.

Each section of the source is scanned by itself, and the findings are merged in order. The result is the same wherever
the sections are scanned.
"""

import bisect
import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from .. import storage
from ..errors import UsageError
from ..format.splits import DEFAULT_SPLIT
from ..options import SourceOptions
from ..sample import Part, Sample
from ..sources.fetch import fault_of
from ..sources.folders.names import Folders
from ..sources.rows import Row, Slice
from ..targets import Target
from ..targets.cells import CellType
from ..targets.label import Label
from ..targets.objects import Objects
from ..targets.text import Text
from .digest import OF_PIECES, source_digest, uncut_digest
from .findings import FIRST_ROWS, Drawn, Findings, Report, check_some_exist, scan_section
from .identity import Earlier
from .loader import PlacedRow, RowLoader
from .numbered import NumberedSlice
from .read_ahead import read_ahead
from .repeats import MOST_PATHS_COMPARED, path_key
from .sections import Section, in_sections, with_sound_end
from .selection import select

# It has sections scanned somewhere. While its result is entered, that gives what `scan_section` does for each of them.
Scanner = Callable[
    [list[Section], SourceOptions], contextlib.AbstractContextManager[Callable[[Section], Report | None]]
]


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
    ignored: int = 0  # The files that --ignore has left out.
    is_checked: bool = True  # It is False if a user's DoFn mends the rows, so that no doubt refuses the source.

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

    def has_digest(self, digest: str) -> bool:
        """Whether a dataset with this digest has the same rows. If it knew no cuts, the source is read again."""
        if self.digest.startswith(OF_PIECES) and not digest.startswith(OF_PIECES):
            return digest == self._uncut_digest
        return digest == self.digest

    @functools.cached_property
    def _uncut_digest(self) -> str:
        return uncut_digest((numbered.slice, numbered.fingerprints()) for numbered in self.slices)

    def trial_paths(self) -> list[str]:
        """List the images of the trial rows, where they are files of their own."""
        rows = [row for drawn in self.trial_rows.values() for _, row in drawn]
        return [storage.join(row.root, row.image) for row in rows if isinstance(row.image, str)]

    def trial_samples(self, split: str | None = None) -> Iterator[Sample]:
        """Load the trial rows of one split, or of each in turn, as they are asked for."""
        for name in [split] if split else self.splits:
            rows = [PlacedRow(row, number, Part(name, 0, 0, 0), 0) for number, row in self.trial_rows.get(name, ())]
            yield from read_ahead(self.loader.load, rows, may_stop=True)


@contextlib.contextmanager
def in_this_process(sections: list[Section], options: SourceOptions) -> Iterator[Callable[[Section], Report | None]]:
    """Be the `Scanner` that scans each section when its report is asked for."""
    yield functools.partial(scan_section, options=options)


def scan_slices(
    slices: list[Slice], options: SourceOptions, earlier: Earlier | None = None, scanner: Scanner = in_this_process
) -> Scan:
    """Read every row once. Raises UsageError for a source that cannot be converted."""
    warnings: list[str] = []
    if slices and (options.limit or options.balances_splits):
        choices, warnings = select(slices, options, earlier)
        sections = [Section(0, slices, choices=choices)]
    elif options.ignore:  # What it matches is counted in this process.
        sections = [Section(0, slices)]
    else:
        sections = in_sections(slices)

    findings = Findings(options)
    if earlier:
        for target in findings.targets.values():
            target.keep_to(earlier.schema, earlier.splits_with_serial_ids)
    scanned = _gather(findings, sections, options, scanner)
    scan = _Conclusion(findings, scanned, options).scan()
    scan.warnings.extend(warnings)
    return scan


def _gather(findings: Findings, sections: list[Section], options: SourceOptions, scanner: Scanner) -> list[Section]:
    """Add every section to `findings`. Return them as they were scanned, which is without any wrong cuts.

    The first is read here. A small source has no other, and most faults of a large one show before any worker starts.
    """
    first, number = with_sound_end(sections, 0)
    findings.read(first)
    scanned = [first]
    if number == len(sections):
        return scanned

    sections_compared = 2 * MOST_PATHS_COMPARED // max(1, findings.sound_rows // number)  # With room for error.
    sections = [replace(section, compares_paths=section.number <= sections_compared) for section in sections]
    with scanner(sections[number:], options) as report_of:
        while number < len(sections):
            section, count = sections[number], 1
            report = report_of(section)
            if report and findings.can_merge(report):
                findings.merge(report)
            else:
                section, count = with_sound_end(sections, number)
                findings.read(section)
            scanned.append(section)
            number += count
    return scanned


class _Conclusion:
    """What follows from the findings of a whole source."""

    def __init__(self, findings: Findings, sections: list[Section], options: SourceOptions) -> None:
        self._found, self._options = findings, options
        slices = [pair for section in sections for pair in section.with_choices()]
        self._slices = [
            NumberedSlice(slice, found.rows_before, options.split, found.first, choices, found.digest)
            for (slice, choices), found in zip(slices, findings.slices, strict=True)
        ]
        self._source = self._slices[0].slice.name if slices else "The source"

    def scan(self) -> Scan:
        found = self._found
        if not found.counts:
            advice = "Check --ignore." if self._options.ignore else "List at least one image."
            raise UsageError(f"{self._source} has no rows. {advice}")
        if found.sound_rows < FIRST_ROWS:
            check_some_exist(found.first_rows)

        splits = {name: found.counts[name] for name in sorted(found.drawn)} or {DEFAULT_SPLIT: 0}
        splits[min(splits)] += found.counts[None]
        sound_rows, problems = found.counts.copy(), collections.Counter[str]()
        for (split, reason), count in found.problems.items():
            sound_rows[split] -= count
            problems[reason] += count

        warnings = [*found.warnings, *self._repeat_warnings(), *self._split_warnings()]
        targets = {name: target for name, target in found.targets.items() if found.splits_with[name]}
        for name, target in targets.items():
            target.splits_without = self._splits_without(name, set(splits))
            warnings += target.conclude(self._source, self._options)
        self._check_stratified(targets.get(Label.name))
        columns = {name: self._column_type(name) for name in found.columns}
        warnings += self._column_warnings()

        apart_from_columns = [target for target in targets.values() if not target.is_column]
        return Scan(
            slices=self._slices,
            splits=splits,
            sound_rows={name: sound_rows[name] for name in splits},
            problems=problems,
            digest=source_digest([(each.slice, each.digest) for each in self._slices], found.digest_of_left_out),
            targets=targets,
            loader=RowLoader(apart_from_columns, columns, self._options.max_file_bytes),
            trial_rows={split: _in_drawn_order(drawn) for split, drawn in found.drawn.items()},
            chosen=found.chosen,
            warnings=warnings,
            names_splits=found.rows_with_split > 0,
            folders={tuple(step for step in folder.split("/") if step not in ("", ".")) for folder in found.folders},
            few_values={name: seen.few_values for name, seen in found.columns.items() if seen.few_values},
        )

    def _check_stratified(self, label: Target | None) -> None:
        if self._options.stratify and isinstance(label, Label) and label.type and label.type.kind == "float":
            raise UsageError(
                f"{self._source} has numbers with fractions as its labels, and --stratify needs classes. "
                "Leave it out, or add --label-type name."
            )

    def _splits_without(self, target: str, splits: set[str]) -> frozenset[str]:
        if self._options.split:  # Each is a random draw from one whole, so what is missing is missing from its rows.
            return frozenset()
        return frozenset(splits - self._found.splits_with[target])

    def _column_type(self, name: str) -> CellType:
        seen = self._found.columns[name]
        type = CellType("text") if name == Text.name else seen.type(self._found.sound_rows)
        if type.kind == "array" and not seen.has_bytes and seen.first_array and fault_of(*seen.first_array):
            return CellType("text")  # These are paths, but not of files that came with the images.
        if type.kind == "text" and seen.has_bytes:
            mixture = f"{self._source} has arrays or bytes in the column {name!r}, among other values"
            raise UsageError(f"{mixture}. Make them alike.")
        return type

    def _column_warnings(self) -> Iterator[str]:
        for name, seen in self._found.columns.items():
            word = seen.stray_word()
            if word and name != Text.name:
                yield (
                    f"{self._source}: the column {name!r} is mostly numbers, but is stored as text because of "
                    f"{word[:60]!r}. For numbers, make every cell a plain number or empty."
                )

    def _split_warnings(self) -> Iterator[str]:
        shares = self._options.split or {}
        with_split, sound_rows = self._found.rows_with_split, self._found.sound_rows
        if shares and with_split:
            option = "--folds" if self._options.folds else "--split"
            yield f"{self._source} has splits of its own. {option} replaces them."
        elif 0 < with_split < sound_rows:
            yield (
                f"{sound_rows - with_split:,} of the rows name no split, though others do. "
                f"They join {DEFAULT_SPLIT}. If that is not meant, give each row one."
            )
        for split in shares:
            if split not in self._found.drawn:
                yield f"No row fell into the split {split}."

    def _repeat_warnings(self) -> Iterator[str]:
        repeats = self._found.paths.repeats()
        if not repeats:
            return
        holder = bisect.bisect(self._found.slices, repeats.position, key=lambda found: found.sound_rows_before) - 1
        numbered = self._slices[holder]
        example = next((row.filename for _, _, row in numbered.rows() if path_key(row) == repeats.key), None)
        if example is None:
            raise numbered.has_changed()
        yield f"{repeats.rows:,} of the rows list a path twice or more, such as {example}. Every one is stored."


def _in_drawn_order(drawn: list[Drawn]) -> list[tuple[int, Row]]:
    return [(number, row) for _, number, row in sorted(drawn, reverse=True)]
