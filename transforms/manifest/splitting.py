"""Each row's split: the one that the source states, or the one that --split draws from its filename."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..errors import UsageError
from ..format.splits import DEFAULT_SPLIT, check_split_name
from ..options import SourceOptions
from .chunk import FILENAME, PROBLEM, SPLIT, Chunk, Distinct
from .manifest import NO_SPLIT, Manifest

_MOST_SPLITS = 100


def with_splits(manifest: Manifest, options: SourceOptions) -> Manifest:
    """Return the manifest with the split of each row, as far as the row alone decides it."""
    names = list(options.split or _stated_splits(manifest))
    if options.balances_splits and not options.limit:  # The selection gives every row another.
        row_splits = np.zeros(len(manifest.is_kept), np.int16)
    else:
        keys = [FILENAME] if options.split else [SPLIT, PROBLEM]
        row_splits = np.concatenate([splits_in(chunk, names, options.split) for _, chunk in manifest.chunks(keys)])
    return replace(manifest, split_names=names, row_splits=row_splits, shares=options.split)


def splits_in(chunk: Chunk, names: list[str], shares: dict[str, float] | None) -> np.ndarray:
    """Return the index of each row's split among `names`, which are those of any `shares`."""
    if shares:
        return hashed_splits(chunk.cells(FILENAME), list(shares.values())).astype(np.int16)
    stated, indices = Distinct.of(chunk.column(SPLIT))
    splits = np.array([names.index(name) if name else NO_SPLIT for name in stated], np.int16)[indices]
    splits[chunk.is_sound() & (splits == NO_SPLIT)] = names.index(DEFAULT_SPLIT)
    return splits


def hashed_splits(filenames: Iterable[str], shares: list[float]) -> np.ndarray:
    """Return the index of each file's share. It follows from the name alone, so that a row stays when others are added.

    This must never change.
    """
    digests = b"".join([hashlib.sha256(filename.encode()).digest()[:8] for filename in filenames])
    points = np.frombuffer(digests, ">u8") / 2**64 * sum(shares)
    indices = np.zeros(len(points), int)
    for share in shares[:-1]:  # Rounding may leave a point at the very end, which is the last share's.
        points -= share
        indices += points >= 0
    return indices


def _stated_splits(manifest: Manifest) -> list[str]:
    names: dict[str, None] = {}
    for run in manifest.runs(SPLIT):
        for index, name in enumerate(run.cells):
            if name and name not in names:
                place = f"{run.notation.name}, row {run.rows.start + np.argmax(run.indices == index) + 1}"
                check_split_name(name, place)
                if len(names) == _MOST_SPLITS:
                    advice = "Name the right --split-column, or none."
                    raise UsageError(f"{place} starts split number {_MOST_SPLITS + 1}. {advice}")
                names[name] = None
    return sorted({*names, DEFAULT_SPLIT})


def rows_with_a_stated_split(manifest: Manifest) -> int:
    """Count the usable rows for which the source names a split."""
    return sum(each.rows for each in manifest.counted(SPLIT) if each.cell is not None)


def split_warnings(manifest: Manifest, options: SourceOptions) -> Iterator[str]:
    """Warn where the splits may not be those that were meant."""
    stated, sound_rows = rows_with_a_stated_split(manifest), sum(manifest.sound_rows.values())
    if options.split and stated:
        option = "--folds" if options.folds else "--split"
        yield f"{manifest.notation.name} has splits of its own. {option} replaces them."
    elif 0 < stated < sound_rows:
        yield (
            f"{sound_rows - stated:,} of the rows name no split, though others do. "
            f"They join {DEFAULT_SPLIT}. If that is not meant, give each row one."
        )
    for split in options.split or ():
        if split not in manifest.splits:
            yield f"No row fell into the split {split}."
