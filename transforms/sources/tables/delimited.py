"""CSV, TSV and `path label` lists."""

import codecs
import io
import itertools
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ... import text
from ...errors import UsageError
from ...image.signatures import extension
from ...options import SourceOptions
from ..ignoring import SourceFiles
from ..rows import Row, Slice
from .base import Line, Table
from .dialect import quotes_are_tidy, sniff
from .line_cuts import can_cut, find_cuts, has_quotes, open_between
from .lists import has_tidy_quotes, split_at_spaces, split_list_line, with_doubled_quotes

_HEAD_LINES = 200
_BYTES_OF_A_ROW = 40  # As in a typical manifest.
_MOST_BYTES_AT_ONCE = 1 << 26
_FORMS = {None: "a list of paths and labels", " ": "a table parted by spaces"}


class TextTable(Table):
    """A manifest that is text, and so has an encoding."""

    size = 0  # In bytes. It stays 0 in an archive, where a file cannot be read from its middle.

    def __init__(self, path: str, root: str, files: SourceFiles, options: SourceOptions, wants_text: bool) -> None:
        super().__init__(path, root, files, options, wants_text)
        self.encoding = self.encoding_of(self.files, path, options.encoding)

    def text_lines(self) -> Iterator[str]:
        """Yield the file's lines with their ends."""
        return text.lines(self.files, self.name, self.encoding, self.options.max_row_bytes)

    def cost(self) -> int:
        return self.size // _BYTES_OF_A_ROW


class Delimited(TextTable):
    """A table whose cells are parted by one character or by whitespace, or a list of paths and labels."""

    def __init__(self, path: str, root: str, files: SourceFiles, options: SourceOptions, wants_text: bool) -> None:
        super().__init__(path, root, files, options, wants_text)
        self._start = 0  # The first byte of a cut one, which has `size` bytes.
        self._end = 0  # Of the file that it was cut from.
        head = list(itertools.islice(self.text_lines(), _HEAD_LINES))
        self.dialect = sniff(head, self, extension(path) == ".csv")
        self._most_bytes_skipped = 4 * sum(len(line) + 1 for line in head[: self.dialect.skip])
        if self.dialect.delimiter == "\t" and (not can_cut(self.encoding) or has_quotes(self.files, path)):
            self.dialect = self.dialect._replace(quoted=quotes_are_tidy(self._body(), options.max_row_bytes))
        self.decimal_comma = self.dialect.delimiter == ";"
        self.has_header = bool(self.dialect.header or options.columns)
        self.form = _FORMS.get(self.dialect.delimiter, self.form)

        title = [line.strip() for line in head[: self.dialect.skip] if line.strip() and "sep=" not in line]
        if title and not self.dialect.header:
            self.advice.append(f"The lines of {path} from {title[0][:60]!r} to the first path are taken as a title.")

    def _body(self) -> Iterator[str]:
        return itertools.islice(self.text_lines(), 0 if self._start else self.dialect.skip, None)

    def text_lines(self) -> Iterator[str]:
        return text.lines_in(self._open(), self.name, self.options.max_row_bytes)

    def _open(self) -> io.TextIOWrapper:
        if not self.is_cut:
            return text.open_text(self.files, self.name, self.encoding)
        has_passed_mark = self._start and codecs.lookup(self.encoding).name == "utf-8-sig"
        file = open_between(
            self.files, self.name, self._start, self._start + self.size, self._start + self.size == self._end
        )
        return io.TextIOWrapper(file, "utf-8" if has_passed_mark else self.encoding)

    @property
    def _may_quote_line_ends(self) -> bool:
        return self.dialect.quoted and self.dialect.delimiter not in (None, " ")

    def cut(self, cost: int) -> list[Slice]:
        step = cost * _BYTES_OF_A_ROW
        offsets = range(max(step, self._most_bytes_skipped), self.size - step // 2, step)
        if not (self.can_be_cut and can_cut(self.encoding)):
            return [self]
        cuts = find_cuts(self.files, self.name, offsets, self.dialect.delimiter if self._may_quote_line_ends else None)
        if not cuts:
            return [self]
        self._end = self.size
        return [self._between(start, end) for start, end in itertools.pairwise([0, *cuts, self.size])]

    def with_the_rest(self) -> Slice:
        return self._between(self._start, self._end)

    def _between(self, start: int, end: int) -> Slice:
        cut = self.copy_to_cut(continues_its_file=start > 0)
        cut._start, cut.size = start, end - start
        return cut

    def columns(self) -> Row | None:
        """Arrow parts a text that has no quote, and the same number of cells in every line. That is most of them."""
        names, delimiter, header = self.dialect.names, self.dialect.delimiter, self.dialect.header
        if delimiter in (None, " ") or not names or not 0 < self.size <= _MOST_BYTES_AT_ONCE:
            return None
        if self.options.ignore or not self.can_be_cut:
            return None
        lines = self._lines_without_quotes()
        if lines is None:
            return None
        cells = pc.split_pattern(lines, delimiter)
        if not pc.all(pc.equal(pc.list_value_length(cells), len(names))).as_py():
            return None
        columns = [pc.list_element(cells, position) for position in range(len(names))]
        if self.dialect.padded:
            columns = [pc.utf8_ltrim(column, " ") for column in columns]
        may_repeat_header = header and all(map(_has_cell, columns, header))
        return None if may_repeat_header else self.row_of_columns(names, columns)

    def _lines_without_quotes(self) -> pa.Array | None:
        """Return the lines that are not empty, or None where `lines` may have more to do than part them."""
        try:
            with self._open() as file:
                content = file.read(_MOST_BYTES_AT_ONCE + 1)
        except UnicodeError:
            return None
        if '"' in content or "\ufeff" in content or len(content) > _MOST_BYTES_AT_ONCE:
            return None
        lines = pc.split_pattern(pa.array([content]), "\n").flatten()
        lengths = pc.binary_length(lines)
        if pc.max(lengths).as_py() >= self.options.max_row_bytes:
            return None
        skip = 0 if self._start else self.dialect.skip
        return lines[skip:].filter(pc.greater(lengths[skip:], 0))

    def lines(self) -> Iterator[Line]:
        names, header = self.dialect.names, self.dialect.header
        if not names:
            return
        width = len(names)
        for cells in self._cells():
            if isinstance(cells, str):
                yield None, f"{cells.strip()[:200]!r} has a quote inside quotes. Write it as two quotes."
            elif not (cells and cells[0].strip()) and not any(cell.strip() for cell in cells):
                continue
            elif header and cells[0].lstrip("\ufeff") == header[0] and cells[1:] == header[1:]:
                continue  # Joined files repeat their header.
            elif len(cells) == width:
                yield names, cells
            elif any(cell.strip() for cell in cells[width:]):
                found = (self.dialect.delimiter or " ").join(cells)[:200]
                yield None, f"{found!r} has {len(cells)} cells for {width} columns. Put quotes around such a cell."
            else:
                yield names, [*cells, *[""] * width][:width]

    def _cells(self) -> Iterator[list[str] | str]:
        """Every cell stays text, or the file 007 would become 7 and the class NA nothing."""
        if self.dialect.delimiter is None:
            return (split_list_line(line, self.names_a_file) for line in self._body())
        if self.dialect.delimiter == " ":
            return (split_at_spaces(line, len(self.dialect.names)) for line in self._body())
        return self._csv_cells(self.dialect.delimiter)

    def _csv_cells(self, delimiter: str) -> Iterator[list[str] | str]:
        """A line whose quotes would be garbled is yielded as it is."""
        dialect, limit = self.dialect, self.options.max_row_bytes
        start, size = "", 0  # Of the row that the reader is in. Line ends in quotes make it longer than one line.

        def watched() -> Iterator[str]:
            nonlocal start, size
            for line in self._body():
                if not size:
                    line = start = with_doubled_quotes(line, delimiter) if '"' in line and dialect.quoted else line
                size += len(line)
                if size > limit:
                    raise text.too_long(self.name, limit)
                yield line
            if size:
                raise UsageError(f"{self.name} has a quote that is never closed, in {start.strip()[:200]!r}. Close it.")

        for cells in dialect.reader(watched(), limit):
            is_one_line, size = size == len(start), 0
            if '"' in start and dialect.quoted and is_one_line and _is_garbled(start, cells, delimiter):
                yield start
            else:
                yield cells


def _has_cell(column: pa.Array, cell: str) -> bool:
    return pc.index(column, cell).as_py() >= 0


def _is_garbled(line: str, cells: list[str], delimiter: str) -> bool:
    return any('"' in cell for cell in cells) and not has_tidy_quotes(line.rstrip(), delimiter)
