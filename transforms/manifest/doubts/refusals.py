"""The checks that raise UsageError, because the dataset would almost surely be wrong."""

import posixpath
import re

from ...errors import UsageError
from ...format.splits import SPLIT_NAMES, split_kind
from ...sources.fetch import fault_of
from ...sources.folders.names import holds_images, holds_masks
from ...sources.sidecars import stem
from ...sources.split_names import likely_pattern, sibling_splits, split_level
from ...targets.cells import as_int, as_text, is_run_of_numbers
from ..chunk import column_key, target_key
from .evidence import MASK_COLUMN, Evidence, as_typed, is_image_name, some_sorted


def _classes_only_hold_files(found: Evidence) -> None:
    if found.is_folder and any(map(holds_images, found.classes)):
        others = [name for name in found.classes if not holds_images(name)]
        if len(others) > 1 and not any(map(holds_masks, others)):
            return
        pattern = likely_pattern(found.folders)
        way_out = as_typed("--pattern", pattern) if "{label}" in pattern and not others else "--label-column none"
        raise UsageError(
            f"The classes in {found.source} would be {some_sorted(found.classes)}, which only name a kind of file. "
            f"Add {way_out}, or give a manifest as SOURCE. Masks are named with --masks, and boxes with --annotations."
        )


def _splits_lie_below_a_wrapper(found: Evidence) -> None:
    if found.is_folder and len(found.classes) == 1 and not found.names_splits and split_level(found.folders):
        raise UsageError(
            f"The only class in {found.source} would be {found.classes[0]}, and the splits below it would be mixed. "
            f"Add {as_typed('--pattern', likely_pattern(found.folders))}."
        )


def _a_split_holds_masks(found: Evidence) -> None:
    if not found.is_folder or not found.names_splits or found.options.masks or found.options.pattern:
        return
    splits = sorted({folders[0] for folders in found.folders if folders and split_kind(folders[0])})
    named_for_masks = [name for name in splits if any(map(holds_masks, re.findall("[A-Za-z]+", name)))]
    if 0 < len(named_for_masks) < len(splits):  # A word that all have, as in seg_train and seg_test, tells nothing.
        folder = f"{found.source}/{named_for_masks[0]}"
        raise UsageError(
            f"{folder} seems to hold masks, and would be a split of images. "
            f"Add {as_typed('--masks', folder)}, or state the splits with --pattern."
        )


def _labels_are_paths(found: Evidence) -> None:
    if found.guessed_labels and not found.is_folder and found.holds_image_names(target_key("label")):
        column = found.label_column
        raise UsageError(
            f"{found.source}: the column {column!r} holds the paths of images, and each would be a class. "
            f"If they are masks, add {as_typed('--mask-column', column)}. Otherwise add --label-column none."
        )


def _labels_are_splits(found: Evidence) -> None:
    are_plain = all(name.lower() in SPLIT_NAMES for name in found.classes)
    if found.guessed_labels and not found.is_folder and are_plain and sibling_splits(found.classes):
        raise UsageError(
            f"{found.source}: the classes would be {some_sorted(found.classes)}, which look like splits. "
            f"Add {as_typed('--split-column', found.label_column)}."
        )


def _label_is_one_of_several_flags(found: Evidence) -> None:
    flags = found.flag_columns()
    if not found.guessed_labels or found.is_folder or len(flags) < 2:
        return
    keys = [target_key("label"), *map(column_key, flags)]
    is_flag = found.nearly_every_label(lambda label: as_int(label) in (0, 1))
    if is_flag and found.nearly_every_row(keys, lambda cells: list(map(as_int, cells)).count(1) == 1):
        columns = [name for name in found.manifest.notation.column_names if name in (found.label_column, *flags)]
        raise UsageError(
            f"{found.source}: {found.label_column!r} is one of several 0/1 columns, of which each row has one set. "
            f"To make them one label, add {as_typed('--label-column', ','.join(columns))}. "
            f"For that column alone, name only it."
        )


def _an_id_finds_other_files(found: Evidence) -> None:
    """A row's number finds 1.jpg as an id would, and then every image has another row's label."""
    rows = [row for row in found.trial_rows if isinstance(row.image, str)]
    if found.options.image_column or not rows or 2 * sum(is_image_name(row.image) for row in rows) > len(rows):
        return
    for column in found.manifest.loader.columns:
        if MASK_COLUMN.search(column) or not found.holds_image_names(column_key(column)):
            continue
        for row in rows:
            path = as_text(row.columns.get(column)).strip()
            if (
                path
                and not stem(path).endswith(posixpath.basename(row.image))
                and not fault_of(found.manifest.loader.stores, row.root, path)
            ):
                raise UsageError(
                    f"{found.source}: the column {found.manifest.chosen['image']!r} would be taken for the image, but "
                    f"{column!r} names other files, such as {path}. Add {as_typed('--image-column', column)}, or name "
                    "the other."
                )


def _masks_are_runs(found: Evidence) -> None:
    if "mask" not in found.manifest.targets:
        return
    if any(is_run_of_numbers(each.cell) for each in found.filled_cells(target_key("mask"))):
        raise UsageError(
            f"{found.source}: the masks are run lengths or pixels, not files. Decode them in Python and give "
            "imgshard.convert rows with arrays, or add --mask-column none."
        )


REFUSALS = (
    _splits_lie_below_a_wrapper,
    _classes_only_hold_files,
    _a_split_holds_masks,
    _labels_are_paths,
    _labels_are_splits,
    _label_is_one_of_several_flags,
    _an_id_finds_other_files,
    _masks_are_runs,
)
