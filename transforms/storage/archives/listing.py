"""Reading through archives once, to learn where each member lies. What cannot be read in place is spooled."""

import contextlib
import functools
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from ... import storage
from ...errors import ConversionError, UsageError
from ..base import StoreError
from .formats import ENDING, decompressed, is_broken_archive, is_zip, tar_members, zip_members
from .index import Index
from .members import FileRange, Member, open_member, start_of_bytes
from .store import Holder

_BLOCK = 1 << 20
_TOO_LARGE = ("file too large", "was not unpacked, since it is over the limit. Raise --max-file-bytes.")


class MemberListing:
    """It adds the members of archives to an index, each archive's below a folder that the caller names."""

    def __init__(
        self, index: Index, spool: str, max_file_bytes: int, encoding: str | None, say: Callable[[str], None]
    ) -> None:
        self.index = index
        self.holders: list[Holder] = []
        self.guessed_names: dict[str, str] = {}  # For each archive whose names are in an unknown encoding, one of them.
        self._spool, self._max_file_bytes, self._encoding, self._say = spool, max_file_bytes, encoding, say
        self._announced: set[str] = set()

    def add_archive(self, path: str, folder: str) -> None:
        """List the archive at `path`."""
        store = storage.store(path)
        found = store.stat(path)
        if found is None:
            raise UsageError(f"{path} is not a file. Mend the link, or leave it out.")
        self.holders.append(Holder(path, path, found))
        self._add(Member("", len(self.holders) - 1, 0, found.size), path, folder)

    def add_inner_archive(self, member: Member, path: str, folder: str) -> None:
        """Replace a member that is an archive itself by its own members. Messages call it `path`."""
        self.index.remove(member.name)
        holder = self.holders[member.holder]
        with storage.store(holder.path).open(holder.path) as file:
            is_compressed = member.zipped and member.zipped.method
            if is_compressed or member.fault:
                with open_member(file, member, path) as content, self._new_spool(holder) as (number, copy):
                    shutil.copyfileobj(content, copy, _BLOCK)
                    whole = Member("", number, 0, copy.tell())
            else:
                whole = Member("", member.holder, start_of_bytes(file, member, path), member.size)
        self._add(whole, path, folder)

    def _add(self, whole: Member, path: str, folder: str) -> None:
        """List the archive whose bytes lie where `whole` says."""
        holder = self.holders[whole.holder]

        def find(name: str) -> Member | None:
            return self.index.find(folder + name)

        def find_in_place(name: str) -> Member | None:
            found = find(name)
            return found and found._replace(offset=found.offset - whole.offset)

        decode = functools.partial(self._decode_name, path)
        with storage.store(holder.path).open(holder.path) as outer, _refusing_damage(path):
            file: Any = FileRange(outer, whole.offset, whole.size)
            if stream := decompressed(file):
                with self._new_spool(holder) as (number, copy):
                    spool = functools.partial(self._spool_member, copy)
                    self._add_members(tar_members(stream, number, decode, find, spool), folder, 0)
            elif is_zip(file, path):
                self._add_members(zip_members(file, whole.holder, decode), folder, whole.offset)
            else:
                self._add_members(tar_members(file, whole.holder, decode, find_in_place), folder, whole.offset)

    def _add_members(self, members: Iterable[Member], folder: str, start: int) -> None:
        for member in members:
            self.index.add(member._replace(name=folder + member.name, offset=start + member.offset))

    def _decode_name(self, archive: str, name: bytes) -> str:
        """Linux and macOS write UTF-8 without saying so. Windows writes its code page, by default 437."""
        for encoding in filter(None, ("utf-8", self._encoding)):
            with contextlib.suppress(UnicodeError):
                return name.decode(encoding)
        self.guessed_names.setdefault(archive, name.decode("cp437"))
        return name.decode("cp437")

    def _spool_member(self, copy: "_SpooledFile", member: Member, content: IO[bytes]) -> Member:
        if member.size > self._max_file_bytes and not ENDING.search(member.name):
            return member._replace(fault=_TOO_LARGE)
        offset = copy.tell()
        shutil.copyfileobj(content, copy, _BLOCK)
        return member._replace(offset=offset)

    @contextlib.contextmanager
    def _new_spool(self, origin: Holder) -> Iterator[tuple[int, "_SpooledFile"]]:
        """Yield the number of a new holder, and its file."""
        holder = origin._replace(path=f"{self._spool}/{uuid.uuid4().hex}.pack")
        self.holders.append(holder)
        room = (
            f"{origin.archive} is compressed, so its files are kept unpacked in {self._spool} until the run ends. "
            f"They need their full size there: about {origin.stat.size / 1e6:,.1f} MB, or more if they compress well."
        )
        if origin.archive not in self._announced:
            self._announced.add(origin.archive)
            self._check_room(origin.stat.size, room)
            self._say(room)
        failure = None
        with storage.store(holder.path).create(holder.path, origin.stat.size) as file:
            try:
                yield len(self.holders) - 1, _SpooledFile(file, room)
            except OSError as error:  # It is from reading, and `create` would report it as a failure to write.
                failure = error
        if failure:
            raise failure

    def _check_room(self, size: int, room: str) -> None:
        if storage.is_remote(self._spool):
            return
        os.makedirs(self._spool, exist_ok=True)
        free = shutil.disk_usage(self._spool).free
        if free < size:
            raise UsageError(f"{room} Only {free / 1e6:,.1f} MB are free. Make room, or use a zip or a plain tar.")


class _SpooledFile:
    """A file whose failure to write says how much room it needs."""

    def __init__(self, file: IO[bytes], room: str) -> None:
        self._file, self._room = file, room

    def tell(self) -> int:
        return self._file.tell()

    def write(self, data: bytes) -> int:
        try:
            return self._file.write(data)
        except StoreError as error:
            raise ConversionError(f"Cannot write {error}.") from error
        except OSError as error:
            raise ConversionError(f"{self._room} That failed: {error.strerror}. Make room, and run again.") from error


@contextlib.contextmanager
def _refusing_damage(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_broken_archive(error):
            raise
        raise UsageError(
            f"{path} is cut or damaged, or is no zip or tar ({error}). Copy or download it again. "
            "To use what is left of it, unpack it and name the folder."
        ) from error
