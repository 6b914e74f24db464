"""PNG, through libpng as in TensorFlow. Pillow would cut 16-bit colour to 8 bits."""

import logging
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import orientation
from .origin import FIRST_FRAME, REPAIRED, Origin, check_size, damaged, decoded

MAGIC = b"\x89PNG\r\n\x1a\n"

_END = b"\0\0\0\0IEND\xaeB`\x82"
_METADATA = frozenset({b"eXIf", b"iCCP", b"tEXt", b"zTXt", b"iTXt"})
_LARGEST_METADATA = 1 << 23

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


def open_png(data: bytes, max_pixels: int) -> Origin:
    import imagecodecs

    if data[12:16] != b"IHDR" or len(data) < 33:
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
    try:
        origin = decoded(imagecodecs.png_decode(bare), "png")
    except (RuntimeError, ValueError) as error:
        raise damaged("the PNG is cut short" if kinds[-1] != b"IEND" else error) from error

    origin.icc = metadata.pop("icc", None)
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
            return {"icc": _inflate(rest[1:])}
        if keyword not in (b"XML:com.adobe.xmp", b"Raw profile type exif"):
            return {}
        if kind == b"iTXt":
            text = rest[2:].split(b"\0", 2)[2]
            text = _inflate(text) if rest[0] else text
        else:
            text = _inflate(rest[1:]) if kind == b"zTXt" else rest
    except (zlib.error, IndexError):
        return {}
    return {keyword.decode(): text.decode("latin-1")}


def _inflate(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, _LARGEST_METADATA)


def encode(pixels: np.ndarray) -> bytes:
    import imagecodecs

    # Level 3 takes a third of the default's time, for files a few percent larger.
    # The encoder wants the usual strides even on an axis of length 1, which ascontiguousarray does not give.
    return bytes(imagecodecs.png_encode(pixels.ravel().reshape(pixels.shape), level=3))
