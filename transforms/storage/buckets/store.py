"""gs:// and s3:// as a store, for writing and reading alike. What differs between the two is in their clients."""

import contextlib
import errno
import functools
import itertools
from collections.abc import Iterator
from typing import IO, Any

from ...globs import Glob, GlobStep
from ..base import RangeReader, Stat, Store, StoreError
from ..threads import for_each, thread_map
from .client import Client, KeyPage, Location, NoBucket
from .connecting import client_class, client_for
from .files import Fetched, ObjectReader, ObjectWriter, fetch

_PAGE_KEYS = 1000
_FEW_KEYS = 8
_FOLDERS_AT_ONCE = 16
_MOST_PAGES_WITHOUT_PROGRESS = 10


class BucketStore(Store):
    """The buckets of one scheme. It holds no connection itself, so a fork may inherit it."""

    is_remote = True

    def __init__(self, scheme: str) -> None:
        client_class(scheme)  # It raises ImportError if the store's library is not installed.
        self._scheme = scheme
        self._unlistable: set[tuple[Client, str]] = set()  # The buckets that a client has been forbidden to list.
        self._read_from: set[str] = set()  # The buckets that have given a whole file.

    @property
    def _client(self) -> Client:
        return client_for(self._scheme)

    def open(self, path: str) -> IO[bytes]:
        return ObjectReader(functools.partial(self._fetch, path), path)  # type: ignore[return-value]

    def open_at(self, path: str, start: int, length: int, expected: Stat | None = None) -> IO[bytes]:
        file = ObjectReader(functools.partial(self._fetch, path), path, expected)
        file.prefetch(start, length)
        return file  # type: ignore[return-value]

    def read(self, path: str) -> bytes:
        return self._fetch(path).data

    def read_with_stat(self, path: str, limit: int) -> tuple[bytes, Stat] | None:
        try:
            data, stat, _ = self._fetch(path, limit=limit)
        except FileNotFoundError:
            self._check_is_an_answer_about(path)
            return None
        self._read_from.add(Location.of(path).bucket)
        if not (stat and stat.version):
            stat = self.stat(path)
        return (data, stat) if stat else None

    def _check_is_an_answer_about(self, path: str) -> None:
        """A bucket that has only ever refused an anonymous client is not public, and may well hold the file."""
        client = self._client
        if client.is_anonymous and self.hides_missing_files(path) and Location.of(path).bucket not in self._read_from:
            raise StoreError(path, "It is missing, or is not public", client.access_advice)

    def open_ranges(self, path: str) -> RangeReader:
        return functools.partial(self.read_range, path)

    def read_range(self, path: str, start: int, length: int) -> bytes:
        """Make one request for `length` bytes of a file."""
        return self._fetch(path, start, start + length).data if length else b""

    def _fetch(self, path: str, start: int = 0, end: int | None = None, limit: int | None = None) -> Fetched:
        where = _file_at(path)
        try:
            return fetch(self._client, where, start, end, limit)
        except PermissionError as error:
            if self._is_listed(where):
                raise
            raise FileNotFoundError(errno.ENOENT, "It is missing, or may not be read", path) from error

    def stat(self, path: str) -> Stat | None:
        client = self._client
        try:
            return client.retrying(client.head, _file_at(path))
        except FileNotFoundError:
            return None
        except PermissionError:
            if self._is_listed(Location.of(path)):
                raise
            return None

    def _is_listed(self, where: Location) -> bool:
        """Whether a key that may not be read is known to be there. A store may refuse a missing key in the same way."""
        if self.hides_missing_files(str(where)):
            return False
        try:
            return where.key in itertools.islice(self._keys(where, is_deep=False, limit=_FEW_KEYS), _FEW_KEYS)
        except PermissionError:
            self._unlistable.add((self._client, where.bucket))
            return False

    def hides_missing_files(self, path: str) -> str:
        client = self._client
        return client.access_advice if (client, Location.of(path).bucket) in self._unlistable else ""

    def _keys(self, where: Location, is_deep: bool, limit: int = _PAGE_KEYS) -> Iterator[str]:
        return (key for page in self._pages(where, is_deep, limit) for key in page.keys)

    def listed_stats(self, folder: str, most: int) -> Iterator[tuple[str, Stat]]:
        where = Location.of(f"{folder}/")
        pages = self._pages(where, is_deep=True, limit=_PAGE_KEYS)
        files = itertools.islice((file for page in pages for file in zip(page.keys, page.stats, strict=False)), most)
        return ((f"{folder}/{key.removeprefix(where.key)}", stat) for key, stat in files if stat.version)

    def _pages(self, where: Location, is_deep: bool, limit: int) -> Iterator[KeyPage]:
        """Yield the pages of a listing. Only the store says when it ends, and an empty page never does."""
        client, token, stuck = self._client, None, 0
        while True:
            page = client.retrying(client.list_page, where, is_deep, token, limit)
            if page.next_token is None:
                yield page
                return
            if page.next_token == token:  # The page will come again.
                stuck += 1
            else:
                yield page
                token, stuck = page.next_token, 0
            if stuck > _MOST_PAGES_WITHOUT_PROGRESS:
                raise StoreError(str(where), "Its listing gives the same page again and again", "Check the store")

    def _list(self, folder: str, start: str = "", is_deep: bool = False) -> list[str]:
        """Return the names in `folder` that begin with `start`. They are sorted here, as not every store does it."""
        where = Location.of(f"{folder}/{start}")
        skipped = len(where.key) - len(start)
        return sorted({key[skipped:] for key in self._keys(where, is_deep)} - {""})

    def walk(self, folder: str, skip: str | None = None) -> Iterator[str]:
        files = (name for name in self._list(folder, is_deep=True) if not name.endswith("/"))
        return _without(skip, folder, files)

    def matching(self, folder: str, glob: Glob, skip: str | None = None) -> Iterator[str]:
        candidates = self._candidates(folder, iter([""]), glob.steps)
        return _without(skip, folder, filter(glob.fullmatch, candidates))

    def _candidates(self, top: str, folders: Iterator[str], steps: list[GlobStep]) -> Iterator[str]:
        """Yield the files that `steps` may lead to from `folders`. Only what can match is listed."""
        step, *later = steps
        if later and step.is_plain:
            return self._candidates(top, (f"{folder}{step.start}/" for folder in folders), later)

        def names_in(folder: str) -> list[str]:
            return [folder + name for name in self._list(f"{top}/{folder}"[:-1], step.start, step.is_deep)]

        found = itertools.chain.from_iterable(thread_map(names_in, folders, _FOLDERS_AT_ONCE))
        if not later:
            return (name for name in found if not name.endswith("/"))
        fitting = (name for name in found if name.endswith("/") and step.pattern.fullmatch(name.split("/")[-2]))
        return self._candidates(top, fitting, later)

    def has_files(self, folder: str) -> bool:
        keys = self._keys(Location.of(f"{folder}/"), is_deep=True, limit=_FEW_KEYS)
        return any(not key.endswith("/") for key in keys)

    def names(self, folder: str) -> set[str]:
        listed = self._list(folder)
        files = {name for name in listed if not name.endswith("/")}
        folders = [name[:-1] for name in listed if name.endswith("/")]
        # Some stores go on listing a folder whose last file has been deleted.
        are_real = for_each(self.has_files, [f"{folder}/{name}" for name in folders], remote=True)
        return files.union(itertools.compress(folders, are_real))

    def extended(self, stem: str, extensions: frozenset[str]) -> list[str]:
        if self.hides_missing_files(stem):
            return []
        folder, _, name = stem.rpartition("/")
        try:
            endings = [found.removeprefix(name) for found in self._list(folder, f"{name}.")]
        except NoBucket:
            return []
        return [stem + ending for ending in endings if ending.lower() in extensions]

    @contextlib.contextmanager
    def _create(self, path: str, likely_size: int = 0) -> Iterator[Any]:
        writer = ObjectWriter(self._client, Location.of(path), likely_size)
        try:
            yield writer
            writer.finish()
        except BaseException:
            writer.abort()
            raise

    def replace(self, path: str, old: bytes | None, new: bytes) -> bool:
        """Write `new` only if the file holds `old`, or for None is missing. Return whether it holds `new` now."""
        client, where = self._client, Location.of(path)
        present, revision = None, None
        with contextlib.suppress(FileNotFoundError):
            present, _, revision = self._fetch(path)
        if present != old:
            return present == new
        try:
            if revision == "":
                client.retrying(client.put, where, new)
            else:
                client.retrying(client.put_if, where, new, revision)
        except (FileExistsError, FileNotFoundError):
            # Another writer came first, or else an earlier try of ours did, whose answer was lost.
            with contextlib.suppress(FileNotFoundError):
                return self.read(path) == new
            return False
        return True

    def delete(self, path: str) -> None:
        client = self._client
        with contextlib.suppress(FileNotFoundError):
            client.retrying(client.delete, Location.of(path))

    def delete_if(self, path: str, old: bytes) -> None:
        """Delete a file only if it holds `old`."""
        client = self._client
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            present, _, revision = self._fetch(path, 0, len(old) + 1)
            if present != old:
                return
            if revision:
                client.retrying(client.delete_if, Location.of(path), revision)
            else:
                client.retrying(client.delete, Location.of(path))

    def delete_tree(self, folder: str) -> None:
        """The pieces of the uploads that a killed run began there go too."""
        client, top = self._client, Location.of(f"{folder}/")
        keys, uploads = [top.key + name for name in self.walk(folder)], []
        with contextlib.suppress(OSError):  # It takes a permission of its own, and so does aborting them.
            uploads = client.retrying(client.unfinished_uploads, top)
        if keys or uploads:
            self._before_deleting_listed()
        for start in range(0, len(keys), _PAGE_KEYS):
            left = client.retrying(client.delete_many, top, keys[start : start + _PAGE_KEYS])
            for_each(self.delete, [str(top._replace(key=key)) for key in left], remote=True)
        for upload in uploads:
            with contextlib.suppress(OSError):
                client.retrying(lambda _, upload: upload.abort(), top, upload)

    def _before_deleting_listed(self) -> None:
        """Give a subclass the chance to stop `delete_tree`."""

    def copy(self, source: str, target: str) -> None:
        client = self._client
        client.retrying(client.copy, Location.of(source), Location.of(target))

    def move(self, source: str, target: str) -> None:
        self.copy(source, target)
        self.delete(source)


def _file_at(path: str) -> Location:
    where = Location.of(path)
    if not where.key or where.key.endswith("/"):
        raise FileNotFoundError(errno.ENOENT, "No such file", path)
    return where


def _without(skip: str | None, folder: str, names: Iterator[str]) -> Iterator[str]:
    """Leave out those of the names in `folder` that lie below the folder `skip`."""
    if not skip or not skip.startswith(f"{folder}/"):
        return names
    skipped = f"{skip[len(folder) + 1 :]}/"
    return (name for name in names if not name.startswith(skipped))
