"""PNG, through libpng as in TensorFlow. Pillow would cut 16-bit colour to 8 bits."""

import functools
import logging
import struct
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import orientation
from .origin import FIRST_FRAME, REPAIRED, Origin, check_size, damaged, decoder_fault, inflate

MAGIC = b"\x89PNG\r\n\x1a\n"

_HEADER_END = 33
_END = b"\0\0\0\0IEND\xaeB`\x82"
_CHUNK_START, _CHECKSUM = struct.Struct(">I4s"), struct.Struct(">I")
_BODY = slice(8, -4)  # Of a chunk: after its length and type, and before its checksum.
_METADATA = frozenset({b"eXIf", b"iCCP", b"tEXt", b"zTXt", b"iTXt"})
_DESCRIBES_PIXELS = frozenset(
    b"IHDR PLTE IDAT IEND tRNS iCCP sRGB gAMA cHRM cICP mDCV cLLI sBIT bKGD hIST sPLT pHYs oFFs sCAL pCAL tIME".split()
)
_MOST_PIXELS_PER_BYTE = 1032 * 8  # Deflate's highest ratio, at one bit a pixel.
_FILTERS = bytes(range(5))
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
    """What follows from the IHDR chunk."""

    shape: tuple[int, int, int]  # The height, the width, and the samples in a pixel.
    may_have_palette: bool
    is_ordinary: bool  # Whether it has 8 bits a sample and no palette or interlacing, so that its rows show all faults.
    size: int  # Of its rows, to which the stream must inflate.
    filters: tuple[slice, ...]  # For each pass, those of these bytes that name a row's filter.


@functools.lru_cache(256)  # Small pictures mostly have one header.
def _read_header(chunk: bytes) -> _Header:
    if not chunk.startswith(b"\0\0\0\x0dIHDR") or len(chunk) < 25:
        raise damaged("the PNG has no header")
    body = _checked(b"IHDR", memoryview(chunk))[_BODY]
    width, height, bits, colour_type, compression, filtering, interlacing = struct.unpack(">IIBBBBB", body)
    samples = _SAMPLES.get(colour_type, 0)
    size, filters = 0, []
    for top, left, down, across in _ADAM7 if interlacing else _ONE_PASS:
        rows, columns = len(range(top, height, down)), len(range(left, width, across))
        if rows and columns:
            length = 1 + (columns * samples * bits + 7) // 8
            filters.append(slice(size, size + rows * length, length))
            size += rows * length
    has_samples = bits == 8 and samples > 0 and colour_type != _PALETTE
    is_ordinary = has_samples and compression == filtering == interlacing == 0 and max(height, width) <= _LONGEST_SIDE
    return _Header((height, width, samples), colour_type not in (0, 4), is_ordinary, size, tuple(filters))


def _chunks(data: bytes) -> list[tuple[bytes, memoryview]]:
    """List the type and the framed bytes of each chunk after the header. Stop at the end, or at any cut."""
    found = []
    view, start, size = memoryview(data), _HEADER_END, len(data)
    while start + 12 <= size:
        length, kind = _CHUNK_START.unpack_from(data, start)
        end = start + 12 + length
        if end > size or not kind.isalpha():
            break
        found.append((kind, view[start:end]))
        if kind == b"IEND":
            break
        start = end
    return found


def without_metadata(file: bytes) -> bytes:
    """Return a sound PNG with only the chunks that describe its pixels."""
    return b"".join([file[:_HEADER_END], *(chunk for kind, chunk in _chunks(file) if kind in _DESCRIBES_PIXELS)])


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
    """Whether it inflates to exactly the rows that the header asks for, each with a known filter, and then ends.

    TensorFlow inflates with zlib. libdeflate is quicker, but takes streams that zlib refuses.
    """
    inflater = zlib.decompressobj()
    try:
        inflated = inflater.decompress(deflated, header.size + 1)
    except zlib.error:
        return False
    if not inflater.eof or inflater.unused_data or len(inflated) != header.size:
        return False
    return not b"".join(map(inflated.__getitem__, header.filters)).strip(_FILTERS)


def _may_outgrow_its_window(deflated: bytes, header: _Header) -> bool:
    """TensorFlow inflates row by row, and so cannot look further back than the window that the stream names."""
    window = 256 << (deflated[0] >> 4 if deflated else 0)
    return window < _LARGEST_WINDOW and window < header.size


def _framed(kind: bytes, body: bytes) -> memoryview:
    return memoryview(b"".join([len(body).to_bytes(4), kind, body, zlib.crc32(kind + body).to_bytes(4)]))


def open_png(data: bytes, max_pixels: int) -> Origin:
    """Check a PNG's chunks. An ordinary one is not decoded yet."""
    header = _read_header(data[len(MAGIC) : _HEADER_END])
    height, width, _ = header.shape

    ahead_of_pixels: list[memoryview] = []  # The chunks that affect the pixels, after the header.
    of_pixels: list[memoryview] = []
    metadata: dict[str, Any] = {}
    flawless, is_animated, previous = True, False, b""
    plain_size = _HEADER_END  # What the file would have without its metadata.
    for kind, chunk in _chunks(data):
        if kind == b"IEND":
            flawless &= chunk == _END
        elif kind == b"IDAT":
            flawless &= previous == b"IDAT" or not of_pixels  # They must lie in one run.
            of_pixels.append(_checked(kind, chunk))
        elif not of_pixels and _affects_pixels(kind):
            ahead_of_pixels.append(_checked(kind, chunk))
        else:
            is_sound = _is_sound(chunk)
            flawless &= is_sound and _is_harmless(kind, chunk)
            is_animated |= kind == b"acTL"
            if is_sound and kind in _METADATA:
                metadata |= _metadata(kind, bytes(chunk[_BODY]))
        if kind in _DESCRIBES_PIXELS:
            plain_size += len(chunk)
        previous = kind
    if not of_pixels:
        raise damaged("the PNG is cut short")
    check_size(height, width, max_pixels)
    if height * width > _MOST_PIXELS_PER_BYTE * len(data):
        raise damaged(f"the PNG is far too short for its size of {height}x{width}")
    is_cut = previous != b"IEND"
    flawless &= not is_cut

    deflated = b"".join([chunk[_BODY] for chunk in of_pixels])
    if _may_outgrow_its_window(deflated, header):
        deflated = _WITH_LARGEST_WINDOW + deflated[2:]
        of_pixels, flawless = [_framed(b"IDAT", deflated)], False

    bare = b"".join([data[:_HEADER_END], *ahead_of_pixels, *of_pixels, _END])
    origin = _Png(header.shape, "uint8", "png", header=header, data=bare, deflated=deflated)
    if ahead_of_pixels or not (header.is_ordinary and flawless):
        origin.pixels = _decode(bare, is_cut)
        origin.shape, origin.dtype = origin.pixels.shape, origin.pixels.dtype.name
    if metadata:
        origin.deflated_icc = metadata.pop("icc", b"")
        origin.orientation = orientation.read_metadata(metadata)
    if is_animated:
        origin.changes.add(FIRST_FRAME)
    if not flawless:
        origin.changes.add(REPAIRED)
    if not ahead_of_pixels or _has_only_a_palette(ahead_of_pixels, header):
        origin.portable = bare if origin.changes else data
        if origin.changes or plain_size == len(data):
            origin.plain_until = len(origin.portable)
    return origin


def _is_sound(chunk: memoryview) -> bool:
    return zlib.crc32(chunk[4:-4]) == _CHECKSUM.unpack(chunk[-4:])[0]


def _checked(kind: bytes, chunk: memoryview) -> memoryview:
    if not _is_sound(chunk):
        raise damaged(f"the PNG's {kind.decode()} chunk fails its checksum")
    return chunk


def _affects_pixels(kind: bytes) -> bool:
    return kind[:1].isupper() or kind == b"tRNS"


def _is_harmless(kind: bytes, chunk: memoryview) -> bool:
    """Whether every libpng passes over a chunk that the pixels do not need."""
    has_known_form = kind[2:3].isupper()
    return has_known_form and not _affects_pixels(kind) and len(chunk) <= _LONGEST_OPTIONAL_CHUNK


def _has_only_a_palette(ahead_of_pixels: list[memoryview], header: _Header) -> bool:
    """Whether one sound palette follows the header, and nothing else. TensorFlow takes a tRNS chunk its own way."""
    palette, *others = ahead_of_pixels
    colours, spare_bytes = divmod(len(palette[_BODY]), 3)
    is_sound_palette = palette[4:8] == b"PLTE" and 1 <= colours <= 256 and not spare_bytes
    return is_sound_palette and header.may_have_palette and not others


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
