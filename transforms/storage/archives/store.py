"""Archives as a read-only store, in which photos.zip/cat/1.jpg is a path like any other."""

import contextlib
import errno
import functools
import os
import posixpath
import shutil
import tempfile
import threading
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from ... import storage
from ...errors import ConversionError
from ..base import Changed, Reader, Stat
from .index import Index
from .members import Member, open_member, read_member

_LOOKUPS_KEPT = 64  # A file is read right after its size is asked for.
_HEADER_BYTES = 256  # Room for the header before a zip's member, apart from its name.
_opening = threading.Lock()


class Holder(NamedTuple):
    """A file that holds the bytes of members: an archive, or what has been spooled from one."""

    path: str
    archive: str
    stat: Stat  # Of the archive when it was listed. Unlike a spooled file's, it is the same in the next run.


class ArchiveStore(Reader):
    """The files of one or more archives, below the path or the glob that names them."""

    def __init__(self, root: str, index_path: str, holders: list[Holder], wrapper: str | None) -> None:
        self.root, self.wrapper = root, wrapper
        self._index_path, self._holders = index_path, holders
        self.is_remote = any(storage.is_remote(holder.path) for holder in holders)
        self._indexes: dict[int, Index] = {}  # By process, since a connection must not be used after a fork.
        self._find = functools.lru_cache(_LOOKUPS_KEPT)(self._look_up)

    def __reduce__(self) -> tuple[Any, ...]:
        return ArchiveStore, (self.root, self._index_path, self._holders, self.wrapper)

    def open(self, path: str) -> IO[bytes]:
        member = self._existing(path)
        return open_member(self._open_holder(member, _HEADER_BYTES), member, path)

    def read(self, path: str) -> bytes:
        member = self._existing(path)
        with self._open_holder(member, _stored_bytes(member)) as holder:
            return read_member(holder, member, path)

    def stat(self, path: str) -> Stat | None:
        member = self._find(path)
        if member is None:
            return None
        archive = self._holders[member.holder].stat
        return Stat(member.size, f"{archive.size}.{archive.version}")

    def walk(self, folder: str, skip: str | None = None) -> Iterator[str]:
        name = self._name(folder)
        start = "" if name == "." else f"{name}/"
        return (found.removeprefix(start) for found in self._index().names(start))

    def is_folder(self, path: str) -> bool:
        return path == self.root or self.has_files(path)

    def extended(self, stem: str, extensions: frozenset[str]) -> list[str]:
        name = self._name(stem)
        endings = (found.removeprefix(name) for found in self._index().names(f"{name}."))
        return [stem + ending for ending in endings if ending.lower() in extensions]

    def other_root(self, root: str) -> str | None:
        return f"{root}/{self.wrapper}" if root == self.root and self.wrapper else None

    def _name(self, path: str) -> str:
        return posixpath.normpath("." + path.removeprefix(self.root))

    def _look_up(self, path: str) -> Member | None:
        return self._index().find(self._name(path))

    def _existing(self, path: str) -> Member:
        member = self._find(path)
        if member is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return member

    def _open_holder(self, member: Member, length: int) -> IO[bytes]:
        """Open the file that holds `member`, of which `length` bytes are about to be read.

        In an archive that has changed since it was listed, the member's offset would lead to other bytes.
        """
        holder = self._holders[member.holder]
        store = storage.store(holder.path)
        if holder.path != holder.archive:
            with self._needing(holder.path):
                return store.open_at(holder.path, member.offset, length)
        with self._needing(holder.path), contextlib.suppress(FileNotFoundError, Changed):
            return store.open_at(holder.path, member.offset, length, holder.stat)
        raise ConversionError(f"{holder.archive} changed or went away during the run. Run the same command again.")

    def _index(self) -> Index:
        process = os.getpid()
        if process not in self._indexes:
            with _opening, self._needing(self._index_path):
                self._indexes[process] = self._indexes.get(process) or self._open_index()
        return self._indexes[process]

    def _open_index(self) -> Index:
        with storage.store(self._index_path).open(self._index_path) as file:
            if not storage.is_remote(self._index_path):
                return Index.open(self._index_path)
            with tempfile.NamedTemporaryFile(prefix="imgshard-") as copy:  # SQLite keeps it open once it is deleted.
                shutil.copyfileobj(file, copy)
                copy.flush()
                return Index.open(copy.name)

    @contextlib.contextmanager
    def _needing(self, path: str) -> Iterator[None]:
        """The loss of a file that all members need ends the job, and is not the fault of one row."""
        try:
            yield
        except (FileNotFoundError, PermissionError) as error:
            raise ConversionError(
                f"Cannot read {path}, which {self.root} needs: {error.strerror}. "
                "See that every worker can read that folder, then run again."
            ) from error


def _stored_bytes(member: Member) -> int:
    if member.fault:
        return 0
    if member.zipped:
        return _HEADER_BYTES + len(member.name.encode(errors="replace")) + member.zipped.packed_size
    return member.size
