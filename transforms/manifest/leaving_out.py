"""--exclude and --drop-copies. The rows that they leave out are counted apart, and are no rejected rows."""

from dataclasses import replace

import numpy as np

from ..errors import UsageError
from ..format.classes import on_one_line
from ..format.splits import held_out_rank
from ..messages import some
from ..targets.cells import stored_name
from ..text import read_lines
from .chunk import FILENAME
from .copies import picture_files
from .identity import Earlier
from .manifest import Manifest


def without_excluded(manifest: Manifest, lists: tuple[str, ...]) -> Manifest:
    """Return the manifest without the rows whose filenames are in the files `lists`."""
    listed = dict.fromkeys(_as_listed(line) for path in lists for line in read_lines(path, "--exclude") if line.strip())
    is_listed, found = np.zeros_like(manifest.is_kept), set()
    for _, chunk in manifest.chunks([FILENAME]):
        names = list(map(_as_listed, chunk.cells(FILENAME)))
        is_listed[chunk.numbers - 1] = [name in listed for name in names]
        found |= listed.keys() & names
    if unmatched := [name for name in listed if name not in found]:
        (first,) = manifest.first_rows(manifest.is_kept, 1)
        manifest.warnings.append(
            f"{len(unmatched):,} of the {len(listed):,} names of --exclude match no row: {some(unmatched, 3)}. "
            f"Rows have names such as {first.row.filename}."
        )
    if not (manifest.is_sound & ~is_listed).any() and manifest.is_sound.any():
        raise UsageError(f"--exclude lists every row of {manifest.notation.name}. Take some names off the list.")
    return _without(replace(manifest, unmatched=unmatched), is_listed, "listed by --exclude")


def _as_listed(name: str) -> str:
    """A spreadsheet may put a name in quotes, and Windows parts its folders with backslashes."""
    name = on_one_line(stored_name(name)).strip()
    if len(name) > 1 and name[0] == name[-1] == '"':
        name = name[1:-1].replace('""', '"')
    return name.replace("\\", "/").removeprefix("./")


def without_copies(manifest: Manifest, earlier: Earlier | None) -> Manifest:
    """Keep one row of each picture: a held-out one first, then one that the dataset has, and then by its name."""
    among = manifest.is_usable
    if not among.any():
        return manifest
    contents, names = picture_files(manifest, among).contents, manifest.name_keys(among)
    ranks = np.array(list(map(held_out_rank, manifest.split_names)))[manifest.row_splits[among]]
    is_new = ~np.isin(names, earlier.rows.names) if earlier else np.ones(len(names), bool)
    best_first = np.lexsort((names, is_new, ranks))
    _, kept = np.unique(contents[best_first], return_index=True)
    copies = np.flatnonzero(among)[np.delete(best_first, kept)]
    return _without(manifest, manifest.marking(copies), "copy of another picture")


def _without(manifest: Manifest, marked: np.ndarray, reason: str) -> Manifest:
    """Such rows have no say in the classes or the doubts either."""
    if not marked.any():
        return manifest
    return replace(
        manifest,
        is_kept=manifest.is_kept & ~marked,
        is_sound=manifest.is_sound & ~marked,
        is_selected=True,
        left_out=manifest.left_out | {reason: int(np.count_nonzero(marked))},
    )
