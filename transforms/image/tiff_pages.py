"""Which pages of a TIFF are pictures of their own, and not thumbnails, levels of a pyramid or masks."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from ..errors import BadRow
from .origin import damaged
from .signatures import NOT_READ

_KIND, _OLD_KIND, _WIDTH, _LENGTH = 254, 255, 256, 257  # Tags. The first two are NewSubfileType and SubfileType.
_SUBPAGES = 330  # The tag SubIFDs.
_REDUCED_OR_MASK, _OLD_REDUCED = 0b101, 2
# The width, length and depth of the image and of a tile, and the samples in a pixel.
_SIZE_TAGS = (_WIDTH, _LENGTH, 32997, 322, 323, 32998, 277)
_INTEGER_TYPES = {1: "B", 3: "H", 4: "I", 6: "b", 8: "h", 9: "i", 16: "Q", 17: "q"}
_MOST_TAGS = 4096  # tifffile refuses more.
_IMAGEJ_COUNT = re.compile(r"ImageJ=.*?\nimages=(\d{1,9})\n", re.DOTALL)
_TRUNCATED_COUNT = re.compile(r'\{"shape": \[(?:1, )*(\d{1,9}), .*"truncated": true')  # As tifffile writes it.


class Sliced(Protocol):
    """A file's bytes, which need not be in memory."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> bytes: ...


class _Page(NamedTuple):
    """What a page's tags say of its rank."""

    height: int
    width: int
    is_marked_auxiliary: bool
    has_subpages: bool

    def is_small_copy_of(self, other: "_Page") -> bool:
        """Whether it has the size of a thumbnail or a lower level. Many writers do not mark those."""
        is_at_most_half = 2 * self.height <= other.height + 1 and 2 * self.width <= other.width + 1
        is_smaller = self.height < other.height and self.width < other.width
        return is_smaller and is_at_most_half


def picture_pages(data: Sliced) -> list[int]:
    """Return the numbers of the pages that are pictures. Raises BadRow if the first page's tags are damaged."""
    pages = list(_pages(data))
    if all(page.is_marked_auxiliary for page in pages) and pages[0].has_subpages:
        raise BadRow(NOT_READ, "It has only a thumbnail as TIFF, as a camera's raw file does. Save it as PNG.")
    first, *others = [number for number, page in enumerate(pages) if not page.is_marked_auxiliary] or [0]
    return [first, *(number for number in others if not pages[number].is_small_copy_of(pages[first]))]


def stated_count(description: str) -> int:
    """Return the number of pictures that a page's description states. A large stack may have only one page."""
    match = _IMAGEJ_COUNT.match(description) or _TRUNCATED_COUNT.match(description)
    return int(match[1]) if match else 1


def _pages(data: Sliced) -> Iterator[_Page]:
    """Follow the chain of pages until it ends, loops or is damaged. Some writers end it with any number."""
    page, start = _read_page(data, None)
    yield page
    seen: set[int] = set()
    while start and start not in seen and len(seen) < len(data) // 64:
        seen.add(start)
        try:
            page, start = _read_page(data, start)
        except BadRow:
            return
        if page.height < 1 or page.width < 1:
            return
        yield page


def _read_page(data: Sliced, start: int | None) -> tuple[_Page, int]:
    """Return the page at `start`, or else the first, and where the next starts.

    Each size must be one whole number. tifffile multiplies them as it opens a page, even lists and texts.
    """
    order = "<" if data[:2] == b"II" else ">"
    is_big_tiff = b"+" in data[2:4]
    offset, tag_count, entry = ("Q", "Q", "HHQ8s") if is_big_tiff else ("I", "H", "HHI4s")
    offset_size = struct.calcsize(order + offset)
    try:
        if start is None:
            (start,) = struct.unpack(order + offset, data[offset_size : 2 * offset_size])
        (tags,) = struct.unpack_from(order + tag_count, data[start : start + offset_size])
        start += struct.calcsize(order + tag_count)
        end = start + min(tags, _MOST_TAGS) * struct.calcsize(order + entry)
        entries = list(struct.iter_unpack(order + entry, data[start:end]))
    except (struct.error, OverflowError):
        raise damaged("the TIFF ends before its tags do") from None

    numbers = {}
    for tag, type, count, value in entries:
        if count == 1 and type in _INTEGER_TYPES:
            (numbers[tag],) = struct.unpack_from(order + _INTEGER_TYPES[type], value + bytes(4))
        elif tag in _SIZE_TAGS:
            raise damaged("a size in the TIFF's tags is not one whole number")
    is_auxiliary = bool(numbers.get(_KIND, 0) & _REDUCED_OR_MASK) or numbers.get(_OLD_KIND) == _OLD_REDUCED
    has_subpages = any(tag == _SUBPAGES for tag, *_ in entries)
    (following,) = struct.unpack(order + offset, data[end : end + offset_size].ljust(offset_size, b"\0"))
    return _Page(numbers.get(_LENGTH, 0), numbers.get(_WIDTH, 0), is_auxiliary, has_subpages), following
