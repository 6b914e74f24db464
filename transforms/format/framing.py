"""TFRecord files without TensorFlow: their compression, their framing, and each way that these can be broken."""

import array
import contextlib
import functools
import gzip
import io
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import google_crc32c
import numpy as np

from .. import storage
from ..errors import DatasetError
from . import file_kinds
from .memory import available_memory, needing_memory

_HEADER = struct.Struct("<QI")  # A record's length, and the checksum of that length.
_FOOTER_BYTES = 4
_LONGEST_RECORD = 2**31
_BLOCK = 1 << 20
_FIRST_SEARCH_BLOCK = 1 << 12
_LARGEST_SINGLE_READ = 16 * _BLOCK
_COPIES_OF_A_RECORD = 3  # Its bytes, its parsed message, and the values that are taken from that.
# What is read to find the next header. In a bucket a request costs as much as many bytes do.
_HOP_BYTES, _HOP_BYTES_IN_BUCKET = 1 << 13, 1 << 22
_CUT_SHORT = "the file ends inside the record"
_BAD_CRC = "it fails the CRC check"

NAME_ANOTHER_FILE = "Check that it is the file you meant. imgshard convert makes TFRecords from images."


class Damage(NamedTuple):
    """What is wrong in the place of a record."""

    cause: str
    is_other_kind: bool = False  # The whole file is something else, and so has no records to be damaged.

    def explain(self, path: str, number: int) -> str:
        """Return the message of an error about the record `number` of `path`."""
        if self.is_other_kind:
            return f"{path} {self.cause}. {NAME_ANOTHER_FILE}"
        return f"{path}, record {number}: {self.cause}. Run imgshard verify to see every fault."


def _masked(crc: Any) -> Any:
    """Return a CRC, or an array of them, as TFRecord files store it."""
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def _checksum(data: bytes) -> int:
    return _masked(google_crc32c.value(data))


def _is_header(data: bytes) -> bool:
    return len(data) >= _HEADER.size and _HEADER.unpack_from(data)[1] == _checksum(data[:8])


@functools.cache
def _length_crcs() -> np.ndarray:
    """Return the CRC of each length that has a single byte set, by that byte's place and value."""
    lengths = [[value << 8 * place for value in range(256)] for place in range(4)]
    return np.array([[google_crc32c.value(length.to_bytes(8, "little")) for length in row] for row in lengths], "u4")


def _find_header(data: bytes) -> int | None:
    """Return where the first sound header in `data` starts. All places are tried at once, whatever the bytes are."""
    if len(data) < _HEADER.size or data == bytes(len(data)):
        return None
    words = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))
    starts = np.flatnonzero((words[4:-4] == 0) & (words[8:] != 0))
    lengths = words[starts]
    # A CRC is linear but for a constant, the CRC of zeros. Five terms leave that constant in once.
    tables = _length_crcs()
    crcs = np.full_like(lengths, tables[0, 0])
    for place, table in enumerate(tables):
        crcs ^= table[(lengths >> 8 * place) & 0xFF]
    found = starts[_masked(crcs) == words[starts + 8]]
    return int(found[0]) if found.size else None


def sniff(head: bytes) -> tuple[str, bool]:
    """Return the compression of a file that starts with `head`, and whether it starts with a record."""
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
    """A file that shows `tap` every byte that is read from it."""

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
    """The content of a file that is one zlib stream."""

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
        self._file = file
        self._held = memoryview(b"")

    def read(self, size: int) -> bytes:
        if not self._held and size <= _LARGEST_SINGLE_READ:
            return self._file.read(size)
        room = available_memory() // _COPIES_OF_A_RECORD if size > _LARGEST_SINGLE_READ else size
        data = io.BytesIO()
        data.write(self._held[:size])
        self._held = self._held[size:]
        while data.tell() < size and (block := self._file.read(min(size - data.tell(), _BLOCK))):
            data.write(block)
            if data.tell() > room:
                raise MemoryError
        return data.getvalue()

    def take_back(self, data: bytes) -> None:
        """Make `data` the next bytes to be read."""
        self._held = memoryview(data + self._held)

    def skip_to_record(self, seen: bytes) -> bool:
        """Move to the next sound header, which may start in the bytes `seen` last. Return whether there is one."""
        size = _FIRST_SEARCH_BLOCK
        while block := self.read(size):
            seen += block
            start = _find_header(seen)
            if start is not None:
                self.take_back(seen[start:])
                return True
            seen = seen[-_HEADER.size :]
            size = min(2 * size, _BLOCK)
        return False


def frames(path: str, compression: str, tap: Callable[[bytes], Any] | None = None) -> Iterator[bytes | Damage]:
    """Yield each record, or what is wrong in its place. Reading goes on after damage.

    `tap` is called with the file's own bytes, as they are read.
    """
    with storage.store(path).open(path) as source, needing_memory(path):
        file: Any = source
        if tap:
            file = io.BufferedReader(_Tapped(file, tap), _BLOCK)
        if compression == "gzip":
            file = gzip.GzipFile(fileobj=file, mode="rb")
        elif compression == "zlib":
            file = io.BufferedReader(_Zlib(file))
        try:
            yield from _frames(_Stream(file), path)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            yield Damage(f"its {compression} stream is damaged: {error}")


def _frames(stream: _Stream, path: str) -> Iterator[bytes | Damage]:
    header = stream.read(_HEADER.size)
    if header and not _is_header(header):
        damage = _bad_start(stream, header)
        yield damage
        if damage.is_other_kind:
            return
        header = stream.read(_HEADER.size)
    while header:
        yield _frame(stream, header, path)
        header = stream.read(_HEADER.size)


def _frame(stream: _Stream, header: bytes, path: str) -> bytes | Damage:
    """Read the rest of the record that starts with `header`, and leave `stream` at the next one."""
    if len(header) < _HEADER.size:
        return Damage(_CUT_SHORT)
    length, checksum = _HEADER.unpack(header)
    if checksum != _checksum(header[:8]):
        stream.skip_to_record(header[1:])
        return _bad_header(header)
    if length >= _LONGEST_RECORD:
        stream.skip_to_record(b"")
        return Damage(f"its length of {length:,} bytes is absurd")
    try:
        data = stream.read(length)
    except MemoryError:
        with needing_memory(f"a record of {length:,} bytes in {path}"):
            raise
    footer = stream.read(_FOOTER_BYTES)
    if len(footer) < _FOOTER_BYTES:
        return Damage(_CUT_SHORT)
    if int.from_bytes(footer, "little") != _checksum(data):
        return Damage(_BAD_CRC)
    return data


def _bad_header(header: bytes) -> Damage:
    if len(header) < _HEADER.size:
        return Damage(_CUT_SHORT)
    if not any(header):
        return Damage("its length fails the CRC check: there are zeros in its place, as after a power failure")
    return Damage("its length fails the CRC check")


def _bad_start(stream: _Stream, header: bytes) -> Damage:
    """Judge a file that does not start with a sound header. If it is only damaged, move to its next record."""
    head = header + stream.read(file_kinds.HEAD_BYTES)
    if kind := file_kinds.other_kind(head):
        return Damage(f"is not a TFRecord file: it does not start like one, but like {kind}", is_other_kind=True)
    stream.take_back(head[len(header) :])
    if stream.skip_to_record(header[1:]) or file_kinds.resembles_header(head):
        return _bad_header(header)
    return Damage("is not a TFRecord file: it does not start like one, and holds no record", is_other_kind=True)


def find_records(path: str, size: int) -> np.ndarray:
    """Return where each record of a plain file starts, and then its `size`, by hopping from header to header.

    Raises DatasetError at a header that is damaged.
    """
    read_range = storage.store(path).open_ranges(path)
    block_bytes = _HOP_BYTES_IN_BUCKET if storage.is_remote(path) else _HOP_BYTES
    bounds = array.array("q", [0])
    block, block_start = b"", 0
    while (start := bounds[-1]) < size:
        if start + _HEADER.size > block_start + len(block):
            block, block_start = read_range(start, min(block_bytes, size - start)), start
        header = block[start - block_start : start - block_start + _HEADER.size]
        if not _is_header(header):
            raise DatasetError(_bad_header(header).explain(path, len(bounds) - 1))
        end = start + _HEADER.size + _HEADER.unpack(header)[0] + _FOOTER_BYTES
        if end > size:
            raise DatasetError(Damage(_CUT_SHORT).explain(path, len(bounds) - 1))
        bounds.append(end)
    return np.array(bounds, np.int64)


def record_between(block: bytes, start: int, end: int) -> bytes | Damage:
    """Return the record that an index puts from `start` to `end` of `block`, or what is wrong with it."""
    if end > len(block):
        return Damage(_CUT_SHORT)
    data_start, data_end = start + _HEADER.size, end - _FOOTER_BYTES
    length, checksum = _HEADER.unpack_from(block, start)
    if checksum != _checksum(block[start : start + 8]):
        return _bad_header(block[start:data_start])
    if length != data_end - data_start:
        return Damage("its length is not the one in the index, so the shard or its index has been replaced")
    data = block[data_start:data_end]
    if int.from_bytes(block[data_end:end], "little") != _checksum(data):
        return Damage(_BAD_CRC)
    return data


def records(path: str, compression: str) -> Iterator[bytes]:
    """Yield each record, and raise DatasetError at the first damage."""
    with reading_shard(path):
        for number, frame in enumerate(frames(path, compression)):
            if isinstance(frame, Damage):
                raise DatasetError(frame.explain(path, number))
            yield frame


@contextlib.contextmanager
def reading_shard(path: str) -> Iterator[None]:
    """Take a failure to read a file, at or below `path`, for a fault of its dataset."""
    try:
        yield
    except OSError as error:
        cause = f"{error.filename or path}: {error.strerror or error}"
        raise DatasetError(f"Cannot read {cause}. Run imgshard verify for more.") from error
