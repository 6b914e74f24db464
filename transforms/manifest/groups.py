"""The rows that --split and --folds keep on one side: those of one path, patient or picture."""

import math
import re
from typing import Any

import numpy as np

from ..checks import suggestion
from ..errors import UsageError
from ..messages import some
from ..sources.tables.base import plain_name
from ..targets.cells import as_int, as_name, decoded_text
from ..targets.label import Label
from .chunk import column_key, target_key
from .identity import is_unique, match_one_to_one, text_keys
from .manifest import Manifest, Run

_NO_GROUP = 0
_GROUP_COLUMN = re.compile(
    r"(patient|subject|participant|person|study|lesion|slide|video|clip|recording|session|writer|driver)"
    r"(id|uid|no|nr|num|number|name)?|(case|scene|sequence|user|group)id"
)


def likely_group_column(manifest: Manifest) -> str | None:
    """Return the column such as patient_id whose values repeat. Of several, that with the largest groups."""
    targets, columns = manifest.names_in(manifest.is_usable)
    counts = {}
    for column in (name for name in columns if _GROUP_COLUMN.fullmatch(plain_name(name).replace("-", ""))):
        values = manifest.cell_hashes(column_key(column))[manifest.is_usable]
        labels = manifest.cell_hashes(target_key(Label.name))[manifest.is_usable]
        is_the_label = Label.name in targets and match_one_to_one(values, labels)
        count = len(np.unique(values))
        if 1 < count < len(values) and not is_the_label:
            counts[column] = count
    return min(counts, key=counts.__getitem__, default=None)


def joined_by_copies(groups: np.ndarray, contents: np.ndarray) -> np.ndarray:
    """Return the groups, of which those that share a picture have become one, under the lowest of their keys."""
    lower: dict[int, int] = {}

    def lowest(group: int) -> int:
        while group in lower:
            lower[group] = lower.get(lower[group], lower[group])
            group = lower[group]
        return group

    first_with: dict[int, int] = {}
    is_copy = ~is_unique(contents)
    for content, group in zip(contents[is_copy].tolist(), groups[is_copy].tolist(), strict=True):
        low, high = sorted((lowest(first_with.setdefault(content, group)), lowest(group)))
        if low != high:
            lower[high] = low
    joined, has_changed = groups.copy(), np.isin(groups, np.fromiter(lower, np.uint64))
    joined[has_changed] = np.fromiter(map(lowest, groups[has_changed].tolist()), np.uint64)
    return joined


def groups_of(manifest: Manifest, column: str | None) -> np.ndarray:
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
        groups[is_alone] = manifest.name_keys(is_alone)
    if column and (count := np.count_nonzero(is_alone & manifest.is_sound)):
        manifest.advice.append(f"{count:,} of the rows have no {column}, so each is a group of its own.")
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
