"""Which row goes where. The records of each shard depend on the source and the options alone."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..options import PrepareOptions, ShardOptions
from ..sample import Part

_LATER_FIELDS = ("uses_full_scale", "keeps_geometry")
_FEWEST_PART_ROWS = 8
_MOST_PILES_OF_TILES = 2000
_MOST_PARTS_LEFT_WHOLE = 40  # A longer shard would lose too much work to an interruption.


def rows_for_each_part(rows: int) -> int:
    """Aim at as many parts as each has rows: enough to keep cores busy, and each long enough to be worth a file."""
    return max(_FEWEST_PART_ROWS, math.isqrt(rows))


class SplitPlan(NamedTuple):
    """How one split is cut into shards, and its shards into parts."""

    rows: int
    shards: int
    parts_per_shard: int
    whole_shards: int = 0  # This many of the first shards are one part each, and so need no copying.

    def parts_in(self, shard: int) -> int:
        """Return the number of parts in one shard."""
        return 1 if shard < self.whole_shards else self.parts_per_shard

    def first_row(self, shard: Any, part: Any) -> Any:
        """Return where a part starts. Parts differ in length by one row at most, and their number moves no shard."""
        parts_before = shard * self.parts_per_shard + part
        all_parts = self.shards * self.parts_per_shard
        return (parts_before * self.rows + all_parts - 1) // all_parts


@dataclass(frozen=True)
class Plan:
    """The place of every row, and what the trial found. It is stored, so that a resumed job finds nothing else."""

    splits: dict[str, SplitPlan]
    seed: int | None  # None keeps the source's order.
    expected: dict[str, tuple[str, int]] = field(default_factory=dict)  # The dtype and rank of arrays.
    mask_dtype: str | None = None
    uses_full_scale: bool = False  # Whether the pictures of over 8 bits do, so that a dark one among them is just dark.
    keeps_geometry: bool = True  # Whether records get their way back to the source. A dataset's all do, or none.

    @classmethod
    def cut(cls, rows: dict[str, int], shards: dict[str, int], options: ShardOptions) -> "Plan":
        """Make the plan for splits with these numbers of `rows` and of `shards`."""
        part_rows = rows_for_each_part(sum(rows.values()))
        splits = {}
        for name, count in rows.items():
            parts_per_shard = max(1, count // shards[name] // part_rows)
            splits[name] = SplitPlan(count, shards[name], parts_per_shard)
        return cls(splits, options.seed if options.shuffle else None)

    def in_piles(self, rows: dict[str, int], options: PrepareOptions) -> "Plan":
        """Return the plan of a job that forms its shards only after writing. A picture to tile is a part by itself."""
        part_rows = rows_for_each_part(sum(rows.values()))
        if options.tile:
            part_rows = 1 + sum(rows.values()) // _MOST_PILES_OF_TILES
        splits = {name: SplitPlan(count, 1, max(1, count // part_rows)) for name, count in rows.items() if count}
        return replace(self, splits=splits, seed=None)

    def with_whole_shards(self, workers: int) -> "Plan":
        """Leave short shards whole, and cut only the last few, with which `workers` can still finish together.

        This changes no byte of an uncompressed shard. A compressed one is a stream for each part.
        """
        splits = dict(self.splits)
        for name, split in self.splits.items():
            if split.parts_per_shard <= _MOST_PARTS_LEFT_WHOLE:
                splits[name] = split._replace(whole_shards=max(0, split.shards - workers))
        return replace(self, splits=splits)

    @property
    def rows(self) -> int:
        """The number of rows in all splits."""
        return sum(split.rows for split in self.splits.values())

    @property
    def rows_to_write(self) -> int:
        """The number of rows in the parts that are to be written. An update keeps the others."""
        return self.rows

    def parts_to_write(self) -> list[Part]:
        """List the parts that hold those rows."""
        return [part for parts in self.shards() for part in parts]

    def is_whole_shard(self, part: Part) -> bool:
        """Whether `part` is the only one of its shard."""
        return self.splits[part.split].parts_in(part.shard) == 1

    def part(self, name: str) -> Part:
        """Return the part whose `name` this is."""
        split, shard, number = name.rsplit("-", 2)
        return self._part(split, int(shard), int(number))

    def _part(self, split: str, shard: int, number: int) -> Part:
        plan = self.splits[split]
        following = plan.parts_per_shard if shard < plan.whole_shards else number + 1
        rows = plan.first_row(shard, following) - plan.first_row(shard, number)
        return Part(split, shard, number, rows)

    def shards(self) -> Iterator[list[Part]]:
        """Yield the parts of each shard."""
        for split, plan in self.splits.items():
            for shard in range(plan.shards):
                yield [self._part(split, shard, number) for number in range(plan.parts_in(shard))]

    def place(self, split: str, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rows given by their index in `split`, return the name of each one's part and its position there."""
        plan = self.splits[split]
        per_shard = plan.parts_per_shard
        if self.seed is not None:
            indices = permute(indices, plan.rows, f"{self.seed}/{split}")
        # Parts are numbered through the whole split here, as if all belonged to shard 0.
        parts = indices * (plan.shards * per_shard) // plan.rows
        first_of_shard = parts // per_shard * per_shard
        parts = np.where(parts < plan.whole_shards * per_shard, first_of_shard, parts)
        positions = indices - plan.first_row(0, parts)
        numbers, of_rows = np.unique(parts, return_inverse=True)
        names = [self._part(split, *divmod(number, per_shard)).name for number in numbers.tolist()]
        return np.array(names, object)[of_rows], positions

    def to_json(self) -> dict[str, Any]:
        """Return the plan as job.json stores it."""
        json = asdict(self)
        # The text names the job, and so must stay what it is in datasets that exist.
        return {name: value for name, value in json.items() if value or name not in _LATER_FIELDS}

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> "Plan":
        """Read what `to_json` wrote."""
        splits = {name: SplitPlan(*split) for name, split in json["splits"].items()}
        expected = {name: (dtype, rank) for name, (dtype, rank) in json["expected"].items()}
        return cls(
            splits, json["seed"], expected, json["mask_dtype"], *(bool(json.get(name)) for name in _LATER_FIELDS)
        )


def permute(indices: np.ndarray, count: int, key: str) -> np.ndarray:
    """Return where a seeded shuffle of `count` rows puts `indices`, without the other rows.

    A Feistel network permutes the next larger power of four. Applying it again to whatever lands past `count`
    keeps it a permutation. Shard contents depend on this, so it must not change.
    """
    half = np.uint64(max(2, ((count - 1).bit_length() + 1) // 2))
    mask = (np.uint64(1) << half) - np.uint64(1)
    keys = np.frombuffer(hashlib.sha512(key.encode()).digest(), "<u8")
    result = indices.astype(np.uint64)
    pending = np.arange(len(result))
    while pending.size:
        left, right = result[pending] >> half, result[pending] & mask
        for round_key in keys:
            mixed = (right + round_key) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
            left, right = right, left ^ ((mixed >> np.uint64(32)) & mask)
        result[pending] = (left << half) | right
        pending = pending[result[pending] >= count]
    return result.astype(np.int64)
