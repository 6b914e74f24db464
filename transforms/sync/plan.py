"""Which row goes where in an update. Old rows stay in their parts, and new ones go behind them."""

import enum
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..format.dataset_json import DatasetInfo
from ..manifest.identity import NO_ID, UNPAIRED, RowKeys, joint_keys, seeded_keys
from ..manifest.plan import Plan, rows_for_each_part
from ..options import ShardOptions
from ..sample import Part
from .changes import Changes
from .old_dataset import OldDataset, OldPart

_SMALL_SHARD = 0.75  # Of the rows that a shard is meant to have.


class Action(enum.IntEnum):
    """How a row gets its record."""

    CONVERT = 0  # From its files.
    RELABEL = 1  # From the image in its old record, and its cells.
    COPY = 2  # It is the old one, or the row is rejected as before.


# What a worker is told about each row of the source. `part` is an index into `UpdatePlan.parts`.
ORDER = np.dtype(
    [
        ("part", "<i4"),
        ("position", "<i4"),
        ("action", "i1"),
        ("old_part", "<i4"),
        ("old_position", "<i4"),
        ("source_id", "<i8"),
    ]
)


@dataclass(frozen=True, kw_only=True)
class UpdatePlan(Plan):
    """It lists its parts, since they have any lengths. The place of each row is in a file of orders."""

    parts: list[Part]
    kept: dict[int, int]  # For each part whose bytes stay, by its index, the number of the old part.
    old_parts: list[OldPart]
    old_info: DatasetInfo = field(repr=False)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def rows_to_write(self) -> int:
        return self.rows - sum(self.parts[index].rows for index in self.kept)

    def parts_to_write(self) -> list[Part]:
        return [part for index, part in enumerate(self.parts) if index not in self.kept]

    @functools.cached_property
    def _by_shard(self) -> dict[str, list[Part]]:
        shards: dict[str, list[Part]] = {}
        for part in self.parts:
            shards.setdefault(part.shard_key, []).append(part)
        return shards

    def part(self, name: str) -> Part:
        shard_key, _, number = name.rpartition("-")
        return self._by_shard[shard_key][int(number)]

    def is_whole_shard(self, part: Part) -> bool:
        return len(self._by_shard[part.shard_key]) == 1

    def shards(self) -> Iterator[list[Part]]:
        return iter(self._by_shard.values())

    def to_json(self) -> dict[str, Any]:
        """No later run reads this plan, as each finds the changes anew."""
        return {}


class _Draft(NamedTuple):
    """A part that has no name yet."""

    rows: np.ndarray  # The indices of its rows in the source, in its own order.
    kept: int | None = None  # The old part whose bytes it keeps.


class Planner:
    """It makes the parts of an update, and an order for each row."""

    def __init__(
        self,
        old: OldDataset,
        new: RowKeys,
        changes: Changes,
        rules: dict[str, str],
        has_new_ids: bool,
        is_retried: np.ndarray,
    ) -> None:
        """`rules` are those for the new records, and `has_new_ids` says that classes or characters were added.

        `is_retried` marks the rows that were rejected, and are to be tried again though nothing has changed.
        """
        self._old, self._new, self._changes, self._is_retried = old, new, changes, is_retried
        self.orders = np.zeros(len(new), ORDER)
        self.orders["source_id"] = NO_ID
        self.parts: list[Part] = []
        self.kept: dict[int, int] = {}
        self.appended: dict[str, int] = {}  # The rows that were put behind old ones, by split.

        paired = np.flatnonzero(~changes.is_added)
        self._successors = np.full(len(old.rows), UNPAIRED)  # For each old row, the new one that stays in its place.
        self._successors[changes.partners[paired]] = paired
        for shard in old.shards:
            for number in shard.parts:
                has_same_rules = old.parts[number].rules == rules.get(shard.split)
                self._choose_actions(number, shard.is_reusable, has_same_rules, has_new_ids)

    def _choose_actions(self, number: int, is_reusable: bool, has_same_rules: bool, has_new_ids: bool) -> None:
        """Choose what is done with the rows of one old part, and which of them stay in it."""
        part, changes = self._old.parts[number], self._changes
        successors = self._successors[part.start : part.end]
        positions = np.flatnonzero(successors != UNPAIRED)
        rows = successors[positions]
        old_faults, new_faults = self._old.rows.faults[part.start + positions], self._new.faults[rows]
        was_written = old_faults == 0

        is_same = changes.has_same_image[rows] & changes.has_same_cells[rows] & changes.has_same_split[rows]
        is_same &= is_reusable and has_same_rules
        # A row that was rejected is tried again if anything may have mended it, or its fault is now told otherwise.
        is_same &= was_written | np.where(new_faults == 0, not has_new_ids, new_faults == old_faults)
        is_same &= ~self._is_retried[rows]
        has_its_image = was_written & changes.has_same_image[rows] & is_reusable
        self.orders["action"][rows] = np.select([is_same, has_its_image], [Action.COPY, Action.RELABEL], Action.CONVERT)
        self.orders["old_part"][rows] = number
        self.orders["old_position"][rows] = positions
        stays = changes.has_same_split[rows] & (was_written | is_same)
        successors[positions[~stays]] = UNPAIRED

    def arrange(self, sharding: ShardOptions) -> None:
        """Give every row its part and its position."""
        is_placed = np.zeros(len(self._new), bool)
        is_placed[self._successors[self._successors != UNPAIRED]] = True
        for index, split in sorted(enumerate(self._new.split_names), key=lambda item: item[1]):
            shards = list(self._old_shards(split))
            newcomers = np.flatnonzero((self._new.splits == index) & ~is_placed)
            if shards and not self._is_retried[newcomers].all():  # Most dead links stay dead.
                self.appended[split] = int(((self._new.faults == 0) & ~self._is_retried)[newcomers].sum())
            if sharding.shuffle:
                keys = seeded_keys(joint_keys(self._new.names[newcomers], newcomers), sharding.seed, "update")
                newcomers = newcomers[np.argsort(keys)]
            _append(shards, newcomers, self._rows_for_each_shard(split, shards, len(newcomers), sharding))
            self._name(split, shards)

    def _old_shards(self, split: str) -> Iterator[list[_Draft]]:
        """Yield the old shards with the rows that stay. A part keeps its bytes if all its records are copied."""
        for shard in self._old.shards:
            drafts = []
            for number in shard.parts if shard.split == split else ():
                part = self._old.parts[number]
                successors = self._successors[part.start : part.end]
                rows = successors[successors != UNPAIRED]
                has_all_records = UNPAIRED not in successors[self._old.rows.faults[part.start : part.end] == 0]
                is_kept = has_all_records and (self.orders["action"][rows] == Action.COPY).all()
                if rows.size:
                    drafts.append(_Draft(rows, number if is_kept else None))
            if drafts:
                yield drafts

    def _rows_for_each_shard(self, split: str, shards: list[list[_Draft]], added: int, sharding: ShardOptions) -> int:
        if sharding.shards:  # Shards grow with the dataset, so that their number stays near the one that was asked for.
            lengths = list(map(_length, shards))
            return max([*lengths, math.ceil((sum(lengths) + added) / sharding.shards)])
        info = self._old.info
        alike = info.splits[split].shards if split in info.splits else info.shards
        record_bytes = sum(shard.bytes for shard in alike) / sum(shard.records for shard in alike)
        return max(1, round(sharding.shard_size / record_bytes))

    def _name(self, split: str, shards: list[list[_Draft]]) -> None:
        for shard, drafts in enumerate(shards):
            for number, draft in enumerate(drafts):
                self.orders["part"][draft.rows] = len(self.parts)
                self.orders["position"][draft.rows] = np.arange(len(draft.rows))
                if draft.kept is not None:
                    self.kept[len(self.parts)] = draft.kept
                self.parts.append(Part(split, shard, number, len(draft.rows)))


def _length(shard: list[_Draft]) -> int:
    return sum(len(draft.rows) for draft in shard)


def _append(shards: list[list[_Draft]], rows: np.ndarray, shard_rows: int) -> None:
    """Fill up the last shard if it is small, and put the other `rows` into new ones."""
    part_rows = rows_for_each_part(len(rows))
    may_fill_last = bool(shards) and _length(shards[-1]) < _SMALL_SHARD * shard_rows
    while rows.size:
        if not may_fill_last:
            shards.append([])
        may_fill_last = False
        taken, rows = np.split(rows, [shard_rows - _length(shards[-1])])
        shards[-1] += map(_Draft, np.array_split(taken, max(1, len(taken) // part_rows)))
