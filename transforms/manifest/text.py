"""Text files, in the encodings that editors and spreadsheets save."""

import codecs
import io
import re
from collections.abc import Iterator

from .. import storage
from ..errors import UsageError

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Western text has accents one or two at a time, inside words. Other legacy encodings make whole words of high
# bytes, or use bytes that are rare signs in Windows-1252.
_NOT_WESTERN = re.compile(
    rb"[\x81-\x83\x86-\x89\x8b\x8d\x8f\x90\x98\x9b\x9d]|[\x80-\xff]{4}"
    rb"|(?<![A-Za-z\x80-\xff])[\x80-\xff]{2,3}(?![A-Za-z\x80-\xff])|[\xa1-\xbf\xd7\xf7][\xa1-\xbf\xd7\xf7]"
)


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a file's first bytes declare, or that NULs between its letters give away."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[:200:2].count(0), head[1:200:2].count(0)
    if max(even, odd) > len(head[:200]) / 5 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def find_encoding(path: str, given: str | None) -> str:
    """UTF-8 unless the file shows otherwise. Of the legacy encodings only Windows-1252 is taken unasked."""
    store = storage.store(path)
    with store.open(path) as file:
        block = file.read(1 << 20)
        if encoding := marked_encoding(block) or given:
            return encoding
        if b"\0" in block:
            raise UsageError(f"{path} is not text. Save the manifest as CSV, TSV, JSON, JSON Lines or Parquet.")
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while block:
                decoder.decode(block)
                block = file.read(1 << 20)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            # A file that is UTF-8 up to here is damaged or joined from two, not Windows-1252.
            partly_utf8 = not error.object[: error.start].isascii()
        else:
            return "utf-8"
        while block and not partly_utf8 and not _NOT_WESTERN.search(block):
            block = file.read(1 << 20)
    if not block:
        return "cp1252"
    raise UsageError(
        f"{path} is not UTF-8, and its bytes do not tell which encoding it has. Save it as UTF-8, "
        "or name the encoding with --encoding, such as gbk, big5, shift_jis, euc-kr, cp1251 or cp1252."
    )


def open_text(path: str, encoding: str) -> io.TextIOWrapper:
    """Every kind of line end is read as a newline."""
    return io.TextIOWrapper(storage.store(path).open(path), encoding)


def undecodable(path: str, error: UnicodeError) -> UsageError:
    return UsageError(f"{path} cannot be decoded ({error}). Save it as UTF-8, or name its encoding with --encoding.")


def too_long(path: str, limit: int) -> UsageError:
    return UsageError(f"{path} has a row of over {limit:,} bytes. Close an open quote, or raise --max-row-bytes.")


def lines(path: str, encoding: str, limit: int) -> Iterator[str]:
    with open_text(path, encoding) as file:
        try:
            while line := file.readline(limit + 1):
                if len(line) > limit:
                    raise too_long(path, limit)
                yield line
        except UnicodeError as error:
            raise undecodable(path, error) from error


def read_lines(path: str, option: str) -> list[str]:
    """The lines of a small file that an option names, without their ends."""
    try:
        try:
            encoding = find_encoding(path, None)
        except UsageError:
            raise UsageError(f"{option} {path} is not UTF-8 text. Save it as UTF-8.") from None
        return [line.removesuffix("\n") for line in lines(path, encoding, 10**6)]
    except OSError as error:
        raise UsageError(f"{option} {path} cannot be read: {error.strerror}. Check the path.") from error
