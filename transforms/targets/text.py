"""Texts: the line that an image shows."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from ..errors import DeclarationError, UsageError
from ..format.charset import Charset
from ..format.schema import Schema
from ..image.picture import Picture
from ..options import RecordOptions, SourceOptions
from .base import FLIPPED, Stored, Target
from .cells import Counted, as_text, decoded_text


class Text(Target):
    """A layout that spells texts in a charset takes it as its target. In any other it is a column like the rest."""

    name = "text"
    column_names = ("text",)
    is_column = True

    def __init__(self) -> None:
        super().__init__()
        self.characters: set[str] = set()
        self.longest = 0

    @staticmethod
    def tidy(cell: Any) -> Any:
        return decoded_text(cell)

    @staticmethod
    def is_absent(cell: Any) -> bool:
        return cell is None  # Spaces are text.

    def is_expected_in(self, split: str) -> bool:
        return False  # The field that spells it rejects an empty one.

    def learn(self, cells: Iterable[Counted], source: str, options: SourceOptions) -> list[str]:
        for each in cells:
            text = as_text(each.cell)
            if "\n" not in text:  # A second line will reject the row, so it must not widen the charset.
                self.characters.update(text.replace("\r", ""))
                self.longest = max(self.longest, len(text))
        return []

    def add_to(self, schema: Schema, options: RecordOptions) -> Schema:
        if not (options.charset or self.characters):
            raise UsageError("No image has a text. Name a --text-column, or put a .txt file beside each image.")
        if options.charset:
            charset = options.charset
        elif self.earlier and self.earlier.charset:
            charset = self.earlier.charset.with_characters(self.characters)
        else:
            charset = Charset.of(self.characters, options.null_id)
        return dataclasses.replace(schema, charset=charset, max_length=options.max_length)

    def store(self, value: Any, picture: Picture, schema: Schema) -> Stored:
        if FLIPPED in picture.origin.changes:
            raise DeclarationError("A line of text that is flipped no longer shows its text. Leave out the flip.")
        return Stored({self.name: value})
