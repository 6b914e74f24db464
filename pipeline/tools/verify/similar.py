"""`--similar`: the records whose pictures are near copies, within and across splits."""

from collections.abc import Sequence
from typing import TypeVar

from ...console import counted
from ...transforms.messages import printable
from ..places import NamedRecord, Place
from .census import RecordTable, Remarks, Weight
from .fingerprints import near_copies

Record = TypeVar("Record")

_MOST_LINES = 1000
_MOST_IN_A_LINE = 4


def similar_places(fingerprints: RecordTable) -> list[list[Place]]:
    """Return each group of near copies. Those that cross splits come first."""
    groups = map(fingerprints.places, near_copies(fingerprints.rows))
    return sorted(groups, key=lambda places: (not crosses_splits(places), places[0].shard.path, places[0].record))


def crosses_splits(group: Sequence[Place | NamedRecord]) -> bool:
    """Whether the records of a group are in more than one split."""
    return len({record.split for record in group}) > 1


def similar_remarks(groups: list[list[NamedRecord]]) -> Remarks:
    """Yield a warning that lists the groups which cross splits, and another for those within one."""
    across = [group for group in groups if crosses_splits(group)]
    within = [group for group in groups if not crosses_splits(group)]
    if across:
        yield Weight.WARNING, _warning(across, "in another split. Scores on them are too good. Keep each in one split.")
    if within:
        yield Weight.WARNING, _warning(within, "in the same split. Remove the copies, unless they are meant.")


def _warning(groups: list[list[NamedRecord]], where: str) -> str:
    verb = "has" if len(groups) == 1 else "have"
    lines = [f"{counted(len(groups), 'image')} {verb} near copies {where} preview --similar shows them."]
    lines += map(_line, groups[:_MOST_LINES])
    if len(groups) > _MOST_LINES:
        lines.append(f"--json lists the other {len(groups) - _MOST_LINES:,}.")
    return "\n  ".join(lines)


def _line(group: list[NamedRecord]) -> str:
    line = " ~ ".join(map(str, ends_of(group, _MOST_IN_A_LINE)))
    if len(group) > _MOST_IN_A_LINE:
        line += f" and {len(group) - _MOST_IN_A_LINE:,} more"
    return printable(line)


def ends_of(group: list[Record], most: int) -> list[Record]:
    """Return at most `most` records of a group. The last is among them, since it may be the one in another split."""
    if len(group) <= most:
        return group
    return [*group[: most - 1], group[-1]]
