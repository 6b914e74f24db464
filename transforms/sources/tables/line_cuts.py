"""Cutting a text file between its lines, and reading the bytes between two cuts."""

import codecs
import io
import itertools
import re
from typing import IO, Any

from ... import storage
from ...storage import Stores
from ...storage.base import Changed

# These have no state, and no character of theirs holds the byte of a newline or of a quote.
_CUTTABLE = re.compile(r"utf-8(-sig)?|ascii|iso8859-\d+|cp125\d|gb18030|gbk|gb2312|big5|cp9(32|49|50)|shift_jis|euc_..")
_WINDOW = 1 << 16  # A cut is looked for in this many bytes.
_LINES_TRIED = 200
_BYTES_JUDGED = 1 << 12
_BLOCK = 1 << 20


def can_cut(encoding: str) -> bool:
    """Whether text in this encoding can be read from the start of any line."""
    return _CUTTABLE.fullmatch(codecs.lookup(encoding).name) is not None


def has_quotes(stores: Stores, path: str) -> bool:
    """Whether a file has the byte of a double quote."""
    with stores.open(path) as file:
        return any(b'"' in block for block in iter(lambda: file.read(_BLOCK), b""))


def find_cuts(stores: Stores, path: str, offsets: range, delimiter: str | None) -> list[int]:
    """Return the start of a line soon after each offset, where there is one.

    With a `delimiter`, cells may be quoted, and a line that seems to lie outside quotes is preferred. That is only a
    guess, which saves time. `read_sections` proves each cut.
    """
    well_quoted = _well_quoted(delimiter) if delimiter and delimiter.isascii() else None

    def cut_after(offset: int) -> int | None:
        length = min(_WINDOW, offsets.step)
        with stores.of(path).open_at(path, offset, length + _BYTES_JUDGED) as file:
            file.seek(offset)
            window = file.read(length + _BYTES_JUDGED)
        line_ends = re.finditer(b"\n", window[: min(length, len(window) - 1)])
        starts = [found.end() for found in itertools.islice(line_ends, _LINES_TRIED)]
        for start in starts:
            if not well_quoted or well_quoted.fullmatch(window, start, start + _BYTES_JUDGED):
                return offset + start
        return offset + starts[0] if starts else None

    return [cut for cut in storage.for_each(cut_after, offsets, storage.store(path).is_remote) if cut]


def _well_quoted(delimiter: str) -> re.Pattern[bytes]:
    """Return a pattern for text in which quotes open only at the start of a cell, and close only at its end."""
    mark = re.escape(delimiter)
    quoted_cell = rf'(?<=[{mark}\n ])"(?:[^"]++|"")*+(?:"(?=[{mark}\r\n])|"?\Z)'
    return re.compile(rf'(?:[^"]++|{quoted_cell})*+'.encode())


def open_between(stores: Stores, path: str, start: int, end: int, is_last: bool) -> IO[bytes]:
    """Open the lines from the byte `start` up to `end`. The last ones go on to the file's end, wherever that is now."""
    file = stores.of(path).open_at(path, start, end - start)
    file.seek(start)
    return file if is_last else io.BufferedReader(_Lines(file, path, end - start))


class _Lines(io.RawIOBase):
    """The next `length` bytes of a file. Unless it has changed since it was cut, they end with a newline."""

    def __init__(self, file: IO[bytes], path: str, length: int) -> None:
        self._file, self._path, self._left = file, path, length

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._left:
            return 0
        data = self._file.read(min(len(buffer), self._left))
        self._left -= len(data)
        if not data or not (self._left or data.endswith(b"\n")):
            raise Changed(self._path)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
