"""PNG, through libpng as in TensorFlow. Pillow would cut 16-bit colour to 8 bits."""

import contextlib
import logging
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import orientation
from .origin import FIRST_FRAME, REPAIRED, Origin, check_size, damaged, decoder_fault, from_pixels, inflate

MAGIC = b"\x89PNG\r\n\x1a\n"

_END = b"\0\0\0\0IEND\xaeB`\x82"
_BODY = slice(8, -4)  # Of a chunk: after its length and type, and before its checksum.
_METADATA = frozenset({b"eXIf", b"iCCP", b"tEXt", b"zTXt", b"iTXt"})
_LONGEST_SIDE = 10**6  # libpng's limit.
_MOST_PIXELS_PER_BYTE = 1032 * 8  # Deflate's highest ratio, at one bit a pixel.
_LAST_FILTER = 4
# By the end of the header: bit depth, colour type, and the methods of compression, filtering and interlacing.
_PLAIN_CHANNELS = {b"\x08\0\0\0\0": 1, b"\x08\4\0\0\0": 2, b"\x08\2\0\0\0": 3, b"\x08\6\0\0\0": 4}

# libpng remarks on the colour profile of many a good file.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview, bool]]:
    """Yield each chunk's type, its bytes with their framing, and whether its checksum holds. Stop at any cut."""
    view, start = memoryview(data), len(MAGIC)
    while start + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        end = start + 12 + length
        if end > len(data) or not kind.isalpha():
            return
        is_sound = zlib.crc32(view[start + 4 : end - 4]) == int.from_bytes(data[end - 4 : end])
        yield kind, view[start:end], is_sound
        if kind == b"IEND":
            return
        start = end


def _decode(data: bytes, is_cut: bool = False) -> np.ndarray:
    import imagecodecs

    try:
        return np.atleast_3d(imagecodecs.png_decode(data))
    except Exception as error:
        width, height = struct.unpack_from(">II", data, 16)
        fault = decoder_fault(error, height * width)
        if is_cut:
            fault = damaged("the PNG is cut short")
        raise fault from error


@dataclass(eq=False)
class _PlainPng(Origin):
    """A PNG of 8 bits a sample, with no palette and no interlacing. It is decoded only if its pixels are needed."""

    data: bytes = b""
    deflated: bytes = b""

    def load(self, shrink: int = 1) -> tuple[np.ndarray, int]:
        if self.pixels is None:
            self.pixels = _decode(self.data)
        return self.pixels, 1

    def check(self) -> None:
        """Check all that can fail: inflating, the length, and the byte that names each row's filter."""
        if self.pixels is not None:
            return
        height, row = self.shape[0], 1 + self.shape[1] * self.shape[2]
        inflater = zlib.decompressobj(wbits=0)  # The window that the stream names, as libpng takes it.
        with contextlib.suppress(zlib.error):
            rows = inflater.decompress(self.deflated, height * row + 1)
            if inflater.eof and len(rows) == height * row and max(rows[::row]) <= _LAST_FILTER:
                return
        self.load()  # Whatever is out of the ordinary, libpng judges.


def open_png(data: bytes, max_pixels: int) -> Origin:
    """Check a PNG's chunks. An ordinary one is not decoded yet."""
    if data[8:16] != b"\0\0\0\x0dIHDR" or len(data) < 33:
        raise damaged("the PNG has no header")
    width, height = struct.unpack_from(">II", data, 16)

    essential, kinds, metadata, flawless = [], [], {}, True
    for kind, chunk, is_sound in _chunks(data):
        kinds.append(kind)
        affects_pixels = kind != b"IEND" and (kind[:1].isupper() or kind == b"tRNS")
        if affects_pixels:
            if not is_sound:
                raise damaged(f"the PNG's {kind.decode()} chunk fails its checksum")
            essential.append(chunk)
        elif not is_sound:
            flawless = False
        elif kind in _METADATA:
            metadata.update(_metadata(kind, bytes(chunk[_BODY])))
    if b"IDAT" not in kinds:
        raise damaged("the PNG is cut short")
    check_size(height, width, max_pixels)
    if height * width > _MOST_PIXELS_PER_BYTE * len(data):
        raise damaged(f"the PNG is far too short for its size of {height}x{width}")
    is_cut = kinds[-1] != b"IEND"
    if is_cut or not _has_data_in_one_run(kinds):
        flawless = False

    bare = b"".join([MAGIC, *essential, _END])
    channels = _PLAIN_CHANNELS.get(data[24:29])
    has_only_header_and_data = len(essential) == 1 + kinds.count(b"IDAT")
    origin: Origin
    if channels and flawless and has_only_header_and_data and max(height, width) <= _LONGEST_SIDE:
        deflated = b"".join([chunk[_BODY] for chunk in essential[1:]])
        origin = _PlainPng((height, width, channels), "uint8", "png", data=bare, deflated=deflated)
    else:
        origin = from_pixels(_decode(bare, is_cut), "png")

    origin.deflated_icc = metadata.pop("icc", b"")
    origin.orientation = orientation.read_metadata(metadata)
    if b"acTL" in kinds:
        origin.changes.add(FIRST_FRAME)
    if not flawless:
        origin.changes.add(REPAIRED)
    if b"tRNS" not in kinds:  # TensorFlow's handling of it depends on the colour type.
        origin.portable = bare if origin.changes else data
    return origin


def _has_data_in_one_run(kinds: list[bytes]) -> bool:
    first = kinds.index(b"IDAT")
    return set(kinds[first : first + kinds.count(b"IDAT")]) == {b"IDAT"}


def _metadata(kind: bytes, body: bytes) -> dict[str, Any]:
    """Return the colour profile, or the blocks that can hold an orientation. Whatever is damaged is left out."""
    if kind == b"eXIf":
        return {"exif": body}
    keyword, _, rest = body.partition(b"\0")
    try:
        if kind == b"iCCP":
            return {"icc": rest[1:]}
        if keyword not in (b"XML:com.adobe.xmp", b"Raw profile type exif"):
            return {}
        if kind == b"iTXt":
            is_deflated = rest[0]
            text = rest[2:].split(b"\0", 2)[2]  # After its language and its translated keyword.
            if is_deflated:
                text = inflate(text)
        elif kind == b"zTXt":
            text = inflate(rest[1:])
        else:
            text = rest
    except IndexError:
        return {}
    return {keyword.decode(): text.decode("latin-1")}


def encode(pixels: np.ndarray) -> bytes:
    """Return the PNG file of pixels with 8 or 16 bits a sample."""
    import imagecodecs

    # Level 3 takes a third of the default's time, for files a few percent larger.
    # The encoder wants the usual strides even on an axis of length 1, which ascontiguousarray does not give.
    return bytes(imagecodecs.png_encode(pixels.ravel().reshape(pixels.shape), level=3))
