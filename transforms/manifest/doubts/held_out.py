"""The warning that a source names validation or test data, which would not be kept apart."""

import posixpath
from collections.abc import Iterator

from ...format.splits import DEFAULT_SPLIT, SPLIT_NAMES, split_kind, split_words
from ...sources.sidecars import stem
from ...sources.split_names import likely_pattern, split_level
from ..chunk import FILENAME
from .evidence import Evidence, as_typed, some_sorted


def held_out_data_joins_train(found: Evidence) -> Iterator[str]:
    """Only the first sign of it is reported, as one option mends them all."""
    options = found.options
    is_one_split = options.split and len(options.split) == 1
    if found.names_splits or options.split_column or options.pattern or is_one_split:
        return
    signs = [*_split_columns(found), *_split_folders(found), *_split_file_names(found), *_split_source_name(found)]
    if signs:
        outcome = "--split mixes them" if options.split else f"all rows join {DEFAULT_SPLIT}"
        sign, advice = signs[0]
        yield f"{found.source}: {sign}, but {outcome}. To keep to that, {advice}."


def _split_columns(found: Evidence) -> Iterator[tuple[str, str]]:
    for column, values in found.manifest.few_values.items():
        kinds = {split_kind(value) for value in values}
        has_split_values = len(kinds - {None}) > 1 or (kinds - {"train"} and None not in kinds)
        is_split_flag = split_kind(column) and {value.lower() for value in values} <= {"0", "1", "true", "false"}
        has_split_name = is_split_flag or "split" in column.lower()
        if has_split_values or (has_split_name and len(values) in (2, 3)):
            yield f"the column {column!r} seems to name splits ({some_sorted(values)})", _add("--split-column", column)


def _split_folders(found: Evidence) -> Iterator[tuple[str, str]]:
    folders = found.folders
    level = split_level(folders)
    if level is None:
        return
    names = {place[level] for place in folders if len(place) > level}
    wants_label = found.is_folder and found.options.label_column != "none"
    pattern = likely_pattern(folders, wants_label)
    is_among_classes = found.is_folder and level == 0
    if "{split}" in pattern and not is_among_classes:
        yield f"the folders {some_sorted(names)} seem to be splits", _add("--pattern", pattern)
    else:
        held_out = some_sorted(name for name in names if split_kind(name))
        yield f"the folder {held_out} seems to be a split", "add a --pattern with {split} in it, or move that folder"


def _split_file_names(found: Evidence) -> Iterator[tuple[str, str]]:
    names = [posixpath.basename(row.filename) for row in found.trial_rows]
    if not names or not all(map(split_kind, names)):
        return
    chunks = found.manifest.chunks([FILENAME], found.manifest.is_usable)
    kinds = {split_kind(posixpath.basename(name)) for _, chunk in chunks for name in chunk.cells(FILENAME)}
    if len(kinds - {None}) > 1:
        before, _, after = names[0].partition(split_words(names[0])[0])
        mark = after[:1] if not after[:1].isalnum() else ""
        pattern = f"**/{before}{{split}}{mark}*"
        if found.is_folder and found.classes:
            pattern = "{label}/" + pattern
        yield f"file names such as {names[0]} seem to name splits", _add("--pattern", pattern)


def _split_source_name(found: Evidence) -> Iterator[tuple[str, str]]:
    files = dict.fromkeys(piece.notation.name for piece in found.manifest.pieces)
    for file in files:
        name = stem(posixpath.basename(file))
        is_telling = name.lower() in SPLIT_NAMES or not found.is_folder
        if is_telling and split_kind(name) not in (None, "train"):
            is_mixed_by_option = len(files) > 1 and found.options.split
            advice = "leave out --split" if is_mixed_by_option else _add("--split", split_words(name)[0])
            yield f"{name} is the name of a split", advice


def _add(flag: str, value: str) -> str:
    return f"add {as_typed(flag, value)}"
