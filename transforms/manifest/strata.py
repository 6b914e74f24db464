"""The class by which --stratify shares each row out."""

import collections

import numpy as np

from ..errors import UsageError
from ..options import SourceOptions
from ..targets import KINDS
from ..targets.strata import classes_in
from .chunk import target_key
from .manifest import Manifest

_NO_CLASS, _BAD_ROW = " no class", " bad row"  # No name of a class starts with a space.


def rarest_classes(manifest: Manifest, options: SourceOptions) -> np.ndarray:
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
