"""TFRecord files without TensorFlow: their compression, their framing, and each way that these can be broken."""

import gzip
import io
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import google_crc32c

from .. import storage
from ..errors import DatasetError

_HEADER = struct.Struct("<QI")
_LONGEST_RECORD = 2**31
_BLOCK = 1 << 20
_LIKELY_HEADER = re.compile(rb"(?=....\0\0\0\0....)", re.DOTALL)


class Damage(NamedTuple):
    cause: str


def _checksum(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def _is_header(data: bytes) -> bool:
    return len(data) >= _HEADER.size and _HEADER.unpack_from(data)[1] == _checksum(data[:8])


def sniff(head: bytes) -> tuple[str, bool]:
    """From a file's first bytes: its compression, and whether it starts with a record."""
    if _is_header(head):
        return "none", True
    for compression, window in (("gzip", 31), ("zlib", 15)):
        try:
            start = zlib.decompressobj(window).decompress(head, _HEADER.size)
        except zlib.error:
            continue
        if len(head) > 2:
            return compression, _is_header(start)
    return "none", False


class _Tapped(io.RawIOBase):
    def __init__(self, file: IO[bytes], tap: Callable[[bytes], Any]) -> None:
        self._file, self._tap = file, tap

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        self._tap(data)
        buffer[: len(data)] = data
        return len(data)


class _Zlib(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._stream = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._stream.eof:
            source = self._stream.unconsumed_tail or self._file.read(_BLOCK)
            if data := self._stream.decompress(source, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not source:
                raise EOFError("it is cut short")
        if self._stream.unused_data or self._file.read(1):
            raise zlib.error("more follows its end, which TensorFlow would silently skip")
        return 0


class _Stream:
    """Reads that can be taken back, and that never ask for more memory than there are bytes."""

    def __init__(self, file: Any) -> None:
        self._file, self._held = file, b""

    def read(self, size: int) -> bytes:
        if not self._held and size <= 16 * _BLOCK:
            return self._file.read(size)
        data, self._held = bytearray(self._held[:size]), self._held[size:]
        while len(data) < size and (block := self._file.read(min(size - len(data), _BLOCK))):
            data += block
        return bytes(data)

    def skip_to_record(self, seen: bytes) -> None:
        while block := self.read(_BLOCK):
            seen += block
            for match in _LIKELY_HEADER.finditer(seen):
                if _is_header(seen[match.start() : match.start() + _HEADER.size]):
                    self._held = seen[match.start() :] + self._held
                    return
            seen = seen[-_HEADER.size :]


def frames(path: str, compression: str, tap: Callable[[bytes], Any] | None = None) -> Iterator[bytes | Damage]:
    """Each record, or what is wrong in its place. Reading goes on after damage. `tap` sees the file's own bytes."""
    with storage.reader(path).open(path) as source:
        file: Any = io.BufferedReader(_Tapped(source, tap), _BLOCK) if tap else source
        opener: Any = {"gzip": gzip.open, "zlib": lambda file: io.BufferedReader(_Zlib(file))}.get(compression)
        try:
            yield from _frames(_Stream(opener(file) if opener else file))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            yield Damage(f"its {compression} stream is damaged: {error}")


def _frames(stream: _Stream) -> Iterator[bytes | Damage]:
    while header := stream.read(_HEADER.size):
        if len(header) < _HEADER.size:
            yield Damage("the file ends inside the record")
        elif not _is_header(header):
            yield Damage("its length fails the CRC check")
            stream.skip_to_record(header[1:])
        elif (length := _HEADER.unpack(header)[0]) >= _LONGEST_RECORD:
            yield Damage(f"its length of {length:,} bytes is absurd")
            stream.skip_to_record(b"")
        else:
            data, footer = stream.read(length), stream.read(4)
            if len(footer) < 4:
                yield Damage("the file ends inside the record")
            else:
                yield data if int.from_bytes(footer, "little") == _checksum(data) else Damage("it fails the CRC check")


def records(path: str, compression: str) -> Iterator[bytes]:
    """Raises DatasetError at the first damage."""
    try:
        for number, frame in enumerate(frames(path, compression)):
            if isinstance(frame, Damage):
                raise DatasetError(f"{path}, record {number}: {frame.cause}. Run imgshard verify to see every fault.")
            yield frame
    except OSError as error:
        raise DatasetError(f"Cannot read {path}: {error.strerror or error}. Run imgshard verify for more.") from error
