"""Finding and reading the file that a cell names."""

import errno
import os
import time
import unicodedata
from collections.abc import Callable
from typing import Any, TypeVar

from .. import storage
from ..errors import BadRow, ConversionError
from .rows import IMAGE_EXTENSIONS, digested, extension
from .spool import read_blob

T = TypeVar("T")

_PAUSES = (0.1, 0.4, 1.5)
_FILE_FAULTS = {errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOENT}


def patiently(action: Callable[[], T], path: str) -> T:
    """Only a file's own fault rejects its row. Any other error is tried again, and then ends the job."""
    for pause in (*_PAUSES, None):
        try:
            return action()
        except OSError as error:
            if error.errno in _FILE_FAULTS:
                raise BadRow("unreadable file", f"{path}: {error.strerror}. Check its permissions.") from error
            if pause is None:
                raise ConversionError(
                    f"Cannot read {path}: {error.strerror or error}, in {len(_PAUSES) + 1} tries. "
                    "Check the disk or the connection, then run the same command to resume."
                ) from error
            time.sleep(pause)
    raise AssertionError


def locate(root: str, name: str) -> tuple[str, storage.Stat]:
    """Manifests leave out extensions, and spell accents in another Unicode form than the disk does."""
    path = storage.join(root, name.removeprefix("file://"))
    if storage.is_url(path) and not storage.is_bucket(path):
        raise BadRow("missing file", f"{path} is a web address. Download the images first.")
    store = storage.store(path)
    if found := store.stat(path):
        return path, found
    for spelling in dict.fromkeys([path, *_respellings(root, name)]):
        if spelling != path and (found := store.stat(spelling)):
            return spelling, found
        if extension(name) not in IMAGE_EXTENSIONS:
            candidates = store.extended(spelling, IMAGE_EXTENSIONS)
            if len(candidates) > 1:
                raise BadRow("ambiguous id", f"It fits {' and '.join(candidates)}. Add the extension to the manifest.")
            if candidates and (found := store.stat(candidates[0])):
                return candidates[0], found
    if os.path.exists(path):
        raise BadRow("unreadable file", f"{path} is a folder or a device. Name an image file.")
    raise BadRow("missing file", f"There is no {path}. Mend the path, or set --root.")


def _respellings(root: str, name: str) -> list[str]:
    if name.isascii():
        return []
    forms = ("NFC", "NFD")
    whole = [storage.join(root, unicodedata.normalize(form, name)) for form in forms]  # type: ignore[arg-type]
    if storage.is_url(whole[0]):
        return whole
    path = "" if name.startswith("/") else root
    for part in filter(None, name.split("/")):  # A folder and a file in it may differ in form.
        options = [f"{path}/{unicodedata.normalize(form, part)}" for form in forms]  # type: ignore[arg-type]
        path = next(filter(os.path.lexists, options), options[0])
    return [path, *whole]


def stamp(root: str, cell: Any) -> str:
    """Changes when the file that `cell` stands for does."""
    if not isinstance(cell, str):
        return digested(cell) if isinstance(cell, bytes | tuple) else ""
    try:
        return "{}:{}".format(*patiently(lambda: locate(root, cell), cell)[1])
    except BadRow as fault:
        return fault.reason


def fetch(root: str, cell: Any, limit: int, flag: str = "--max-file-bytes") -> tuple[bytes, str]:
    """The bytes that `cell` stands for, and their stamp."""

    def read() -> tuple[bytes, str]:
        path, found = locate(root, cell)
        _check_length(found.size, limit, flag)
        return storage.store(path).read(path), f"{found.size}:{found.version}"

    if isinstance(cell, str):
        return patiently(read, storage.join(root, cell))
    _check_length(len(cell) if isinstance(cell, bytes) else cell[-1], limit, flag)
    return cell if isinstance(cell, bytes) else read_blob(cell), stamp(root, cell)


def _check_length(size: int, limit: int, flag: str) -> None:
    if size > limit:
        raise BadRow("file too large", f"Its {size:,} bytes are over the limit of {limit:,}. Raise {flag}.")
