"""Files on a local disk, in an object store or in an archive, behind one small interface."""

import functools
import os
import re

from ..errors import UsageError
from ..messages import without_secrets
from .base import Reader, Stat, Store
from .local import LocalStore
from .threads import for_each

__all__ = ["Reader", "Stat", "Store", "absolute", "for_each", "is_folder", "is_remote", "join", "reader", "store"]

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # A `Path` keeps only one of the two slashes.
_LOCAL = LocalStore()
_EXTRAS = {"s3": "s3", "gs": "gcs"}
_mounts: dict[str, Store] = {}  # The archives that this process knows, by the path or the glob that names them.


def is_url(path: str) -> bool:
    return "://" in path and _URL.match(path) is not None


def is_remote(path: str) -> bool:
    """Whether each look at `path` is a round trip. Unlike `store`, this takes any address."""
    return is_url(path) or store(path).is_remote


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
    return text.rstrip("/") if is_url(text) else os.path.abspath(os.path.expanduser(text))


def _secret_refused(address: str) -> UsageError:
    return UsageError(
        f"{address} holds a login or a query, and such addresses are not read. Use a local path, or a plain gs:// or "
        "s3:// path with the credentials in the environment."
    )


def join(folder: str, name: str) -> str:
    if name.startswith("/") or is_url(name):
        return name
    if not is_url(folder):
        return f"{folder}/{name}"
    scheme, rest = folder.split("://", 1)  # Stores take "." and ".." literally.
    return f"{scheme}://{os.path.normpath(f'{rest}/{name}')}"


def normalised(path: str) -> str:
    """Return a path that `absolute` or `join` gave, without steps that lead nowhere or a slash at its end."""
    return path.rstrip("/") if is_url(path) else os.path.normpath(path)


def real_path(path: str) -> str:
    """Return the path that `path` leads to by symbolic links, which only a disk has."""
    return path if is_url(path) else os.path.realpath(path)


def why_not_read(path: str) -> str | None:
    """Return a sentence about an address that no store takes, or None for any other path."""
    if not is_url(path):
        return None
    if not is_bucket(path):
        return f"{path} is a web address. Download the images first."
    if has_login(path):
        return f"{path} holds a login. Remove it, and put the credentials in the environment."
    return None


def store(path: str) -> Store:
    """Return the store that holds `path`. An archive that is mounted counts as a folder."""
    if _mounts:
        for root, archive in list(_mounts.items()):
            if _is_within(path, root):
                return archive
    return plain_store(path)


def is_folder(path: str) -> bool:
    """Whether `path` is a folder. In a bucket or an archive, that is a path with files below it."""
    return store(path).is_folder(path)


def mount(root: str, archive: Store) -> None:
    """Have `archive` answer for `root` and the paths below it, in this process."""
    _mounts[root] = archive


def unmount(path: str) -> None:
    """Forget the archive that `path` leads into, if an earlier conversion has mounted one."""
    for root in list(_mounts):
        if _is_within(path, root):
            _mounts.pop(root, None)


def _is_within(path: str, root: str) -> bool:
    return path == root or path.startswith(f"{root}/")


def plain_store(path: str) -> Store:
    """Return the disk or the bucket of `path`."""
    if not is_url(path):
        return _LOCAL
    scheme = path.partition("://")[0]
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


def reader(path: str) -> Reader:
    """Like `store`, but read-only, and an archive is a file like any other."""
    return plain_store(path)
