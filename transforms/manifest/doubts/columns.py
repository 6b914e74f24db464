"""The doubts about which column of a table plays which role."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

from ...errors import BadRow
from ...image.signatures import PICTURE
from ...messages import as_typed
from ...path_pattern import PathPattern
from ...sources.fetch import fetch, find_file, tidy_path
from ...sources.rows import Row
from ...sources.tables.base import plain_name
from ...sources.tables.lists import has_image_extension
from ...storage.web.addresses import is_address, name_of
from ...targets.cells import as_float, as_int, as_text, is_run_of_numbers
from ...targets.label import Label
from ..chunk import column_key, target_key
from ..identity import match_one_to_one
from .evidence import Evidence, is_image_name, some_sorted

_LABEL = target_key(Label.name)
_WORD_IN_NAME = PathPattern("**/*_{text}_*")
_ROWS_THAT_ONLY_COUNT = 20
_ROWS_TRIED = 3


def _unlike_the_label(found: Evidence, columns: list[str]) -> list[str]:
    """Return those of the filled `columns` that do not match the label one to one, as an id does its name."""
    manifest, unlike = found.manifest, []
    for column in columns:
        is_usable = manifest.is_usable & manifest.is_filled(column_key(column)) & manifest.is_filled(_LABEL)
        if not match_one_to_one(*(manifest.cell_hashes(key)[is_usable] for key in (_LABEL, column_key(column)))):
            unlike.append(column)
    return unlike


def _several_columns_could_be_the_label(found: Evidence) -> Iterator[str]:
    if not (found.guessed_labels and found.label_column and Label.name in found.manifest.targets):
        return
    named = [name for name in found.manifest.loader.columns if plain_name(name) in Label.column_names]
    if others := _unlike_the_label(found, named):
        columns = [found.label_column, *others]
        ways_out = ", or ".join(f"add {as_typed('--label-column', name)}" for name in columns)
        yield f"{found.source}: any of {some_sorted(map(repr, columns))} could be the label. Choose one: {ways_out}."


def _label_is_one_of_several_flags(found: Evidence) -> Iterator[str]:
    flags = found.flag_columns()
    if not found.guessed_labels or found.is_folder or len(flags) < 2:
        return
    keys = [_LABEL, *map(column_key, flags)]
    is_flag = found.nearly_every_label(lambda label: as_int(label) in (0, 1))
    if is_flag and found.nearly_every_row(keys, lambda cells: list(map(as_int, cells)).count(1) == 1):
        columns = [name for name in found.manifest.notation.column_names if name in (found.label_column, *flags)]
        yield (
            f"{found.source}: {found.label_column!r} is one of several 0/1 columns, of which each row has one set. "
            f"To make them one label, add {as_typed('--label-column', ','.join(columns))}. "
            f"For that column alone, add {as_typed('--label-column', found.label_column)}."
        )


def _a_table_without_a_header_has_no_plain_reading(found: Evidence) -> Iterator[str]:
    """Its label is simply the column beside the path. That may be a coordinate, a row's number or a caption."""
    table, types = found.manifest.notation, found.manifest.loader.columns
    names = list(table.column_names)
    has_a_label = Label.name in names and Label.name in found.manifest.targets
    if table.has_header or not (found.guessed_labels and has_a_label):
        return
    place = names.index(Label.name)
    are_numbers = found.nearly_every_label(lambda label: as_float(label) is not None)
    others = _unlike_the_label(found, [name for name in types if name in names])
    words = [name for name in others if types[name].kind == "text"]
    may_count = place < names.index("path") or found.manifest.rows >= _ROWS_THAT_ONLY_COUNT
    if are_numbers and may_count and _labels_count_up(found):
        cause, renamed = "only counts up", {Label.name: "number"}
    elif words or (are_numbers and others):
        cause = "is only one of those that could be"
        renamed = {Label.name: f"column_{place + 1}", (words or others)[0]: Label.name}
    elif _are_captions(found):
        cause, renamed = "seems to hold captions", {Label.name: "text"}
    else:
        return
    other_reading = ",".join(renamed.get(name, name) for name in names)
    as_boxes = " If its rows are boxes, add --layout detection." if len(types) >= 4 else ""
    yield (
        f"{found.source} has no header, and column {place + 1}, which would be the label, {cause}. Name the "
        f"columns: add {as_typed('--columns', other_reading)}, or add {as_typed('--columns', ','.join(names))}."
        f"{as_boxes}"
    )


def _are_captions(found: Evidence) -> bool:
    is_each_different = len(found.classes) == found.manifest.rows > 1
    return is_each_different and len(" ".join(found.classes).split()) > 3 * len(found.classes)


def _labels_count_up(found: Evidence) -> bool:
    chunks = found.manifest.chunks([_LABEL], found.manifest.is_usable)
    numbers = (as_int(label) for _, chunk in chunks for label in chunk.cells(_LABEL) if label)
    pairs = itertools.pairwise(numbers)
    return found.nearly_all((one is not None and other is not None and one < other, 1) for one, other in pairs)


def _texts_are_indices(found: Evidence) -> Iterator[str]:
    """Some OCR lists give each word's place in a lexicon, and have the word itself in the file's name."""
    table = found.manifest.notation
    if not table.wants_text or table.has_header or not found.guessed_labels:
        return
    texts = {row.filename: as_text(row.columns.get("text")) for row in found.trial_rows}
    words = [(_WORD_IN_NAME.match(filename) or {}).get("text", "") for filename in texts]
    if all(text.isdecimal() for text in texts.values()) and all(words) and not all(map(str.isdecimal, words)):
        yield (
            f"{found.source}: every text is a number, and the file names hold words such as {words[0]!r}. If those are "
            f"the texts, add {as_typed('--pattern', _WORD_IN_NAME.text)}. If the numbers are, add --columns path,text."
        )


def _masks_are_runs(found: Evidence) -> Iterator[str]:
    if "mask" not in found.manifest.targets:
        return
    if any(is_run_of_numbers(each.cell) for each in found.filled_cells(target_key("mask"))):
        yield (
            f"{found.source}: the masks are run lengths or pixels, not files. Decode them in Python and give "
            "imgshard.convert rows with arrays, or add --mask-column none."
        )


def other_pictures(found: Evidence) -> Iterator[str]:
    """A column of pictures would be stored as paths or as bytes, which follow no crop and no flip."""
    options = found.options
    if options.mask_column == "none" or options.image_column:
        return
    for column, type in found.manifest.loader.columns.items():
        if type.kind not in ("text", "bytes") or type.many:
            continue
        rows = [row for row in found.trial_rows if row.columns.get(column)][:_ROWS_TRIED]
        if rows and all(_is_another_picture(found, row, row.columns[column]) for row in rows):
            name = re.sub(r"\W|\A(?![A-Za-z])", "x", re.sub(r"[_ ]?(file_?)?(path|name)s?\Z", "", column))
            as_masks = (
                ""
                if "mask" in found.manifest.targets
                else f" If they are masks, add {as_typed('--mask-column', column)}."
            )
            yield (
                f"{found.source}: the column {column!r} holds more pictures.{as_masks} To have each follow the first, "
                f"add {as_typed('--with', f'{name}_picture={column}')}. To store the column as it is, add "
                f"{as_typed('--image-column', found.manifest.chosen.get('image', 'path'))}."
            )


def _is_another_picture(found: Evidence, row: Row, cell: Any) -> bool:
    loader = found.manifest.loader
    if is_address(cell):  # Beside a file on the disk, it only says where that came from.
        return is_address(row.image) and has_image_extension(cell) and name_of(cell) != name_of(row.image)
    with contextlib.suppress(BadRow):
        if isinstance(cell, bytes | tuple):
            return PICTURE.match(fetch(loader.stores, row.root, cell, loader.max_file_bytes)[0]) is not None
        if is_image_name(cell) and isinstance(row.image, str):
            return find_file(loader.stores, row.root, tidy_path(cell)) != find_file(loader.stores, row.root, row.image)
    return False


CHECKS = (
    _several_columns_could_be_the_label,
    _label_is_one_of_several_flags,
    _a_table_without_a_header_has_no_plain_reading,
    _texts_are_indices,
    _masks_are_runs,
)
