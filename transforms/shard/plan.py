"""Which row goes where. The plan depends on the source and the options alone, never on the workers."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..checks import amount, choice, settle, whole
from ..errors import UsageError
from ..sample import Piece

_FEWEST_PIECE_ROWS = 8
_MOST_PIECES_JOINED = 40  # A shard that stands for more would lose too much work to an interruption.


@dataclass(frozen=True)
class Sharding:
    shards: int | None = None
    shard_size: Any = None  # None: 128 MB, large enough to read at full speed and small enough to shuffle.
    seed: int = 0
    shuffle: bool = True
    compression: str = "none"

    def __post_init__(self) -> None:
        if self.shards is not None and self.shard_size is not None:
            raise UsageError("--shards and --shard-size each set the number of shards. Give only one of them.")
        settle(
            self,
            shards=whole("shards", self.shards, 1),
            shard_size=None if self.shards else amount("shard_size", self.shard_size or "128MB"),
            seed=whole("seed", self.seed, 0),
            compression=choice("compression", self.compression or "none", ("none", "gzip")),
        )

    def count(self, rows: int, size: float) -> int:
        """How many shards `rows` that take `size` bytes get."""
        return max(1, min(rows, self.shards or math.ceil(size / self.shard_size)))


class SplitPlan(NamedTuple):
    rows: int
    shards: int
    pieces_per_shard: int
    uncut: int = 0  # This many of the first shards are one piece each, and so need no copying.

    def pieces(self, shard: int) -> int:
        return 1 if shard < self.uncut else self.pieces_per_shard

    def first_row(self, shard: Any, piece: Any) -> Any:
        """Pieces differ in length by one row at most. Where a shard starts does not depend on their number."""
        return -(-(shard * self.pieces_per_shard + piece) * self.rows // (self.shards * self.pieces_per_shard))


@dataclass(frozen=True)
class Plan:
    splits: dict[str, SplitPlan]
    seed: int | None  # None keeps the source's order.
    # Found from a sample, and stored so that a resumed run does not find something else:
    expected: dict[str, tuple[str, int]] = field(default_factory=dict)  # The dtype and rank of arrays.
    mask_dtype: str | None = None

    @classmethod
    def cut(cls, rows: dict[str, int], shards: dict[str, int], sharding: Sharding, **findings: Any) -> "Plan":
        # About as many pieces as each has rows: enough to keep cores busy, and each long enough to be worth a file.
        piece_rows = max(_FEWEST_PIECE_ROWS, math.isqrt(sum(rows.values())))
        splits = {name: SplitPlan(n, shards[name], max(1, n // shards[name] // piece_rows)) for name, n in rows.items()}
        return cls(splits, sharding.seed if sharding.shuffle else None, **findings)

    @classmethod
    def in_small_pieces(cls, rows: dict[str, int], sharding: Sharding) -> "Plan":
        """For a pipeline that forms its shards only after writing."""
        return cls.cut(rows, dict.fromkeys(rows, 1), sharding)

    @property
    def rows(self) -> int:
        return sum(split.rows for split in self.splits.values())

    def with_uncut_shards(self, workers: int) -> "Plan":
        """Leave short shards whole, and cut only the last few, with which `workers` can still finish together.

        This changes no byte of an uncompressed shard. A compressed one is a stream for each piece.
        """
        splits = {
            name: split._replace(uncut=max(0, split.shards - workers))
            for name, split in self.splits.items()
            if split.pieces_per_shard <= _MOST_PIECES_JOINED
        }
        return replace(self, splits=self.splits | splits)

    def _piece(self, split: str, shard: int, number: int) -> Piece:
        plan = self.splits[split]
        end = plan.pieces_per_shard if shard < plan.uncut else number + 1
        return Piece(split, shard, number, plan.first_row(shard, end) - plan.first_row(shard, number))

    def piece(self, name: str) -> Piece:
        split, shard, number = name.rsplit("-", 2)
        return self._piece(split, int(shard), int(number))

    def shards(self) -> Iterator[list[Piece]]:
        for split, plan in self.splits.items():
            for shard in range(plan.shards):
                yield [self._piece(split, shard, number) for number in range(plan.pieces(shard))]

    def place(self, split: str, indices: np.ndarray) -> Iterator[tuple[str, int]]:
        """For rows given by their index in `split`: the name of each one's piece, and its position there."""
        plan, each = self.splits[split], self.splits[split].pieces_per_shard
        if self.seed is not None:
            indices = permute(indices, plan.rows, f"{self.seed}/{split}")
        # Pieces are numbered through the whole split here, as if all belonged to shard 0.
        pieces = indices * (plan.shards * each) // plan.rows
        pieces = np.where(pieces < plan.uncut * each, pieces // each * each, pieces)  # An uncut shard is its first.
        positions = indices - plan.first_row(0, pieces)
        names = {index: self._piece(split, *divmod(index, each)).name for index in set(pieces.tolist())}
        return zip(map(names.__getitem__, pieces.tolist()), positions.tolist(), strict=True)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> "Plan":
        splits = {name: SplitPlan(*split) for name, split in json["splits"].items()}
        expected = {name: (dtype, rank) for name, (dtype, rank) in json["expected"].items()}
        return cls(splits, json["seed"], expected, json["mask_dtype"])


def permute(indices: np.ndarray, count: int, key: str) -> np.ndarray:
    """Where a seeded shuffle of `count` rows puts `indices`, computed without the other rows.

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
