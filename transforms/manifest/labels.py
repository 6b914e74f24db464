"""What all the label cells of a table show: that they hold several labels each, or numbers with a few gaps."""

import collections
import re

import numpy as np

from ..messages import as_typed
from ..options import SourceOptions
from ..targets.cells import as_float, as_name, is_empty
from ..targets.label import Label
from ..targets.label_scan import label_items
from .chunk import target_key
from .manifest import Manifest

_LABEL = target_key(Label.name)
_SURE_SEPARATORS, _POSSIBLE_SEPARATORS = ";|,", " +"
_GAPS = {"na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "unknown"}
_MOST_CELLS = 100_000
_NUMBERS_FOR_A_SLIP = 20  # With fewer rows of numbers for each with a word, words may well be classes.


def is_open_to_guessing(manifest: Manifest, options: SourceOptions) -> bool:
    """Whether the labels are cells of a table, of whose form nobody has said anything."""
    is_stated = options.label_type != "auto" or options.label_separator is not None or manifest.notation.class_names
    return "label" in manifest.chosen and not (is_stated or manifest.notation.wants_text)


def likely_separator(manifest: Manifest, options: SourceOptions) -> str | None:
    """Return what parts several labels in one cell. Where that is only possible, the manifest gets a doubt."""
    cells: set[str] = set()
    for run in manifest.runs(_LABEL):
        cells.update(cell.strip() for cell in run.cells[: _MOST_CELLS - len(cells)] if isinstance(cell, str))
    cells -= {"", *(options.classes or ())}
    if cells and all(re.fullmatch(r"\[\s*(['\"].*)?\]", cell) for cell in cells):  # As Python prints a list.
        return ","
    for separator in _SURE_SEPARATORS + _POSSIBLE_SEPARATORS:
        if separator == "," and manifest.notation.decimal_comma and all(as_float(cell) is not None for cell in cells):
            continue
        parts = {cell: list(map(as_name, label_items(cell, separator))) for cell in cells}
        compound = sorted(cell for cell in cells if len(parts[cell]) > 1)
        if not compound:
            continue
        of_numbers = [cell for cell in compound if all(as_float(part) is not None for part in parts[cell])]
        are_numbers = 2 * len(of_numbers) > len(compound)
        if separator in _SURE_SEPARATORS and not (are_numbers and separator == ",") and _are_sets(parts, compound):
            return separator
        different = {part for items in parts.values() for part in items}
        is_prose = separator == "," and ", " in compound[0]
        may_be_sets = (
            _recur(parts, compound) and not is_prose if separator in _SURE_SEPARATORS else len(different) < len(cells)
        )
        if (are_numbers and 10 * len(compound) > len(cells)) or may_be_sets:
            manifest.doubts.append(
                f"{manifest.notation.name}: {compound[0]!r} could be several labels or one. For several, add "
                f"{as_typed('--label-separator', separator)}. For one class, add --label-type name."
            )
            break
    return None


def _recur(parts: dict[str, list[str]], compound: list[str]) -> bool:
    """Whether most of the cells with several parts share one with another cell, as "tench, Tinca tinca" does not."""
    cells_with = collections.Counter(part for items in parts.values() for part in set(items))
    return 2 * sum(any(cells_with[part] > 1 for part in parts[cell]) for cell in compound) > len(compound)


def _are_sets(parts: dict[str, list[str]], compound: list[str]) -> bool:
    """Parts that each keep their place in cells of one length may as well be steps of one name, as in animal|cat."""
    places = {(part, place) for items in parts.values() for place, part in enumerate(items)}
    has_fixed_places = len(places) == len({part for part, _ in places}) and len(set(map(len, parts.values()))) == 1
    return _recur(parts, compound) and not has_fixed_places


def without_gaps_among_numbers(manifest: Manifest) -> Manifest:
    """One NA must not turn every number into the name of a class. A split that has only gaps has no labels."""
    is_number, is_gap, is_word = (np.zeros_like(manifest.is_kept) for _ in range(3))
    numbers: set[object] = set()
    words: set[str] = set()
    for run in manifest.runs(_LABEL):
        if any(isinstance(cell, list | dict | bool | tuple) for cell in run.cells):
            return manifest
        kinds = np.array([_kind_of(cell) for cell in run.cells])
        for kind, marked in (("number", is_number), ("gap", is_gap), ("word", is_word)):
            marked[run.rows] = (kinds == kind)[run.indices] & manifest.is_sound[run.rows]
        numbers.update(cell for cell, kind in zip(run.cells, kinds, strict=True) if kind == "number")
        words.update(cell for cell, kind in zip(run.cells, kinds, strict=True) if kind in ("gap", "word"))
        if np.count_nonzero(is_word) > manifest.most_rejected:
            return manifest
    if len(numbers) < 2 or not words or _NUMBERS_FOR_A_SLIP * np.count_nonzero(is_word) > np.count_nonzero(is_number):
        return manifest

    in_unlabelled_split = is_gap & ~np.isin(manifest.row_splits, manifest.row_splits[is_number])
    manifest = manifest.with_cells(_LABEL, dict.fromkeys(np.flatnonzero(in_unlabelled_split).tolist()))
    marked = (is_gap | is_word) & ~in_unlabelled_split
    if not marked.any():
        return manifest
    count = np.count_nonzero(marked)
    return manifest.in_doubt(
        marked,
        ("label is not a number", "The other labels are. Mend it, or add --label-type name."),
        f"{manifest.notation.name}: the labels are numbers, but for {count:,} such as {min(words)!r}. "
        f"To make a class of each, add --label-type name. To reject those rows, add --max-rejected {count}.",
    )


def _kind_of(cell: object) -> str:
    if is_empty(cell):
        return "empty"
    if as_float(cell) is not None or as_name(cell).isdecimal():
        return "number"
    return "gap" if as_name(cell).lower() in _GAPS else "word"
