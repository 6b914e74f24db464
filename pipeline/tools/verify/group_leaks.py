"""`--group-by`: the groups, such as patients, that have records in more than one split."""

import collections
import math
from collections.abc import Iterator
from typing import Any

from ...console import counted, ranked
from ...reader.opened import Dataset
from ...transforms.checks import suggestion
from ...transforms.errors import UsageError
from ...transforms.format.fields import features_of
from ...transforms.format.schema import Feature
from ...transforms.messages import printable, some
from ..records import as_text
from .remarks import Remark, Weight

NO_GROUP = ""

_MOST_LINES = 1000


def check_group_column(dataset: Dataset, column: Any) -> None:
    """Raise UsageError unless the records of every split have `column`, and it can name a group."""
    if not isinstance(column, str) or not column:
        raise UsageError(f"--group-by must be the name of a column, not {column!r}. imgshard inspect lists them.")
    for split in dataset.splits:
        if not dataset.info and not dataset.has_sound_record(split):
            continue  # Its faults will be reported.
        features = features_of(dataset.fields(split))
        usable = [name for name, feature in features.items() if _can_name_groups(name, feature)]
        if column not in usable:
            way_out = suggestion(column, usable) or " Give --group-by one of them, or convert again with that column."
            raise UsageError(
                f"The split {split} of {dataset.path} has no column {column!r} of names or numbers. "
                f"Its columns are: {some(usable, 40) or 'none'}.{way_out}"
            )


def _can_name_groups(name: str, feature: Feature) -> bool:
    return name not in ("image", "mask") and not feature.array and len(feature.shape) <= 1


def groups_in(value: Any) -> set[str]:
    """Return the groups that a record's value names. A list names several, and an empty value `NO_GROUP`."""
    items = [value] if isinstance(value, bytes | int | float) else value
    return set(map(_group_name, items)) - {NO_GROUP} or {NO_GROUP}


def _group_name(item: Any) -> str:
    if isinstance(item, float) and math.isnan(item):
        return NO_GROUP
    if isinstance(item, float) and item.is_integer():
        item = int(item)
    return as_text(item).strip()


class GroupCounts:
    """It counts the records of each group in each split."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._by_split: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)

    def add(self, split: str, counts: collections.Counter[str]) -> None:
        """Take the counts of some records of `split`."""
        self._by_split[split].update(counts)

    def leaks(self) -> dict[str, dict[str, int]]:
        """Return, for each group that is in more than one split, its records in each."""
        splits_of = collections.Counter(group for counts in self._by_split.values() for group in counts)
        leaked = sorted(group for group, splits in splits_of.items() if splits > 1 and group != NO_GROUP)
        return {
            group: {split: counts[group] for split, counts in self._by_split.items() if group in counts}
            for group in leaked
        }

    def remarks(self) -> Iterator[Remark]:
        """Say what could not be compared, and list the leaks if there are any."""
        if len(self._by_split) == 1:
            yield Remark(Weight.NOTE, "There is only one split, so no group can be in two.")
        if without := sum(counts[NO_GROUP] for counts in self._by_split.values()):
            empty = f"The {self._column} of {counted(without, 'record')} is empty, which is taken for no group."
            yield Remark(Weight.NOTE, empty)
        leaks = list(self.leaks().items())
        if not leaks:
            return
        verb = "is" if len(leaks) == 1 else "are"
        lines = [
            f"{counted(len(leaks), 'group')} of {self._column} {verb} in more than one split. "
            "Scores on them are too good. Split again with convert --group-by, or accept that with --allow-leaks."
        ]
        lines += (f"{group}: {ranked(counts)}" for group, counts in leaks[:_MOST_LINES])
        if len(leaks) > _MOST_LINES:
            lines.append(f"--json lists the other {len(leaks) - _MOST_LINES:,}.")
        yield Remark(Weight.LEAK, "\n  ".join(map(printable, lines)))
