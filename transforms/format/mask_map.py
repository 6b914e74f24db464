"""What --mask-map says: the class index of each value or colour. `--help` imports this, so it has no numpy."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import storage
from ..checks import parse_colour
from ..errors import UsageError
from ..json_text import parse_json
from ..text import read_lines

RGB = tuple[int, ...]
BLACK: RGB = (0, 0, 0)

_EXAMPLE = "such as 255=1 or '#800000=1,#008000=2'"
_OTHERS = "*"
_INTEGER = re.compile(r"(-?[0-9]{1,9})(\.0*)?")  # Spreadsheets and pandas may write 1.0.
_PAIR = re.compile(r"[\s,;]*(?P<key>\d+[\s,]+\d+[\s,]+\d+|#?-?\w+|\*)\s*=\s*(?P<index>-?\d+)(?:[\s,;]+|$)")
_CELL = re.compile(r"""[^\s,;:"'()]+""")
_COMMENT = re.compile(r"(^|\s)#(?![0-9a-fA-F]{3}).*")


@dataclass(frozen=True)
class MaskMap:
    """The class index of each listed value and colour. A value is a grey level, or an index into a palette."""

    values: dict[int, int]
    colours: dict[RGB, int]
    others: int | None = None  # The class of all that is not listed, but for black and 0.

    @property
    def indices(self) -> list[int]:
        """Every class index that it can give."""
        return [0, *self.values.values(), *self.colours.values(), self.others or 0]

    def index_of_colour(self, colour: RGB) -> int | None:
        """Return the class of a colour, or None if it is not listed. A grey may be listed by its level."""
        if colour in self.colours:
            return self.colours[colour]
        if len(set(colour)) == 1 and colour[0] in self.values:
            return self.values[colour[0]]
        return 0 if colour == BLACK else None

    def or_others(self, index: int | None) -> int | None:
        """Return a class that was looked up, or else that of all others."""
        return self.others if index is None else index

    def index_of_level(self, level: int) -> int | None:
        """Return the class of a grey level, or None if it is not listed. It may be listed as a colour."""
        return self.values.get(level, self.index_of_colour((level, level, level)))

    def index_of_palette_entry(self, entry: int) -> int | None:
        """Return the class of an index into a palette, or None if it is not listed."""
        return self.values.get(entry, 0 if entry == 0 else None)

    def __str__(self) -> str:
        pairs = [f"{value}={index}" for value, index in sorted(self.values.items())]
        pairs += [f"{colour_text(colour)}={index}" for colour, index in sorted(self.colours.items())]
        return ",".join(pairs if self.others is None else [*pairs, f"{_OTHERS}={self.others}"])


class _Entry(NamedTuple):
    """One pair as the user wrote it."""

    key: str
    class_index: str
    place: str


def colour_text(colour: Iterable[int]) -> str:
    """Spell a colour as #rrggbb."""
    return "#" + bytes(list(colour)).hex()


def parse_mask_map(name: str, value: Any) -> MaskMap:
    """Read a map from pairs such as 255=1, from a file of them, or from a dict."""
    if isinstance(value, MaskMap):
        return value
    if isinstance(value, Mapping):
        return _collect(_in_mapping(value, "--mask-map"), "--mask-map")
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"--mask-map must be a file, a dict or pairs {_EXAMPLE}, not {value!r}.")
    text = os.fspath(value)
    is_file = isinstance(value, os.PathLike) or "=" not in text or "/" in text or os.path.isfile(text)
    if text and is_file:
        return _collect(_in_file(text), text)
    return _collect(_in_pairs(text, "--mask-map"), "--mask-map")


def _in_mapping(mapping: Mapping[Any, Any], place: str) -> Iterator[_Entry]:
    for key, index in mapping.items():
        levels = key if isinstance(key, tuple) else [key]
        yield _Entry(",".join(map(str, levels)), str(index), place)


def _in_pairs(text: str, place: str) -> Iterator[_Entry]:
    start = 0
    while start < len(text):
        pair = _PAIR.match(text, start)
        if not pair:
            raise _not_a_pair(text[start:], place)
        yield _Entry(",".join(_CELL.findall(pair["key"])), pair["index"], place)
        start = pair.end()


def _in_file(path: str) -> Iterator[_Entry]:
    """A file is a JSON object, lines of pairs, or a table that ends in the class index or has named colours."""
    lines = read_lines(storage.absolute(path), "--mask-map")
    text = "\n".join(lines).strip()
    if text.startswith("{"):
        try:
            mapping = parse_json(text)
        except ValueError as error:
            raise UsageError(f"--mask-map {path} is not valid JSON: {error}. Mend it.") from None
        yield from _in_mapping(mapping, path)
        return

    is_above_entries, places = True, itertools.count()
    for number, whole_line in enumerate(lines, 1):
        line, place = _COMMENT.sub("", whole_line).strip(), f"{path}, line {number}"
        cells = _CELL.findall(line)
        is_heading = is_above_entries and not re.search("[0-9#]", line)
        if is_heading or not cells:
            continue
        is_above_entries = False
        if "=" in line:
            yield from _in_pairs(line, place)
        elif colour := _named_colour(cells):
            yield _Entry(colour, str(next(places)), place)
        elif len(cells) in (2, 4):
            yield _Entry(",".join(cells[:-1]), cells[-1], place)
        else:
            raise _not_a_pair(line, place)


def _named_colour(cells: list[str]) -> str | None:
    """Return the red, green and blue that follow a name, or that a name follows."""
    are_numbers = [_integer(cell) is not None for cell in cells]
    if len(cells) < 4 or all(are_numbers):
        return None
    levels = cells[:3] if are_numbers[0] else cells[-3:]
    return ",".join(str(_integer(level)) for level in levels) if None not in map(_integer, levels) else None


def _collect(entries: Iterable[_Entry], source: str) -> MaskMap:
    values: dict[int, int] = {}
    colours: dict[RGB, int] = {}
    others = None
    for entry in entries:
        value, index = _integer(entry.key), _integer(entry.class_index)
        if index is None:
            raise _not_a_pair(f"{entry.key}={entry.class_index}", entry.place)
        if entry.key == _OTHERS:
            others = index
        elif value is not None:
            _check_same(values.setdefault(value, index), index, entry)
        else:
            _check_same(colours.setdefault(_colour_of(entry), index), index, entry)
    if not (values or colours) and others is None:
        raise UsageError(f"{source} lists no value or colour. Write pairs {_EXAMPLE}.")
    return MaskMap(values, colours, others)


def _check_same(earlier: int, index: int, entry: _Entry) -> None:
    if earlier != index:
        raise UsageError(f"{entry.place} gives {entry.key} the classes {earlier} and {index}. Give it one.")


def _integer(text: str) -> int | None:
    match = _INTEGER.fullmatch(text)
    return int(match[1]) if match else None


def _colour_of(entry: _Entry) -> RGB:
    try:
        return parse_colour("mask_map", entry.key)
    except UsageError:
        raise _not_a_pair(f"{entry.key}={entry.class_index}", entry.place) from None


def _not_a_pair(text: str, place: str) -> UsageError:
    return UsageError(
        f"{place}: {text[:60]!r} is not a value or a colour with its class index. Write pairs {_EXAMPLE}."
    )
