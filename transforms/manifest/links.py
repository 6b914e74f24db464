"""The rows of a manifest that name files on the web."""

from dataclasses import replace

import numpy as np

from ..errors import UsageError
from ..options import SourceOptions
from ..sample import Part
from ..storage.web.addresses import digest_of_tokens
from .chunk import FILENAME, IMAGE, column_key, target_key
from .identity import Earlier, hashes, is_unique, joint_keys
from .loader import PlacedRow
from .manifest import Manifest, drawn_from

_MOST_WITNESSES = 64


def have_addresses(manifest: Manifest, keys: list[str]) -> np.ndarray:
    """Tell for every row whether one of these cells is a web address."""
    marked = np.zeros_like(manifest.is_kept)
    for _, chunk in manifest.chunks(keys, manifest.is_sound):
        for key in keys:
            marked[chunk.numbers - 1] |= chunk.has_address(key)
    return marked


def with_links_told_apart(manifest: Manifest) -> Manifest:
    """A row's name lacks its secrets. Where only those tell pictures apart, as in get?token=1, it gets their digest."""
    on_web = have_addresses(manifest, [IMAGE])
    if not on_web.any():
        return manifest
    rows = np.flatnonzero(on_web)[~is_unique(manifest.name_keys(on_web))]
    chunks = [chunk for _, chunk in manifest.chunks([FILENAME, IMAGE], manifest.marking(rows))]
    names = [name for chunk in chunks for name in chunk.cells(FILENAME)]
    digests = [digest_of_tokens(address) for chunk in chunks for address in chunk.cells(IMAGE)]
    _, firsts = np.unique(joint_keys(hashes(names), hashes(digests)), return_index=True)
    ambiguous = {names[first] for first in firsts[~is_unique(hashes(names)[firsts])].tolist()}
    told_apart = zip(rows.tolist(), names, digests, strict=True)
    return manifest.with_cells(FILENAME, {row: f"{name}#{each}" for row, name, each in told_apart if name in ambiguous})


def with_rows_on_the_web(manifest: Manifest, options: SourceOptions, earlier: Earlier | None) -> Manifest:
    """Return the manifest that knows which rows need the web, and by which links an outage is told."""
    loader = manifest.loader
    arrays = [name for name, type in loader.columns.items() if type.kind == "array"]
    targets = [target_key(target.name) for target in loader.targets if target.is_file]
    is_on_web = have_addresses(manifest, [IMAGE, *targets, *map(column_key, [*loader.aligned, *arrays])])
    if not is_on_web.any():
        return manifest
    was_fetched = np.zeros_like(is_on_web)
    if earlier:
        was_fetched[is_on_web] = np.isin(manifest.name_keys(is_on_web), earlier.rows.names)
    manifest = replace(manifest, is_on_web=is_on_web, was_fetched=was_fetched, loader=replace(loader, reads_web=True))
    drawn = manifest.marking(drawn_from(is_on_web & manifest.may_be_tried, _MOST_WITNESSES))
    rows = (PlacedRow(row, number, Part(split or "", 0, 0, 0), 0) for number, split, row in manifest.each_row(drawn))
    loader.stores.web.witnesses = [address for placed in rows for address in manifest.loader.addresses(placed)[:1]]
    if options.split and len(options.split) > 1:
        manifest.advice.append(
            "Copies of one picture at two addresses may lie in two splits. imgshard verify looks for them."
        )
    return manifest


def refuse_to_compare_links(manifest: Manifest) -> None:
    """Copies are found before anything is written, and that would take a download of everything, twice."""
    if have_addresses(manifest, [IMAGE]).any():
        raise UsageError(
            "--drop-copies needs the pictures, and these are still on the web. Convert without it first, and then "
            "run: imgshard convert OUT NEW --drop-copies"
        )
