"""The choices that need all rows at once: the sample of --limit, and the splits of --stratify, --group-by and --folds.

The result depends on the seed and the rows, and not on their order.
"""

import collections
import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..checks import suggestion
from ..errors import UsageError
from ..messages import some
from ..options import SourceOptions
from ..sources.tables.base import plain_name
from ..targets import KINDS
from ..targets.cells import as_int, as_name, decoded_text
from ..targets.strata import classes_in
from .chunk import FILENAME, column_key, target_key
from .identity import UNPAIRED, Earlier, basename_keys, is_unique, joint_keys, pair_up, seeded_keys, text_keys
from .manifest import Manifest, Run
from .shares import FREE, share_out

_NO_CLASS, _BAD_ROW = " no class", " bad row"  # No name of a class starts with a space.
_NO_GROUP = 0


def select(manifest: Manifest, options: SourceOptions, earlier: Earlier | None) -> Manifest:
    """Return the manifest with the rows that are kept, and with their splits."""
    is_kept, row_splits = manifest.is_kept, manifest.row_splits.copy()
    if options.limit:
        by_chance = np.argsort(seeded_keys(_numbered_names(manifest), options.seed, "limit"))
        is_kept = manifest.marking(by_chance[: options.limit])
    if options.balances_splits:
        groups = seeded_keys(_groups(manifest, options.group_by), options.seed, "split")
        _, classes = np.unique(_rarest_classes(manifest, options)[is_kept], return_inverse=True)
        pinned = _pinned(manifest, earlier)
        row_splits[is_kept] = share_out(list(options.split.values()), groups[is_kept], classes, pinned[is_kept])
    return replace(manifest, is_kept=is_kept, row_splits=row_splits, is_selected=True)


def _name_keys(manifest: Manifest, among: np.ndarray | None = None) -> np.ndarray:
    return np.concatenate([text_keys(chunk.cells(FILENAME)) for _, chunk in manifest.chunks([FILENAME], among)])


def _numbered_names(manifest: Manifest) -> np.ndarray:
    """Return a key for each row that owes nothing to its label, so that a relabelled row stays in the sample."""
    names = _name_keys(manifest)
    repeats_before = np.zeros(len(names), np.int64)
    repeated = np.flatnonzero(~is_unique(names))
    if repeated.size:
        order = repeated[np.lexsort((manifest.cell_keys(manifest.marking(repeated)), names[repeated]))]
        repeats_before[order] = np.arange(len(order)) - np.searchsorted(names[order], names[order])
    return joint_keys(names, repeats_before)


def _pinned(manifest: Manifest, earlier: Earlier | None) -> np.ndarray:
    """Return the split that each row has in the dataset already."""
    pinned = np.full(len(manifest.is_kept), FREE)
    if not earlier:
        return pinned
    old, names = earlier.rows, _name_keys(manifest)
    basenames = np.concatenate([basename_keys(chunk.cells(FILENAME)) for _, chunk in manifest.chunks([FILENAME])])
    rounds = [
        (old.cells, manifest.cell_keys()),
        (old.names, names),
        (
            np.where(is_unique(old.basenames), old.basenames, old.names),
            np.where(is_unique(basenames), basenames, names),
        ),
    ]
    partners = pair_up(rounds)
    known = {name: index for index, name in enumerate(manifest.split_names)}
    indices = np.array([known.get(name, FREE) for name in old.split_names], int)
    is_old = partners != UNPAIRED
    pinned[is_old] = indices[old.splits[partners[is_old]]]
    return pinned


def _groups(manifest: Manifest, column: str | None) -> np.ndarray:
    """Return a key for each row's group. Without one, the rows of one path still stay together, as under the hash."""
    groups = np.full(len(manifest.is_kept), _NO_GROUP, np.uint64)
    for key in _keys_of_column(manifest, column) if column else ():
        for run in manifest.runs(key):
            names = [_group_name(cell) for cell in run.cells]
            if None in names:
                raise _has_a_list(manifest, run, names.index(None), column)
            keys = np.where(list(map(bool, names)), text_keys([f"group {name}" for name in names]), _NO_GROUP)
            groups[run.rows] = np.where(groups[run.rows] == _NO_GROUP, keys[run.indices], groups[run.rows])

    is_alone = groups == _NO_GROUP
    if is_alone.any():
        groups[is_alone] = _name_keys(manifest, is_alone)
    if column and (count := np.count_nonzero(is_alone & manifest.is_sound)):
        manifest.warnings.append(
            f"{count:,} of the rows have no {column}, so each may fall into any split. "
            "Fill in the cells to keep them with their groups."
        )
    return groups


def _keys_of_column(manifest: Manifest, wanted: str) -> list[str]:
    """Find the column of --group-by. A target goes by its kind too, and the files of a glob may spell it unalike."""
    target_names, column_names = manifest.names_in(manifest.is_kept)
    keys = {name: target_key(name) for name in target_names} | {name: column_key(name) for name in column_names}
    for piece in manifest.pieces:
        keys = {column: keys[role] for role, column in piece.notation.chosen.items() if role in keys} | keys
    alike = sorted((name for name in keys if plain_name(name) == plain_name(wanted)), key=lambda name: name != wanted)
    if not alike and manifest.is_sound.any():
        columns = sorted(keys)
        way_out = suggestion(wanted, columns) or " Name one, or take it from the paths with --pattern."
        raise UsageError(
            f"{manifest.notation.name} has no column {wanted!r} for --group-by. "
            f"Beside the image it has: {some(columns, 30) or 'none'}.{way_out}"
        )
    return list(dict.fromkeys(keys[name] for name in alike))


def _group_name(cell: Any) -> str | None:
    """Return the group that a cell names, which may be empty, or None for a list. 7, 7.0 and "7" are one group."""
    if isinstance(cell, list) and len(cell) <= 1:
        cell = cell[0] if cell else None
    if isinstance(cell, list):
        return None
    if isinstance(cell, tuple):  # These are spooled bytes, and this is their digest.
        return cell[0]
    if isinstance(cell, float) and math.isnan(cell):
        return ""
    number = as_int(cell)
    return as_name(decoded_text(cell) if number is None else number)


def _has_a_list(manifest: Manifest, run: Run, index: int, column: str | None) -> UsageError:
    (found,) = manifest.each_row(manifest.marking(run.rows.start + np.argmax(run.indices == index)))
    return UsageError(
        f"{found.row.filename} has a list as its {column}. --group-by needs one name or number in each row."
    )


def _rarest_classes(manifest: Manifest, options: SourceOptions) -> np.ndarray:
    """Return a number for the rarest class of each row. Rarer classes have lower numbers."""
    is_sound, counts = manifest.is_sound, collections.Counter[str]()
    has_class = np.zeros_like(is_sound)
    found = []  # For each run its rows, the classes in each of its cells, and each row's cell.
    for kind in manifest.names_in(is_sound)[0] if options.stratify else ():
        for run in manifest.runs(target_key(kind)):
            rows_with = np.bincount(run.indices[is_sound[run.rows]], minlength=len(run.cells)).tolist()
            classes = [
                set(classes_in(kind, cell, run.notation, options) if rows and not KINDS[kind].is_absent(cell) else ())
                for cell, rows in zip(run.cells, rows_with, strict=True)
            ]
            for names, rows in zip(classes, rows_with, strict=True):
                counts.update(dict.fromkeys(names, rows))
            has_class[run.rows] |= np.array(list(map(bool, classes)))[run.indices]
            found.append((run.rows, classes, run.indices))
    if options.stratify and not counts and is_sound.any():
        source = manifest.notation.name
        raise UsageError(f"{source} has no classes to --stratify by. Name a --label-column, or leave it out.")

    counts.update({_NO_CLASS: np.count_nonzero(is_sound & ~has_class), _BAD_ROW: np.count_nonzero(~is_sound)})
    ranks = {name: rank for rank, name in enumerate(sorted(counts, key=lambda name: (counts[name], name)))}
    rarest = np.where(has_class, len(ranks), ranks[_NO_CLASS])
    for rows, classes, indices in found:
        of_cells = np.array([min(map(ranks.__getitem__, names), default=len(ranks)) for names in classes])
        rarest[rows] = np.minimum(rarest[rows], of_cells[indices])
    return np.where(is_sound, rarest, ranks[_BAD_ROW])
