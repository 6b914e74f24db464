"""Finding and reading the file that a cell names."""

import contextlib
import errno
import functools
import io
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from .. import storage
from ..errors import BadRow, ConversionError
from ..image.large_tiff import MOST_BYTES_READ_WHOLE, LargeTiff
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..storage import Stores
from ..storage.base import MemberError, StoreError, TooLarge
from ..storage.retries import tries
from ..storage.web.addresses import is_address
from ..targets.cells import Blob, with_slashes
from .rows import content_digest, digested
from .spool import read_blob

Result = TypeVar("Result")

MISSING_FILE = "missing file"

_TRIES = 4
_FILE_FAULTS = {errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOENT}
# Some lists start each path below their root with a slash, and some number an image's captions as a.jpg#0, a.jpg#1.
_DECORATION = re.compile(r"\A/+|(?:(?<=\.[A-Za-z]{3})|(?<=\.[A-Za-z]{4}))#[0-9]+\Z")
_UNICODE_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")


def fetch(stores: Stores, root: str, cell: Any, limit: int, flag: str = "--max-file-bytes") -> tuple[bytes, str]:
    """Return the bytes that `cell` stands for, and their version. `flag` is the option that sets `limit`."""
    if is_address(cell):
        return stores.web.read(cell), version_of(stores.web.stat(cell))
    if isinstance(cell, str):
        try:
            data, found = with_retries(
                lambda: _find(stores, root, cell, lambda store, path: store.read_with_stat(path, limit)),
                storage.join(root, cell),
            )
        except TooLarge as error:
            raise _too_large(error.stat.size, limit, flag) from None
        return data, version_of(found)
    size = len(cell) if isinstance(cell, bytes) else Blob(*cell).length
    if size > limit:
        raise _too_large(size, limit, flag)
    if isinstance(cell, bytes):
        return cell, digested(cell)
    blob = Blob(*cell)
    data = read_blob(blob) if blob.is_spooled else _read_in_place(blob)
    return data, blob.digest


def fetch_or_leave(stores: Stores, root: str, cell: Any, limit: int) -> tuple[bytes | LargeTiff, str]:
    """Do as `fetch` does, but leave a large TIFF to be decoded piece by piece. No limit holds for its file."""
    if isinstance(cell, str):
        path, found = find_file(stores, root, cell)
        if found.size > MOST_BYTES_READ_WHOLE:
            large = with_retries(lambda: LargeTiff.of(functools.partial(stores.open, path)), path)
            if large:
                return large, version_of(found)
    data, version = fetch(stores, root, cell, limit)
    return in_pieces_if_large(data), version


def in_pieces_if_large(data: bytes) -> bytes | LargeTiff:
    """Return a file's bytes, or what decodes them piece by piece if they are those of a large TIFF."""
    return LargeTiff.of(functools.partial(io.BytesIO, data)) or data


def _read_in_place(blob: Blob) -> bytes:
    """Read a range of one of the source's files, and see that it still holds what the manifest was made from."""

    def read_range() -> bytes:
        return storage.store(blob.path).open_ranges(blob.path)(blob.offset, blob.length)

    data = blob.head + with_retries(read_range, blob.path)
    if content_digest(data) != blob.digest:
        raise ConversionError(f"{blob.path} changed during the run. Run it again with --overwrite.")
    return data


def file_version(stores: Stores, root: str, cell: Any) -> str:
    """Return a text that changes when the file that `cell` stands for does. The file is not read."""
    if isinstance(cell, bytes | tuple):
        return digested(cell)
    if not isinstance(cell, str):
        return ""
    try:
        _, found = find_file(stores, root, cell)
    except BadRow as fault:
        return fault.reason
    return version_of(found)


def fault_of(stores: Stores, root: str, cell: str) -> str | None:
    """Return the reason why the path in `cell` leads to no file, or None if it does lead to one."""
    try:
        find_file(stores, root, tidy_path(cell))
    except BadRow as fault:
        return fault.reason
    return None


def tidy_path(cell: Any) -> Any:
    """Return a path without spaces around it or backslashes, and any other cell as it is."""
    return with_slashes(cell.strip()) if isinstance(cell, str) else cell


def with_retries(action: Callable[[], Result], path: str) -> Result:
    """Only a file's own fault rejects its row. Any other error is tried again, and then ends the job."""
    for _ in tries(_TRIES, first_pause=0.3):
        try:
            return action()
        except MemberError as error:
            raise BadRow(error.reason, error.detail) from error
        except StoreError as error:  # The store's client has tried again already.
            raise ConversionError(f"Cannot read {error}.") from error
        except OSError as error:
            if error.errno in _FILE_FAULTS:
                raise BadRow("unreadable file", f"{path}: {error.strerror}. Check its permissions.") from error
            failure = error
    raise ConversionError(
        f"Cannot read {path}: {failure.strerror or failure}, in {_TRIES} tries. "
        "Check the disk or the connection, then run the same command to resume."
    ) from failure


def find_file(stores: Stores, root: str, name: str) -> tuple[str, storage.Stat]:
    """Return the full path and the stat of the file that a cell names. Raises BadRow if there is none.

    A web address is taken at its word.
    """
    if is_address(name):
        return name, stores.web.stat(name)

    def look(store: storage.Reader, path: str) -> tuple[str, storage.Stat] | None:
        found = store.stat(path)
        return (path, found) if found else None

    return with_retries(lambda: _find(stores, root, name, look), name)


def _find(stores: Stores, root: str, name: str, look: Callable[[storage.Reader, str], Result | None]) -> Result:
    """Return what `look` gives for a file, which is None for a path that has none.

    Manifests leave out extensions, and spell accents in another Unicode form than the disk does. A fault calls the
    file by its `name`, since rejected.csv travels with the dataset and `root` is a folder of this machine.
    """
    path = storage.join(root, name.removeprefix("file://"))
    if detail := storage.why_not_read(path):
        raise BadRow(MISSING_FILE, detail)
    store = stores.of(path)
    if found := look(store, path):
        return found
    spellings = [path, *_respellings(stores, root, name)]
    if other_root := store.other_root(root):
        spellings += [storage.join(other_root, name), *_respellings(stores, other_root, name)]
    for spelling in dict.fromkeys(spellings):
        if spelling != path and (found := look(store, spelling)):
            return found
        if extension(name) in IMAGE_EXTENSIONS:
            continue
        candidates = store.extended(spelling, IMAGE_EXTENSIONS)
        if len(candidates) > 1:
            fitting = " and ".join(map(posixpath.basename, candidates))
            raise BadRow("ambiguous id", f"It fits {fitting}. Add the extension to the manifest.")
        if candidates and (found := look(store, candidates[0])):
            return found
    if not os.path.exists(path) and (bare := _DECORATION.sub("", name)) not in ("", name):
        with contextlib.suppress(BadRow):
            return _find(stores, root, bare, look)
    if os.path.exists(path):
        raise BadRow("unreadable file", f"{name} is a folder or a device. Name an image file.")
    if store.hides_missing_files(path):
        raise BadRow(MISSING_FILE, f"{name} is missing, or may not be read. Mend the path or the permissions.")
    raise BadRow(MISSING_FILE, f"There is no {name}. Mend the path, or set --root.")


def _respellings(stores: Stores, root: str, name: str) -> list[str]:
    if name.isascii():
        return []
    in_one_form = [storage.join(root, unicodedata.normalize(form, name)) for form in _UNICODE_FORMS]
    if stores.is_remote(in_one_form[0]):
        return in_one_form
    path = "" if name.startswith("/") else root
    for step in filter(None, name.split("/")):  # A folder and a file in it may differ in form.
        spellings = [f"{path}/{unicodedata.normalize(form, step)}" for form in _UNICODE_FORMS]
        path = next((each for each in spellings if stores.is_folder(each) or stores.is_file(each)), spellings[0])
    return [path, *in_one_form]


def version_of(found: storage.Stat) -> str:
    """Return the version of a file that has been found."""
    return f"{found.size}:{found.version}"


def _too_large(size: int, limit: int, flag: str) -> BadRow:
    return BadRow("file too large", f"Its {size:,} bytes are over the limit of {limit:,}. Raise {flag}.")
