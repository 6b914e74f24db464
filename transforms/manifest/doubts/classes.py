"""The doubts about what would be the classes."""

import posixpath
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from ...format.splits import SPLIT_NAMES
from ...messages import as_typed
from ...sources.folders.names import holds_masks
from ...sources.sidecars import stem
from ...sources.split_names import sibling_splits
from ...targets.label import Label
from ...targets.text import Text
from ..chunk import column_key, target_key
from .evidence import Evidence, some_sorted

_FEW_CLASSES = 3


def _a_folder_holds_masks(found: Evidence) -> Iterator[str]:
    """Masks that pair with the pictures by name have been found already."""
    if not found.is_folder or found.options.masks or found.options.pattern:
        return
    for names in (found.classes if len(found.classes) <= _FEW_CLASSES else (), list(found.manifest.splits)):
        named = [name for name in names if any(map(holds_masks, re.findall("[A-Za-z]+", name)))]
        is_one_class = named == list(filter(holds_masks, names))
        # A word that all have, as in seg_train and seg_test, tells nothing. Nor does mask beside no_mask.
        if 0 < len(named) < len(names) and (is_one_class or names is not found.classes):
            yield (
                f"In {found.source}, {named[0]} seems to hold masks, but they do not pair with the other pictures. "
                f"Say how they do with --masks, or add {as_typed('--ignore', named[0] + '/')}. "
                "If they are samples, state the form with --pattern."
            )


def _each_folder_is_one_sample(found: Evidence) -> Iterator[str]:
    """As in case1/image.png and case1/mask.png."""
    if not found.is_folder or found.options.pattern:
        return
    names = [posixpath.basename(row.filename) for row in found.trial_rows]
    masks = [name for name in names if holds_masks(stem(name))]
    others = [name for name in names if name not in masks]
    if len(masks) > 1 and others:
        image = max(others, key=others.count)
        pattern = as_typed("--pattern", f"**/{{sample}}/{image if others.count(image) > 1 else '*'}")
        yield (
            f"The folders of {found.source} each have a {masks[0]}, which would be a sample. If it is the mask, add "
            f"{pattern} {as_typed('--masks', f'{found.source}/**/{{sample}}/{masks[0]}')}. "
            f"To leave it out, add {as_typed('--ignore', masks[0])}."
        )


def _labels_are_paths(found: Evidence) -> Iterator[str]:
    if found.guessed_labels and not found.is_folder and found.holds_image_names(target_key(Label.name)):
        column = found.label_column
        yield (
            f"{found.source}: the column {column!r} holds the paths of images, and each would be a class. "
            f"If they are masks, add {as_typed('--mask-column', column)}. "
            f"If they are what a picture is to become, add {as_typed('--with', f'target={column}')}."
        )


def _labels_are_splits(found: Evidence) -> Iterator[str]:
    are_plain = all(name.lower() in SPLIT_NAMES for name in found.classes)
    if found.guessed_labels and not found.is_folder and are_plain and sibling_splits(found.classes):
        yield (
            f"{found.source}: the classes would be {some_sorted(found.classes)}, which look like splits. "
            f"Add {as_typed('--split-column', found.label_column)}."
        )


def _a_structure_would_be_spelt(found: Evidence) -> Iterator[str]:
    for role, key in ((Label.name, target_key(Label.name)), (Text.name, column_key(Text.name))):
        cells = (each.cell for each in found.filled_cells(key)) if role in found.manifest.targets else ()
        if (cell := next(filter(_is_a_structure, cells), None)) is not None:
            yield (
                f"{found.source}: the column {found.manifest.chosen.get(role, role)!r} holds structures, such as "
                f"{str(cell)[:80]}, and those are no {role}s. To keep them as a column, add --{role}-column none."
            )


def _is_a_structure(cell: Any) -> bool:
    return isinstance(cell, dict) or (
        isinstance(cell, list) and any(each and isinstance(each, dict | list) for each in cell)
    )


def _classes_look_alike(found: Evidence) -> Iterator[str]:
    if found.options.classes or found.manifest.notation.class_names:
        return
    for target in found.manifest.targets.values():
        spellings: dict[str, list[str]] = {}
        for name in sorted(target.class_names):
            if len(name) > 1:  # Single letters are what character sets are made of.
                folded = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
                spellings.setdefault(folded, []).append(name)
        pairs = [(name, names[-1]) for names in spellings.values() for name in names[:-1]]
        if pairs:
            renames = " ".join(as_typed("--rename", f"{old}={new}") for old, new in pairs[:100])
            yield (
                f"{found.source}: {pairs[0][0]!r} and {pairs[0][1]!r} would be two classes. To make them one, add "
                f"{renames}. To keep them apart, list the classes with --classes."
            )


def _classes_are_garbled(found: Evidence) -> Iterator[str]:
    if garbled := [name for name in found.classes if re.search(r"\\udc[89a-f]|\\x[89a-f][0-9a-f]", name)]:
        yield (
            f"{found.source}: the name of a class is not UTF-8, and would be stored as {garbled[0]}. Rename it, or "
            "name the encoding of an archive with --encoding. To store it so, add --label-type name."
        )


CHECKS = (
    _a_folder_holds_masks,
    _each_folder_is_one_sample,
    _labels_are_paths,
    _labels_are_splits,
    _a_structure_would_be_spelt,
    _classes_look_alike,
    _classes_are_garbled,
)
