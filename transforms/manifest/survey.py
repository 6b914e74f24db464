"""One pass over a source, in bounded memory, for all that must be known before the first record is written."""

import array
import collections
import hashlib
import heapq
import itertools
import random
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import storage
from ..errors import BadRow, UsageError
from ..sample import Piece, Sample
from .cells import CellType, ColumnTally, LabelTally, as_int, as_text, is_empty
from .classes import MOST_CLASSES, with_offset
from .fetch import locate, patiently
from .options import Reading, check_split_name
from .recipe import DEFAULT_SPLIT, Recipe, hashed_split
from .rows import TEXT, Chunk, Row, fingerprint

_FIRST_ROWS = 20
_SAMPLE_ROWS = 64  # For each split.
_MOST_SPLITS = 100
_MOST_NAMES_COMPARED = 20_000_000  # 8 bytes each.


class Span(NamedTuple):
    """A chunk, with what a worker needs to number its rows without seeing the others."""

    chunk: Chunk
    rows_before: dict[str | None, int]  # In each split.
    shares: dict[str, float] | None
    digest: str = ""

    def rows(self) -> Iterator[tuple[int, str | None, Row]]:
        """Each row with its number and split. A bad row may have no split."""
        for number, row in enumerate(self.chunk.rows(), sum(self.rows_before.values()) + 1):
            if not row.filename and row.image is not None:
                row = row._replace(filename=str(number))
            if self.shares:
                split = hashed_split(row.filename, self.shares)
            elif row.split == "" and not row.problem:
                row = row._replace(problem=("no split", "Other rows name one. Fill in the cell, or remove the row."))
                split = None
            else:
                split = row.split or (None if row.problem else DEFAULT_SPLIT)
            yield number, split, row


@dataclass(frozen=True)
class Survey:
    spans: list[Span]
    splits: dict[str, int]  # Rows in each. Bad rows without a split are counted in the first.
    sound_rows: dict[str, int]  # Those in which the source alone shows no fault.
    problems: dict[str, int]  # The others, by reason.
    digest: str
    recipe: Recipe
    classes: tuple[str, ...] | None
    label_offset: int
    characters: frozenset[str]  # Of all the texts.
    longest_text: int
    sample: dict[str, list[tuple[int, Row]]]
    chosen: dict[str, str]
    warnings: list[str]

    @property
    def rows(self) -> int:
        return sum(self.splits.values())

    @property
    def has_masks(self) -> bool:
        return self.recipe.unmasked != set(self.splits)

    def rows_with_paths(self) -> list[Row]:
        """Those of the sample whose image is a file of its own."""
        return [row for rows in self.sample.values() for _, row in rows if isinstance(row.image, str)]

    def samples(self, split: str | None = None) -> Iterator[Sample]:
        """A seeded random sample of one split, or of each in turn, read as it is asked for."""
        for name in [split] if split else self.splits:
            for number, row in self.sample.get(name, ()):
                yield self.recipe.sample(row, number, Piece(name, 0, 0, 0), 0)


class _Scan:
    def __init__(self, options: Reading) -> None:
        self.options = options
        self.counts: collections.Counter[str | None] = collections.Counter()
        self.labels = LabelTally(options.label_separator)
        self.columns: dict[str, ColumnTally] = collections.defaultdict(ColumnTally)
        self.labelled: set[str] = set()
        self.masked: set[str] = set()
        self.good = 0
        self.problems: collections.Counter[tuple[str | None, str]] = collections.Counter()
        self.characters: set[str] = set()
        self.longest_text = 0
        self.with_split = 0  # Sound rows for which the source names one.
        self.first: list[Row] = []
        self.names = array.array("q")
        self.sample: dict[str, list[tuple[float, int, Row]]] = {}
        self.random = random.Random(0)

    def read(self, chunk: Chunk) -> Span:
        span, digest = Span(chunk, dict(self.counts), self.options.split), hashlib.sha256()
        for number, split, row in span.rows():
            digest.update(fingerprint(row, chunk.typed))
            if split is not None and split not in self.counts:
                self._new_split(split, f"{chunk.name}, row {number}")
            self.counts[split] += 1
            if row.problem:
                self.problems[split, row.problem[0]] += 1
            elif split is not None:
                self._observe(row, split, chunk)
                self._maybe_sample(row, number, split)
        return span._replace(digest=digest.hexdigest())

    def _new_split(self, split: str, place: str) -> None:
        check_split_name(split, place)
        if len(self.sample) == _MOST_SPLITS:
            raise UsageError(f"{place} starts split number {_MOST_SPLITS + 1}. Name the right --split-column, or none.")
        self.sample[split] = []

    def _observe(self, row: Row, split: str, chunk: Chunk) -> None:
        self.good += 1
        if self.good <= _FIRST_ROWS:
            self.first.append(row)
            if self.good == _FIRST_ROWS:
                _check_some_exist(self.first)
        if self.good <= _MOST_NAMES_COMPARED:
            self.names.append(hash((row.root, row.filename)))
        if not is_empty(row.label):
            self.labelled.add(split)
            self.labels.add(row.label, chunk)
        if row.mask is not None:
            self.masked.add(split)
        self.with_split += row.split is not None
        for name, cell in row.columns.items():
            self.columns[name].add(cell, chunk, row.root)
        if TEXT in row.columns and "\n" not in (text := as_text(row.columns.get(TEXT))):
            self.characters.update(text)
            self.longest_text = max(self.longest_text, len(text))

    def _maybe_sample(self, row: Row, number: int, split: str) -> None:
        sample, key = self.sample[split], self.random.random()
        if len(sample) < _SAMPLE_ROWS:
            heapq.heappush(sample, (key, number, row))
        else:
            heapq.heappushpop(sample, (key, number, row))


def take_survey(chunks: list[Chunk], options: Reading) -> Survey:
    scan = _Scan(options)
    spans = [scan.read(chunk) for chunk in chunks]
    source = chunks[0].name if chunks else "The source"
    if not scan.counts:
        raise UsageError(f"{source} has no rows. List at least one image.")
    if scan.good < _FIRST_ROWS:
        _check_some_exist(scan.first)

    splits = {name: scan.counts[name] for name in sorted(scan.sample)} or {DEFAULT_SPLIT: 0}
    splits[min(splits)] += scan.counts[None]
    warnings = list(dict.fromkeys(warning for chunk in chunks for warning in chunk.warnings))
    warnings += _repeats(scan.names, spans)
    if options.split and scan.with_split:
        warnings.append(f"{source} has splits of its own. --split replaces them.")
    elif 0 < scan.with_split < scan.good:
        unsplit = f"{scan.good - scan.with_split:,} of the rows name no split, though others do"
        warnings.append(f"{unsplit}. They join {DEFAULT_SPLIT}. If that is not meant, give each row one.")
    for name in (options.split or {}).keys() - splits.keys():
        warnings.append(f"No row fell into the split {name}.")

    def without(present: set[str]) -> frozenset[str]:
        # A hashed split is a random draw from one whole, so what is missing there is missing from its rows.
        return frozenset() if options.split and present else frozenset(splits.keys() - present)

    label, classes = _label_type(scan, source, warnings) if scan.labelled else (None, None)
    offset = len(classes) - len(options.classes) if classes and options.classes else options.label_offset
    columns = {name: _column_type(name, tally, scan.good, source) for name, tally in scan.columns.items()}
    for name, tally in scan.columns.items():
        if name != TEXT and (word := tally.stray_word()):
            cause = f"{source}: the column {name!r} is mostly numbers, but is stored as text because of {word[:60]!r}."
            warnings.append(f"{cause} For numbers, make every cell a plain number or empty.")
    sound, problems = scan.counts.copy(), collections.Counter[str]()
    for (split, reason), count in scan.problems.items():
        sound[split] -= count
        problems[reason] += count
    return Survey(
        spans=spans,
        splits=splits,
        sound_rows={name: sound[name] for name in splits},
        problems=problems,
        digest=hashlib.sha256("".join(span.digest for span in spans).encode()).hexdigest(),
        recipe=Recipe(
            label,
            without(scan.labelled),
            without(scan.masked),
            columns,
            options.label_separator,
            options.max_file_bytes,
            any(chunk.decimal_comma for chunk in chunks),
        ),
        classes=classes,
        label_offset=offset if label and label.kind == "int" else 0,
        characters=frozenset(scan.characters),
        longest_text=scan.longest_text,
        sample={name: [entry[1:] for entry in sorted(rows, reverse=True)] for name, rows in scan.sample.items()},
        chosen={role: name for chunk in chunks for role, name in chunk.chosen.items()},
        warnings=warnings,
    )


def _label_type(scan: _Scan, source: str, warnings: list[str]) -> tuple[CellType, tuple[str, ...] | None]:
    options, labels = scan.options, scan.labels
    found, listed = labels.type(), options.classes
    kind = {"auto": found.kind, "name": "text"}.get(options.label_type, options.label_type)
    # Integers that are none of the listed names are ids into the list.
    spellings = itertools.chain(labels.names, (str(as_int(name)) for name in labels.names))
    if listed and options.label_type == "auto" and (kind == "float" or not set(listed).isdisjoint(spellings)):
        kind = "text"
    if found.kind == "array":
        return found, None
    if kind == "text" and not listed:
        if len(labels.names) > MOST_CLASSES:
            raise UsageError(f"{source} has over {MOST_CLASSES:,} labels. Name the right --label-column, or none.")
        if options.label_type == "auto" and labels.numbers > len(labels.names) / 2:
            cause = f"Labels are taken as class names, because of {labels.first_word!r}."
            warnings.append(f"{cause} For numbers, set --label-type or --label-separator.")
        listed = tuple(sorted(labels.names))
        warnings += _lookalikes(listed)
    return CellType(kind, found.many), listed and with_offset(listed, options.label_offset)


def _lookalikes(names: tuple[str, ...]) -> list[str]:
    seen: dict[str, str] = {}
    for name in names:
        other = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name and len(name) > 1:  # Single letters are what character sets are made of.
            return [f"{other!r} and {name!r} are two classes. If they are meant as one, spell them alike."]
    return []


def _column_type(name: str, tally: ColumnTally, rows: int, source: str) -> CellType:
    found = CellType("text") if name == TEXT else tally.type(rows)
    if found.kind == "array" and not tally.has_bytes and tally.first_array and _fault(*tally.first_array):
        return CellType("text")  # Paths, but not of files that came with the images.
    if found.kind == "text" and tally.has_bytes:
        raise UsageError(f"{source} has arrays or bytes in the column {name!r}, among other values. Make them alike.")
    return found


def _fault(root: str, cell: object) -> str | None:
    try:
        if isinstance(cell, str):
            patiently(lambda: locate(root, cell.strip().replace("\\", "/")), cell)
    except BadRow as fault:
        return fault.reason
    return None


def _check_some_exist(rows: list[Row]) -> None:
    if rows and all(_fault(row.root, row.image) == "missing file" for row in rows):
        which = "The only row points" if len(rows) == 1 else f"The first {len(rows)} rows all point"
        raise UsageError(
            f"{which} at missing files, such as {storage.join(rows[0].root, rows[0].image)}. "
            "Name the folder that the paths start from with --root, or another column with --image-column."
        )


def _repeats(hashes: "array.array[int]", spans: list[Span]) -> list[str]:
    ordered = np.sort(np.frombuffer(hashes, np.int64))
    repeats = ordered[1:][ordered[1:] == ordered[:-1]]
    if not repeats.size:
        return []
    wanted = set(repeats[:1000].tolist())
    rows = itertools.chain.from_iterable(span.rows() for span in spans)
    example = next(row.filename for _, _, row in rows if hash((row.root, row.filename)) in wanted)
    return [f"{repeats.size:,} of the rows list a path twice or more, such as {example}. Every one is stored."]
