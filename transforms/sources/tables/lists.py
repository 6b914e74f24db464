"""Parting one line of a list or a table where csv cannot: at whitespace, and around quotes that are not its own."""

import csv
import re
from collections.abc import Callable

from ...image.signatures import IMAGE_EXTENSIONS, extension
from ...storage.web.addresses import is_only_an_address, path_of
from ...targets.cells import as_float

_WORD = re.compile(r'"[^"]*"(?=\s|\Z)|\S+')
_SPACE = re.compile(r"\s+")
_CAPTION_NUMBER = re.compile(r"#[0-9]+\Z")
_MOST_CUTS_TRIED = 8
_LONGEST_PATH = 4096


def has_image_extension(cell: str) -> bool:
    """Whether a cell ends as the name of an image does, with or without a caption's number."""
    name = path_of(cell.strip()) if is_only_an_address(cell) else cell.strip()
    return extension(_CAPTION_NUMBER.sub("", name) if "#" in name else name) in IMAGE_EXTENSIONS


def may_name_a_picture(cell: str) -> bool:
    """Whether a cell does that, or is a web address, which need not have an extension."""
    return has_image_extension(cell) or is_only_an_address(cell)


def split_list_line(line: str, names_a_file: Callable[[str], bool] | None = None) -> list[str]:
    """Part a line into a path and a label. Both may have spaces, so the cut is where a file's name ends."""
    line = line.strip()
    halves = line.rsplit(None, 1)
    if len(halves) < 2 or (has_image_extension(line) and not has_image_extension(halves[0])):
        halves = [line, ""]
    elif not has_image_extension(halves[0]) and _SPACE.search(halves[0]):
        halves = _cut_after_file(line, names_a_file) or halves
    return [_unquoted(half) for half in halves]


def _cut_after_file(line: str, names_a_file: Callable[[str], bool] | None) -> list[str] | None:
    cuts = [space.start() for space in _SPACE.finditer(line, 0, _LONGEST_PATH)]
    for cut in cuts:
        if has_image_extension(_unquoted(line[:cut])):
            return [line[:cut], line[cut:].lstrip()]
    for cut in reversed(cuts[:_MOST_CUTS_TRIED]) if names_a_file else ():  # An id has no extension.
        if names_a_file and names_a_file(_unquoted(line[:cut])):
            return [line[:cut], line[cut:].lstrip()]
    return None


def split_at_spaces(line: str, width: int | None = None) -> list[str]:
    """Part a line at runs of whitespace. With a `width`, a last cell that is words takes the rest of the line."""
    words = list(_WORD.finditer(line))
    cells = [_unquoted(word[0]) for word in words]
    if width and len(cells) > width and not all(map(_is_number, cells[width - 1 :])):
        return [*cells[: width - 1], line[words[width - 1].start() :].strip()]
    return cells


def _is_number(word: str) -> bool:
    return as_float(word) is not None


def _unquoted(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1] if is_quoted else cell


def has_tidy_quotes(line: str, delimiter: str) -> bool:
    """Whether every quoted cell of one line ends where its quotes do."""
    try:
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def with_doubled_quotes(line: str, delimiter: str) -> str:
    """Some tables put a backslash before a quote inside quotes. Return such a line as a spreadsheet would save it."""
    if '\\"' not in line or has_tidy_quotes(line, delimiter):
        return line
    doubled = re.sub(r'\\([\\"])', lambda escape: '""' if escape[1] == '"' else "\\", line)
    return doubled if has_tidy_quotes(doubled, delimiter) else line
