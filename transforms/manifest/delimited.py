"""CSV, TSV and `path label` lists."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.csv

from ..errors import BadRow, UsageError
from . import text
from .dialect import quotes_are_tidy, sniff, split_list_line
from .fetch import locate, patiently
from .options import Reading
from .rows import extension
from .tables import Line, Table, image_names

_HEAD_LINES = 200
_BLOCK_CHARACTERS = 1 << 20
_SENTINEL = "\x1fend\x1f"


class TextTable(Table):
    """A manifest that is text, and so has an encoding."""

    def __init__(self, path: str, root: str, options: Reading, wants_text: bool) -> None:
        super().__init__(path, root, options, wants_text)
        self.encoding = text.find_encoding(path, options.encoding)
        if self.encoding == "cp1252" and not options.encoding:
            self.warn(f"{path} is not UTF-8, and is read as Windows-1252. If names look wrong, set --encoding.")

    def text_lines(self) -> Iterator[str]:
        return text.lines(self.name, self.encoding, self.options.max_row_bytes)


class Delimited(TextTable):
    def __init__(self, path: str, root: str, options: Reading, wants_text: bool) -> None:
        super().__init__(path, root, options, wants_text)
        head = list(itertools.islice(self.text_lines(), _HEAD_LINES))
        self.dialect = sniff(head, image_names(options), self._names_a_file, extension(path) == ".csv")
        delimiter, _, skip, header, *_ = self.dialect
        if delimiter == "\t":
            body = itertools.islice(self.text_lines(), skip, None)
            self.dialect = self.dialect._replace(quoted=quotes_are_tidy(body, options.max_row_bytes))
        if not header and (above := [line.strip() for line in head[:skip] if line.strip() and "sep=" not in line]):
            self.warn(f"{path}: the lines from {above[0][:60]!r} up to the first file's name are taken as a title.")
        self.decimal_comma = self.dialect.delimiter == ";"

    def _names_a_file(self, cell: str) -> bool:
        try:
            return bool(cell and patiently(lambda: locate(self.root, cell.replace("\\", "/")), cell))
        except BadRow:
            return False

    def lines(self) -> Iterator[Line]:
        names, header = self.dialect.names, self.dialect.header
        if not names:
            return
        width = len(names)
        for cells in self._cells(itertools.islice(self.text_lines(), self.dialect.skip, None)):
            if not (cells and cells[0].strip()) and not any(cell.strip() for cell in cells):
                continue
            if header and cells[0].lstrip("\ufeff") == header[0] and list(cells[1:]) == header[1:]:
                continue  # Joined files repeat their header.
            if len(cells) == width:
                yield names, cells
            elif any(cell.strip() for cell in cells[width:]):
                found = (self.dialect.delimiter or " ").join(cells)[:200]
                yield None, f"{found!r} has {len(cells)} cells for {width} columns. Put quotes around such a cell."
            else:
                yield names, [*cells, *[""] * width][:width]

    def _cells(self, lines: Iterator[str]) -> Iterator[Sequence[str]]:
        """Parsed a block at a time, which keeps memory bounded and pyarrow's threads out of Python's files."""
        if self.dialect.delimiter is None:
            yield from map(split_list_line, lines)
            return
        block: list[str] = []
        size, enough = 0, _BLOCK_CHARACTERS
        for line in lines:
            block.append(line)
            size += len(line)
            if size < enough:
                continue
            if (rows := self._parse(block)) is not None:
                yield from rows
                block, size, enough = [], 0, _BLOCK_CHARACTERS
            elif size > self.options.max_row_bytes + _BLOCK_CHARACTERS:
                raise text.too_long(self.name, self.options.max_row_bytes)
            else:
                enough = size + len(line)
        if (rows := self._parse(block)) is None:
            culprit = next((line for line in block if line.count('"') % 2), "").strip()[:200]
            raise UsageError(f"{self.name} has a quote that is never closed, probably in {culprit!r}. Close it.")
        yield from rows

    def _parse(self, block: list[str]) -> list[Sequence[str]] | None:
        """None if the block ends inside a quoted cell, which shows when the quote swallows a last, added row."""
        dialect, delimiter = self.dialect, self.dialect.delimiter or ","
        columns = [str(i) for i in range(len(dialect.names))]
        content = "".join(block) + "\n" + delimiter.join([_SENTINEL] * len(columns)) + "\n"
        rows: list[Sequence[str]] = []
        ragged: list[Any] = []
        if not dialect.padded:
            data = content.encode()
            table = pa.csv.read_csv(
                pa.BufferReader(data),
                pa.csv.ReadOptions(column_names=columns, use_threads=False, block_size=len(data) + 1),
                pa.csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char='"' if dialect.quoted else False,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: ragged.append(row) or "skip",  # type: ignore[func-returns-value]
                ),
                # Every cell is text, or the file 007 would become 7 and the class NA nothing.
                pa.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string()), strings_can_be_null=False),
            )
            rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
        if ragged or dialect.padded:  # pyarrow takes neither rows of another width nor a space before a quote.
            csv.field_size_limit(max(csv.field_size_limit(), len(content)))
            quoting: Any = csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE
            lines = (line + "\n" for line in content.split("\n")[:-1])
            rows = list(csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=dialect.padded))
        return rows[:-1] if rows and rows[-1][0] == _SENTINEL else None
