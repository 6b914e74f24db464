"""JPEG: decoded strictly, only when needed, and at a reduced scale where that is enough."""

import re
import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import simplejpeg

from . import orientation, pillow
from .origin import FIRST_FRAME, REPAIRED, Origin, check_size, damaged, decoded, widen

MAGIC = b"\xff\xd8"
LONGEST_SIDE = 65500

_MARKER = re.compile(rb"\xff+([^\x00\xff])")
_STRAY_AT_END = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_SCAN, _END = 0xDA, b"\xff\xd9"
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL, _PROGRESSIVE = (0xC0, 0xC1), 0xC2
_LOSSLESS = (0xC3, 0xC7, 0xCB, 0xCF)
_COMMONEST_SAMPLINGS = (b"\x11\x11\x11", b"\x22\x11\x11")  # 4:4:4 and 4:2:0.
_EXIF, _XMP, _ICC = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0"


@dataclass
class _Header:
    frame: int = 0
    bits: int = 8
    shape: tuple[int, int, int] = (0, 0, 0)
    sampling: bytes = b""  # A byte for each component.
    scan: int = 0  # Where the compressed picture starts.
    metadata: dict[str, Any] = field(default_factory=dict)
    icc: list[bytes] = field(default_factory=list)
    several: bool = False
    # Faults that cannot harm the picture: start, end, and what belongs there.
    patches: list[tuple[int, int, bytes]] = field(default_factory=list)


def _read_header(data: bytes) -> _Header:
    header, position = _Header(), 2
    while marker := _MARKER.search(data, position):
        if marker.start() > position:
            header.patches.append((position, marker.start(), b""))
        kind, start = marker[1][0], marker.end() + 2
        if kind == 0x01 or 0xD0 <= kind <= 0xD7:  # These have no length.
            position = marker.end()
            continue
        position = max(start, marker.end() + int.from_bytes(data[marker.end() : start]))
        body = data[start:position]
        if kind in _FRAMES and len(body) >= 6 and not header.frame:
            header.frame = kind
            header.bits, height, width, components = struct.unpack_from(">BHHB", body)
            header.shape = (height, width, components)
            header.sampling = body[7::3]
        elif kind == 0xE0 and body.startswith(b"JFIF\0") and len(body) >= 7 and body[5] != 1:
            header.patches.append((start + 5, start + 7, b"\1\1"))
        elif kind == 0xE1 and body.startswith(_EXIF):
            header.metadata.setdefault("exif", body)
        elif kind == 0xE1 and body.startswith(_XMP):
            header.metadata["xmp"] = body
        elif kind == 0xE2 and body.startswith(_ICC):
            header.icc.append(body[len(_ICC) :])
        elif kind == 0xE2 and body.startswith(b"MPF\0"):
            header.several = True
        elif kind == _SCAN and header.frame:
            # Some phones leave these three bytes at zero. A sequential JPEG makes no use of them.
            if header.frame in _SEQUENTIAL and body[-3:] != b"\0\x3f\0":
                header.patches.append((position - 3, position, b"\0\x3f\0"))
            header.scan = position - sum(end - begin - len(new) for begin, end, new in header.patches)
            return header
    raise damaged("the JPEG ends before its picture starts")


@dataclass(eq=False)
class Jpeg(Origin):
    data: bytes = b""
    header: _Header = field(default_factory=_Header)
    sound: bool = False

    def load(self, shrink: int = 1, colours: str = "RGB") -> tuple[np.ndarray, int]:
        # Only halves, quarters and eighths have SIMD code. Tiny pictures would round to another scale.
        shrink = next(s for s in (8, 4, 2, 1) if s == 1 or (s <= shrink and min(self.shape[:2]) >= 8 * s))
        return self.decode("GRAY" if self.shape[2] == 1 else colours, shrink), shrink

    def check(self) -> None:
        if not self.sound:
            # This reads all of the compressed data, and skips most of the arithmetic.
            self.decode("CMYK" if self.shape[2] == 4 else "GRAY", 8)

    def decode(self, colours: str, shrink: int) -> np.ndarray:
        height, width = (-(-side // shrink) for side in self.shape[:2])
        while True:
            try:
                pixels = simplejpeg.decode_jpeg(self.data, colours, min_height=height, min_width=width, strict=True)
            except ValueError as error:
                self._repair(str(error))
            else:
                self.sound = True
                return pixels

    def _repair(self, complaint: str) -> None:
        """Mend what is wrong after the last pixel, or raise. The strict decoder then judges the result again."""
        end = self.data.find(_END, self.header.scan)
        stray = _STRAY_AT_END.search(complaint)
        if stray and 0 < int(stray[1]) < end and _is_filler(self.data[end - int(stray[1]) : end]):
            self.data = self.data[: end - int(stray[1])] + _END
        elif end < 0 and self._may_be_complete():
            self.data += _END
        else:
            raise damaged(complaint)
        self.portable = self.portable and self.data
        self.changes.add(REPAIRED)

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
    header = _read_header(data)
    check_size(*header.shape[:2], max_pixels)
    for start, end, replacement in reversed(header.patches):
        data = data[:start] + replacement + data[end:]

    origin: Origin
    if header.bits != 8:
        origin = _deep(data, header.bits)
    elif header.frame in _LOSSLESS or not (header.sampling in _COMMONEST_SAMPLINGS or _has_usual_sampling(data)):
        # Never give these to simplejpeg: it overruns its buffer when asked to scale a lossless JPEG.
        origin = pillow.open_any(data, max_pixels)
    else:
        icc = b"".join(part[2:] for part in sorted(header.icc))
        origin = strict = Jpeg(header.shape, "uint8", "jpg", icc=icc, data=data, header=header)
        if header.shape[2] == 4:  # Pillow knows CMYK best, but overlooks damage.
            strict.check()
            origin = pillow.open_any(strict.data, max_pixels)
            origin.changes |= strict.changes
        elif header.frame <= _PROGRESSIVE:  # Not every build of TensorFlow reads arithmetic coding.
            origin.portable = data

    origin.lossy = header.frame not in _LOSSLESS
    origin.orientation = orientation.read_metadata(header.metadata)
    if header.patches:
        origin.changes.add(REPAIRED)
    if header.several:
        origin.changes.add(FIRST_FRAME)
    return origin


def _has_usual_sampling(data: bytes) -> bool:
    try:
        simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError) as error:
        if isinstance(error, KeyError) or "subsampling" in str(error):
            return False
        raise damaged(error) from error
    return True


def _deep(data: bytes, bits: int) -> Origin:
    import imagecodecs

    if _END not in data[-4096:]:  # This decoder fills in whatever is missing.
        raise damaged("the JPEG is cut short")
    try:
        return decoded(widen(imagecodecs.jpeg8_decode(data), 2**bits - 1), f"{bits}-bit JPEG")
    except (RuntimeError, ValueError) as error:
        raise damaged(error) from error


def encode(pixels: np.ndarray, quality: int) -> bytes:
    """A fourth channel is padding."""
    pixels = np.ascontiguousarray(pixels)
    if pixels.shape[2] == 1:
        return simplejpeg.encode_jpeg(pixels, quality, "GRAY", "Gray", fastdct=False)
    # Above 90, halving the colour resolution would lose more than the quantiser does.
    sampling = "444" if quality > 90 else "420"
    return simplejpeg.encode_jpeg(pixels, quality, "RGBX"[: pixels.shape[2]], sampling, fastdct=False)
