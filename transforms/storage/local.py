"""The local disk."""

import contextlib
import errno
import os
import shutil
import stat
import threading
import uuid
import weakref
from collections.abc import Iterator
from typing import IO, NamedTuple

from ..errors import UsageError
from .base import DRAFT, FolderVisits, RangeReader, Stat, Store, cannot_write

_NOT_THERE = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}
_CANNOT_FLUSH = {errno.EINVAL, errno.ENOTSUP}  # Some network file systems cannot flush a folder.
_DELETE_TRIES = 1000
_advising = threading.Lock()


class LocalStore(Store):
    def open(self, path: str) -> IO[bytes]:
        return open(path, "rb")

    def read(self, path: str) -> bytes:
        with open(path, "rb", buffering=0) as file:
            return file.readall()

    def _read_of_size(self, path: str, size: int) -> bytes:
        """This is called for each picture, and takes half the time without a file object."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            data = os.read(descriptor, size + 1)
        finally:
            os.close(descriptor)
        if len(data) != size:  # It has just changed, or the system gives it in pieces.
            return self.read(path)
        return data

    def open_ranges(self, path: str) -> RangeReader:
        descriptor = os.open(path, os.O_RDONLY)

        def read_range(start: int, length: int) -> bytes:
            return os.pread(descriptor, length, start)

        weakref.finalize(read_range, os.close, descriptor)  # So it is never closed under a thread that is reading.
        return read_range

    def stat(self, path: str) -> Stat | None:
        try:
            found = os.stat(path)
        except ValueError:  # A NUL in the name.
            return None
        except OSError as error:
            if error.errno in _NOT_THERE:
                return None
            raise
        # The mode is part of the version because chmod is how an unreadable file gets mended.
        return Stat(found.st_size, f"{found.st_mtime_ns}.{found.st_mode}") if stat.S_ISREG(found.st_mode) else None

    def walk(self, folder: str, skip: str | None = None) -> Iterator[str]:
        skipped = {_identity(skip)} if skip and os.path.isdir(skip) else set()
        if os.path.isdir(folder):
            yield from _walk(folder, skipped)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def names(self, folder: str) -> set[str]:
        return set(os.listdir(folder)) if os.path.isdir(folder) else set()

    def extended(self, stem: str, extensions: frozenset[str]) -> list[str]:
        spellings = (stem + spelt for extension in extensions for spelt in (extension, extension.upper()))
        # Keyed by file, as a disk that ignores letter case finds each one twice.
        return sorted({_identity(path): path for path in spellings if os.path.isfile(path)}.values())

    @contextlib.contextmanager
    def _create(self, path: str, likely_size: int = 0) -> Iterator[IO[bytes]]:
        folder = os.path.dirname(path)
        make_folders(folder)
        partial = f"{folder}/.{uuid.uuid4().hex}{DRAFT}"
        try:
            with open(partial, "wb", buffering=1 << 16) as file:
                yield file
            os.replace(partial, path)
        except BaseException:
            self.delete(partial)
            raise

    def flush(self, path: str) -> None:
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            return
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in _CANNOT_FLUSH:
                raise cannot_write(path, error) from error
        finally:
            os.close(descriptor)

    def write_durably(self, path: str, data: bytes, draft_folder: str) -> None:
        draft = f"{draft_folder}/{uuid.uuid4().hex}{DRAFT}"
        self.write(draft, data)
        self.flush(draft)
        self.move(draft, path)

    def start_writeback(self, file: IO[bytes]) -> None:
        """The kernel starts writing it out, and reuses the pages that are done.

        Otherwise a large output takes ever new memory, which is slow, and pushes the inputs out of the cache.
        """
        if hasattr(os, "posix_fadvise") and _advising.acquire(blocking=False):
            threading.Thread(target=_advise, args=(file.fileno(),), daemon=True).start()

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)

    def delete_tree(self, folder: str) -> None:
        for tries_left in reversed(range(_DELETE_TRIES)):  # Another attempt of the job may be deleting or adding there.
            try:
                shutil.rmtree(folder)
            except OSError as error:
                if not os.path.lexists(folder):
                    return
                if not tries_left or error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                    raise

    def move(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(source, target)


def _advise(descriptor: int) -> None:
    """On a thread, as it waits for a slow disk."""
    with contextlib.suppress(OSError):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    _advising.release()


def _identity(path: str) -> tuple[int, int]:
    found = os.stat(path)
    return found.st_dev, found.st_ino


class _OpenFolder(NamedTuple):
    """A folder that the walk is inside, with its path from the top and the names that are still to come."""

    prefix: str
    identity: tuple[int, int]
    names: Iterator[str]


def _walk(top: str, skipped: set[tuple[int, int]]) -> Iterator[str]:
    """Yield the files below `top`. This keeps a stack of its own, as folders can nest deeper than Python's calls."""
    stack = [_OpenFolder("", _identity(top), _sorted_names(top))]
    closed = skipped | {stack[0].identity}  # With the folders above, so that a symbolic link back to one ends there.
    visits = FolderVisits()
    while stack:
        folder = stack[-1]
        name = next(folder.names, None)
        if name is None:
            closed.discard(stack.pop().identity)
        elif not name.endswith("/"):
            yield folder.prefix + name
        elif not name.startswith("."):
            prefix = folder.prefix + name
            identity = _subfolder_identity(top, prefix)
            if identity not in closed:
                visits.add(identity, f"{top}/{prefix}")
                closed.add(identity)
                stack.append(_OpenFolder(prefix, identity, _sorted_names(f"{top}/{prefix[:-1]}")))


def _subfolder_identity(top: str, prefix: str) -> tuple[int, int]:
    try:
        return _identity(f"{top}/{prefix}")
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        raise UsageError(
            f"The folders in {top}/{prefix.partition('/')[0]} nest {prefix.count('/'):,} deep, which makes a path "
            "longer than the system allows. Move the files higher up, or name another folder."
        ) from None


def _sorted_names(folder: str) -> Iterator[str]:
    """List a folder. Folders sort with their slash, which gives the order that object stores list in."""
    with os.scandir(folder) as entries:
        return iter(sorted(entry.name + "/" if _is_folder(entry) else entry.name for entry in entries))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def make_folders(folder: str) -> None:
    """Make a folder and those above it. `os.makedirs` would run out of stack where a thousand are missing."""
    folder, missing = os.path.abspath(folder), []
    while not os.path.lexists(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    for path in reversed(missing or [folder]):
        os.makedirs(path, exist_ok=True)
