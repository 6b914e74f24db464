"""Files on a local disk, in an object store, in an archive or on the web, behind one small interface."""

import functools
import os
import re
from collections.abc import Mapping
from typing import IO

from ..errors import UsageError
from ..messages import without_secrets
from .base import Reader, Stat, Store
from .local import LocalStore
from .threads import for_each
from .web.addresses import is_address
from .web.store import WebStore

__all__ = ["Reader", "Stat", "Store", "Stores", "absolute", "for_each", "is_remote", "join", "store"]

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # A `Path` keeps only one of the two slashes.
_LOCAL = LocalStore()
_EXTRAS = {"s3": "s3", "gs": "gcs"}


def is_remote(path: str) -> bool:
    """Whether `path` lies on no disk of this machine. Unlike `store`, this takes any address."""
    return "://" in path and _URL.match(path) is not None


def is_bucket(path: str) -> bool:
    return path.startswith(("s3://", "gs://"))


def has_login(url: str) -> bool:
    """Whether a password or a token stands ahead of the host or the bucket."""
    return "@" in url and "***@" in without_secrets(url)


def absolute(path: str | os.PathLike[str]) -> str:
    """Return a path that the user named so that it means the same in any process, and is safe to write down."""
    text = os.fspath(path).removeprefix("file://")
    if _ADDRESS.match(text) and without_secrets(text) != text:
        raise _secret_refused(text)
    return text.rstrip("/") if is_remote(text) else os.path.abspath(os.path.expanduser(text))


def _secret_refused(address: str) -> UsageError:
    return UsageError(
        f"{address} holds a login or a query, and such addresses are not read. Use a local path, or a plain gs:// or "
        "s3:// path with the credentials in the environment."
    )


def join(folder: str, name: str) -> str:
    if name.startswith("/") or is_remote(name):
        return name
    if not is_remote(folder):
        return f"{folder}/{name}"
    scheme, rest = folder.split("://", 1)  # Stores take "." and ".." literally.
    return f"{scheme}://{os.path.normpath(f'{rest}/{name}')}"


def normalised(path: str) -> str:
    """Return a path that `absolute` or `join` gave, without steps that lead nowhere or a slash at its end."""
    return path.rstrip("/") if is_remote(path) else os.path.normpath(path)


def real_path(path: str) -> str:
    """Return the path that `path` leads to by symbolic links, which only a disk has."""
    return path if is_remote(path) else os.path.realpath(path)


def why_not_read(path: str) -> str | None:
    """Return a sentence about an address that no store takes, or None for any other path."""
    if not is_remote(path) or is_address(path):
        return None
    if not is_bucket(path):
        return f"{path} is not read. Give a path, or an address with http, https, s3 or gs."
    if has_login(path):
        return f"{path} holds a login. Remove it, and put the credentials in the environment."
    return None


def store(path: str) -> Store:
    """Return the disk or the bucket of `path`."""
    if not is_remote(path):
        return _LOCAL
    scheme = path.partition("://")[0]
    if is_address(path):
        raise UsageError(
            f"{path} is a web address, which only a cell of a table may be. Use a local path, gs:// or s3://."
        )
    if scheme not in _EXTRAS:
        raise UsageError(f"{path}: {scheme}:// is not supported. Use a local path, gs:// or s3://.")
    if has_login(path):  # The store's client would take it for the bucket's name, and repeat it in its error.
        raise _secret_refused(path)
    try:
        return _bucket_store(scheme)
    except ImportError as error:
        extra = _EXTRAS[scheme]
        raise UsageError(f'{path} needs the {extra} extra. In the checkout, run: pip install ".[{extra}]"') from error


@functools.cache
def _bucket_store(scheme: str) -> Store:
    from .buckets.store import BucketStore

    return BucketStore(scheme)


class Stores:
    """The disk, the buckets, and the archives of one source, in which photos.zip/cat/1.jpg is a path like any other."""

    def __init__(self, archives: Mapping[str, Reader] | None = None, web: WebStore | None = None) -> None:
        self.archives = dict(archives or {})  # By the path or the glob that names them.
        self.web = web or WebStore()  # It has no folders, so only a cell can lead there.

    def of(self, path: str) -> Reader:
        """Return the store that holds `path`."""
        for root, archive in self.archives.items():
            if path == root or path.startswith(f"{root}/"):
                return archive
        return store(path)

    def is_in_archive(self, path: str) -> bool:
        """Whether `path` leads into one of the archives."""
        return not is_address(path) and self.of(path) in self.archives.values()

    def is_remote(self, path: str) -> bool:
        """Whether each look at `path` is a round trip."""
        return is_remote(path) or self.of(path).is_remote

    def is_file(self, path: str) -> bool:
        """Whether `path` is a file. An archive is none."""
        return self.of(path).stat(path) is not None

    def is_folder(self, path: str) -> bool:
        """Whether `path` is a folder, or an archive."""
        return self.of(path).is_folder(path)

    def names(self, folder: str) -> set[str]:
        """Return the files and folders directly in `folder`."""
        return self.of(folder).names(folder)

    def open(self, path: str) -> IO[bytes]:
        """Open a file."""
        return self.of(path).open(path)
