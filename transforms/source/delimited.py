"""CSV, TSV and `path label` lists."""

import itertools
from collections.abc import Iterator

from .. import text
from ..errors import UsageError
from ..image.signatures import extension
from ..options import SourceOptions
from .dialect import quotes_are_tidy, sniff, split_list_line
from .fetch import fault_of
from .tables import Line, Table, image_names

_HEAD_LINES = 200


class TextTable(Table):
    """A manifest that is text, and so has an encoding."""

    def __init__(self, path: str, root: str, options: SourceOptions, wants_text: bool) -> None:
        super().__init__(path, root, options, wants_text)
        encoding = text.find_encoding(path, options.encoding)
        self.encoding = encoding.name
        if encoding.sample:
            self.warn(encoding.warning(path, "If that is wrong, name its encoding with --encoding."))

    def text_lines(self) -> Iterator[str]:
        """Yield the file's lines with their ends."""
        return text.lines(self.name, self.encoding, self.options.max_row_bytes)


class Delimited(TextTable):
    def __init__(self, path: str, root: str, options: SourceOptions, wants_text: bool) -> None:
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
        return bool(cell) and not fault_of(self.root, cell)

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

    def _cells(self, lines: Iterator[str]) -> Iterator[list[str]]:
        """Every cell stays text, or the file 007 would become 7 and the class NA nothing."""
        dialect, limit = self.dialect, self.options.max_row_bytes
        if dialect.delimiter is None:
            yield from map(split_list_line, lines)
            return
        start, size = "", 0  # Of the row that the reader is in. Line ends in quotes make it longer than one line.

        def watched() -> Iterator[str]:
            nonlocal start, size
            for line in lines:
                start, size = start if size else line, size + len(line)
                if size > limit:
                    raise text.too_long(self.name, limit)
                yield line
            if size:
                raise UsageError(f"{self.name} has a quote that is never closed, in {start.strip()[:200]!r}. Close it.")

        for cells in dialect.reader(watched(), limit):
            size = 0
            yield cells
