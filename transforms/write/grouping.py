"""Rows on their way to their parts. They cross the shuffle in packs, so that the runner moves a few large values."""

import collections
import itertools
import marshal
import operator
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..manifest.chunk import Chunk
from ..manifest.identity import keys_of
from ..manifest.loader import PlacedRow
from ..manifest.manifest import NO_SPLIT, Manifest
from ..manifest.piece import Piece
from ..manifest.plan import Plan
from ..manifest.splitting import splits_in
from ..sample import Part
from ..sources.rows import Row
from ..sources.spool import Spool

_LEFT_OUT = -2


class PieceToPack(NamedTuple):
    """A piece of the manifest, with what a worker needs to place its rows without seeing the other pieces."""

    piece: Piece
    split_names: list[str]
    shares: dict[str, float] | None
    rows_before: dict[int, int]  # The kept ones in each split.
    choices: np.ndarray | None  # Each row's split, or that it is left out. It is None where a row alone tells that.

    def kept_chunks(self) -> Iterator[tuple[Chunk, np.ndarray]]:
        """Yield the rows that are to be converted, and the split of each."""
        for chunk in self.piece.chunks():
            if self.choices is None:
                splits = splits_in(chunk, self.split_names, self.shares)
            else:
                splits = self.choices[chunk.numbers - self.piece.first]
            kept = np.flatnonzero(splits != _LEFT_OUT)
            if kept.size:
                yield chunk.take(kept), splits[kept]


def pieces_to_pack(manifest: Manifest) -> Iterator[PieceToPack]:
    """Yield the work of the first stage. Unless the rows were selected, its size does not depend on their number."""
    rows_before = collections.Counter[int]()
    for piece in manifest.pieces:
        rows = slice(piece.first - 1, piece.first - 1 + piece.rows)
        splits, is_kept = manifest.row_splits[rows], manifest.is_kept[rows]
        choices = np.where(is_kept, splits, _LEFT_OUT) if manifest.is_selected else None
        if not piece.needs_its_slice:
            piece = replace(piece, slice=None)
        yield PieceToPack(piece, manifest.split_names, manifest.shares, dict(rows_before), choices)
        found, counts = np.unique(splits[is_kept], return_counts=True)
        rows_before.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))


def pack_by_part(work: PieceToPack, plan: Plan, spool_folder: str) -> Iterator[tuple[str, bytes]]:
    """Yield packs of a piece's rows, under the names of their parts."""
    packer, placed = Packer(work.piece, spool_folder), collections.Counter(work.rows_before)
    for chunk, splits in work.kept_chunks():
        parts, positions = np.empty(len(chunk), object), np.empty(len(chunk), np.int64)
        for split in np.unique(splits).tolist():
            rows = np.flatnonzero(splits == split)
            indices = placed[split] + np.arange(len(rows))
            placed[split] += len(rows)
            if split == NO_SPLIT:  # Such rows are bad, and count from the end of the first split.
                name = min(plan.splits)
                indices = plan.splits[name].rows - 1 - indices
            else:
                name = work.split_names[split]
            parts[rows], positions[rows] = plan.place(name, indices)
        yield from packer.packs(chunk, parts.tolist(), positions.tolist())


class Packer:
    """It packs the rows of one piece, which it must be given in their order."""

    def __init__(self, piece: Piece, spool_folder: str) -> None:
        self._piece, self._spool = piece, Spool(spool_folder)
        self._source_rows = piece.source_rows()

    def packs(
        self, chunk: Chunk, parts: list[str], positions: list[int], *others: Sequence[Any]
    ) -> list[tuple[str, bytes]]:
        """Return a pack for each part. A row's entry has its position, number, cells and key, and then the `others`."""
        rows: Iterable[Row] = self._piece.with_bytes(chunk, self._source_rows)
        if self._piece.notation.typed:  # Only then can a cell hold bytes.
            rows = map(self._spool.lighten, rows)
        keys = keys_of(chunk.fingerprints(self._piece.notation.typed)).tolist()
        entries = zip(positions, chunk.numbers.tolist(), map(tuple, rows), keys, *others, strict=True)
        by_part = collections.defaultdict(list)
        for part, entry in zip(parts, entries, strict=True):
            by_part[part].append(entry)
        self._spool.flush()
        # A local run holds all packs in the launcher, several times over.
        return [(part, zlib.compress(marshal.dumps(entries), 1)) for part, entries in sorted(by_part.items())]


def entries_in(packs: Iterable[bytes]) -> list[tuple[Any, ...]]:
    """Return the entries of one part's packs, in their order."""
    entries = itertools.chain.from_iterable(marshal.loads(zlib.decompress(pack)) for pack in packs)
    return sorted(entries, key=operator.itemgetter(0))


def unpack(part: Part, packs: Iterable[bytes]) -> list[PlacedRow]:
    """Return the rows of one part, in their order."""
    return [PlacedRow(Row._make(row), number, part, position, key) for position, number, row, key in entries_in(packs)]
