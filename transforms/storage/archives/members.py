"""One file in an archive: where its bytes lie, and reading them from there."""

import contextlib
import io
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from ..base import MemberError, Seekable

DAMAGED = "damaged in its archive"

_ZIP_HEADER = struct.Struct("<4s22xHH")  # Its signature, and the lengths of the name and of the extra fields.
_MARGIN = 1 << 16  # Deflate can make a file a little larger, and it should still be read in one step.
_SMALL_STEP = 256  # zipfile inflates all the bzip2 or LZMA that it is given, and a few kB of it can be gigabytes.


class ZipEntry(NamedTuple):
    """What a zip's directory says of a member, besides its place and its size."""

    method: int
    packed_size: int
    crc: int
    name_crc: int  # The member's own header repeats its name, which shows damage to either copy.


class Member(NamedTuple):
    """A file in an archive."""

    name: str
    holder: int  # The number of the file that holds its bytes: the archive, or a spooled file.
    offset: int = 0  # Of its bytes in a tar, and of its header in a zip.
    size: int = 0  # Once it is inflated.
    zipped: ZipEntry | None = None
    link: str | None = None  # Where it points, if it is a symbolic link.
    fault: tuple[str, str] | None = None  # The reason and detail, if it is known that it cannot be read.


class FileRange(Seekable):
    """A range of another file, as a file of its own. One read gives at most `step` bytes, if that is set."""

    def __init__(self, file: IO[bytes], start: int, length: int, step: int | None = None) -> None:
        self._file, self._start, self._length, self._step = file, start, length, step

    def _size(self) -> int:
        return self._length

    def read(self, size: int | None = -1) -> bytes:
        wanted = max(0, self._length - self._position)
        if size is not None and size >= 0:
            wanted = min(wanted, size, self._step or size)
        if not wanted:
            return b""
        self._file.seek(self._start + self._position)
        data = self._file.read(wanted)
        self._position += len(data)
        return data

    read1 = read


def read_member(holder: IO[bytes], member: Member, path: str) -> bytes:
    """Return a member's bytes, which are never more than its stated size. Errors call it `path`."""
    if (data := _read_quickly(holder, member, path)) is not None:
        return data
    pieces = []
    with _noticing_damage(path):
        content = _content(holder, member, path)
        while piece := content.read1(member.size + _MARGIN):
            pieces.append(piece)
    return b"".join(pieces)


def _read_quickly(holder: IO[bytes], member: Member, path: str) -> bytes | None:
    """Read a sound member that is stored or deflated in one step, with libdeflate. Any other is left to zipfile."""
    entry = member.zipped
    if member.fault or not entry or not member.size or entry.packed_size > member.size + _MARGIN:
        return None
    if entry.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return None
    import imagecodecs

    holder.seek(start_of_bytes(holder, member, path))
    data = holder.read(entry.packed_size)
    if entry.method == zipfile.ZIP_DEFLATED:
        try:
            data = bytes(imagecodecs.deflate_decode(data, raw=True, out=member.size))
        except imagecodecs.DeflateError:
            return None
    is_sound = len(data) == member.size and imagecodecs.deflate_crc32(data) == entry.crc
    return data if is_sound else None


def open_member(holder: IO[bytes], member: Member, path: str) -> IO[bytes]:
    """Open a member as a file. Closing that closes `holder`."""
    try:
        with _noticing_damage(path):
            return io.BufferedReader(_MemberFile(holder, _content(holder, member, path), path), _MARGIN)
    except BaseException:
        holder.close()
        raise


def start_of_bytes(holder: IO[bytes], member: Member, path: str) -> int:
    """Return where a member's bytes start. In a zip, only the header before them tells."""
    if not member.zipped:
        return member.offset
    with _noticing_damage(path):
        holder.seek(member.offset)
        signature, name_length, extra_length = _ZIP_HEADER.unpack(holder.read(_ZIP_HEADER.size))
        if signature != b"PK\3\4" or zlib.crc32(holder.read(name_length)) != member.zipped.name_crc:
            raise zipfile.BadZipFile("its header differs from the zip's directory")
    return member.offset + _ZIP_HEADER.size + name_length + extra_length


def _content(holder: IO[bytes], member: Member, path: str) -> Any:
    """zipfile inflates the member and checks its CRC, without the cost of reading the zip's whole directory."""
    if member.fault:
        raise MemberError(path, *member.fault)
    start = start_of_bytes(holder, member, path)
    if not member.zipped:
        return FileRange(holder, start, member.size)
    info = zipfile.ZipInfo(member.name)
    info.compress_type, info.compress_size, info.CRC, _ = member.zipped
    info.file_size = member.size
    step = _SMALL_STEP if info.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA) else None
    packed: Any = FileRange(holder, start, info.compress_size, step)
    return zipfile.ZipExtFile(packed, "r", info)


class _MemberFile(io.RawIOBase):
    def __init__(self, holder: IO[bytes], content: Any, path: str) -> None:
        self._holder, self._content, self._path = holder, content, path

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _noticing_damage(self._path):
            return self._content.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        with _noticing_damage(self._path):
            data = self._content.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._holder.close()
        super().close()


def is_damage(error: Exception) -> bool:
    """Whether an error comes from the bytes that were read, and not from the disk or the connection."""
    if isinstance(error, OSError):
        return error.errno is None  # This is how gzip and bz2 object to their input.
    return isinstance(error, zipfile.BadZipFile | zlib.error | lzma.LZMAError | struct.error | EOFError)


@contextlib.contextmanager
def _noticing_damage(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_damage(error):
            raise
        cause = str(error) or "it ends early"
        raise MemberError(path, DAMAGED, f"is damaged ({cause}). Copy or download the archive again.") from error
