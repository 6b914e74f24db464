"""The compressions that a tar may have, each as a stream of what it holds."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable
from typing import IO, Any

_BLOCK = 1 << 16
_MOST_XZ_MEMORY = 1 << 29  # xz -9 needs an eighth of this.


class _XzStreams(io.RawIOBase):
    """Zeros may follow each stream of an xz file. Python's own reader takes those for damage, or for the end."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._stream = lzma.LZMADecompressor(memlimit=_MOST_XZ_MEMORY)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            if self._stream.eof:
                if not (packed := self._start_of_next_stream()):
                    return 0
                self._stream = lzma.LZMADecompressor(memlimit=_MOST_XZ_MEMORY)
            elif not self._stream.needs_input:
                packed = b""
            elif not (packed := self._file.read(_BLOCK)):
                raise EOFError("it ends inside a compressed stream")
            data = self._stream.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _start_of_next_stream(self) -> bytes:
        packed = self._stream.unused_data.lstrip(b"\0")
        while not packed and (block := self._file.read(_BLOCK)):
            packed = block.lstrip(b"\0")
        return packed


def _open_xz(file: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_XzStreams(file))


def _open_zstd(file: IO[bytes]) -> IO[bytes]:
    import pyarrow

    return pyarrow.CompressedInputStream(pyarrow.PythonFile(file, "r"), "zstd")


_BY_START: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh": bz2.open,
    rb"\xfd7zXZ\x00|\x5d\x00\x00": _open_xz,  # The second is its forerunner, .lzma.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _open_zstd,  # pzstd starts with the second, a frame to be skipped.
}


def unpacking(file: IO[bytes], head: bytes) -> IO[bytes] | None:
    """Return a stream of what a file holds, or None if its `head` is that of no compression."""
    for start, open_stream in _BY_START.items():
        if re.match(start, head):
            return open_stream(file)
    return None
