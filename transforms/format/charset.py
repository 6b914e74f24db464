"""Characters and their ids, in the file format of Attention OCR."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import BadRow, UsageError

_NULL = "<nul>"
_LINE = re.compile(r"\s*([0-9]{1,9})\t(.+)")


@dataclass(frozen=True)
class Charset:
    entries: tuple[tuple[int, str], ...]  # Several characters may share an id.
    null_id: int

    @classmethod
    def of(cls, characters: Iterable[str], null_id: int | None = None) -> "Charset":
        """Ids in sorted order, with no gaps."""
        ids = (id for id in itertools.count() if id != null_id)
        entries = tuple(zip(ids, sorted(characters), strict=False))
        return cls(entries, len(entries) if null_id is None else null_id)

    @classmethod
    def parse(cls, lines: Iterable[str], path: str, null_id: int | None = None) -> "Charset":
        ids: dict[str, int] = {}
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            # An editor that trims lines leaves only the id of the space.
            match = _LINE.fullmatch(line) or _LINE.fullmatch(line.rstrip("\t ") + "\t ")
            if not match:
                raise UsageError(f"{path}, line {number}: {line!r} is not an id, a tab and a character. Mend it.")
            text = match[2] if len(match[2]) == 1 else match[2].strip(" \t") or " "
            if ids.setdefault(text, int(match[1])) != int(match[1]):
                raise UsageError(f"{path}, line {number}: {text!r} already has the id {ids[text]}. Give it one id.")
        listed = ids.pop(_NULL, None)
        if not ids:
            raise UsageError(f"{path} lists no characters. Each line is an id, a tab and a character.")
        if None not in (listed, null_id) and listed != null_id:
            raise UsageError(f"{path} gives {_NULL} the id {listed}, and --null-id gives {null_id}. Leave out one.")
        null = next(id for id in (null_id, listed, max(ids.values()) + 1) if id is not None)
        if null in ids.values():
            raise UsageError(f"The null id {null} is also a character's id in {path}. Choose a free one.")
        return cls(tuple((id, text) for text, id in ids.items()), null)

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {text: id for id, text in self.entries}

    @functools.cached_property
    def _tokens(self) -> re.Pattern[str]:
        long = sorted((text for text in self._ids if len(text) > 1), key=len, reverse=True)
        return re.compile("|".join([*map(re.escape, long), "."]), re.DOTALL)

    @functools.cached_property
    def characters(self) -> list[str]:
        """By id: the first character listed, and nothing for the null id."""
        by_id = dict(reversed(self.entries))
        return [by_id.get(id, "") for id in range(max([self.null_id, *by_id]) + 1)]

    @property
    def has_gaps(self) -> bool:
        return self.characters.count("") > 1

    def missing(self, characters: Iterable[str]) -> list[str]:
        return sorted(set(characters) - self._ids.keys())

    def encode(self, text: str) -> list[int]:
        for spelling in (text, unicodedata.normalize("NFC", text)):
            tokens = self._tokens.findall(spelling)
            if not (missing := self.missing(tokens)):
                return [self._ids[token] for token in tokens]
        raise BadRow("character outside the charset", f"Add {', '.join(map(repr, missing))} to the charset.")

    def decode(self, ids: Iterable[Any]) -> str:
        """The text of `ids`, which may be padded with the null id."""
        return "".join(self.characters[int(id)] for id in ids)

    def __len__(self) -> int:
        """The number of ids, the null id among them."""
        return len(self.characters)

    def to_text(self) -> str:
        lines = sorted([*self.entries, (self.null_id, _NULL)], key=lambda entry: entry[0])
        return "".join(f"{id}\t{text}\n" for id, text in lines)
