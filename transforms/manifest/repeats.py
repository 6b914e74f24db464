"""Paths that a source lists more than once."""

import collections
from dataclasses import replace

import numpy as np

from ..options import SourceOptions
from ..targets.label import Label
from ..targets.label_scan import label_items
from .chunk import FILENAME, IMAGE, ROOT, SPLIT, target_key
from .identity import hashes, is_unique, joint_keys
from .manifest import Manifest

_LABEL = target_key(Label.name)
_SEVERAL_LABELS = ("path under several labels", "Keep one row, or add --repeats merge or --repeats keep.")


def with_repeats_settled(manifest: Manifest, options: SourceOptions, are_records: bool) -> Manifest:
    """Return the manifest in which no path has several labels by mistake. Records may share a name by chance."""
    if options.repeats == "keep" or manifest.notation.is_folder or not manifest.is_sound.any():
        return manifest
    paths = np.concatenate(
        [
            joint_keys(hashes(chunk.cells(FILENAME)), hashes(chunk.cells(ROOT)))
            for _, chunk in manifest.chunks([FILENAME, ROOT], manifest.is_sound)
        ]
    )
    in_order = np.sort(paths)
    repeated = in_order[1:][in_order[1:] == in_order[:-1]]
    if not repeated.size:
        return manifest
    is_repeated = manifest.marking(np.flatnonzero(manifest.is_sound)[np.isin(paths, repeated)])
    # Pictures that a table holds itself may share a name.
    pictures = _hashes_of(manifest, [FILENAME] if are_records else [ROOT, FILENAME, IMAGE], is_repeated)
    rows = np.flatnonzero(is_repeated)
    if options.repeats == "merge":
        return _merged(manifest, rows, joint_keys(pictures, _hashes_of(manifest, [SPLIT], is_repeated)), options)

    _, firsts = np.unique(joint_keys(pictures, manifest.cell_hashes(_LABEL)[rows]), return_index=True)
    disputed = pictures[firsts][~is_unique(pictures[firsts])]
    if disputed.size and not are_records:
        return _disputed(manifest, manifest.marking(rows[np.isin(pictures, disputed)]))
    if count := len(pictures) - len(np.unique(pictures)):
        (first,) = manifest.first_rows(manifest.marking(rows[~is_unique(pictures)]), 1)
        manifest.warnings.append(
            f"{count:,} of the rows list a path twice or more, such as {first.row.filename}. Every one is stored."
        )
    return manifest


def _hashes_of(manifest: Manifest, keys: list[str], among: np.ndarray) -> np.ndarray:
    chunks = (chunk for _, chunk in manifest.chunks(keys, among))
    return np.concatenate([joint_keys(*(hashes(chunk.cells(key)) for key in keys)) for chunk in chunks])


def _disputed(manifest: Manifest, marked: np.ndarray) -> Manifest:
    (first,) = manifest.first_rows(marked, 1)
    return manifest.in_doubt(
        marked,
        _SEVERAL_LABELS,
        f"{manifest.notation.name} has {np.count_nonzero(marked):,} rows whose path is listed under several labels, "
        f"such as {first.row.filename}. For one record with all its labels, add --repeats merge. "
        "For a record of each row, add --repeats keep.",
    )


def _merged(manifest: Manifest, rows: np.ndarray, pictures: np.ndarray, options: SourceOptions) -> Manifest:
    """The first row of each picture gets all its labels, and the others are left out."""
    first_rows: dict[int, int] = {}
    labels: dict[int, list[object]] = collections.defaultdict(list)
    cells = (cell for _, chunk in manifest.chunks([_LABEL], manifest.marking(rows)) for cell in chunk.cells(_LABEL))
    for row, picture, cell in zip(rows.tolist(), pictures.tolist(), cells, strict=True):
        held = labels[first_rows.setdefault(picture, row)]
        held += [label for label in label_items(cell, options.label_separator) if label not in held]
    left_out = manifest.marking(np.setdiff1d(rows, list(labels)))
    return replace(manifest.with_cells(_LABEL, labels), is_kept=manifest.is_kept & ~left_out, is_selected=True)
