"""PNG, through libpng as in TensorFlow. Pillow would cut 16-bit colour to 8 bits."""

import functools
import logging
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import orientation
from .origin import FIRST_FRAME, REPAIRED, Origin, check_size, damaged, decoder_fault, inflate

MAGIC = b"\x89PNG\r\n\x1a\n"

_END = b"\0\0\0\0IEND\xaeB`\x82"
_BODY = slice(8, -4)  # Of a chunk: after its length and type, and before its checksum.
_METADATA = frozenset({b"eXIf", b"iCCP", b"tEXt", b"zTXt", b"iTXt"})
_MOST_PIXELS_PER_BYTE = 1032 * 8  # Deflate's highest ratio, at one bit a pixel.
_LAST_FILTER = 4
_LARGEST_WINDOW = 32768
_WITH_LARGEST_WINDOW = b"\x78\x9c"  # The start of a zlib stream.
_PALETTE = 3  # A colour type.
_SAMPLES = {0: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}  # In a pixel, by colour type.
# The first row and column of each pass, and the steps between its rows and between its columns.
_ADAM7 = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))
_ONE_PASS = ((0, 0, 1, 1),)
# These two are libpng's limits.
_LONGEST_SIDE = 10**6
_LONGEST_OPTIONAL_CHUNK = 8 * 10**6

# libpng remarks on the colour profile of many a good file.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)


class _Header(NamedTuple):
    """The body of the IHDR chunk."""

    width: int
    height: int
    bits: int
    colour_type: int
    compression: int
    filtering: int
    interlacing: int

    @property
    def is_ordinary(self) -> bool:
        """Whether it has 8 bits a sample and neither palette nor interlacing, so that its rows show all faults."""
        has_samples = self.bits == 8 and self.colour_type in _SAMPLES and self.colour_type != _PALETTE
        has_usual_methods = self.compression == self.filtering == self.interlacing == 0
        return has_samples and has_usual_methods and max(self.height, self.width) <= _LONGEST_SIDE


@functools.lru_cache(256)  # Small pictures mostly have one header.
def _rows_of(header: _Header) -> tuple[int, tuple[slice, ...]]:
    """Return the bytes that the stream must inflate to, and for each pass those among them that name a row's filter."""
    size, filters = 0, []
    for top, left, down, across in _ADAM7 if header.interlacing else _ONE_PASS:
        rows, columns = len(range(top, header.height, down)), len(range(left, header.width, across))
        if rows and columns:
            length = 1 + (columns * _SAMPLES.get(header.colour_type, 0) * header.bits + 7) // 8
            filters.append(slice(size, size + rows * length, length))
            size += rows * length
    return size, tuple(filters)


def chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each chunk's type, and its bytes with their framing. Stop at the end, or at any cut."""
    view, start = memoryview(data), len(MAGIC)
    while start + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        end = start + 12 + length
        if end > len(data) or not kind.isalpha():
            return
        yield kind, view[start:end]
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


@dataclass(eq=False, kw_only=True)
class _Png(Origin):
    """A PNG whose chunks are sound. An ordinary one is decoded only if its pixels are needed."""

    header: _Header
    data: bytes  # The file with only the chunks that affect its pixels.
    deflated: bytes
    is_checked: bool = False

    def load(self, shrink: int = 1) -> tuple[np.ndarray, int]:
        if self.pixels is None:
            self.pixels = _decode(self.data)
        return self.pixels, 1

    def check(self) -> None:
        """Our libpng forgives more than TensorFlow's. So the bytes stay only if the stream has no flaw at all."""
        if self.is_checked or not self.portable:  # One that is not portable is decoded already.
            return
        if not _is_flawless_stream(self.deflated, self.header):
            pixels, _ = self.load()
            self.portable, self.plain_until = encode(pixels), 0
            self.changes.add(REPAIRED)
        self.is_checked = True


def _is_flawless_stream(deflated: bytes, header: _Header) -> bool:
    """Whether it inflates to exactly the rows that the header asks for, each with a known filter, and then ends."""
    size, filters = _rows_of(header)
    inflater = zlib.decompressobj()
    try:
        inflated = inflater.decompress(deflated, size + 1)
    except zlib.error:
        return False
    if not inflater.eof or inflater.unused_data or len(inflated) != size:
        return False
    return all(max(inflated[of_one_pass]) <= _LAST_FILTER for of_one_pass in filters)


def _may_outgrow_its_window(deflated: bytes, header: _Header) -> bool:
    """TensorFlow inflates row by row, and so cannot look further back than the window that the stream names."""
    window = 256 << (int.from_bytes(deflated[:1]) >> 4)
    size, _ = _rows_of(header)
    return window < min(size, _LARGEST_WINDOW)


def _framed(kind: bytes, body: bytes) -> memoryview:
    return memoryview(b"".join([len(body).to_bytes(4), kind, body, zlib.crc32(kind + body).to_bytes(4)]))


def open_png(data: bytes, max_pixels: int) -> Origin:
    """Check a PNG's chunks. An ordinary one is not decoded yet."""
    if data[8:16] != b"\0\0\0\x0dIHDR" or len(data) < 33:
        raise damaged("the PNG has no header")
    header = _Header._make(struct.unpack_from(">IIBBBBB", data, 16))

    kinds, metadata, flawless = [], {}, True
    ahead_of_pixels: list[memoryview] = []  # The chunks that affect the pixels, from the header on.
    of_pixels: list[memoryview] = []
    for kind, chunk in chunks(data):
        kinds.append(kind)
        is_sound = zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
        if kind == b"IDAT" or (_affects_pixels(kind) and not of_pixels):
            if not is_sound:
                raise damaged(f"the PNG's {kind.decode()} chunk fails its checksum")
            (of_pixels if kind == b"IDAT" else ahead_of_pixels).append(chunk)
        elif not (is_sound and _is_harmless(kind, chunk)):
            flawless = False
        if is_sound and kind in _METADATA:
            metadata.update(_metadata(kind, bytes(chunk[_BODY])))
    if not of_pixels:
        raise damaged("the PNG is cut short")
    check_size(header.height, header.width, max_pixels)
    if header.height * header.width > _MOST_PIXELS_PER_BYTE * len(data):
        raise damaged(f"the PNG is far too short for its size of {header.height}x{header.width}")
    is_cut = kinds[-1] != b"IEND"
    if is_cut or not _has_data_in_one_run(kinds):
        flawless = False

    deflated = b"".join([chunk[_BODY] for chunk in of_pixels])
    if _may_outgrow_its_window(deflated, header):
        deflated = _WITH_LARGEST_WINDOW + deflated[2:]
        of_pixels, flawless = [_framed(b"IDAT", deflated)], False

    bare = b"".join([MAGIC, *ahead_of_pixels, *of_pixels, _END])
    if header.is_ordinary and flawless and len(ahead_of_pixels) == 1:
        shape = (header.height, header.width, _SAMPLES[header.colour_type])
        origin = _Png(shape, "uint8", "png", header=header, data=bare, deflated=deflated)
    else:
        pixels = _decode(bare, is_cut)
        origin = _Png(
            pixels.shape, pixels.dtype.name, "png", pixels=pixels, header=header, data=bare, deflated=deflated
        )

    origin.deflated_icc = metadata.pop("icc", b"")
    origin.orientation = orientation.read_metadata(metadata)
    if b"acTL" in kinds:
        origin.changes.add(FIRST_FRAME)
    if not flawless:
        origin.changes.add(REPAIRED)
    if _has_plain_start(ahead_of_pixels, header):
        origin.portable = bare if origin.changes else data
        origin.plain_until = len(bare) if len(origin.portable) == len(bare) else 0
    return origin


def _affects_pixels(kind: bytes) -> bool:
    return kind != b"IEND" and (kind[:1].isupper() or kind == b"tRNS")


def _is_harmless(kind: bytes, chunk: memoryview) -> bool:
    """Whether every libpng passes over a chunk that the pixels do not need."""
    if kind == b"IEND":
        return chunk == _END
    has_known_form = kind[2:3].isupper()
    return has_known_form and not _affects_pixels(kind) and len(chunk) <= _LONGEST_OPTIONAL_CHUNK


def _has_plain_start(ahead_of_pixels: list[memoryview], header: _Header) -> bool:
    """Whether at most one sound palette follows the header. TensorFlow takes a tRNS chunk its own way."""
    _, *others = ahead_of_pixels
    if not others:
        return True
    palette = others[0]
    colours, spare_bytes = divmod(len(palette[_BODY]), 3)
    is_sound_palette = palette[4:8] == b"PLTE" and 1 <= colours <= 256 and not spare_bytes
    return len(others) == 1 and is_sound_palette and header.colour_type not in (0, 4)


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
