"""Characters and their ids, in the file formats of Attention OCR and of PaddleOCR."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import BadRow, UsageError

_HIGHEST_ID = 2_000_000  # Unicode has fewer characters.
_NULL = "<nul>"
_LINE = re.compile(r"\s*([0-9]{1,9})\t(.+)")
_FORMS = "Put one character on each line, or an id, a tab and a character."


@dataclass(frozen=True)
class Charset:
    """The id of each character, and the null id that pads a text."""

    entries: tuple[tuple[int, str], ...]  # Several characters may share an id.
    null_id: int

    def __post_init__(self) -> None:
        if (highest := max([self.null_id, *(id for id, _ in self.entries)])) > _HIGHEST_ID:
            raise UsageError(f"The charset has the id {highest:,}, over the limit of {_HIGHEST_ID:,}. Renumber it.")

    @classmethod
    def of(cls, characters: Iterable[str], null_id: int | None = None) -> "Charset":
        """Give the characters ids in sorted order, with no gaps."""
        ids = (id for id in itertools.count() if id != null_id)
        entries = tuple(zip(ids, sorted(characters), strict=False))
        return cls(entries, len(entries) if null_id is None else null_id)

    @classmethod
    def parse(cls, lines: Sequence[str], path: str, null_id: int | None = None) -> "Charset":
        """Read the lines of the file at `path`: each an id, a tab and a character, or each just a character."""
        has_ids = any(_LINE.fullmatch(line) for line in lines)
        entries = _with_stated_ids(lines, path) if has_ids else _with_line_numbers(lines, path)
        ids: dict[str, int] = {}
        for number, id, text in entries:
            if ids.setdefault(text, id) != id:
                raise UsageError(f"{path}, line {number}: {text!r} already has the id {ids[text]}. Give it one id.")
        listed_null = ids.pop(_NULL, None)
        if not ids:
            raise UsageError(f"{path} lists no characters. {_FORMS}")
        if None not in (listed_null, null_id) and listed_null != null_id:
            raise UsageError(
                f"{path} gives {_NULL} the id {listed_null}, and --null-id gives {null_id}. Leave out one."
            )

        if null_id is None:
            null_id = listed_null
        if null_id is None:
            null_id = max(ids.values()) + 1 if has_ids else 0  # CTC wants its blank at 0.
        if null_id in ids.values():
            raise UsageError(f"The null id {null_id} is also a character's id in {path}. Choose a free one.")
        return cls(tuple((id, text) for text, id in ids.items()), null_id)

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {text: id for id, text in self.entries}

    @functools.cached_property
    def _tokens(self) -> re.Pattern[str]:
        long = sorted((text for text in self._ids if len(text) > 1), key=len, reverse=True)
        return re.compile("|".join([*map(re.escape, long), "."]), re.DOTALL)

    @functools.cached_property
    def characters(self) -> list[str]:
        """The first character that is listed for each id. The null id has an empty one."""
        by_id = dict(reversed(self.entries))
        return [by_id.get(id, "") for id in range(max([self.null_id, *by_id]) + 1)]

    @property
    def has_gaps(self) -> bool:
        """Whether an id below the highest is unused."""
        return self.characters.count("") > 1

    def missing(self, characters: Iterable[str]) -> list[str]:
        """List those of `characters` that have no id."""
        return sorted(set(characters) - self._ids.keys())

    def with_characters(self, characters: Iterable[str]) -> "Charset":
        """Return the charset with the next free ids for those of `characters` that have none."""
        free = (id for id in itertools.count(max(self._ids.values()) + 1) if id != self.null_id)
        return Charset((*self.entries, *zip(free, self.missing(characters), strict=False)), self.null_id)

    def extends(self, other: "Charset") -> bool:
        """Whether every id of `other` means the same here."""
        return self.null_id == other.null_id and set(other.entries) <= set(self.entries)

    def encode(self, text: str) -> list[int]:
        """Return the ids that spell `text`, as it is or else in NFC. Raises BadRow if a character has none."""
        for spelling in (text, unicodedata.normalize("NFC", text)):
            tokens = self._tokens.findall(spelling)
            if not (missing := self.missing(tokens)):
                return [self._ids[token] for token in tokens]
        raise BadRow("character outside the charset", f"Add {', '.join(map(repr, missing))} to the charset.")

    def decode(self, ids: Iterable[Any]) -> str:
        """Return the text of `ids`, which may be padded with the null id, or with -1 as a CTC decoder does."""
        return "".join(self.characters[int(id)] for id in ids if id >= 0)

    def __len__(self) -> int:
        """The number of ids, the null id among them."""
        return len(self.characters)

    def to_text(self) -> str:
        """Return the charset as Attention OCR reads it."""
        lines = sorted([*self.entries, (self.null_id, _NULL)], key=lambda entry: entry[0])
        return "".join(f"{id}\t{text}\n" for id, text in lines)


class _Entry(NamedTuple):
    """One line of a charset's file."""

    line_number: int
    id: int
    text: str


def _with_stated_ids(lines: Sequence[str], path: str) -> Iterator[_Entry]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        # An editor that trims lines leaves only the id of the space.
        match = _LINE.fullmatch(line) or _LINE.fullmatch(line.rstrip("\t ") + "\t ")
        if not match:
            raise UsageError(f"{path}, line {number}: {line!r} is not an id, a tab and a character. Mend it.")
        yield _Entry(number, int(match[1]), _trimmed(match[2]))


def _with_line_numbers(lines: Sequence[str], path: str) -> Iterator[_Entry]:
    """A line's number is its character's id, so a line that is passed over would shift every id after it."""
    last = max((number for number, line in enumerate(lines, 1) if line), default=0)
    for number, line in enumerate(lines[:last], 1):
        if not line:
            raise UsageError(f"{path}, line {number} is empty. Put a space there if it is the space, or delete it.")
        text = _trimmed(line)
        if not _is_one_character(text):
            raise UsageError(f"{path}, line {number}: {line[:60]!r} is not one character. {_FORMS}")
        yield _Entry(number, number, text)


def _trimmed(text: str) -> str:
    """Remove stray blanks around a character, which may itself be a blank."""
    if len(text) == 1:
        return text
    return text.strip(" \t") or " "


def _is_one_character(text: str) -> bool:
    """Whether `text` is one code point with any accents, vowel signs and joiners that belong to it."""
    return all(
        unicodedata.category(mark) in ("Mn", "Mc", "Me", "Cf") for mark in unicodedata.normalize("NFC", text)[1:]
    )
