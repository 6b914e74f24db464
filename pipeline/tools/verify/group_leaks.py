"""`--group-by`: the groups, such as patients, that have records in more than one split."""

import collections
import math
from typing import Any

from ...console import counted, ranked
from ...reader.decoding import as_text
from ...reader.opened import Dataset
from ...transforms.checks import suggestion
from ...transforms.errors import UsageError
from ...transforms.format.schema import Feature
from ...transforms.messages import printable, some
from .census import Census, Remarks, Weight

NO_GROUP = ""

_MOST_LINES = 1000


def check_group_column(dataset: Dataset, column: Any) -> None:
    """Raise UsageError unless the records of every split have `column`, and it can name a group."""
    if not isinstance(column, str) or not column:
        raise UsageError(f"--group-by must be the name of a column, not {column!r}. imgshard inspect lists them.")
    for split, contents in dataset.sound_splits.items():
        usable = [name for name, feature in contents.features.items() if _can_name_groups(name, feature)]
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


def leaked_groups(census: Census, dataset: Dataset) -> dict[str, dict[str, int]]:
    """Return, for each group that is in more than one split, its records in each."""
    groups: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for split in dataset.splits:
        for group, seen in census.seen("group", split).items():
            groups[group][split] = seen.records
    return {group: groups[group] for group in sorted(groups) if len(groups[group]) > 1 and group != NO_GROUP}


def group_remarks(census: Census, dataset: Dataset, column: str, leaks: dict[str, dict[str, int]]) -> Remarks:
    """Say what could not be compared, and list the `leaks` if there are any."""
    if len(dataset.splits) == 1:
        yield Weight.NOTE, "There is only one split, so no group can be in two."
    if without := census.seen("group").get(NO_GROUP):
        records = counted(without.records, "record")
        yield Weight.NOTE, f"The {column} of {records} is empty, which is taken for no group."
    if not leaks:
        return
    verb = "is" if len(leaks) == 1 else "are"
    lines = [
        f"{counted(len(leaks), 'group')} of {column} {verb} in more than one split. "
        "Scores on them are too good. Split again with convert --group-by, or accept that with --allow-leaks."
    ]
    lines += (f"{group}: {ranked(leaks[group])}" for group in list(leaks)[:_MOST_LINES])
    if len(leaks) > _MOST_LINES:
        lines.append(f"--json lists the other {len(leaks) - _MOST_LINES:,}.")
    yield Weight.LEAK, "\n  ".join(map(printable, lines))
