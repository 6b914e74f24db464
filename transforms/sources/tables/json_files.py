"""Manifests in JSON and JSON Lines."""

from collections.abc import Iterator
from typing import Any

from ... import text
from ...errors import UsageError
from ...json_text import parse_json
from .base import Line, image_names, plain_name
from .delimited import TextTable
from .json_stream import JsonStream, json_faults
from .typed_lines import as_line, column_lines, mapping_lines

_MOST_COLUMNS = 1000


class JsonLines(TextTable):
    """A manifest with one JSON row on each line."""

    typed = True

    def lines(self) -> Iterator[Line]:
        for line in self.text_lines():
            if line.strip():
                try:
                    yield as_line(parse_json(line.lstrip("\ufeff")))
                except ValueError as error:
                    yield None, f"{line.strip()[:200]!r} is not JSON ({error}). Put one whole row on each line."


class Json(TextTable):
    """A manifest that is one JSON list of rows, or one object of paths, rows or columns."""

    typed = True

    def lines(self) -> Iterator[Line]:
        with text.open_text(self.files, self.name, self.encoding) as file, json_faults(self.name):
            yield from self._document_lines(JsonStream(file, self.name, self.options.max_row_bytes))

    def _document_lines(self, document: JsonStream) -> Iterator[Line]:
        opening = document.next_event()
        if opening == "start_array":
            for row in document.items():
                if isinstance(row, dict):
                    yield tuple(row), list(row.values())  # These cells are plain already, and as_line is slow.
                else:
                    yield as_line(row)
        elif opening == "start_map":
            yield from self._object_lines(document.pairs())
        elif opening is not None:
            raise UsageError(f"{self.name} holds one JSON value. Save a list of rows, an image each.")
        if document.next_event() is not None:
            raise UsageError(f"{self.name} goes on after its JSON ends. If it has a row on each line, name it .jsonl.")

    def _object_lines(self, pairs: Iterator[tuple[str, Any]]) -> Iterator[Line]:
        """Read an object. Pairs that may be columns are held back until it is clear what they are."""
        columns: dict[str, Any] = {}
        for key, value in pairs:
            may_be_column = isinstance(value, list | dict) and not any(mark in key for mark in "./\\")
            if may_be_column and len(columns) < _MOST_COLUMNS:
                columns[key] = value
            else:
                yield from mapping_lines([*columns.items(), (key, value)], self)
                columns.clear()

        if any(plain_name(name) in image_names(self.options) for name in columns):
            yield from column_lines(columns, self.name)
        elif any(isinstance(rows, list) and rows and isinstance(rows[0], dict) for rows in columns.values()):
            if len(columns) > 1:
                raise UsageError(f"{self.name} holds {', '.join(columns)}. Save one list of rows, an image each.")
            yield from map(as_line, *columns.values())
        else:
            yield from mapping_lines(columns.items(), self)
