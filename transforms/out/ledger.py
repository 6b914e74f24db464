"""The ledger of a part: what each of its rows was made from, and what came of it. An update goes by these.

It lies inside the part's checkpoint, and so is written, moved and committed with it.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..format.rejections import Rejection
from ..format.tally import Form, Record, Repair
from ..manifest.scan import Scan


class Facts(NamedTuple):
    """All that is known of a record beside its bytes. Many records have the same."""

    forms: tuple[Form, ...]
    class_ids: tuple[int, ...]
    changes: frozenset[str]
    frame: tuple[int, ...]
    mask_pixels: tuple[tuple[int, int], ...] | None
    repairs: tuple[Repair, ...]

    @classmethod
    def of(cls, record: Record) -> "Facts":
        """Take the facts from a record."""
        pixels = None if record.mask_pixels is None else tuple(record.mask_pixels.items())
        return cls(record.forms, record.class_ids, frozenset(record.changes), record.frame, pixels, record.repairs)

    def record(self, data: bytes, source_id: int | None) -> Record:
        """Return the record that has these facts and these bytes."""
        pixels = None if self.mask_pixels is None else dict(self.mask_pixels)
        changes = set(self.changes)
        return Record(data, self.forms, self.class_ids, changes, pixels, self.repairs, self.frame, source_id)

    @classmethod
    def from_json(cls, cells: list[Any]) -> "Facts":
        """Read facts that JSON has made into lists."""
        forms, class_ids, changes, frame, pixels, repairs = cells
        return cls(
            tuple([Form(name, dtype, tuple(shape)) for name, dtype, shape in forms]),
            tuple(class_ids),
            frozenset(changes),
            tuple(frame),
            None if pixels is None else tuple(map(tuple, pixels)),
            tuple(map(Repair._make, repairs)),
        )


class Entry(NamedTuple):
    """One row of a part."""

    filename: str
    root: str
    cells: int  # The key of its fingerprint.
    version: str  # Of its files, the image first.
    source_id: int | None
    length: int  # Of its record.
    outcome: Facts | Rejection


class Ledger(NamedTuple):
    """The rows of one part, in their order. Datasets keep their ledgers, so the stored form must not change."""

    rules: str  # The digest that `record_rules` gave when the records were made.
    entries: list[Entry]

    def to_text(self) -> str:
        """Return the ledger as a checkpoint holds it. That lists the rejections itself."""
        filenames, roots, cells, versions, source_ids, lengths, outcomes = zip(*self.entries, strict=True)
        facts = (outcome if isinstance(outcome, Facts) else None for outcome in outcomes)
        columns = [filenames, _interned(roots), cells, versions, source_ids, lengths, _interned(facts)]
        text = json.dumps([self.rules, *columns], separators=(",", ":"), default=sorted, check_circular=False)
        return base64.b64encode(zlib.compress(text.encode(), 1)).decode()

    @classmethod
    def from_text(cls, text: str, rejections: Iterable[Any]) -> "Ledger":
        """Read what `to_text` wrote. Raises ValueError if it is missing or damaged."""
        try:
            rules, filenames, roots, *middle, facts = json.loads(zlib.decompress(base64.b64decode(text)))
        except zlib.error as error:
            raise ValueError("the ledger is damaged") from error
        (root_table, root_indices), (facts_table, facts_indices) = roots, facts
        known_facts = [cells and Facts.from_json(cells) for cells in facts_table]
        rejected = map(Rejection._make, rejections)
        outcomes = [known_facts[index] or next(rejected) for index in facts_indices]
        rows = zip(filenames, map(root_table.__getitem__, root_indices), *middle, outcomes, strict=True)
        return cls(rules, list(map(Entry._make, rows)))


def record_rules(scan: Scan) -> dict[str, str]:
    """Return for each split a digest of what other rows have decided about its records, such as a column's type."""
    rules = {}
    for split in scan.splits:
        columns = [(name, type.kind, type.many) for name, type in scan.loader.columns.items()]
        targets = [(name, target.rules(split)) for name, target in scan.targets.items() if target.is_expected_in(split)]
        rules[split] = hashlib.sha256(ascii((columns, targets)).encode()).hexdigest()[:16]
    return rules


def _interned(values: Iterable[Any]) -> tuple[list[Any], list[int]]:
    """Return the different values, and the index of each value among those."""
    table: dict[Any, int] = {}
    indices = [table.setdefault(value, len(table)) for value in values]
    return list(table), indices
