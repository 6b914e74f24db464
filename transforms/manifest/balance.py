"""Sharing rows out among splits, so that each class gets its shares and no group is parted.

Groups of several rows are placed first, each where it evens the splits out most. Single rows then fill up what is
left. The splits of existing datasets follow from this, so its results must not change.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

FREE = -1  # The split of a row that has none yet.

_MOST_GROUPS_RECONSIDERED = 160  # Swaps are tried between all pairs of these.
_MOST_ROUNDS = 8
_ROUNDING = 1e-9

Group = list[tuple[int, int]]  # Each of its classes, with the number of its rows in that class.


def share_out(shares: list[float], groups: np.ndarray, classes: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    """Return the index of each row's split.

    `groups` are random keys, which also decide the order, and `classes` count from 0. A row's `pinned` split is kept,
    unless most of its group is pinned to another.
    """
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    split_of_group = _pinned_splits(group_of, pinned, len(sizes), len(shares))
    is_free = split_of_group[group_of] == FREE
    is_single = is_free & (sizes[group_of] == 1)

    balance = _Balance(shares, np.bincount(classes))
    balance.add_rows(split_of_group[group_of[~is_free]], classes[~is_free])
    in_groups = is_free & ~is_single
    numbers, contents = _contents(group_of[in_groups], classes[in_groups], balance.whole)
    split_of_group[numbers] = _place_groups(contents, balance, fill_every_split=not is_single.any())

    singles = np.flatnonzero(is_single)
    singles = singles[np.lexsort((group_of[singles], classes[singles]))]
    split_of_group[group_of[singles]] = list(_place_singles(np.bincount(classes[singles]), balance))
    return split_of_group[group_of]


def _pinned_splits(group_of: np.ndarray, pinned: np.ndarray, group_count: int, split_count: int) -> np.ndarray:
    """Return for each group the split that most of its pinned rows have."""
    is_pinned = pinned != FREE
    pairs, votes = np.unique(group_of[is_pinned] * split_count + pinned[is_pinned], return_counts=True)
    groups, splits = np.divmod(pairs[np.argsort(-votes, kind="stable")], split_count)
    voted, winners = np.unique(groups, return_index=True)
    split_of_group = np.full(group_count, FREE)
    split_of_group[voted] = splits[winners]
    return split_of_group


def _contents(group_of: np.ndarray, classes: np.ndarray, whole: int) -> tuple[list[int], list[Group]]:
    """Return the numbers of the groups, and what each holds. All its rows count in the class `whole` too."""
    pairs, counts = np.unique(group_of * whole + classes, return_counts=True)
    numbers, starts = np.unique(pairs // whole, return_index=True)
    totals = np.bincount(group_of)[numbers].tolist()
    items = list(zip((pairs % whole).tolist(), counts.tolist(), strict=True))
    bounds = itertools.pairwise([*starts.tolist(), len(items)])
    contents = [[*items[start:end], (whole, total)] for (start, end), total in zip(bounds, totals, strict=True)]
    return numbers.tolist(), contents


class _Balance:
    """The rows of each class in each split so far. The sizes of the splits count as one more class, `whole`."""

    def __init__(self, shares: list[float], class_sizes: np.ndarray) -> None:
        self.shares = [share / sum(shares) for share in shares]
        self.splits = [split for split, share in enumerate(shares) if share > 0]
        self.whole = len(class_sizes)
        self.class_sizes: list[int] = [*class_sizes.tolist(), int(class_sizes.sum())]
        self.held = [[0] * (self.whole + 1) for _ in shares]
        # A row too many matters more in a rare class. The whole weighs as much as a class of the mean size.
        self._weights = [1 / max(1, size) for size in self.class_sizes]
        self._weights[self.whole] *= self.whole

    def add_rows(self, splits: np.ndarray, classes: np.ndarray) -> None:
        for split, held in enumerate(self.held):
            counts = np.bincount(classes[splits == split], minlength=self.whole)
            held[:] = [*counts.tolist(), int(counts.sum())]

    def add(self, group: Group, split: int, sign: int = 1) -> None:
        held = self.held[split]
        for class_, count in group:
            held[class_] += sign * count

    def weight(self, group: Group) -> float:
        """Return how much the group can upset the balance."""
        return sum(self._weights[class_] * count * count for class_, count in group)

    def least_crowded(self, group: Group) -> int:
        """Return the split that would be least full for its share. That gives every split groups of every size."""
        weighted = [(class_, count, self._weights[class_] * count) for class_, count in group]
        crowdings = []
        for split in self.splits:
            held, crowding = self.held[split], 0.0
            for class_, count, weight in weighted:
                crowding += weight * (2 * held[class_] + count)
            crowdings.append(crowding / self.shares[split])
        return self.splits[crowdings.index(min(crowdings))]

    def cost_of_move(self, group: Group, source: int, target: int) -> float:
        """Return by how much the weighted squares of the distances from the shares would grow."""
        cost, share_gap = 0.0, self.shares[target] - self.shares[source]
        for class_, count in group:
            gap = self.held[target][class_] - self.held[source][class_] - share_gap * self.class_sizes[class_]
            cost += self._weights[class_] * count * (gap + count)
        return cost

    def move(self, group: Group, source: int, target: int) -> None:
        self.add(group, source, -1)
        self.add(group, target)

    def would_empty(self, group: Group, split: int) -> bool:
        _, rows = group[-1]
        return self.held[split][self.whole] == rows


def _place_groups(groups: list[Group], balance: _Balance, fill_every_split: bool) -> list[int]:
    """Place the heavy ones first. Among those of about one weight, the seed has chosen the order."""
    order = sorted(range(len(groups)), key=lambda index: -math.frexp(balance.weight(groups[index]))[1] // 2)
    splits = [FREE] * len(groups)
    for index in order:
        splits[index] = balance.least_crowded(groups[index])
        balance.add(groups[index], splits[index])

    reconsidered = order[:: 1 + len(order) // _MOST_GROUPS_RECONSIDERED]
    if fill_every_split:
        _fill_empty_splits(groups, splits, reconsidered, balance)
    for _ in range(_MOST_ROUNDS):
        improvements = _try_moves(groups, splits, reconsidered, balance)
        improvements += _try_swaps(groups, splits, reconsidered, balance)
        if not improvements:
            break
    return splits


def _fill_empty_splits(groups: list[Group], splits: list[int], movable: list[int], balance: _Balance) -> None:
    """A split that is too large for its share is of more use than an empty one."""
    for target in balance.splits:
        if balance.held[target][balance.whole]:
            continue
        spare = [index for index in movable if not balance.would_empty(groups[index], splits[index])]
        if spare:
            _, index = min((balance.cost_of_move(groups[index], splits[index], target), index) for index in spare)
            balance.move(groups[index], splits[index], target)
            splits[index] = target


def _try_moves(groups: list[Group], splits: list[int], movable: list[int], balance: _Balance) -> int:
    moves = 0
    for index, target in itertools.product(movable, balance.splits):
        group, source = groups[index], splits[index]
        if source == target or balance.would_empty(group, source):
            continue
        if balance.cost_of_move(group, source, target) < -_ROUNDING:
            balance.move(group, source, target)
            splits[index] = target
            moves += 1
    return moves


def _try_swaps(groups: list[Group], splits: list[int], movable: list[int], balance: _Balance) -> int:
    swaps = 0
    for first, second in itertools.combinations(movable, 2):
        here, there = splits[first], splits[second]
        if here == there:
            continue
        cost = balance.cost_of_move(groups[first], here, there)
        balance.move(groups[first], here, there)
        if cost + balance.cost_of_move(groups[second], there, here) < -_ROUNDING:
            balance.move(groups[second], there, here)
            splits[first], splits[second] = there, here
            swaps += 1
        else:
            balance.move(groups[first], there, here)
    return swaps


def _place_singles(counts: np.ndarray, balance: _Balance) -> Iterator[int]:
    """Yield a split for each of the `counts` single rows of each class, one class after another.

    Each split first gets the whole rows that it lacks of a class. An odd row goes to one that lacks a part of a row,
    and among those to the one that has had too little so far. So many small classes do not all favour one split.
    """
    classes = np.flatnonzero(counts).tolist()
    lacks_in_all = {}
    for split in balance.splits:
        finished_rows = balance.class_sizes[balance.whole] - sum(balance.class_sizes[class_] for class_ in classes)
        held = balance.held[split]
        lacks_in_all[split] = balance.shares[split] * finished_rows - held[balance.whole]
        lacks_in_all[split] += sum(held[class_] for class_ in classes)

    for class_ in classes:
        lacks = {}
        for split in balance.splits:
            lacks[split] = balance.shares[split] * balance.class_sizes[class_] - balance.held[split][class_]
            lacks_in_all[split] += lacks[split]
        for _ in range(counts[class_]):
            split = max(lacks, key=lacks.__getitem__)
            if lacks[split] < 1 - _ROUNDING:
                split = max((each for each in lacks if lacks[each] > _ROUNDING), key=lacks_in_all.__getitem__)
            lacks[split] -= 1
            lacks_in_all[split] -= 1
            yield split
