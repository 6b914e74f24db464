"""The checks that yield a warning, because what was found may be meant."""

import itertools
from collections.abc import Iterator

from ...path_pattern import PathPattern
from ...sources.detection.box_columns import named_box
from ...sources.folders.names import holds_images, holds_masks
from ...sources.split_names import likely_pattern, split_level
from ...targets.cells import as_float, as_int, as_text
from ...targets.objects import Objects
from ..chunk import column_key, target_key
from .evidence import MASK_COLUMN, Evidence, as_typed, some_sorted
from .held_out import held_out_data_joins_train

_WORD_IN_NAME = PathPattern("**/*_{text}_*")
_ROWS_THAT_ONLY_COUNT = 20


def _classes_are_a_wrapper(found: Evidence) -> Iterator[str]:
    folders = found.folders
    if not found.is_folder or not found.classes or len(found.classes) > 3:
        return
    if not found.names_splits and split_level(folders) is not None:
        return
    depth = 1  # Of the classes.
    if found.names_splits:
        is_doubled = all(place[1:2] == place[:1] for place in folders)
        depth = 3 if is_doubled else 2
    below = {place[depth - 1 : depth + 1] for place in folders if len(place) >= depth}
    if len(below) > len(found.classes) and all(len(place) == 2 for place in below):
        above = ["{split}", *["*"] * (depth - 1)] if found.names_splits else ["*"]
        yield (
            f"The classes in {found.source} are {', '.join(found.classes)}. If the folders below them are meant, "
            f"give {found.classes[0]} as SOURCE, or add {as_typed('--pattern', '/'.join([*above, '{label}', '**']))}."
        )
    elif len(found.classes) == 1:
        yield f"The only class in {found.source} is {found.classes[0]}. If it is no label, add --label-column none."


def _a_class_only_holds_files(found: Evidence) -> Iterator[str]:
    if not found.is_folder:
        return
    for name in found.classes:
        is_half_of_a_pair = sum(name.lower().rstrip("s") in other.lower() for other in found.classes) > 1  # no_mask
        if holds_masks(name) and not is_half_of_a_pair and len(found.classes) <= 3:
            option = as_typed("--masks", f"{found.source}/{name}")
            if found.names_splits:
                option = (
                    as_typed("--masks", f"{found.source}/{{split}}/{name}/{{stem}}.png") + " --pattern '{split}/**'"
                )
            yield f"{found.source}: {name} is taken as a class. If it holds the other images' masks, add {option}."
        elif holds_images(name):
            yield f"{found.source}: {name} is taken as a class. If there are no classes, add --label-column none."


def _label_is_a_guess_among_numbers(found: Evidence) -> Iterator[str]:
    """Without a header, the label is simply the column beside the path. It may be a coordinate or a row's number."""
    table = found.manifest.notation
    if table.has_header or not found.guessed_labels:
        return
    if not found.nearly_every_label(lambda label: as_float(label) is not None):
        return
    names = list(table.column_names)
    comes_first = names.index("label") < names.index("path")
    if (comes_first or found.manifest.rows >= _ROWS_THAT_ONLY_COUNT) and _labels_count_up(found):
        columns = ",".join("number" if name == "label" else name for name in names)
        option = as_typed("--columns", columns)
        yield f"{found.source}: the labels only count up. If they number the rows, add {option}."
    elif others := [name for name in found.manifest.loader.columns if name in names]:
        renamed = {"label": f"column_{names.index('label') + 1}"}
        words = [name for name in others if found.manifest.loader.columns[name].kind == "text"]
        renamed |= dict.fromkeys(words[:1], "label")
        columns = ",".join(renamed.get(name, name) for name in names)
        yield (
            f"{found.source} has no header, and the numbers in column {names.index('label') + 1} are taken as labels. "
            f"If they are not, name the columns, as in {as_typed('--columns', columns)}."
        )


def _labels_count_up(found: Evidence) -> bool:
    chunks = found.manifest.chunks([target_key("label")], found.manifest.is_usable)
    numbers = (as_int(label) for _, chunk in chunks for label in chunk.cells(target_key("label")) if label)
    pairs = itertools.pairwise(numbers)
    return found.nearly_all((one is not None and other is not None and one < other, 1) for one, other in pairs)


def _texts_are_indices(found: Evidence) -> Iterator[str]:
    """Some OCR lists give each word's place in a lexicon, and have the word itself in the file's name."""
    table = found.manifest.notation
    texts = {row.filename: as_text(row.columns.get("text")) for row in found.trial_rows}
    if not table.wants_text or table.has_header or not found.guessed_labels or not texts:
        return
    words = [(_WORD_IN_NAME.match(filename) or {}).get("text", "") for filename in texts]
    if all(text.isdecimal() for text in texts.values()) and all(words) and not all(map(str.isdecimal, words)):
        yield (
            f"{found.source}: every text is a number, and the file names hold words such as {words[0]!r}. "
            f"If those are the texts, add {as_typed('--pattern', _WORD_IN_NAME.text)}."
        )


def _several_labels_share_a_cell(found: Evidence) -> Iterator[str]:
    if found.is_folder or found.options.label_separator is not None or found.label_column == "":
        return
    for separator in "|;,+ ":
        if example := _compound_class(found.classes, separator):
            option = as_typed("--label-separator", separator)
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


def _labels_are_sentences(found: Evidence) -> Iterator[str]:
    table = found.manifest.notation
    words = sum(len(name.split()) for name in found.classes)
    is_every_label_new = len(found.classes) == found.manifest.rows > 1
    if not table.has_header and found.guessed_labels and is_every_label_new and words > 3 * len(found.classes):
        columns = ",".join("text" if name == "label" else name for name in table.column_names)
        option = as_typed("--columns", columns)
        yield f"{found.source}: every row would be a class. If these are captions, add {option}."


def _a_column_holds_masks(found: Evidence) -> Iterator[str]:
    if "mask" in found.manifest.targets or found.options.mask_column:
        return
    for column in found.manifest.loader.columns:
        has_bytes = found.manifest.loader.columns[column].kind == "bytes"
        if MASK_COLUMN.search(column) and (has_bytes or found.holds_image_names(column_key(column))):
            option = as_typed("--mask-column", column)
            yield f"{found.source}: the column {column!r} is stored as it is. If it holds masks, add {option}."
            return


def _rows_hold_boxes(found: Evidence) -> Iterator[str]:
    """Without a header, the sign is a run of numbers, of which one may have been taken as the label."""
    if Objects.name in found.manifest.targets:
        return
    columns = found.manifest.loader.columns
    names, _ = named_box(list(columns)) or ((), "")
    numbers = [name for name, type in columns.items() if type.kind in ("int", "float")]
    has_unnamed_box = not found.manifest.notation.has_header and len(numbers) in (3, 4, 5, 6)
    if names or has_unnamed_box:
        listed = some_sorted(names or numbers)
        yield (
            f"{found.source}: each row is stored as an image of its own, with {listed} as columns. "
            "If the rows are boxes, add --layout detection."
        )


def _labels_are_overlooked(found: Evidence) -> Iterator[str]:
    """A source with no sign of labels is not doubted. The summary says that it has none."""
    if found.manifest.targets or found.options.label_column or found.options.pattern or found.options.columns:
        return
    columns, flags = list(found.manifest.loader.columns), found.flag_columns()
    pattern = likely_pattern(found.folders) if found.folders else ""
    if found.label_column:
        yield f"{found.source} has no labels: {found.label_column!r} is empty. Name another column with --label-column."
    elif len(flags) > 1:
        option = as_typed("--label-column", ",".join(flags))
        yield f"{found.source} has no label column. To make one label of its 0/1 columns, add {option}."
    elif columns:
        names = ", ".join(columns[:20])
        yield f"{found.source} has no label column. If one of {names} is, name it with --label-column."
    elif "{label}" in pattern or (pattern := _label_in_file_names(found)):
        yield f"{found.source} has no labels. To take them from the paths, add {as_typed('--pattern', pattern)}."


def _label_in_file_names(found: Evidence) -> str:
    """Return the pattern for names such as cat.1.jpg and dog.2.jpg, if most are like that."""
    for mark in "._-":
        pattern = PathPattern(f"**/{{label}}{mark}*.*")
        words = [values["label"] for row in found.trial_rows if (values := pattern.match(row.filename))]
        are_classes = len(set(words)) > 1 and not any(character.isdecimal() for character in "".join(words))
        if are_classes and len(words) > len(found.trial_rows) / 3:
            return "{split}/" + pattern.text if found.is_folder and found.names_splits else pattern.text
    return ""


WARNINGS = (
    held_out_data_joins_train,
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
