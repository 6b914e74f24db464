"""Byte-identical images: stored twice, under two labels, or in two splits."""

import collections
import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..console import counted
from ..reader.opened import Dataset
from ..reader.shards import ShardFile
from ..transforms.format.framing import frames
from ..transforms.messages import printable
from .checks import MARK
from .records import RecordReader, as_text

_EXAMPLES = 5
_LEAKED, _MISLABELLED, _REPEATED = "in two splits", "under two labels", "twice"
_ADVICE = {
    _LEAKED: "Scores on them are too good. Keep each in one split.",
    _MISLABELLED: "Keep the right label.",
    _REPEATED: "Remove the copies, unless they are meant.",
}


class _Owner(NamedTuple):
    split: str
    shard: ShardFile


class _Place(NamedTuple):
    owner: _Owner
    record: int


class Duplicates:
    """It collects the marks of every record, and then finds those of equal images."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._marks = bytearray()
        self._owners: list[_Owner] = []
        self._ends: list[int] = []  # For each owner, the number of marks up to and with its own.

    def add(self, split: str, shard: ShardFile, marks: bytearray) -> None:
        """Take the marks of some records of `shard`."""
        self._marks += marks
        self._owners.append(_Owner(split, shard))
        self._ends.append(len(self._marks) // MARK.itemsize)

    def warnings(self) -> Iterator[str]:
        """Yield a warning, with a few examples, for each kind of duplicate that there is."""
        counts = collections.Counter[str]()
        examples: dict[str, list[list[_Place]]] = collections.defaultdict(list)
        for places, labels in self._groups():
            for kind in _kinds(places, labels):
                counts[kind] += 1
                if counts[kind] <= _EXAMPLES:
                    examples[kind].append(places if len(places) <= 3 else [*places[:2], places[-1]])

        names = self._names({place for groups in examples.values() for group in groups for place in group})
        for kind, advice in _ADVICE.items():
            if count := counts[kind]:
                lines = [f"{counted(count, 'image')} {'is' if count == 1 else 'are'} stored {kind}. {advice}"]
                lines += (printable(" = ".join(names[place] for place in group)) for group in examples[kind])
                if count > _EXAMPLES:
                    lines.append("and more")
                yield "\n  ".join(lines)

    def _groups(self) -> Iterator[tuple[list[_Place], set[bytes]]]:
        """Yield the places and the labels of each image that is stored more than once."""
        marks = np.frombuffer(self._marks, MARK)
        ends = np.array(self._ends)
        order = np.argsort(marks["image"], kind="stable")
        images = marks["image"][order]
        equals_next = np.concatenate([[False], images[1:] == images[:-1], [False]])
        for first, last in np.flatnonzero(np.diff(equals_next)).reshape(-1, 2):
            group = order[first : last + 1]
            owners = [self._owners[number] for number in np.searchsorted(ends, group, side="right")]
            yield list(map(_Place, owners, marks["record"][group].tolist())), set(marks["label"][group]) - {b""}

    def _names(self, places: set[_Place]) -> dict[_Place, str]:
        """Return how to call each record, with its filename if it has one."""
        names = {place: f"{place.owner.shard.name}, record {place.record}" for place in places}
        for owner in {place.owner for place in places}:
            reader = RecordReader(self._dataset.fields(owner.split))
            last = max(place.record for place in places if place.owner == owner)
            for number, frame in zip(range(last + 1), frames(owner.shard.path, owner.shard.compression), strict=False):
                place = _Place(owner, number)
                if place in places and isinstance(frame, bytes):
                    with contextlib.suppress(KeyError):
                        names[place] = f"{as_text(reader.read(frame)['filename'])} ({names[place]})"
        return names


def _kinds(places: list[_Place], labels: set[bytes]) -> list[str]:
    kinds = []
    if len({place.owner.split for place in places}) > 1:
        kinds.append(_LEAKED)
    if len(labels) > 1:
        kinds.append(_MISLABELLED)
    return kinds or [_REPEATED]
