"""Which sample is at each position of an epoch, which worker gets it, and its random numbers.

All of it follows from the seed and the epoch's number, so workers agree without talking, and a resume needs no state.
numpy promises that `RandomState` gives the same numbers in every version, which it does not for `Generator`.
"""

import collections
import hashlib
import math
import sys
import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...transforms.errors import UsageError
from ..fit_options import DRAWS

# How many passes of each series this process has begun.
_passes = collections.Counter[Hashable]()
_counting = threading.Lock()


@dataclass(frozen=True)
class Schedule:
    """The samples from `start` on are dealt out like cards: one to each of `num_shards` workers in turn."""

    samples: int
    batch_size: int
    num_shards: int
    shard_index: int
    start: int
    drop_remainder: bool

    def __post_init__(self) -> None:
        # Whoever counts whole steps has counted the padding of the last one too.
        if self.start >= self.samples + self._step_samples:
            raise UsageError(
                f"start is {self.start:,}, and an epoch has {self.samples:,} samples. "
                "Count only those of the present epoch, and begin the next one with start=0."
            )

    @property
    def _step_samples(self) -> int:
        return self.batch_size * self.num_shards

    def __len__(self) -> int:
        rounded = math.floor if self.drop_remainder else math.ceil
        return rounded(max(0, self.samples - self.start) / self._step_samples)

    def samples_after(self, steps: int) -> int:
        """Return how many samples all workers together have had after so many steps."""
        return self.start + steps * self._step_samples

    def step(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of this worker's batch in the step `number`, and whether each is real or padding."""
        first = self.start + number * self._step_samples
        positions = np.arange(first + self.shard_index, first + self._step_samples, self.num_shards)
        valid = positions < self.samples
        if self.num_shards == 1:
            return positions[valid], valid[valid]
        return positions % self.samples, valid


@dataclass(frozen=True)
class Epoch:
    """One pass over a dataset."""

    seed: int
    number: int

    def _key(self, purpose: str) -> np.ndarray:
        return np.frombuffer(hashlib.sha256(f"{purpose}/{self.seed}/{self.number}".encode()).digest(), "<u4")

    def shuffled(self, count: int) -> np.ndarray:
        """Return a permutation of the numbers below `count`."""
        order = np.arange(count, dtype=np.min_scalar_type(count))
        np.random.RandomState(self._key("order")).shuffle(order)
        return order

    def balanced(self, members: list[np.ndarray], count: int) -> np.ndarray:
        """Return `count` samples that take the classes in turn. `members` has the samples of each class.

        No sample of a class comes again until all the others have come.
        """
        chance = np.random.RandomState(self._key("balance"))
        order = np.empty(count, np.min_scalar_type(count))
        for turn, class_number in enumerate(chance.permutation(len(members))):
            places = order[turn :: len(members)]
            places[:] = np.resize(chance.permutation(members[class_number]), len(places))
        return order

    def draws(self, positions: np.ndarray) -> list[list[float]]:
        """Return `DRAWS` numbers from 0 up to 1 for each position. This is SplitMix64, which can start anywhere."""
        counters = positions.astype(np.uint64)[:, None] * np.uint64(DRAWS) + np.arange(DRAWS, dtype=np.uint64)
        bits = self._key("draws").view("<u8")[0] + counters * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
        return ((bits >> np.uint64(11)) / 2**53).tolist()


@dataclass(frozen=True)
class EpochOrder:
    """Which records an epoch goes through."""

    numbers: range | np.ndarray  # The records of the dataset, in its own order.
    shuffle: bool
    class_members: list[np.ndarray] | None  # If classes are balanced, the places in `numbers` that each has.

    @property
    def is_random(self) -> bool:
        """Whether each epoch has another order."""
        return self.shuffle or self.class_members is not None

    def description(self) -> dict[str, int | bool]:
        """Return what the order depends on, apart from the epoch."""
        return {"samples": len(self.numbers), "shuffle": bool(self.shuffle), "balance": self.class_members is not None}

    def of(self, epoch: Epoch) -> range | np.ndarray:
        """Return the place in `numbers` of the sample at each position."""
        count = len(self.numbers)
        if not self.class_members:
            return epoch.shuffled(count) if self.shuffle else range(count)
        balanced = epoch.balanced(self.class_members, count)
        return balanced[epoch.shuffled(count)] if self.shuffle else balanced


class EpochCounter(NamedTuple):
    """It numbers the random passes for which no epoch is stated.

    Those with the same values share one count in a process, whichever `open` and `batches` they come from. Each
    training worker has a count of its own, so workers that make the same passes agree.
    """

    samples: str  # What tells them from those of another dataset, split or view.
    seed: int
    num_shards: int
    shard_index: int

    def take(self) -> Epoch:
        """Return the epoch of a pass that begins now."""
        with _counting:
            epoch = self.upcoming()
            _passes[self] += 1
        return epoch

    def upcoming(self) -> Epoch:
        """Return the epoch that `take` would."""
        return Epoch(self.seed, self._first_number() + _passes[self])

    def _first_number(self) -> int:
        """PyTorch starts a DataLoader's workers anew for each epoch, so that a count of theirs would stay at 0."""
        loaders = sys.modules.get("torch.utils.data")
        worker = loaders.get_worker_info() if loaders else None
        if worker is None:
            return 0
        if (self.num_shards, self.shard_index) not in ((1, 0), (worker.num_workers, worker.id)):
            raise UsageError(
                "The workers of several DataLoaders cannot count epochs together. "
                "Give batches the number of the epoch, as epoch=."
            )
        return worker.seed - worker.id  # They all share this, and each start draws another.


def check_ranks_differ() -> None:
    """Refuse a shuffled pass without `num_shards` under torch.distributed. Every rank would get the same samples."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1:
        raise UsageError(
            f"torch.distributed has {distributed.get_world_size()} ranks, and each would get the same samples. Give "
            "batches num_shards=torch.distributed.get_world_size() and shard_index=torch.distributed.get_rank(). "
            "If this rank is to have all of them, give num_shards=1."
        )
