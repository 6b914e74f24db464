"""Recognising zips and tars, and listing their members under the names that unpacking would give them."""

import re
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from .compression import unpacking
from .members import DAMAGED, Member, ZipEntry, is_damage

ENDING = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tlz|tzst|tar\.(gz|bz2|xz|lzma|zst))$", re.IGNORECASE)

_ZIP_STARTS = (b"PK\3\4", b"PK\5\6")
_DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype"}  # Spreadsheets are zips that have one of these.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800
_UNICODE_NAME_FIELD = 0x7075
_LONGEST_LINK = 4096
_LONGEST_TAR_HEADER = 1 << 20  # With a long name, or with a file's attributes.
_LARGEST_MEMBER = 1 << 50
_USUAL_PADDING = 1 << 22
_LARGEST_RECORD = 1 << 27
_BLOCK = 1 << 20
_HEADERS = (
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
)

_ENCRYPTED = ("encrypted", "needs a password. Unpack the archive with it, and name the folder.")
_UNKNOWN_METHOD = ("unknown compression", "is compressed in a way that Python cannot read. Unpack the archive first.")
_SPARSE = ("sparse file", "was packed with tar --sparse. Pack it without, or unpack the archive first.")
_NO_OFFSET = (DAMAGED, "has no place in the zip. Copy or download the archive again.")


def _head(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    return head


def _is_tar_header(block: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def decompressed(file: IO[bytes]) -> IO[bytes] | None:
    """Return a stream of what a compressed file holds, or None if the file is not compressed."""
    head = _head(file)
    if _is_tar_header(head):  # A tar starts with a name, which may start like anything.
        return None
    return unpacking(file, head)


def is_zip(file: IO[bytes], name: str) -> bool:
    """Whether an archive is a zip. Its bytes decide, and its name only if they do not."""
    head = _head(file)
    return head.startswith(_ZIP_STARTS) or (name.lower().endswith(".zip") and not _is_tar_header(head))


def looks_like_archive(file: IO[bytes]) -> bool:
    """Whether the bytes of a file show it to be a zip or a tar, and no spreadsheet or compressed manifest."""
    try:
        if _head(file).startswith(_ZIP_STARTS):
            return _DOCUMENT_PARTS.isdisjoint(zipfile.ZipFile(file).namelist())
        return _is_tar_header((decompressed(file) or file).read(tarfile.BLOCKSIZE))
    except Exception as error:
        if not is_broken_archive(error):
            raise
        return False


def is_broken_archive(error: Exception) -> bool:
    """Whether an error from listing an archive says that it is cut or damaged."""
    return is_damage(error) or isinstance(error, tarfile.TarError | UnicodeError | NotImplementedError)


def tidy_name(name: str) -> str:
    """Return a name without the steps that lead nowhere, or out of the archive."""
    return "/".join(step for step in name.split("/") if step not in ("", ".", ".."))


def zip_members(file: IO[bytes], holder: int, decode: Callable[[bytes], str]) -> Iterator[Member]:
    """Yield the files of a zip. `decode` reads the names whose encoding the zip does not state."""
    starts_with_member = _head(file).startswith(b"PK\3\4")
    with zipfile.ZipFile(file) as archive:
        infos = archive.infolist()
        # Where a zip is cut after a zip inside it, zipfile finds the directory of that one.
        if starts_with_member and not any(info.header_offset == 0 for info in infos):
            raise zipfile.BadZipFile("its directory does not list its first file")
        for info in infos:
            stored_name = info.orig_filename.encode("utf-8" if info.flag_bits & _UTF8_FLAG else "cp437")
            name = (_stated_name(info, stored_name) or decode(stored_name)).replace("\\", "/")
            if name.endswith("/") or not tidy_name(name):
                continue
            entry = ZipEntry(info.compress_type, info.compress_size, info.CRC, zlib.crc32(stored_name))
            member = Member(tidy_name(name), holder, info.header_offset, info.file_size, entry, fault=_zip_fault(info))
            if stat.S_ISLNK(info.external_attr >> 16) and not member.fault:
                with archive.open(info) as link:
                    member = member._replace(link=decode(link.read(_LONGEST_LINK)))
            yield member


def _stated_name(info: zipfile.ZipInfo, stored_name: bytes) -> str | None:
    """Return a member's name if the zip has it in Unicode, as the name itself or in an extra field."""
    if info.flag_bits & _UTF8_FLAG or stored_name.isascii():
        return info.orig_filename
    fields = info.extra
    while len(fields) >= 4:
        kind, length = struct.unpack_from("<HH", fields)
        field, fields = fields[4 : 4 + length], fields[4 + length :]
        if kind == _UNICODE_NAME_FIELD and field.startswith(struct.pack("<BI", 1, zlib.crc32(stored_name))):
            return field[5:].decode()
    return None


def _zip_fault(info: zipfile.ZipInfo) -> tuple[str, str] | None:
    if info.flag_bits & _ENCRYPTED_FLAG:
        return _ENCRYPTED
    if info.compress_type not in _ZIP_METHODS:
        return _UNKNOWN_METHOD
    if info.header_offset < 0:
        return _NO_OFFSET
    return None


class _StrictHeader(tarfile.TarInfo):
    """By itself, tarfile takes a missing or damaged header for the end of the tar, and believes any size."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Any:
        try:
            info = super().fromtarfile(tar)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except (tarfile.HeaderError, ValueError, IndexError, RecursionError) as error:
            raise tarfile.ReadError(f"{error} at byte {tar.offset:,}") from error
        if not (0 <= info.size <= _LARGEST_MEMBER and 0 <= tar.offset - info.offset_data <= _LARGEST_MEMBER):
            raise tarfile.ReadError(f"a size that no file has at byte {info.offset:,}")
        return info

    def _proc_member(self, tar: Any) -> Any:
        """This is tarfile's hook between a header and the bytes that follow it."""
        if self.type not in _HEADERS:
            return super()._proc_member(tar)  # type: ignore[misc]
        if not 0 <= self.size <= _LONGEST_TAR_HEADER:
            raise tarfile.ReadError(f"a header of {self.size:,} bytes at byte {self.offset:,}")
        file, tar.fileobj = tar.fileobj, _WithoutLongNumbers(tar.fileobj)
        try:
            return super()._proc_member(tar)  # type: ignore[misc]
        finally:
            tar.fileobj = file


class _WithoutLongNumbers:
    """It stands in for a tar's file while a header is read. Before Python 3.11.10, digits there take quadratic time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.tell = file, file.tell

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        if re.search(rb"(?<![0-9])[0-9]{1000}", data):
            raise tarfile.ReadError("a header with a number of a thousand digits")
        return data


def tar_members(
    file: IO[bytes],
    holder: int,
    decode: Callable[[bytes], str],
    find: Callable[[str], Member | None],
    spool: Callable[[Member, IO[bytes]], Member] | None = None,
) -> Iterator[Member]:
    """Yield the files of a tar, and see that it is whole.

    `find` gives an earlier member by its name, for hard links. A `file` that can be read only once needs `spool`,
    which is given each member with its bytes, and returns the member as it lies where it has put them.
    """
    mode: Any = "r|" if spool else "r:"
    with tarfile.open(fileobj=file, mode=mode, tarinfo=_StrictHeader, encoding="utf-8") as tar:
        for info in _headers(tar, is_stream=spool is not None):
            info.name, info.linkname = (
                decode(name.encode(errors="surrogateescape")) for name in (info.name, info.linkname)
            )
            member = Member(tidy_name(info.name), holder, info.offset_data, info.size)
            if info.isdir() or info.isdev() or not member.name:
                continue
            if info.issym():
                member = member._replace(link=info.linkname)
            elif info.islnk():
                original = find(tidy_name(info.linkname)) or member._replace(link=f"/{info.linkname}")
                member = original._replace(name=member.name)
            elif info.issparse():
                member = member._replace(fault=_SPARSE)
            elif not info.isreg():
                continue
            elif spool and (content := tar.extractfile(info)):
                member = spool(member, content)
            yield member
        _check_padding(tar.fileobj)


def _headers(tar: Any, is_stream: bool) -> Iterator[tarfile.TarInfo]:
    while info := tar.next():
        tar.members.clear()  # It would keep every header in memory.
        yield info
        # To pass over a member of a stream, tarfile would go on reading beyond the end for as long as its size says.
        while is_stream and (left := tar.offset - tar.fileobj.tell()) > 0:
            if not tar.fileobj.read(min(left, _BLOCK)):
                raise tarfile.ReadError("unexpected end of data")


def _check_padding(rest: Any) -> None:
    """Read what follows a tar's end. That also has a decompressor check its checksum.

    Many zeros are room for a download that never finished, unless they only fill up a record, as with tar -b 16384.
    """
    zeros = 0
    while zeros < _LARGEST_RECORD and (block := rest.read(_BLOCK)):
        if block.strip(b"\0"):
            raise tarfile.ReadError("it goes on after the mark of its end")
        zeros += len(block)
    fills_a_record = zeros < _LARGEST_RECORD and rest.tell() % (1 << (zeros - 1).bit_length()) == 0
    if zeros >= _USUAL_PADDING and not fills_a_record:
        raise tarfile.ReadError(f"it ends in {zeros:,} zeros")
