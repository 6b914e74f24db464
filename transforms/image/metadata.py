"""Cutting out of a JPEG or a PNG whatever may hold places, names or hidden pictures. No pixel is touched.

Only what is known to describe the pixels stays, such as the colour profile. So a maker's own block goes too.
"""

import numpy as np

from . import jpeg, png

METADATA_CUT = "metadata cut"  # The change, as the summary counts it.

_SCAN, _END = 0xDA, 0xD9
_JFIF, _ICC, _ADOBE = 0xE0, 0xE2, 0xEE
_RESTART_INTERVAL = b"\xff\xdd\0\4"
_WITHOUT_LENGTH = frozenset({0x01, *range(0xD0, 0xD9)})
_DESCRIBES_A_PNG = frozenset(
    b"IHDR PLTE IDAT IEND tRNS iCCP sRGB gAMA cHRM cICP mDCV cLLI sBIT bKGD hIST sPLT pHYs oFFs sCAL pCAL tIME".split()
)


def without_metadata(file: bytes, plain_until: int = 0) -> bytes:
    """Return a sound JPEG or PNG without its metadata and what follows its end. Any other file comes back as it is.

    The bytes up to `plain_until` are known to hold none, and need no second look.
    """
    if plain_until == len(file):
        return file
    if file.startswith(jpeg.MAGIC):
        return _jpeg_without_metadata(file, max(plain_until, len(jpeg.MAGIC)))
    if file.startswith(png.MAGIC):
        kept = [chunk for kind, chunk in png.chunks(file) if kind in _DESCRIBES_A_PNG]
        return _joined([png.MAGIC, *kept], file)
    return file


def _jpeg_without_metadata(file: bytes, position: int) -> bytes:
    """Walk through all segments from `position` on, since metadata may also lie between two scans or after the last."""
    view = memoryview(file)
    pieces: list[bytes | memoryview] = []
    kept_from, end = 0, len(file)
    ends_scan = None
    while marker := jpeg.MARKER.search(file, position):
        kind, position = file[marker.end() - 1], marker.end()
        if kind == _END:
            end = position
            break
        if kind in _WITHOUT_LENGTH:
            continue
        position += max(2, int.from_bytes(file[position : position + 2]))
        if kind == _SCAN:
            if ends_scan is None:
                ends_scan = _where_scans_may_end(file, has_restarts=_RESTART_INTERVAL in file[:position])
            if position < len(ends_scan):
                position += int(ends_scan[position:].argmax())
        elif kind in jpeg.OPTIONAL_SEGMENTS:
            pieces += [view[kept_from : marker.start()], _harmless_segment(kind, view[marker.start() : position])]
            kept_from = position
    return _joined([*pieces, view[kept_from:end]], file)


def _harmless_segment(kind: int, segment: memoryview) -> bytes | memoryview:
    """Return what stays of a comment or of an application's segment. JFIF's and Adobe's name the colour space."""
    start = bytes(segment[4:18])
    if kind == _ICC and start.startswith(jpeg.ICC):
        return segment
    if kind == _JFIF and start.startswith(b"JFIF\0") and len(start) == 14:
        return b"\xff\xe0\0\x10" + start[:12] + b"\0\0"  # Its last two bytes give the size of a thumbnail.
    if kind == _ADOBE and start.startswith(b"Adobe") and len(start) >= 12:
        return b"\xff\xee\0\x0e" + start[:12]
    return b""


def _where_scans_may_end(file: bytes, has_restarts: bool) -> np.ndarray:
    """Tell for each byte whether a marker starts there. A regular expression would cost a tenth of a conversion."""
    data = np.frombuffer(file, np.uint8)
    first, second = data[:-1], data[1:]
    is_marker = first == 0xFF
    np.logical_and(is_marker, second.view(bool), out=is_marker)  # Any byte but 0 is true.
    if has_restarts:  # There may be one after every few pixels.
        is_marker &= second & 0xF8 != 0xD0
    return is_marker


def _joined(pieces: list[bytes | memoryview], file: bytes) -> bytes:
    """Join what stays of `file`. Most often that is all of it, which needs no copy."""
    if sum(map(len, pieces)) == len(file):
        return file
    return b"".join(pieces)
