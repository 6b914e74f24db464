"""Judging a scan's result, so that a source is never misread in silence.

Each check is one small function. Where the dataset would almost surely be wrong it raises UsageError, and where it
may be meant it yields a warning. Either names the option that settles it. What the user has stated is never doubted.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ..errors import UsageError
from ..format.splits import DEFAULT_SPLIT, SPLIT_NAMES, split_kind, split_words
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..messages import some
from ..options import SourceOptions
from ..path_pattern import PathPattern
from ..targets.cells import as_float, as_int, as_text, is_run_of_numbers
from ..targets.label import Label
from ..targets.objects import Objects
from .box_doubts import check_box_format
from .detection.box_columns import named_box
from .fetch import fault_of
from .folder_names import holds_images, holds_masks, likely_pattern, sibling_splits, split_level
from .folders import Folder
from .rows import Row
from .scan import Scan
from .sidecars import stem

_MASK_COLUMN = re.compile(r"mask|seg|annot|label|truth|gt|target", re.IGNORECASE)
_WORD_IN_NAME = PathPattern("**/*_{text}_*")
_ROWS_THAT_ONLY_COUNT = 20


@dataclass(frozen=True)
class _Evidence:
    scan: Scan
    options: SourceOptions
    source: str
    is_folder: bool
    rows: list[Row]  # The trial rows, in the source's order.
    classes: tuple[str, ...]  # Those that were found, where the user has said nothing about labels.

    @property
    def guessed_labels(self) -> bool:
        options = self.options
        return not (options.label_column or options.pattern or options.columns or options.classes)

    @property
    def label_column(self) -> str:
        return self.scan.chosen.get("label", "")

    def cells(self, column: str) -> list[Any]:
        return [row.columns[column] for row in self.rows if row.columns.get(column) not in (None, "")]

    def labels(self) -> list[Any]:
        return [row.targets["label"] for row in self.rows if row.targets.get("label") not in (None, "")]


def judge(scan: Scan, options: SourceOptions, may_refuse: bool) -> list[str]:
    """Return the warnings for a scan, or raise UsageError. Unless it `may_refuse`, a refusal is the one warning."""
    first = scan.slices[0].slice
    drawn = sorted((entry for rows in scan.trial_rows.values() for entry in rows), key=lambda entry: entry[0])
    label = scan.targets.get(Label.name)
    is_stated = options.pattern or options.classes or options.label_type != "auto" or first.class_names
    classes = label.classes if isinstance(label, Label) and not is_stated else None
    evidence = _Evidence(scan, options, first.name, isinstance(first, Folder), [row for _, row in drawn], classes or ())
    try:
        for refuse in _REFUSALS:
            refuse(evidence)
        warnings = list(check_box_format(scan, options))
    except UsageError as refusal:
        if may_refuse:
            raise
        return [str(refusal)]
    return warnings + [warning for check in _WARNINGS for warning in check(evidence)]


def _option(flag: str, value: str) -> str:
    return f"{flag} {shlex.quote(value)}"


def _add(flag: str, value: str) -> str:
    return f"add {_option(flag, value)}"


def _some(names: Iterable[str]) -> str:
    return some(sorted(names), 4)


def _are_image_names(cells: list[Any]) -> bool:
    names = [cell for cell in cells if isinstance(cell, str) and extension(cell.strip()) in IMAGE_EXTENSIONS - {".npy"}]
    return len(names) > len(cells) / 2


# Refusals.


def _classes_only_hold_files(found: _Evidence) -> None:
    if found.is_folder and any(map(holds_images, found.classes)):
        others = [name for name in found.classes if not holds_images(name)]
        if len(others) > 1 and not any(map(holds_masks, others)):
            return
        pattern = likely_pattern(found.scan.folders)
        way_out = _option("--pattern", pattern) if "{label}" in pattern and not others else "--label-column none"
        raise UsageError(
            f"The classes in {found.source} would be {_some(found.classes)}, which only name a kind of file. "
            f"Add {way_out}, or give a manifest as SOURCE. Masks are named with --masks, and boxes with --annotations."
        )


def _splits_lie_below_a_wrapper(found: _Evidence) -> None:
    if found.is_folder and len(found.classes) == 1 and not found.scan.names_splits and split_level(found.scan.folders):
        raise UsageError(
            f"The only class in {found.source} would be {found.classes[0]}, and the splits below it would be mixed. "
            f"Add {_option('--pattern', likely_pattern(found.scan.folders))}."
        )


def _a_split_holds_masks(found: _Evidence) -> None:
    if not found.is_folder or not found.scan.names_splits or found.options.masks or found.options.pattern:
        return
    splits = sorted({folders[0] for folders in found.scan.folders if folders and split_kind(folders[0])})
    named_for_masks = [name for name in splits if any(map(holds_masks, re.findall("[A-Za-z]+", name)))]
    if 0 < len(named_for_masks) < len(splits):  # A word that all have, as in seg_train and seg_test, tells nothing.
        folder = f"{found.source}/{named_for_masks[0]}"
        raise UsageError(
            f"{folder} seems to hold masks, and would be a split of images. "
            f"Add {_option('--masks', folder)}, or state the splits with --pattern."
        )


def _labels_are_paths(found: _Evidence) -> None:
    if found.guessed_labels and not found.is_folder and _are_image_names(found.labels()):
        column = found.label_column
        raise UsageError(
            f"{found.source}: the column {column!r} holds the paths of images, and each would be a class. "
            f"If they are masks, add {_option('--mask-column', column)}. Otherwise add --label-column none."
        )


def _labels_are_splits(found: _Evidence) -> None:
    are_plain = all(name.lower() in SPLIT_NAMES for name in found.classes)
    if found.guessed_labels and not found.is_folder and are_plain and sibling_splits(found.classes):
        raise UsageError(
            f"{found.source}: the classes would be {_some(found.classes)}, which look like splits. "
            f"Add {_option('--split-column', found.label_column)}."
        )


def _label_is_one_of_several_flags(found: _Evidence) -> None:
    flags = _flag_columns(found)
    labels = {as_int(label) for label in found.labels()}
    if not found.guessed_labels or found.is_folder or len(flags) < 2 or not labels or not labels <= {0, 1}:
        return
    rows = [[row.targets.get("label"), *map(row.columns.get, flags)] for row in found.rows]
    if all([as_int(cell) for cell in cells].count(1) == 1 for cells in rows):
        columns = [name for name in found.scan.slices[0].slice.column_names if name in (found.label_column, *flags)]
        raise UsageError(
            f"{found.source}: {found.label_column!r} is one of several 0/1 columns, of which each row has one set. "
            f"To make them one label, add {_option('--label-column', ','.join(columns))}. "
            f"For that column alone, name only it."
        )


def _an_id_finds_other_files(found: _Evidence) -> None:
    """A row's number finds 1.jpg as an id would, and then every image has another row's label."""
    rows = [row for row in found.rows if isinstance(row.image, str)]
    if found.options.image_column or not rows or _are_image_names([row.image for row in rows]):
        return
    for column in found.scan.loader.columns:
        if _MASK_COLUMN.search(column) or not _are_image_names(found.cells(column)):
            continue
        for row in rows:
            path = as_text(row.columns.get(column)).strip()
            if path and not stem(path).endswith(posixpath.basename(row.image)) and not fault_of(row.root, path):
                raise UsageError(
                    f"{found.source}: the column {found.scan.chosen['image']!r} would be taken for the image, but "
                    f"{column!r} names other files, such as {path}. Add {_option('--image-column', column)}, or name "
                    "the other."
                )


def _masks_are_runs(found: _Evidence) -> None:
    if any(is_run_of_numbers(row.targets.get("mask")) for row in found.rows):
        raise UsageError(
            f"{found.source}: the masks are run lengths or pixels, not files. Decode them in Python and give "
            "imgshard.convert rows with arrays, or add --mask-column none."
        )


_REFUSALS = (
    _splits_lie_below_a_wrapper,
    _classes_only_hold_files,
    _a_split_holds_masks,
    _labels_are_paths,
    _labels_are_splits,
    _label_is_one_of_several_flags,
    _an_id_finds_other_files,
    _masks_are_runs,
)


# Warnings.


def _held_out_data_joins_train(found: _Evidence) -> Iterator[str]:
    """Only the first sign of it is reported, as one option mends them all."""
    options = found.options
    is_one_split = options.split and len(options.split) == 1
    if found.scan.names_splits or options.split_column or options.pattern or is_one_split:
        return
    signs = [*_split_columns(found), *_split_folders(found), *_split_file_names(found), *_split_source_name(found)]
    if signs:
        outcome = "--split mixes them" if options.split else f"all rows join {DEFAULT_SPLIT}"
        sign, advice = signs[0]
        yield f"{found.source}: {sign}, but {outcome}. To keep to that, {advice}."


def _split_columns(found: _Evidence) -> Iterator[tuple[str, str]]:
    for column, values in found.scan.few_values.items():
        kinds = {split_kind(value) for value in values}
        has_split_values = len(kinds - {None}) > 1 or (kinds - {"train"} and None not in kinds)
        is_split_flag = split_kind(column) and {value.lower() for value in values} <= {"0", "1", "true", "false"}
        has_split_name = is_split_flag or "split" in column.lower()
        if has_split_values or (has_split_name and len(values) in (2, 3)):
            yield f"the column {column!r} seems to name splits ({_some(values)})", _add("--split-column", column)


def _split_folders(found: _Evidence) -> Iterator[tuple[str, str]]:
    folders = found.scan.folders
    level = split_level(folders)
    if level is None:
        return
    names = {place[level] for place in folders if len(place) > level}
    wants_label = found.is_folder and found.options.label_column != "none"
    pattern = likely_pattern(folders, wants_label)
    is_among_classes = found.is_folder and level == 0
    if "{split}" in pattern and not is_among_classes:
        yield f"the folders {_some(names)} seem to be splits", _add("--pattern", pattern)
    else:
        held_out = _some(name for name in names if split_kind(name))
        yield f"the folder {held_out} seems to be a split", "add a --pattern with {split} in it, or move that folder"


def _split_file_names(found: _Evidence) -> Iterator[tuple[str, str]]:
    names = [posixpath.basename(row.filename) for row in found.rows]
    if names and all(map(split_kind, names)) and len(set(map(split_kind, names))) > 1:
        before, _, after = names[0].partition(split_words(names[0])[0])
        mark = after[:1] if not after[:1].isalnum() else ""
        pattern = f"**/{before}{{split}}{mark}*"
        if found.is_folder and found.classes:
            pattern = "{label}/" + pattern
        yield f"file names such as {names[0]} seem to name splits", _add("--pattern", pattern)


def _split_source_name(found: _Evidence) -> Iterator[tuple[str, str]]:
    is_several_files = sum(not numbered.slice.piece for numbered in found.scan.slices) > 1
    for numbered in found.scan.slices:
        name = stem(posixpath.basename(numbered.slice.name))
        is_telling = name.lower() in SPLIT_NAMES or not found.is_folder
        if is_telling and split_kind(name) not in (None, "train"):
            is_mixed_by_option = is_several_files and found.options.split
            advice = "leave out --split" if is_mixed_by_option else _add("--split", split_words(name)[0])
            yield f"{name} is the name of a split", advice


def _classes_are_a_wrapper(found: _Evidence) -> Iterator[str]:
    folders = found.scan.folders
    if not found.is_folder or not found.classes or len(found.classes) > 3:
        return
    if not found.scan.names_splits and split_level(folders) is not None:
        return
    depth = 1  # Of the classes.
    if found.scan.names_splits:
        is_doubled = all(place[1:2] == place[:1] for place in folders)
        depth = 3 if is_doubled else 2
    below = {place[depth - 1 : depth + 1] for place in folders if len(place) >= depth}
    if len(below) > len(found.classes) and all(len(place) == 2 for place in below):
        above = ["{split}", *["*"] * (depth - 1)] if found.scan.names_splits else ["*"]
        yield (
            f"The classes in {found.source} are {', '.join(found.classes)}. If the folders below them are meant, "
            f"give {found.classes[0]} as SOURCE, or add {_option('--pattern', '/'.join([*above, '{label}', '**']))}."
        )
    elif len(found.classes) == 1:
        yield f"The only class in {found.source} is {found.classes[0]}. If it is no label, add --label-column none."


def _a_class_only_holds_files(found: _Evidence) -> Iterator[str]:
    if not found.is_folder:
        return
    for name in found.classes:
        is_half_of_a_pair = sum(name.lower().rstrip("s") in other.lower() for other in found.classes) > 1  # no_mask
        if holds_masks(name) and not is_half_of_a_pair and len(found.classes) <= 3:
            option = _option("--masks", f"{found.source}/{name}")
            if found.scan.names_splits:
                option = _option("--masks", f"{found.source}/{{split}}/{name}/{{stem}}.png") + " --pattern '{split}/**'"
            yield f"{found.source}: {name} is taken as a class. If it holds the other images' masks, add {option}."
        elif holds_images(name):
            yield f"{found.source}: {name} is taken as a class. If there are no classes, add --label-column none."


def _label_is_a_guess_among_numbers(found: _Evidence) -> Iterator[str]:
    """Without a header, the label is simply the column beside the path. It may be a coordinate or a row's number."""
    table, labels = found.scan.slices[0].slice, [as_int(label) for label in found.labels()]
    numbers = [label for label in labels if label is not None]
    is_numeric = labels and all(as_float(label) is not None for label in found.labels())
    if table.has_header or not found.guessed_labels or not is_numeric:
        return
    names = list(table.column_names)
    counts_up = len(numbers) > 1 and numbers == sorted(set(numbers)) and len(numbers) == len(labels)
    comes_first = names.index("label") < names.index("path")
    if counts_up and (comes_first or len(numbers) >= _ROWS_THAT_ONLY_COUNT):
        columns = ",".join("number" if name == "label" else name for name in names)
        yield f"{found.source}: the labels only count up. If they number the rows, add {_option('--columns', columns)}."
    elif others := [name for name in found.scan.loader.columns if name in names]:
        renamed = {"label": f"column_{names.index('label') + 1}"}
        words = [name for name in others if found.scan.loader.columns[name].kind == "text"]
        renamed |= dict.fromkeys(words[:1], "label")
        columns = ",".join(renamed.get(name, name) for name in names)
        yield (
            f"{found.source} has no header, and the numbers in column {names.index('label') + 1} are taken as labels. "
            f"If they are not, name the columns, as in {_option('--columns', columns)}."
        )


def _texts_are_indices(found: _Evidence) -> Iterator[str]:
    """Some OCR lists give each word's place in a lexicon, and have the word itself in the file's name."""
    table = found.scan.slices[0].slice
    texts = {row.filename: as_text(row.columns.get("text")) for row in found.rows}
    if not table.wants_text or table.has_header or not found.guessed_labels or not texts:
        return
    words = [(_WORD_IN_NAME.match(filename) or {}).get("text", "") for filename in texts]
    if all(text.isdecimal() for text in texts.values()) and all(words) and not all(map(str.isdecimal, words)):
        yield (
            f"{found.source}: every text is a number, and the file names hold words such as {words[0]!r}. "
            f"If those are the texts, add {_option('--pattern', _WORD_IN_NAME.text)}."
        )


def _several_labels_share_a_cell(found: _Evidence) -> Iterator[str]:
    if found.is_folder or found.options.label_separator is not None or found.label_column == "":
        return
    for separator in "|;,+ ":
        if example := _compound_class(found.classes, separator):
            option = _option("--label-separator", separator)
            yield f"{found.source}: {example!r} is taken as one class. If it is several labels, add {option}."
            return


def _compound_class(classes: tuple[str, ...], separator: str) -> str | None:
    """Return a class that seems to be several, joined by `separator`. Names such as "sea lion" are not."""
    compound = [name for name in classes if separator in name.strip(separator)]
    for name in compound:
        is_printed_list = name.startswith("[") and name.endswith("]")
        are_numbers = all(as_float(item) is not None for item in name.split(separator))
        is_not_prose = separator in "|;" or (separator == "," and ", " not in name)
        if is_printed_list or are_numbers or is_not_prose:
            return name
    if not compound:
        return None
    # Combinations of a few labels outnumber them, while names of several words are made of ever new ones.
    items = {item.strip() for name in classes for item in name.split(separator)}
    most_items = len(classes) - 1 if separator == " " else len(classes)
    return compound[0] if len(items) <= most_items else None


def _labels_are_sentences(found: _Evidence) -> Iterator[str]:
    table = found.scan.slices[0].slice
    words = sum(len(name.split()) for name in found.classes)
    is_every_label_new = len(found.classes) == found.scan.rows > 1
    if not table.has_header and found.guessed_labels and is_every_label_new and words > 3 * len(found.classes):
        columns = ",".join("text" if name == "label" else name for name in table.column_names)
        yield f"{found.source}: every row would be a class. If these are captions, add {_option('--columns', columns)}."


def _a_column_holds_masks(found: _Evidence) -> Iterator[str]:
    if "mask" in found.scan.targets or found.options.mask_column:
        return
    for column in found.scan.loader.columns:
        cells = found.cells(column)
        is_files = _are_image_names(cells) or found.scan.loader.columns[column].kind == "bytes"
        if _MASK_COLUMN.search(column) and is_files:
            option = _option("--mask-column", column)
            yield f"{found.source}: the column {column!r} is stored as it is. If it holds masks, add {option}."
            return


def _rows_hold_boxes(found: _Evidence) -> Iterator[str]:
    """Without a header, the sign is a run of numbers, of which one may have been taken as the label."""
    if Objects.name in found.scan.targets:
        return
    columns = found.scan.loader.columns
    names, _ = named_box(list(columns)) or ((), "")
    numbers = [name for name, type in columns.items() if type.kind in ("int", "float")]
    has_unnamed_box = not found.scan.slices[0].slice.has_header and len(numbers) in (3, 4, 5, 6)
    if names or has_unnamed_box:
        yield (
            f"{found.source}: each row is stored as an image of its own, with {_some(names or numbers)} as columns. "
            "If the rows are boxes, add --layout detection."
        )


def _labels_are_overlooked(found: _Evidence) -> Iterator[str]:
    """A source with no sign of labels is not doubted. The summary says that it has none."""
    if found.scan.targets or found.options.label_column or found.options.pattern or found.options.columns:
        return
    columns, flags = list(found.scan.loader.columns), _flag_columns(found)
    pattern = likely_pattern(found.scan.folders) if found.scan.folders else ""
    if found.label_column:
        yield f"{found.source} has no labels: {found.label_column!r} is empty. Name another column with --label-column."
    elif len(flags) > 1:
        option = _option("--label-column", ",".join(flags))
        yield f"{found.source} has no label column. To make one label of its 0/1 columns, add {option}."
    elif columns:
        names = ", ".join(columns[:20])
        yield f"{found.source} has no label column. If one of {names} is, name it with --label-column."
    elif "{label}" in pattern or (pattern := _label_in_file_names(found)):
        yield f"{found.source} has no labels. To take them from the paths, add {_option('--pattern', pattern)}."


def _label_in_file_names(found: _Evidence) -> str:
    """Return the pattern for names such as cat.1.jpg and dog.2.jpg, if most are like that."""
    for mark in "._-":
        pattern = PathPattern(f"**/{{label}}{mark}*.*")
        words = [values["label"] for row in found.rows if (values := pattern.match(row.filename))]
        are_classes = len(set(words)) > 1 and not any(character.isdecimal() for character in "".join(words))
        if are_classes and len(words) > len(found.rows) / 3:
            return "{split}/" + pattern.text if found.is_folder and found.scan.names_splits else pattern.text
    return ""


def _flag_columns(found: _Evidence) -> list[str]:
    few_values = found.scan.few_values
    return [name for name, values in few_values.items() if {as_int(value) for value in values} <= {-1, 0, 1}]


_WARNINGS = (
    _held_out_data_joins_train,
    _classes_are_a_wrapper,
    _a_class_only_holds_files,
    _label_is_a_guess_among_numbers,
    _texts_are_indices,
    _several_labels_share_a_cell,
    _labels_are_sentences,
    _a_column_holds_masks,
    _rows_hold_boxes,
    _labels_are_overlooked,
)
