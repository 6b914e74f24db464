"""The interface of a store."""

import abc
import collections
import contextlib
import errno
import io
import json
import shutil
from collections.abc import Callable, Hashable, Iterator
from typing import IO, Any, NamedTuple

from ..errors import ConversionError, UsageError
from ..globs import Glob
from ..messages import without_secrets

DRAFT = ".partial"  # The ending of a file that is still being written.

RangeReader = Callable[[int, int], bytes]  # From a start and a length to those bytes, or fewer where the file ends.


class Stat(NamedTuple):
    size: int
    version: str  # Changes when the file does.


class MemberError(PermissionError):
    """A file in an archive that is there but cannot be read, however often that is tried."""

    def __init__(self, path: str, reason: str, predicate: str) -> None:
        super().__init__(errno.EACCES, reason, path)
        self.reason = reason
        self.detail = f"{path} {predicate}"


class StoreError(OSError):
    """A fault of a whole object store, or of the way to it. It has been tried again as often as makes sense."""

    def __init__(self, path: str, cause: str, advice: str) -> None:
        path, cause = without_secrets(path), without_secrets(cause)
        super().__init__(errno.EIO, f"{cause}. {advice}", path)
        self._arguments: tuple[str, ...] = (path, cause, advice)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}"


class Changed(StoreError):
    """A file was replaced between two looks at it."""

    def __init__(self, path: str) -> None:
        super().__init__(path, "It changed while it was being read", "Run the same command again")
        self._arguments = (path,)


class TooLarge(Exception):
    """A file was not read, as it has more bytes than were allowed."""

    def __init__(self, stat: Stat) -> None:
        super().__init__(stat)
        self.stat = stat


class FolderVisits:
    """It ends a walk that reaches one folder by ever more links. Thirty pairs of links can make a billion paths."""

    _MOST = 100

    def __init__(self) -> None:
        self._counts = collections.Counter[Hashable]()

    def add(self, folder: Hashable, path: str) -> None:
        """Note that `path` leads to `folder`."""
        self._counts[folder] += 1
        if self._counts[folder] > self._MOST:
            raise UsageError(
                f"Symbolic links lead to one folder by over {self._MOST} paths, such as {path}. Its pictures would be "
                "stored once for each. Remove those links, or list the pictures in a manifest."
            )


class Seekable(io.BufferedIOBase):
    """A file that keeps its own position. A subclass reads from there, and tells its size."""

    _position = 0

    @abc.abstractmethod
    def _size(self) -> int: ...

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR:
            offset += self._position
        elif whence == io.SEEK_END:
            offset += self._size()
        if offset < 0:
            raise OSError(errno.EINVAL, "There is nothing before the start of a file")
        self._position = offset
        return offset


class Reader(abc.ABC):
    """Failures are raised as OSError, with the errno that a local disk would give."""

    is_remote = False  # Whether each call is a round trip, so that it pays to make several at once.

    @abc.abstractmethod
    def open(self, path: str) -> IO[bytes]:
        """Open a file that can seek. In a bucket, only the first read finds out whether it is there."""

    @abc.abstractmethod
    def stat(self, path: str) -> Stat | None:
        """None unless `path` is a file."""

    @abc.abstractmethod
    def walk(self, folder: str, skip: str | None = None) -> Iterator[str]:
        """Paths of the files below `folder`, relative to it and sorted, without those below `skip`."""

    @abc.abstractmethod
    def extended(self, stem: str, extensions: frozenset[str]) -> list[str]:
        """The files whose path is `stem` and one of `extensions`."""

    def other_root(self, root: str) -> str | None:
        """Return the folder that paths may also start from: the only one in an archive that is named as `root`."""
        return None

    def matching(self, folder: str, glob: Glob, skip: str | None = None) -> Iterator[str]:
        """Those paths of `walk` that match `glob`."""
        return filter(glob.fullmatch, self.walk(folder, skip))

    def listed_stats(self, folder: str, most: int) -> Iterator[tuple[str, Stat]]:
        """The paths and stats of up to `most` files below `folder`, where a listing has those for nothing."""
        return iter(())

    def has_files(self, folder: str) -> bool:
        """Whether there is any file below `folder`."""
        return next(self.walk(folder), None) is not None

    def hides_missing_files(self, path: str) -> str:
        """Return advice if a file that seems to be missing there may instead be one that must not be read."""
        return ""

    def is_folder(self, path: str) -> bool:
        """Whether `path` is a folder. In a bucket or an archive, that is a path with files below it."""
        return self.has_files(path)

    def names(self, folder: str) -> set[str]:
        """The files and folders directly in `folder`."""
        return {path.split("/")[0] for path in self.walk(folder)}

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def read_if_there(self, path: str) -> bytes | None:
        """Return a small file's bytes, or None if it is missing."""
        try:
            return self.read(path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def read_with_stat(self, path: str, limit: int) -> tuple[bytes, Stat] | None:
        """None unless `path` is a file. Raises TooLarge if it has more than `limit` bytes."""
        found = self.stat(path)
        if found is None:
            return None
        if found.size > limit:
            raise TooLarge(found)
        return self._read_of_size(path, found.size), found

    def _read_of_size(self, path: str, size: int) -> bytes:
        return self.read(path)

    def open_at(self, path: str, start: int, length: int, expected: Stat | None = None) -> IO[bytes]:
        """Open a file of which a range is about to be read. Raises Changed if it is not the `expected` one."""
        if expected and self.stat(path) != expected:
            raise Changed(path)
        return self.open(path)

    def open_ranges(self, path: str) -> RangeReader:
        """Return a function that reads any range of the file. Threads may share it, and a fork may inherit it."""
        raise NotImplementedError(f"{type(self).__name__} reads only whole files.")


class Store(Reader):
    @abc.abstractmethod
    def _create(self, path: str, likely_size: int = 0) -> contextlib.AbstractContextManager[IO[bytes]]: ...

    @abc.abstractmethod
    def delete(self, path: str) -> None:
        """Delete a file, if it is there."""

    @abc.abstractmethod
    def delete_tree(self, folder: str) -> None: ...

    @abc.abstractmethod
    def move(self, source: str, target: str) -> None: ...

    @contextlib.contextmanager
    def create(self, path: str, likely_size: int = 0) -> Iterator[IO[bytes]]:
        """A file that appears under its name only once it is whole. In a bucket, a huge one needs its `likely_size`."""
        try:
            with self._create(path, likely_size) as file:
                yield file
        except OSError as error:
            raise cannot_write(path, error) from error

    def copy(self, source: str, target: str) -> None:
        """Copy a file. A bucket does that by itself."""
        with self.open(source) as original, self.create(target) as copy:
            shutil.copyfileobj(original, copy, 1 << 20)

    def start_writeback(self, file: IO[bytes]) -> None:
        """Hint that what is in a file from `create` so far will not be read soon. It never waits, or fails."""

    def flush(self, path: str) -> None:
        """Wait until a file, or the names in a folder, would survive a power failure. In a bucket they already do."""

    def write_durably(self, path: str, data: bytes, draft_folder: str) -> None:
        """Write a file that is whole even after a power failure. A store that needs a draft keeps it in that folder."""
        self.write(path, data)

    def write(self, path: str, data: bytes) -> None:
        with self.create(path) as file:
            file.write(data)

    def write_json(self, path: str, value: object) -> None:
        self.write(path, json.dumps(value, separators=(",", ":")).encode())


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    """For what a user has named. Failing to read it is a mistake of theirs, and no crash."""
    try:
        yield
    except MemberError as error:
        raise UsageError(error.detail) from error
    except StoreError as error:
        raise UsageError(f"Cannot read {error}.") from error
    except OSError as error:
        cause = f"{error.filename or what}: {error.strerror or error}"
        advice = "Check the path" if "://" in cause else "Check the path and its permissions"
        raise UsageError(f"Cannot read {cause}. {advice}.") from error


def cannot_write(path: str, error: OSError) -> ConversionError:
    cause = f"Cannot write {path}: {error.strerror or error}."
    if isinstance(error, StoreError):
        return ConversionError(cause)
    if "://" in path:
        return ConversionError(f"{cause} Check the path, then run the same command to resume.")
    return ConversionError(f"{cause} Make room or allow writing there, then run the same command to resume.")
