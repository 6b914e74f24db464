"""The class names that a user lists."""

import collections
import os
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from .. import storage
from ..errors import UsageError
from ..text import read_lines

BACKGROUND = "background"
MOST_CLASSES = 10**6

_NUMBERED = re.compile(r"(\d{1,6})\s*:\s*(.+)")


def read_classes(classes: Any) -> tuple[str, ...]:
    """Names by id, from a list, or from a file with a name or `id:name` on each line."""
    if isinstance(classes, str | os.PathLike):
        place = os.fspath(classes)
        names = names_by_id(read_lines(storage.absolute(classes), "--classes"), place)
    else:
        place, names = "classes", _tidied(map(str, classes))
    if not names:
        raise UsageError(f"{place} lists no classes. Put one name on each line.")
    _refuse_repeats([name for name in names if name != BACKGROUND], place)
    return tuple(names)


def _tidied(lines: Iterable[str]) -> list[str]:
    return [unicodedata.normalize("NFC", line.strip()) for line in lines if line.strip()]


def names_by_id(lines: Iterable[str], place: str) -> list[str]:
    names = _tidied(lines)
    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if not names or len(numbered) < len(names):
        return names
    _refuse_repeats([int(match[1]) for match in numbered], place)
    by_id = {int(match[1]): match[2] for match in numbered}
    lowest = min(by_id)
    return [by_id.get(id, BACKGROUND if id < lowest else f"unused_{id}") for id in range(max(by_id) + 1)]


def with_offset(names: tuple[str, ...], offset: int) -> tuple[str, ...]:
    """Give the first real name the id `offset`. A list that already starts with background is not shifted twice."""
    present = next((id for id, name in enumerate(names) if name != BACKGROUND), 0)
    return (BACKGROUND,) * max(0, offset - present) + names


def _refuse_repeats(values: list[Any], place: str) -> None:
    for value, count in collections.Counter(values).most_common(1):
        if count > 1:
            raise UsageError(f"{place} lists {value!r} {count} times. Give each class one line.")
