"""Working out from a text manifest's first lines how it is laid out."""

import collections
import csv
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ...format.splits import SPLIT_NAMES
from ...messages import as_typed
from ...storage.web.addresses import is_address, is_only_an_address
from ...targets.cells import as_float
from .base import KNOWN_NAMES, Names, Table, image_names, plain_name
from .lists import has_image_extension, may_name_a_picture, split_at_spaces, split_list_line

_COLUMN_NAMES = {name for names in KNOWN_NAMES.values() for name in names}
_DELIMITERS = "\t;,|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_CONTENT = re.compile(r'[^\s,;|"]')
_LONGEST_LINE = 4096  # Enough of a line to see its shape.
_TOP_LINES = 20  # A header or the first row is among these.

_Rows = dict[int, list[str]]  # Cells by line number, without the empty lines.


class Dialect(NamedTuple):
    """How a text manifest is laid out."""

    delimiter: str | None  # None for a `path label` list. A space stands for any run of whitespace.
    names: Names
    skip: int  # Lines before the first row.
    header: list[str] | None
    padded: bool = False  # A space follows each delimiter.
    quoted: bool = True

    def reader(self, lines: Iterable[str], longest: int) -> Iterator[list[str]]:
        """Part lines into cells of up to `longest` characters."""
        csv.field_size_limit(max(csv.field_size_limit(), longest))
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter or ",", quoting=quoting, skipinitialspace=self.padded)


def sniff(head: list[str], table: Table, is_csv: bool) -> Dialect:
    """`head` is the first lines. Titles and notes may stand above the header, and the header may be missing."""
    options, names_a_file = table.options, table.names_a_file
    declared = _SEPARATOR_LINE.fullmatch(head[0].rstrip("\n")) if head else None
    lines = {i: line[:_LONGEST_LINE] for i, line in enumerate(head) if _CONTENT.search(line)}
    if declared:
        del lines[0]
    if not lines:
        return Dialect(",", (), len(head), None)
    delimiter = options.delimiter or (declared[1] if declared else _delimiter(list(lines.values()), is_csv))
    if delimiter and not (options.delimiter or declared or options.columns):
        delimiter = _unless_part_of_addresses(delimiter, list(lines.values()), table, is_csv)
    if delimiter is None and _needs_more_columns(list(lines.values()), table):
        delimiter = " "
    # A header is read whole, however many columns it has.
    rows = {i: _cells(head[i] if i < _TOP_LINES else line, delimiter, names_a_file) for i, line in lines.items()}

    header, first_row = _header_and_first_row(rows, delimiter, image_names(options), names_a_file)
    if options.columns and first_row is None:
        header = None
    # A line that names a file is a row, whatever stands below it.
    above = [i for i in rows if i < (header if header is not None else first_row or 0)][:_TOP_LINES]
    early_row = next((i for i in above if not _is_count(rows[i]) and any(map(names_a_file, rows[i][:2]))), None)
    if early_row is not None:
        header, first_row = None, early_row

    if header is not None:
        skip = header + 1
        names = _unique(_with_path_name(rows[header], [row for i, row in rows.items() if i >= skip], delimiter))
    else:
        skip = min(rows) if first_row is None else first_row
        names = _invented([row for i, row in rows.items() if i >= skip], delimiter)
    body = [line for i, line in lines.items() if i >= skip]
    spaced = all(0 < line.count(f"{delimiter} ") >= len(names) - 1 for line in lines.values())
    padded = delimiter is not None and (spaced or any(f'{delimiter} "' in line for line in body))
    return Dialect(delimiter, options.columns or names, skip, None if header is None else rows[header], padded)


def _unless_part_of_addresses(delimiter: str, lines: list[str], table: Table, is_csv: bool) -> str | None:
    """A list of web addresses has no quotes, though they may hold commas, as in /w_200,h_100/a.jpg."""
    rows = [line.strip().split(delimiter) for line in lines if is_only_an_address(line)]
    header = [line for line in lines[:1] if not is_address(line)]
    if len(rows) + len(header) < len(lines) or any(delimiter in line for line in header) or not rows:
        return delimiter
    if 2 * sum(map(_is_one_address, rows)) > len(rows):
        return None
    if not is_csv and all("?" in first and len(rest) > 0 and not is_address(rest[0]) for first, *rest in rows):
        table.doubt(
            f"In {table.name}, {delimiter + rows[0][-1][:20]!r} could be the end of an address, or a cell of its own. "
            f"For the first, add --delimiter tab. For the second, add {as_typed('--delimiter', delimiter)}."
        )
    return delimiter


def _is_one_address(cells: list[str]) -> bool:
    first, *rest = cells
    if not rest:
        return True
    if any(map(is_address, rest)) or (has_image_extension(first) and "?" not in first):
        return False
    return has_image_extension(rest[-1]) or any(mark in cell for cell in rest for mark in "/=&")


def _is_count(cells: list[str]) -> bool:
    """Some tables start with the number of their rows, which may well be the id of the last image."""
    return _filled(cells) == 1 and cells[0].isdecimal()


def _needs_more_columns(lines: list[str], table: Table) -> bool:
    """Whether lines that only spaces part are a table, and no list of a path and a label."""
    if table.options.columns:
        return len(table.options.columns) != 2 or plain_name(table.options.columns[0]) not in image_names(table.options)
    rows = [words for words in map(str.split, lines) if any(map(has_image_extension, words))]
    numbers = [[word for word in words if as_float(word) is not None] for words in rows]
    if rows and all(has_image_extension(words[0]) for words in rows):
        return not table.wants_text and all(len(found) > 1 for found in numbers)
    # A number ahead of a file's name is a column, unless it is part of that name.
    numbered = [words for words in rows if len(words) > 1 and words[0].isdecimal() and has_image_extension(words[1])]
    if not numbered or len(numbered) < len(rows):
        return False
    first_words = numbered[0]
    return table.names_a_file(first_words[1]) and not table.names_a_file(" ".join(first_words[:2]))


def _with_path_name(header: list[str], rows: list[list[str]], delimiter: str | None) -> list[str]:
    """A table that is parted by spaces cannot leave the name over its first column empty, and so leaves it out."""
    lacks_first_name = delimiter == " " and rows and len(rows[0]) == len(header) + 1 and has_image_extension(rows[0][0])
    is_named = any(plain_name(name) in KNOWN_NAMES["image"] for name in header)
    return ["path", *header] if lacks_first_name and not is_named else header


def _header_and_first_row(
    rows: _Rows, delimiter: str | None, image_names: Names, names_a_file: Callable[[str], bool]
) -> tuple[int | None, int | None]:
    """Return their line numbers. A header is known by its image column's name, or else by standing above the files."""
    width = _commonest(map(_filled, rows.values()))
    first_row = next((i for i, cells in rows.items() if any(map(may_name_a_picture, cells))), None)
    above = [i for i in rows if first_row is None or i < first_row]
    known = {*image_names, *KNOWN_NAMES["image"]}
    naming_the_image = [i for i in above if any(plain_name(cell) in known for cell in rows[i])]

    def header_width(i: int) -> int:
        has_index = not rows[i][0]  # A header may leave the cell over an index empty.
        return min(_filled(rows[i]) + has_index, width)

    if naming_the_image:  # Of the lines that are wide enough, the first wins.
        return max(naming_the_image, key=header_width), first_row

    if first_row is None:  # The rows may have ids without extensions.
        first_row = next((i for i in above[:_TOP_LINES] if any(map(names_a_file, rows[i][:2]))), None)
        above = [i for i in above if first_row is None or i < first_row]
    if not delimiter:
        return None, first_row
    wide = [i for i in above if _filled(rows[i]) >= max(2, width - 1) and not rows[i][0].startswith("#")]
    if first_row is None:
        return (wide or above)[0], None
    if wide and not names_a_file(rows[wide[-1]][0]):
        return wide[-1], first_row
    return None, first_row


def _commonest(widths: Iterable[int]) -> int:
    ((width, _),) = collections.Counter(widths).most_common(1)
    return width


def _cells(line: str, delimiter: str | None, names_a_file: Callable[[str], bool] | None = None) -> list[str]:
    if delimiter is None:
        return split_list_line(line, names_a_file)
    if delimiter == " ":
        return split_at_spaces(line)
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))]


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


class _Score(NamedTuple):
    """How well a delimiter parts some lines. The first figure counts for more."""

    telling_cells: int  # Whole column names and file names, weighted by how much each tells.
    lines_of_one_width: int


def _score(lines: list[str], delimiter: str | None) -> _Score:
    rows = [_cells(line, delimiter) for line in lines]
    parted = [cells for cells in rows if _filled(cells) > 1 or (delimiter and len(cells) > 1)]
    if not parted:
        return _Score(0, 0)
    column_names = max(sum(plain_name(cell) in _COLUMN_NAMES for cell in cells) for cells in rows[:_TOP_LINES])
    telling_cells = 4 * column_names
    for *cells, last in parted:
        # A file name with cells after it says more than one at the end, which any delimiter in a path would give.
        if any(map(may_name_a_picture, cells)):
            telling_cells += 2
        elif may_name_a_picture(last):
            telling_cells += 1
    widths = collections.Counter(map(len, parted))
    return _Score(telling_cells, max(widths.values()))


def _delimiter(lines: list[str], is_csv: bool) -> str | None:
    """Return the delimiter with the best score, or None for a list that whitespace parts."""
    scores = {delimiter: _score(lines, delimiter) for delimiter in (*_DELIMITERS, None)}
    best = max(scores, key=scores.__getitem__)
    tab_is_as_good = scores["\t"].telling_cells == scores[None].telling_cells
    if best is None and tab_is_as_good and any('\t"' in line for line in lines):
        return "\t"  # A tab is a space too. The lines that only a space parts are the rest of a quoted cell.

    lone_names = [line for line in lines[:_TOP_LINES] if _filled(split_list_line(line)) == 1]
    has_one_column = any(plain_name(line) in _COLUMN_NAMES for line in lone_names)
    if scores[best] == _Score(0, 0) or (best is None and has_one_column):
        return "," if is_csv and has_one_column else None
    if all(map(has_image_extension, lines)) and scores[best].lines_of_one_width < len(lines) / 2:
        return None  # These are paths alone, a few of them with commas.
    return best


def quotes_are_tidy(lines: Iterable[str], longest: int) -> bool:
    """Spreadsheets quote cells of a TSV file. In one written by a script, a quote is just a character."""
    csv.field_size_limit(max(csv.field_size_limit(), longest))
    try:
        rows = csv.reader(lines, delimiter="\t", strict=True)
        return not any("\n" in cell and "\t" in cell for row in rows for cell in row)
    except csv.Error:
        return False


def _unique(header: list[str]) -> Names:
    """Repeats are numbered as pandas numbers them. An unnamed first column is an index, and stays unnamed."""
    names: list[str] = []
    while len(header) > 1 and not header[-1]:
        header = header[:-1]
    for i, name in enumerate(header):
        name = name or ("" if i == 0 else f"column_{i + 1}")
        repeats = (f"{name}.{n}" for n in range(1, len(header) + 1))
        names.append(name if name not in names else next(n for n in repeats if n not in names))
    return tuple(names)


def _invented(rows: list[list[str]], delimiter: str | None) -> Names:
    """Without a header: the path is the column of file names, and the label the one after it, or else before."""
    width = _commonest(map(len, rows))
    columns = [[row[i] for row in rows if i < len(row) and row[i]] for i in range(width)]
    names = [f"column_{i + 1}" for i in range(width)]
    files = [i for i, cells in enumerate(columns) if sum(map(has_image_extension, cells)) > len(cells) / 2]
    addresses = [i for i, cells in enumerate(columns) if sum(map(is_address, cells)) > len(cells) / 2]
    path = next(iter(files or addresses), 0)
    names[path] = "path"
    if files[1:] and not columns[files[1]][0].endswith(".npy"):
        names[files[1]] = "mask"
    free = [i for i in (*range(path + 1, width), *reversed(range(path))) if columns[i] and names[i] != "mask"]
    splits = [i for i in free if {cell.lower() for cell in columns[i]} <= SPLIT_NAMES]
    if splits and (len(free) > 1 or len(set(columns[splits[0]])) > 1):
        names[splits[0]] = "split"
        free.remove(splits[0])
    if delimiter == " ":  # Numbers may be anything there: a vector, a box, or the row's own number.
        free = [i for i in free if as_float(columns[i][0]) is None or (len(free) == 1 and i > path)]
    if free:
        names[free[0]] = "label"
    return tuple(name if cells else "" for name, cells in zip(names, columns, strict=True))
