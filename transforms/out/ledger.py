"""The ledger of a part: what each of its rows was made from, and what came of it. An update goes by these.

It lies inside the part's checkpoint, and so is written, moved and committed with it.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..format.rejections import Rejection
from ..format.tally import Facts
from ..manifest.manifest import Manifest


@dataclass
class Ledger:
    """The rows of one part, in their order. Datasets keep their ledgers, so the stored form must not change."""

    rules: str  # The digest that `record_rules` gave when the records were made.
    filenames: list[str] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)
    cells: list[int] = field(default_factory=list)  # The keys of the rows' fingerprints.
    versions: list[str] = field(default_factory=list)  # Each names the versions of a row's files, the image first.
    source_ids: list[int | None] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)  # Of the records.
    outcomes: list[Facts | Rejection] = field(default_factory=list)

    def reordered(self, positions: list[int]) -> "Ledger":
        """Return a ledger of the rows at these positions."""
        rules, *columns = vars(self).values()
        return Ledger(rules, *([column[position] for position in positions] for column in columns))

    def between(self, start: int, end: int) -> "Ledger":
        """Return a ledger of the rows from `start` up to `end`."""
        rules, *columns = vars(self).values()
        return Ledger(rules, *(column[start:end] for column in columns))

    def extend(self, later: "Ledger") -> None:
        """Add the rows of another ledger."""
        for name, column in vars(later).items():
            if name != "rules":
                getattr(self, name).extend(column)

    def to_text(self) -> str:
        """Return the ledger as a checkpoint holds it. That lists the rejections itself."""
        roots = _interned(self.roots)
        facts = _interned(outcome if isinstance(outcome, Facts) else None for outcome in self.outcomes)
        columns = [self.filenames, roots, self.cells, self.versions, self.source_ids, self.lengths, facts]
        text = json.dumps([self.rules, *columns], separators=(",", ":"), default=sorted, check_circular=False)
        return base64.b64encode(zlib.compress(text.encode(), 1)).decode()

    @classmethod
    def from_text(cls, text: str, rejections: Iterable[Any]) -> "Ledger":
        """Read what `to_text` wrote. Raises ValueError if it is missing or damaged."""
        try:
            stored = json.loads(zlib.decompress(base64.b64decode(text)))
        except zlib.error as error:
            raise ValueError("the ledger is damaged") from error
        rules, filenames, (known_roots, root_indices), *middle, (facts_table, facts_indices) = stored
        roots = [known_roots[index] for index in root_indices]
        known_facts = [cells and Facts.from_json(cells) for cells in facts_table]
        rejected = map(Rejection._make, rejections)
        outcomes = [known_facts[index] or next(rejected) for index in facts_indices]
        columns: list[Any] = [filenames, roots, *middle, outcomes]
        if any(len(column) != len(filenames) for column in columns):
            raise ValueError("the ledger is damaged")
        return cls(rules, *columns)


def record_rules(manifest: Manifest) -> dict[str, str]:
    """Return for each split a digest of what other rows have decided about its records, such as a column's type."""
    rules = {}
    for split in manifest.splits:
        columns = [(name, type.kind, type.many) for name, type in manifest.columns.items()]
        targets = [
            (name, target.rules(split)) for name, target in manifest.targets.items() if target.is_expected_in(split)
        ]
        rules[split] = hashlib.sha256(ascii((columns, targets)).encode()).hexdigest()[:16]
    return rules


def _interned(values: Iterable[Any]) -> tuple[list[Any], list[int]]:
    """Return the different values, and the index of each value among those."""
    table: dict[Any, int] = {}
    indices = [table.setdefault(value, len(table)) for value in values]
    return list(table), indices
