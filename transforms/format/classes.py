"""The class names that a user lists."""

import collections
import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

from .. import storage
from ..errors import UsageError
from ..messages import printable
from ..storage.base import reading
from ..text import read_lines
from .label_map import parse_label_map
from .names import DATASET_JSON, unused_class

BACKGROUND = "background"
MOST_CLASSES = 10**6

_NUMBERED = re.compile(r"(\d{1,6})\s*:\s*(.+)")
_SPACED = re.compile(r"([0-9]{1,6})\s+(.+)")
_LABEL_MAP_START = re.compile(r"item\s*:?\s*\{")
_LINE_BREAK = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_INTEGER = re.compile(r"([0-9]{1,18})(\.0*)?")


class SpacedLines(tuple[str, ...]):
    """The lines of a file, which each start with another number and a space: `1 fern`, or else the name `7 up`.

    Only the labels can tell which is meant, so `as_the_labels_need` decides that once all are read.
    """


def read_classes(classes: Any) -> tuple[str, ...]:
    """Return the names by id, from a list, a dataset, a label map, or lines of a name, `id:name` or `id name`."""
    if isinstance(classes, SpacedLines):
        return classes
    if isinstance(classes, str | os.PathLike):
        if names_in_dataset := _of_dataset(storage.absolute(classes)):
            return names_in_dataset
        place = os.fspath(classes)
        lines = _tidied(read_lines(storage.absolute(classes), "--classes"))
        names = _in_label_map(lines, place) if _is_label_map(lines) else names_by_id(lines, place)
        if lines and names == lines and len(_spaced_names(lines)) == len(lines):
            return SpacedLines(lines)
    else:
        place, names = "classes", _tidied(map(str, classes))
    if not names:
        raise UsageError(f"{place} lists no classes. Put one name on each line.")
    _refuse_repeats([name for name in names if name != BACKGROUND], place)
    return tuple(names)


def _of_dataset(path: str) -> tuple[str, ...] | None:
    """Return the classes of the dataset that `path` is, or whose dataset.json it is. Return None for any other path."""
    from .dataset_json import find_info  # It imports numpy, which --help does not wait for.

    folder = path.removesuffix(f"/{DATASET_JSON}")
    with reading(path):
        if storage.store(folder).stat(folder):
            return None
        info = find_info(folder, storage.store(folder))
    if info is None and os.path.isdir(path):
        raise UsageError(f"--classes {path} has no {DATASET_JSON}. Name a finished dataset, or a file of names.")
    if info and not info.schema.classes:
        raise UsageError(f"--classes {path} is a dataset without class names. Name another, or a file of names.")
    return info.schema.classes if info else None


def _is_label_map(lines: list[str]) -> bool:
    return _LABEL_MAP_START.match("\n".join(line for line in lines if not line.startswith("#"))) is not None


def _in_label_map(lines: list[str], place: str) -> list[str]:
    items = parse_label_map("\n".join(lines), place)
    _refuse_repeats([id for id, _, _ in items], place)
    return _without_gaps({id: name for id, name, _ in items})


def other_names(classes: Any) -> dict[str, str]:
    """Return the class that each other name in a label map stands for, since a source may use either."""
    if not isinstance(classes, str | os.PathLike) or _of_dataset(storage.absolute(classes)):
        return {}
    lines = _tidied(read_lines(storage.absolute(classes), "--classes"))
    items = parse_label_map("\n".join(lines), os.fspath(classes)) if _is_label_map(lines) else []
    names = {name for _, name, _ in items}
    return {other: name for _, name, other in items if other and other not in names and "=" not in other}


def as_the_labels_need(
    classes: tuple[str, ...] | None, labels: Collection[str]
) -> tuple[tuple[str, ...] | None, list[str]]:
    """Return the names by id, and a warning if the `labels` leave open which form the file has."""
    if not isinstance(classes, SpacedLines):
        return classes, []
    whole_lines, by_id = tuple(classes), _spaced_names(classes)
    if any(line in labels for line in whole_lines):
        return whole_lines, []

    integers = {int(match[1]) for match in map(_INTEGER.fullmatch, labels) if match}
    if integers and not any(name in labels for name in by_id.values()):
        line, places = whole_lines[0], range(len(whole_lines))
        if list(by_id) == list(places):  # Both forms give the same ids, so released datasets can keep their names.
            taken = f"--classes has lines such as {line!r}, and each whole line is taken as a name."
            return whole_lines, [f"{taken} To leave out the numbers, write '0:{by_id[0]}'."]
        fit_as_ids, fit_as_places = len(integers.intersection(by_id)), len(integers.intersection(places))
        if fit_as_places > fit_as_ids:
            return whole_lines, []
        if fit_as_places == fit_as_ids:
            id, name = next(iter(by_id.items()))
            raise UsageError(
                f"--classes has lines such as {line!r}. If that is an id and a name, write '{id}:{name}'. "
                f"If the whole line is the name, write '0:{line}'."
            )
    _refuse_repeats([name for name in by_id.values() if name != BACKGROUND], "--classes")
    return tuple(_without_gaps(by_id)), []


def _spaced_names(lines: Iterable[str]) -> dict[int, str]:
    return {int(match[1]): match[2] for match in map(_SPACED.fullmatch, lines) if match}


def _tidied(lines: Iterable[str]) -> list[str]:
    return [unicodedata.normalize("NFC", line.strip()) for line in lines if line.strip()]


def names_by_id(lines: Iterable[str], place: str) -> list[str]:
    """Return the names that the lines of the file at `place` give, if each is a name or each is `id:name`."""
    names = _tidied(lines)
    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if not names or len(numbered) < len(names):
        return names
    _refuse_repeats([int(match[1]) for match in numbered], place)
    return _without_gaps({int(match[1]): match[2] for match in numbered})


def on_one_line(name: str) -> str:
    """Return a name with its line breaks spelt out. In a list of lines, one would shift every later class."""
    return _LINE_BREAK.sub(lambda found: printable(found[0]), name)


def numbered_lines(names: Iterable[str]) -> str:
    """Return the text that `names_by_id` reads."""
    return "".join(f"{id}:{on_one_line(name)}\n" for id, name in enumerate(names))


def _without_gaps(by_id: dict[int, str]) -> list[str]:
    """Name every id up to the highest. Those below the lowest are background."""
    lowest = min(by_id)
    return [by_id.get(id, BACKGROUND if id < lowest else unused_class(id)) for id in range(max(by_id) + 1)]


def with_offset(names: tuple[str, ...], offset: int) -> tuple[str, ...]:
    """Give the first real name the id `offset`. A list that already starts with background is not shifted twice."""
    present = next((id for id, name in enumerate(names) if name != BACKGROUND), 0)
    return (BACKGROUND,) * max(0, offset - present) + names


def extended(earlier: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the `earlier` classes with their ids, and behind them those of `names` that are new."""
    known = set(earlier)
    new = [name for id, name in enumerate(names) if name not in known and name != unused_class(id)]
    if BACKGROUND in known and names.count(BACKGROUND) > earlier.count(BACKGROUND):
        new.append(BACKGROUND)  # A real class has that name now.
    return (*earlier, *new)


def _refuse_repeats(values: list[Any], place: str) -> None:
    for value, count in collections.Counter(values).most_common(1):
        if count > 1:
            raise UsageError(f"{place} lists {value!r} {count} times. Give each class one line.")
