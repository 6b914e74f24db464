"""The class names that a user lists."""

import collections
import os
import re
import unicodedata
from typing import Any

from .. import storage
from ..errors import UsageError
from .text import read_lines

BACKGROUND = "background"
MOST_CLASSES = 10**6

_NUMBERED = re.compile(r"(\d{1,6})\s*:\s*(.+)")


def read_classes(classes: Any) -> tuple[str, ...]:
    """Names by id, from a list, or from a file with a name or `id:name` on each line."""
    from_file = isinstance(classes, str | os.PathLike)
    place = os.fspath(classes) if from_file else "classes"
    lines = read_lines(storage.absolute(classes), "--classes") if from_file else map(str, classes)
    names = [unicodedata.normalize("NFC", line.strip()) for line in lines if line.strip()]
    if not names:
        raise UsageError(f"{place} lists no classes. Put one name on each line.")

    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if from_file and len(numbered) == len(names):
        _refuse_repeats([int(match[1]) for match in numbered], place)
        by_id = {int(match[1]): match[2] for match in numbered}
        lowest = min(by_id)
        names = [by_id.get(id, BACKGROUND if id < lowest else f"unused_{id}") for id in range(max(by_id) + 1)]
    _refuse_repeats([name for name in names if name != BACKGROUND], place)
    return tuple(names)


def with_offset(names: tuple[str, ...], offset: int) -> tuple[str, ...]:
    """Give the first real name the id `offset`. A list that already starts with background is not shifted twice."""
    present = next((id for id, name in enumerate(names) if name != BACKGROUND), 0)
    return (BACKGROUND,) * max(0, offset - present) + names


def _refuse_repeats(values: list[Any], place: str) -> None:
    for value, count in collections.Counter(values).most_common(1):
        if count > 1:
            raise UsageError(f"{place} lists {value!r} {count} times. Give each class one line.")
