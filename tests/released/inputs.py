"""These inputs have bytes that depend on no codec and no random generator."""

import os
import struct
import zlib
from pathlib import Path

import numpy as np

MODIFIED_NS = 1_700_000_000 * 10**9


def pixels(number, height=4, width=6):
    """Return an RGB picture that differs for each number below 251."""
    row, column, channel = np.indices((height, width, 3))
    return ((number * 37 + row * 29 + column * 11 + channel * 83) % 251).astype(np.uint8)


def png(array):
    """Return a grey or RGB PNG whose pixels lie in one uncompressed deflate block."""
    height, width = array.shape[:2]
    colour_type = {2: 0, 3: 2}[array.ndim]
    lines = b"".join(b"\0" + line.astype(f">u{array.itemsize}").tobytes() for line in array)
    block = struct.pack("<BHH", 1, len(lines), len(lines) ^ 0xFFFF) + lines

    chunks = [png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8 * array.itemsize, colour_type, 0, 0, 0))]
    chunks.append(png_chunk(b"IDAT", b"\x78\x01" + block + struct.pack(">I", zlib.adler32(lines))))
    chunks.append(png_chunk(b"IEND", b""))
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def write(path, content):
    """Write a file with a fixed time and mode, since a rerun looks at both."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        content = content.encode()
    path.write_bytes(content)
    path.chmod(0o644)
    os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))
    return path
