"""JPEG: decoded strictly, only when needed, and at a reduced scale where that is enough."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import simplejpeg

from . import orientation, pillow
from .origin import FIRST_FRAME, REPAIRED, Origin, check_size, damaged, decoder_fault, from_stated_depth

MAGIC = b"\xff\xd8"
LONGEST_SIDE = 65500

_MARKER = re.compile(rb"\xff([^\x00\xff])")
_STRAY_AT_END = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_END = b"\xff\xd9"
_LAST, _SCAN, _APP0, _APP1, _APP2, _APP14 = 0xD9, 0xDA, 0xE0, 0xE1, 0xE2, 0xEE
_OPTIONAL_SEGMENTS = frozenset({*range(0xE0, 0xF0), 0xFE})  # Those of applications, and comments.
_PLAIN_JFIF = b"\xff\xe0\0\x10JFIF\0"  # How it starts if it has no thumbnail.
_WITHOUT_LENGTH = frozenset({0x01, *range(0xD0, 0xDA)})
_RESTART_INTERVAL = b"\xff\xdd\0\4"
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL, _PROGRESSIVE = (0xC0, 0xC1), 0xC2
_LOSSLESS = (0xC3, 0xC7, 0xCB, 0xCF)
_FIRST_ARITHMETIC = 0xC9
_WHOLE_SPECTRUM = b"\0\x3f\0"  # How the header of a sequential JPEG's scan ends.
_MOST_PIXELS_PER_BYTE = 2048  # Huffman coding spends a bit on each block of 64. This leaves room for odd samplings.
_COMMONEST_SAMPLINGS = (b"\x11\x11\x11", b"\x22\x11\x11")  # 4:4:4 and 4:2:0.
_BASELINE_COLOUR = b"\xff\xc0\0\x11\x08"  # How the usual frame's header starts. Its height and width follow.
_ROWS_OF_CONTEXT = 4  # A row's colours are blended with those of the rows below it.
_EXIF, _XMP, _ICC = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0"


class _Patch(NamedTuple):
    """A fault that cannot harm the picture, and what belongs in its place."""

    start: int
    end: int
    replacement: bytes


@dataclass
class _Header:
    frame: int = 0  # The marker that starts the frame, which names the coding.
    bits: int = 8
    shape: tuple[int, int, int] = (0, 0, 0)
    sampling: bytes = b""  # A byte for each component.
    scan_start: int = 0  # Where the compressed picture starts, once the patches are applied.
    plain_until: int = 0  # Where the first segment starts that may be metadata, or else the first scan.
    metadata: dict[str, Any] = field(default_factory=dict)
    icc_pieces: list[bytes] = field(default_factory=list)
    has_more_pictures: bool = False
    patches: list[_Patch] = field(default_factory=list)

    @property
    def pixel_count(self) -> int:
        return self.shape[0] * self.shape[1]

    def note_segment(self, kind: int, body: bytes, start: int) -> None:
        """Take what matters from a segment whose `body` lies at `start` in the file."""
        if kind in _FRAMES and len(body) >= 6 and not self.frame:
            self.frame = kind
            self.bits, height, width, components = struct.unpack_from(">BHHB", body)
            self.shape = (height, width, components)
            self.sampling = body[7::3]
        elif kind == _APP0 and body.startswith(b"JFIF\0") and len(body) >= 7 and body[5] != 1:
            self.patches.append(_Patch(start + 5, start + 7, b"\1\1"))  # An unknown version becomes 1.1.
        elif kind == _APP1 and body.startswith(_EXIF):
            self.metadata.setdefault("exif", body)
        elif kind == _APP1 and body.startswith(_XMP):
            self.metadata["xmp"] = body
        elif kind == _APP2 and body.startswith(_ICC):
            self.icc_pieces.append(body[len(_ICC) :])
        elif kind == _APP2 and body.startswith(b"MPF\0"):
            self.has_more_pictures = True

    def note_scan(self, body: bytes, end: int) -> None:
        """Finish with the header of the first scan, which ends at `end` in the file."""
        # Some phones leave these three bytes at zero. A sequential JPEG makes no use of them.
        if self.frame in _SEQUENTIAL and body[-3:] != _WHOLE_SPECTRUM:
            self.patches.append(_Patch(end - 3, end, _WHOLE_SPECTRUM))
        removed = sum(patch.end - patch.start - len(patch.replacement) for patch in self.patches)
        self.scan_start = end - removed


def _segments(data: bytes, position: int) -> Iterator[tuple[int, int, int]]:
    """Yield the kind, the start and the end of each segment from `position` on, up to the marker that ends the file."""
    ends_scan = None
    while marker := _MARKER.search(data, position):
        start, position = marker.span()
        kind = data[start + 1]
        if kind not in _WITHOUT_LENGTH:
            position += max(2, int.from_bytes(data[position : position + 2]))
        yield kind, start, position
        if kind == _LAST:
            return
        if kind == _SCAN and position < len(data) - 1:
            if ends_scan is None:
                ends_scan = _where_scans_may_end(data, has_restarts=_RESTART_INTERVAL in data[:position])
            position += int(ends_scan[position:].argmax())


def _where_scans_may_end(file: bytes, has_restarts: bool) -> np.ndarray:
    """Tell for each byte whether a marker starts there. A regular expression would cost a tenth of a conversion."""
    data = np.frombuffer(file, np.uint8)
    first, second = data[:-1], data[1:]
    is_marker = first == 0xFF
    np.logical_and(is_marker, second.view(bool), out=is_marker)  # Any byte but 0 is true.
    if has_restarts:  # There may be one after every few pixels.
        is_marker &= second & 0xF8 != 0xD0
    return is_marker


def _read_header(data: bytes) -> _Header:
    header, position = _Header(), len(MAGIC)
    for kind, start, end in _segments(data, position):
        stray = data[position:start].rstrip(b"\xff")  # Any number of these may pad a marker.
        if stray:
            header.patches.append(_Patch(position, position + len(stray), b""))
        position = end
        may_be_metadata = kind in _OPTIONAL_SEGMENTS and not data.startswith(_PLAIN_JFIF, start)
        if (may_be_metadata or kind == _SCAN) and not header.plain_until:
            header.plain_until = start
        if kind == _SCAN and header.frame:
            header.note_scan(data[start + 4 : end], end)
            return header
        if kind in _FRAMES or kind in _OPTIONAL_SEGMENTS:
            header.note_segment(kind, data[start + 4 : end], start + 4)
    raise damaged("the JPEG ends before its picture starts")


def without_metadata(file: bytes, plain_until: int) -> bytes:
    """Return a sound JPEG with only the segments that describe its pixels. Others may also lie after any scan."""
    patches = []
    for kind, start, end in _segments(file, max(plain_until, len(MAGIC))):
        if kind == _LAST and end < len(file):
            patches.append(_Patch(end, len(file), b""))
        elif kind in _OPTIONAL_SEGMENTS and (harmless := _harmless(kind, file[start:end])) != file[start:end]:
            patches.append(_Patch(start, end, harmless))
    return _patched(file, patches)


def _harmless(kind: int, segment: bytes) -> bytes:
    """Return what stays of a comment or of an application's segment. JFIF's and Adobe's name the colour space."""
    start = segment[4:18]
    if kind == _APP2 and start.startswith(_ICC):
        return segment
    if kind == _APP0 and start.startswith(b"JFIF\0") and len(start) == 14:
        return b"\xff\xe0\0\x10" + start[:12] + b"\0\0"  # Its last two bytes give the size of a thumbnail.
    if kind == _APP14 and start.startswith(b"Adobe") and len(start) >= 12:
        return b"\xff\xee\0\x0e" + start[:12]
    return b""


def _patched(data: bytes, patches: list[_Patch]) -> bytes:
    if not patches:
        return data
    view, position = memoryview(data), 0
    pieces: list[bytes | memoryview] = []
    for patch in patches:
        pieces += [view[position : patch.start], patch.replacement]
        position = patch.end
    return b"".join([*pieces, view[position:]])


@dataclass(eq=False)
class Jpeg(Origin):
    """A JPEG that the strict decoder reads. It is decoded anew whenever its pixels are asked for."""

    data: bytes = b""
    header: _Header = field(default_factory=_Header)
    is_checked: bool = False

    def load(self, shrink: int = 1, colours: str = "RGB") -> tuple[np.ndarray, int]:
        if self.shape[2] == 1:
            colours = "GRAY"
        # Only halves, quarters and eighths have SIMD code. Tiny pictures would round to another scale.
        for factor in (8, 4, 2):
            if factor <= shrink and min(self.shape[:2]) >= 8 * factor:
                return self._decode(colours, factor), factor
        return self._decode(colours, 1), 1

    def check(self) -> None:
        if not self.is_checked:
            # This reads all of the compressed data, and skips most of the arithmetic.
            self._decode("CMYK" if self.shape[2] == 4 else "GRAY", 8)

    def _decode(self, colours: str, shrink: int) -> np.ndarray:
        height, width = (math.ceil(side / shrink) for side in self.shape[:2])
        while True:
            try:
                pixels = simplejpeg.decode_jpeg(self.data, colours, min_height=height, min_width=width, strict=True)
            except Exception as error:
                fault = decoder_fault(error, self.header.pixel_count)
                if not self._repair(str(error)):
                    raise fault from error
            else:
                self.is_checked = True
                return pixels

    def _repair(self, complaint: str) -> bool:
        """Mend what is wrong after the last pixel, and say whether it could. The decoder then judges the result."""
        end = self.data.find(_END, self.header.scan_start)
        stray = _STRAY_AT_END.search(complaint)
        stray_count = int(stray[1]) if stray else 0
        if 0 < stray_count < end and _is_filler(self.data[end - stray_count : end]):
            self.data = self.data[: end - stray_count] + _END
        elif end < 0 and self._may_be_complete():
            self.data += _END
        else:
            return False
        if self.portable:
            self.portable = self.data
        self.changes.add(REPAIRED)
        return True

    def _may_be_complete(self) -> bool:
        """Whether the strict decoder would notice a cut once an end marker is added."""
        if self.header.frame != _PROGRESSIVE:
            return self.header.frame in _SEQUENTIAL
        # A cut between two scans looks like an end. The usual last scan refines the first component to its last bit.
        last = self.data[self.data.rfind(b"\xff\xda") :]
        return last[4:6] == b"\x01\x01" and last[8:10] == b"\x3f\x10"


def _is_filler(stray: bytes) -> bool:
    """Damage makes the decoder finish early and leave compressed data over, which looks random. Filler does not."""
    return len(set(stray)) <= 4 or stray.isascii()


def open_jpeg(data: bytes, max_pixels: int) -> Origin:
    """Read a JPEG's header. An ordinary one is not decoded yet."""
    header = _read_header(data)
    height, width, components = header.shape
    check_size(height, width, max_pixels)
    if not 1 <= components <= 4 or components != len(header.sampling):
        raise damaged(f"the JPEG's header gives it {components} components, and describes {len(header.sampling)}")
    if header.frame < _FIRST_ARITHMETIC and header.pixel_count > _MOST_PIXELS_PER_BYTE * len(data):
        raise damaged(f"the JPEG is far too short for its size of {height}x{width}")
    data = _patched(data, header.patches)

    if header.bits != 8:
        origin = _open_deep(data, header)
    elif header.frame in _LOSSLESS or not _has_usual_sampling(data, header):
        # Never give these to simplejpeg: it overruns its buffer when asked to scale a lossless JPEG.
        origin = pillow.open_image(data, max_pixels)
    else:
        origin = _open_strictly(data, header, max_pixels)

    origin.lossy = header.frame not in _LOSSLESS
    origin.orientation = orientation.read_metadata(header.metadata)
    if header.patches:
        origin.changes.add(REPAIRED)
    if header.has_more_pictures:
        origin.changes.add(FIRST_FRAME)
    return origin


def top_rows(data: bytes, size: tuple[int, int], rows: int, colours: str) -> np.ndarray:
    """Decode a colour JPEG of the height and width `size` only as far down as its first `rows` rows need.

    The decoder is told that the picture ends there, so it finds data left over, and cannot be strict. That would pass
    a file which is cut short, so one without its end marker is decoded whole. Raises ValueError if it does not decode.
    """
    height = rows + _ROWS_OF_CONTEXT
    start = data.find(_BASELINE_COLOUR + struct.pack(">HH", *size)) + len(_BASELINE_COLOUR)
    if height >= size[0] or start < len(_BASELINE_COLOUR) or not data.endswith(_END):
        return simplejpeg.decode_jpeg(data, colours)
    pixels = simplejpeg.decode_jpeg(data[:start] + height.to_bytes(2) + data[start + 2 :], colours, strict=False)
    return pixels if len(pixels) == height else simplejpeg.decode_jpeg(data, colours)  # The header was another.


def open_to_shrink(data: bytes) -> Jpeg | None:
    """Open a colour JPEG without its metadata. Return None unless it can be decoded at a reduced scale."""
    header = _read_header(data)
    if header.frame in _LOSSLESS or header.bits != 8 or header.shape[2] != 3 or header.patches:
        return None
    return Jpeg(header.shape, "uint8", "jpg", data=data, header=header)


def _open_strictly(data: bytes, header: _Header, max_pixels: int) -> Origin:
    icc = b"".join(piece[2:] for piece in sorted(header.icc_pieces))  # Each starts with its number and their count.
    strict = Jpeg(header.shape, "uint8", "jpg", icc=icc, data=data, header=header)
    if header.shape[2] == 4:  # Pillow knows CMYK best, but overlooks damage.
        strict.check()
        origin = pillow.open_image(strict.data, max_pixels)
        origin.changes |= strict.changes
        return origin
    if header.frame <= _PROGRESSIVE:  # Not every build of TensorFlow reads arithmetic coding.
        strict.portable = data
        strict.plain_until = 0 if header.patches else header.plain_until  # Patches move the segments.
    return strict


def _has_usual_sampling(data: bytes, header: _Header) -> bool:
    if header.sampling in _COMMONEST_SAMPLINGS:
        return True
    try:
        simplejpeg.decode_jpeg_header(data)
    except Exception as error:
        if isinstance(error, KeyError) or "subsampling" in str(error):
            return False
        raise decoder_fault(error) from error
    return True


def _open_deep(data: bytes, header: _Header) -> Origin:
    import imagecodecs

    if _END not in data[-4096:]:  # This decoder fills in whatever is missing.
        raise damaged("the JPEG is cut short")
    try:
        samples = imagecodecs.jpeg8_decode(data)
    except Exception as error:
        raise decoder_fault(error, header.pixel_count) from error
    return from_stated_depth(samples, 2**header.bits - 1, f"{header.bits}-bit JPEG")


def encode(pixels: np.ndarray, quality: int) -> bytes:
    """Return the JPEG file of grey or RGB pixels. A fourth channel is taken for padding."""
    _, width, channels = pixels.shape
    if pixels.strides[1:] != (channels, 1) or pixels.strides[0] < width * channels:  # A window needs no copy.
        pixels = np.ascontiguousarray(pixels)
    if channels == 1:
        return simplejpeg.encode_jpeg(pixels, quality, "GRAY", "Gray", fastdct=False)
    # Above 90, halving the colour resolution would lose more than the quantiser does.
    sampling = "444" if quality > 90 else "420"
    return simplejpeg.encode_jpeg(pixels, quality, "RGBX"[:channels], sampling, fastdct=False)
