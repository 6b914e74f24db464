"""Text files, in the encodings that editors and spreadsheets save."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from .errors import UsageError
from .messages import shell_word
from .storage import Stores

# Given more to choose from, chardet misreads ordinary Western text. cp932 and cp949 are Windows' Shift JIS and EUC-KR.
_WIDE = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_UNICODE = ("utf-8", *_WIDE)
_LEGACY = ("cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949")
_SAMPLE_BYTES = 200_000
_SURE = 0.05  # For a few words, chardet gives a wrong encoding about 0.01, and the right one 0.1 or more.
_CELL_END = re.compile(rb'[\r\n\t,;"]')  # None of these can be part of another character in a legacy encoding.


class Encoding(NamedTuple):
    """An encoding has the name of a Python codec and, if it is a guess, a sample of the text as it reads."""

    name: str
    sample: str | None = None
    is_sure: bool = True


def stated_encoding(head: bytes, given: str | None) -> str | None:
    """Return the encoding of the byte order mark that `head` starts with, or else the one that the user gave."""
    # This looks only at four bytes, and is not particular to JSON. It names a byte order only where there is no mark.
    found = json.detect_encoding(head)
    if found in ("utf-8-sig", "utf-16", "utf-32"):
        return found
    if given in ("utf-16", "utf-32") and found.startswith(given):
        return found
    return given


def find_encoding(stores: Stores, path: str, given: str | None) -> Encoding:
    """Return the encoding that is stated for a file, or else chardet's guess."""
    with stores.open(path) as file:
        head = file.read(_SAMPLE_BYTES)
        if stated := stated_encoding(head, given):
            return Encoding(stated)
        has_nuls = b"\0" in head
        sample = head if has_nuls else _cells_beyond_ascii(head, file)
    if not sample:
        return Encoding("utf-8")

    import chardet

    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_UNICODE + _LEGACY, no_match_encoding=None, compat_names=False
    )
    # Words such as café and José score almost the same in cp1251, so cp1252 wins what is close.
    best = max(guesses, key=lambda guess: guess["confidence"] * (2 if guess["encoding"] == "cp1252" else 1))
    name = best["encoding"]
    if has_nuls and name not in _WIDE:
        raise UsageError(f"{path} is not text. Save the manifest as CSV, TSV, JSON, JSON Lines or Parquet.")
    if name in _UNICODE:
        return Encoding(name)
    # Any bytes can be read in these two, so they would garble a file that is joined from UTF-8 and something else.
    if name is None or (name in ("cp1252", "cp1251") and any(map(_is_utf8, sample.splitlines()))):
        raise UsageError(
            f"{path} is not UTF-8, or only in part, and its bytes do not tell which encoding it has. Save it as UTF-8, "
            "or name the encoding with --encoding, such as gbk, big5, shift_jis, euc-kr, cp1251 or cp1252."
        )
    excerpts = re.findall(r".{0,20}[^\x00-\x7f].{0,20}", sample.decode(name, "replace"))
    return Encoding(name, ", ".join(excerpts[:3]), is_sure=name == "cp1252" or best["confidence"] >= _SURE)


def _cells_beyond_ascii(head: bytes, rest: IO[bytes]) -> bytes:
    """Gather what tells one encoding from another. The first accent may come after any number of plain rows."""
    cells: dict[bytes, None] = {}
    block = head + rest.readline(_SAMPLE_BYTES)
    while block and sum(map(len, cells)) < _SAMPLE_BYTES:
        if not block.isascii():
            cells.update((cell + b"\n", None) for cell in _CELL_END.split(block) if not cell.isascii())
        block = rest.read(_SAMPLE_BYTES) + rest.readline(_SAMPLE_BYTES)
    return b"".join(cells)


def _is_utf8(cell: bytes) -> bool:
    return cell.decode(errors="ignore").encode() == cell


def open_text(stores: Stores, path: str, encoding: str) -> io.TextIOWrapper:
    """Open a file so that every kind of line end is read as a newline."""
    return io.TextIOWrapper(stores.open(path), encoding)


def undecodable(path: str, error: UnicodeError) -> UsageError:
    """Return the error for a file that is not in the encoding that it was opened with."""
    return UsageError(f"{path} cannot be decoded ({error}). Save it as UTF-8, or name its encoding with --encoding.")


def too_long(path: str, limit: int) -> UsageError:
    """Return the error for a row that is over --max-row-bytes."""
    return UsageError(f"{path} has a row of over {limit:,} bytes. Close an open quote, or raise --max-row-bytes.")


def lines(stores: Stores, path: str, encoding: str, limit: int) -> Iterator[str]:
    """Yield a file's lines with their ends, and refuse one of over `limit` characters."""
    yield from lines_in(open_text(stores, path, encoding), path, limit)


def lines_in(file: io.TextIOWrapper, path: str, limit: int) -> Iterator[str]:
    """Do as `lines` does, with a file that is open, and close it."""
    with file:
        try:
            while line := file.readline(limit + 1):
                if len(line) > limit:
                    raise too_long(path, limit)
                yield line
        except UnicodeError as error:
            raise undecodable(path, error) from error


def read_lines(path: str, option: str) -> list[str]:
    """Return the lines of a small file that `option` names, without their ends. --encoding does not apply to it."""
    try:
        try:
            encoding = find_encoding(Stores(), path, None)
        except UsageError:
            raise UsageError(f"{option} {path} is not UTF-8 text. Save it as UTF-8.") from None
        if not encoding.is_sure:
            raise UsageError(
                f"{option} {path} is not UTF-8, and is too short to tell its encoding. As {encoding.name} it has "
                f"{encoding.sample!r}. Save it as UTF-8. If that reading is right, this prints it so: "
                f"iconv -f {encoding.name} -t utf-8 {shell_word(path)}"
            )
        return [line.removesuffix("\n") for line in lines(Stores(), path, encoding.name, 10**6)]
    except OSError as error:
        raise UsageError(f"{option} {path} cannot be read: {error.strerror}. Check the path.") from error
