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
from .origin import FIRST_FRAME, REPAIRED, Origin, check_size, damaged, decoded, inflate

MAGIC = b"\x89PNG\r\n\x1a\n"

_END = b"\0\0\0\0IEND\xaeB`\x82"
_METADATA = frozenset({b"eXIf", b"iCCP", b"tEXt", b"zTXt", b"iTXt"})
_LONGEST_SIDE = 10**6  # libpng's limit.
# By the end of the header: bit depth, colour type, and the methods of compression, filtering and interlacing.
_PLAIN_CHANNELS = {b"\x08\0\0\0\0": 1, b"\x08\4\0\0\0": 2, b"\x08\2\0\0\0": 3, b"\x08\6\0\0\0": 4}

# libpng remarks on the colour profile of many a good file.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview, bool]]:
    """Each chunk's type, its bytes with their framing, and whether its checksum holds."""
    view, start = memoryview(data), len(MAGIC)
    while start + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        end = start + 12 + length
        if end > len(data) or not kind.isalpha():
            return
        yield kind, view[start:end], zlib.crc32(view[start + 4 : end - 4]) == int.from_bytes(data[end - 4 : end])
        if kind == b"IEND":
            return
        start = end


def _decode(data: bytes, cut: bool = False) -> np.ndarray:
    import imagecodecs

    try:
        return np.atleast_3d(imagecodecs.png_decode(data))
    except (RuntimeError, ValueError) as error:
        raise damaged("the PNG is cut short" if cut else error) from error


@dataclass(eq=False)
class _Plain(Origin):
    """8 bits a sample, with no palette and no interlacing. It is decoded only if its pixels are needed."""

    data: bytes = b""
    packed: bytes = b""

    def load(self, shrink: int = 1) -> tuple[np.ndarray, int]:
        if self.pixels is None:
            self.pixels = _decode(self.data)
        return self.pixels, 1

    def check(self) -> None:
        """All that can fail is inflating, the length, and the byte that names each row's filter."""
        if self.pixels is not None:
            return
        height, row = self.shape[0], 1 + self.shape[1] * self.shape[2]
        inflater = zlib.decompressobj(wbits=0)  # The window that the stream names, as libpng takes it.
        with contextlib.suppress(zlib.error):
            rows = inflater.decompress(self.packed, height * row + 1)
            if inflater.eof and len(rows) == height * row and max(rows[::row]) <= 4:
                return
        self.load()  # Whatever is out of the ordinary, libpng judges.


def open_png(data: bytes, max_pixels: int) -> Origin:
    if data[8:16] != b"\0\0\0\x0dIHDR" or len(data) < 33:
        raise damaged("the PNG has no header")
    width, height = struct.unpack_from(">II", data, 16)

    essential, kinds, metadata, flawless = [], [], {}, True
    for kind, chunk, sound in _chunks(data):
        kinds.append(kind)
        if kind != b"IEND" and (kind[:1].isupper() or kind == b"tRNS"):
            if not sound:
                raise damaged(f"the PNG's {kind.decode()} chunk fails its checksum")
            essential.append(chunk)
        elif not sound:
            flawless = False
        elif kind in _METADATA:
            metadata.update(_metadata(kind, bytes(chunk[8:-4])))
    if b"IDAT" not in kinds:
        raise damaged("the PNG is cut short")
    check_size(height, width, max_pixels)
    first = kinds.index(b"IDAT")
    flawless &= kinds[-1] == b"IEND" and set(kinds[first : first + kinds.count(b"IDAT")]) == {b"IDAT"}

    bare = b"".join([MAGIC, *essential, _END])
    channels = _PLAIN_CHANNELS.get(data[24:29])
    origin: Origin
    if channels and flawless and len(essential) == 1 + kinds.count(b"IDAT") and max(height, width) <= _LONGEST_SIDE:
        packed = b"".join([chunk[8:-4] for chunk in essential[1:]])
        origin = _Plain((height, width, channels), "uint8", "png", data=bare, packed=packed)
    else:
        origin = decoded(_decode(bare, cut=kinds[-1] != b"IEND"), "png")

    origin.deflated_icc = metadata.pop("icc", b"")
    origin.orientation = orientation.read_metadata(metadata)
    if b"acTL" in kinds:
        origin.changes.add(FIRST_FRAME)
    if not flawless:
        origin.changes.add(REPAIRED)
    if b"tRNS" not in kinds:  # TensorFlow's handling of it depends on the colour type.
        origin.portable = bare if origin.changes else data
    return origin


def _metadata(kind: bytes, body: bytes) -> dict[str, Any]:
    """The colour profile, or the blocks that can hold an orientation. Whatever is damaged is left out."""
    if kind == b"eXIf":
        return {"exif": body}
    keyword, _, rest = body.partition(b"\0")
    try:
        if kind == b"iCCP":
            return {"icc": rest[1:]}
        if keyword not in (b"XML:com.adobe.xmp", b"Raw profile type exif"):
            return {}
        if kind == b"iTXt":
            text = rest[2:].split(b"\0", 2)[2]
            text = inflate(text) if rest[0] else text
        else:
            text = inflate(rest[1:]) if kind == b"zTXt" else rest
    except IndexError:
        return {}
    return {keyword.decode(): text.decode("latin-1")}


def encode(pixels: np.ndarray) -> bytes:
    import imagecodecs

    # Level 3 takes a third of the default's time, for files a few percent larger.
    # The encoder wants the usual strides even on an axis of length 1, which ascontiguousarray does not give.
    return bytes(imagecodecs.png_encode(pixels.ravel().reshape(pixels.shape), level=3))
