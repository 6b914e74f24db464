"""Byte-identical images: stored twice, under two labels, or in two splits."""

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..console import counted
from ..reader.datasets import Dataset
from ..reader.shards import ShardFile
from ..transforms.format.framing import frames
from ..transforms.messages import printable
from .checks import MARK
from .records import as_text, read

_EXAMPLES = 5
_ADVICE = {
    "in two splits": "Scores on them are too good. Keep each in one split.",
    "under two labels": "Keep the right label.",
    "twice": "Remove the copies, unless they are meant.",
}


def find(dataset: Dataset, marked: list[tuple[str, ShardFile, bytes]]) -> Iterator[str]:
    """`marked` has a split, a shard and the marks of its records. It is emptied, so that they are held only once."""
    ends = np.cumsum([len(marks) // MARK.itemsize for _, _, marks in marked])
    owners, joined = [], bytearray()
    marked.reverse()
    while marked:
        split, shard, data = marked.pop()
        owners.append((split, shard))
        joined += data
    marks = np.frombuffer(joined, MARK)
    order = np.argsort(marks["image"], kind="stable")
    images = marks["image"][order]
    edges = np.flatnonzero(np.diff(np.concatenate([[False], images[1:] == images[:-1], [False]])))

    counts = collections.Counter[str]()
    examples: dict[str, list[list[Any]]] = collections.defaultdict(list)
    for start, end in edges.reshape(-1, 2):
        group = order[start : end + 1]
        places = [owners[i] for i in np.searchsorted(ends, group, side="right")]
        leaks, disagrees = len({split for split, _ in places}) > 1, len(set(marks["label"][group]) - {b""}) > 1
        for kind in ["in two splits"] * leaks + ["under two labels"] * disagrees or ["twice"]:
            counts[kind] += 1
            if counts[kind] <= _EXAMPLES:
                copies = sorted({0, 1, len(group) - 1})
                examples[kind].append([(*places[i], int(marks["record"][group[i]])) for i in copies])

    names = _filenames(dataset, {place for groups in examples.values() for group in groups for place in group})
    for kind, advice in _ADVICE.items():
        if count := counts[kind]:
            title = f"{counted(count, 'image')} {'is' if count == 1 else 'are'} stored {kind}. {advice}"
            lines = [printable(" = ".join(names[place] for place in group)) for group in examples[kind]]
            yield "\n  ".join([title, *lines, *["and more"] * (count > _EXAMPLES)])


def _filenames(dataset: Dataset, places: set[tuple[str, ShardFile, int]]) -> dict[tuple[str, ShardFile, int], str]:
    names = {place: f"{place[1].name}, record {place[2]}" for place in places}
    for split, shard in {place[:2] for place in places}:
        last = max(place[2] for place in places if place[1] == shard)
        for number, frame in zip(range(last + 1), frames(shard.path, shard.compression), strict=False):
            place = (split, shard, number)
            if place in places and isinstance(frame, bytes):
                with contextlib.suppress(KeyError):
                    names[place] = f"{as_text(read(dataset.fields(split), frame)['filename'])} ({names[place]})"
    return names
