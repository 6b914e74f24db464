"""Working out from a text manifest's first lines how it is laid out."""

import collections
import csv
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ..format.splits import SPLIT_NAMES
from ..image.signatures import IMAGE_EXTENSIONS, extension
from .tables import KNOWN_NAMES, Names, plain_name

_DELIMITERS = "\t;,|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_CONTENT = re.compile(r'[^\s,;|"]')
_LONGEST_LINE = 4096  # Enough of a line to see its shape.
_TOP_LINES = 20  # A header or the first row is among these.

_Rows = dict[int, list[str]]  # Cells by line number, without the empty lines.


class Dialect(NamedTuple):
    delimiter: str | None  # None for a `path label` list.
    names: Names
    skip: int  # Lines before the first row.
    header: list[str] | None
    padded: bool = False  # A space follows each delimiter.
    quoted: bool = True

    def reader(self, lines: Iterable[str], longest: int) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), longest))
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter or ",", quoting=quoting, skipinitialspace=self.padded)


def has_image_extension(cell: str) -> bool:
    return extension(cell.strip()) in IMAGE_EXTENSIONS


def split_list_line(line: str) -> list[str]:
    """The label follows the last whitespace. A line that ends in a file name is all path."""
    line = line.strip()
    parts = line.rsplit(None, 1)
    if len(parts) == 1 or (has_image_extension(line) and not has_image_extension(parts[0])):
        parts = [line, ""]
    return [part[1:-1] if len(part) > 1 and part[0] == part[-1] == '"' else part for part in parts]


def sniff(head: list[str], image_names: Names, names_a_file: Callable[[str], bool], is_csv: bool) -> Dialect:
    """`head` is the first lines. Titles and notes may stand above the header, and the header may be missing."""
    declared = _SEPARATOR_LINE.fullmatch(head[0].rstrip("\n")) if head else None
    lines = {i: line[:_LONGEST_LINE] for i, line in enumerate(head) if _CONTENT.search(line)}
    if declared:
        del lines[0]
    delimiter = declared[1] if declared else _delimiter(list(lines.values()), is_csv)
    # A header is read whole, however many columns it has.
    table = {i: _cells(head[i] if i < _TOP_LINES else line, delimiter) for i, line in lines.items()}
    if not table:
        return Dialect(",", (), len(head), None)

    header, first_row = _header_and_first_row(table, delimiter, image_names, names_a_file)
    if header is not None:
        names, skip = _unique(table[header]), header + 1
    else:
        # A row above the first with an extension may be a row all the same, such as one with a missing file.
        skip = min(table) if first_row is None else first_row
        while skip - 1 in table and names_a_file(table[skip - 1][0]):
            skip -= 1
        names = _invented([row for i, row in table.items() if i >= skip])
    body = [line for i, line in lines.items() if i >= skip]
    spaced = all(0 < line.count(f"{delimiter} ") >= len(names) - 1 for line in lines.values())
    padded = delimiter is not None and (spaced or any(f'{delimiter} "' in line for line in body))
    return Dialect(delimiter, names, skip, None if header is None else table[header], padded)


def _header_and_first_row(
    table: _Rows, delimiter: str | None, image_names: Names, names_a_file: Callable[[str], bool]
) -> tuple[int | None, int | None]:
    """Their line numbers. A header is known by its image column's name, or else by standing above the files."""
    width = collections.Counter(map(_filled, table.values())).most_common(1)[0][0]
    first_row = next((i for i, row in table.items() if any(map(has_image_extension, row))), None)
    above = [i for i in table if first_row is None or i < first_row]
    known = {*image_names, *KNOWN_NAMES["image"]}
    if named := [i for i in above if any(plain_name(cell) in known for cell in table[i])]:
        # A header may leave one cell empty, over an index. Of the lines that are wide enough, the first wins.
        return max(named, key=lambda i: min(_filled(table[i]) + (not table[i][0]), width)), first_row

    if first_row is None:  # Ids without extensions, perhaps.
        first_row = next((i for i in above[:_TOP_LINES] if any(map(names_a_file, table[i][:2]))), None)
        above = [i for i in above if first_row is None or i < first_row]
    if not delimiter:
        return None, first_row
    full = [i for i in above if _filled(table[i]) >= max(2, width - 1) and not table[i][0].startswith("#")]
    if first_row is None:
        return (full or above)[0], None
    return full[-1] if full and not names_a_file(table[full[-1]][0]) else None, first_row


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return split_list_line(line)
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))]


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _delimiter(lines: list[str], is_csv: bool) -> str | None:
    """The one that gives whole column names and file names, and then the most lines of one width."""
    known = {name for names in KNOWN_NAMES.values() for name in names}

    def score(delimiter: str | None) -> tuple[int, int]:
        table = [_cells(line, delimiter) for line in lines]
        parted = [row for row in table if _filled(row) > 1 or (delimiter and len(row) > 1)]
        widths = collections.Counter(map(len, parted))
        if not widths:
            return 0, 0
        named = max(sum(plain_name(cell) in known for cell in row) for row in table[:_TOP_LINES])
        # A file name with cells after it says more than one at the end, which any delimiter in a path would give.
        files = sum(2 if any(map(has_image_extension, row[:-1])) else has_image_extension(row[-1]) for row in parted)
        return 4 * named + files, widths.most_common(1)[0][1]

    scores = {delimiter: score(delimiter) for delimiter in (*_DELIMITERS, None)}
    best = max(scores, key=scores.__getitem__)
    if best is None and scores["\t"][0] == scores[None][0] and any('\t"' in line for line in lines):
        return "\t"  # A tab is a space too. The lines that only a space parts are the rest of a quoted cell.
    one_column = any(_filled(split_list_line(line)) == 1 and plain_name(line) in known for line in lines[:_TOP_LINES])
    if scores[best] == (0, 0) or (best is None and one_column):
        return "," if is_csv and one_column else None
    if all(map(has_image_extension, lines)) and scores[best][1] < len(lines) / 2:
        return None  # Paths alone, a few of them with commas.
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


def _invented(rows: list[list[str]]) -> Names:
    """Without a header: the path is the column of file names, and the label the one after it, or else before."""
    width = collections.Counter(map(len, rows)).most_common(1)[0][0]
    columns = [[row[i] for row in rows if i < len(row) and row[i]] for i in range(width)]
    names = [f"column_{i + 1}" for i in range(width)]
    files = [i for i, cells in enumerate(columns) if sum(map(has_image_extension, cells)) > len(cells) / 2]
    path = files[0] if files else 0
    names[path] = "path"
    if files[1:] and not columns[files[1]][0].endswith(".npy"):
        names[files[1]] = "mask"
    free = [i for i in (*range(path + 1, width), *reversed(range(path))) if columns[i] and names[i] != "mask"]
    splits = [i for i in free if set(columns[i]) <= SPLIT_NAMES]
    if splits and (len(free) > 1 or len(set(columns[splits[0]])) > 1):
        names[splits[0]] = "split"
        free.remove(splits[0])
    if free:
        names[free[0]] = "label"
    return tuple(name if cells else "" for name, cells in zip(names, columns, strict=True))
