"""Which rows have the very same picture. Sizes narrow them down, so that few files are read."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import storage
from ..errors import BadRow
from ..sources.fetch import find_file, version_of, with_retries
from ..sources.rows import digested
from ..sources.sidecars import stem
from ..storage import Stat, Stores
from .chunk import IMAGE, ROOT
from .identity import hashes, is_unique, joint_keys
from .manifest import Manifest

_GLIMPSE = 1 << 12  # Bytes from a file's middle.
_LISTED_FOR_A_ROW = 20  # A bucket that holds far more than the source is not listed to its end.
_ONE_PAGE = 1000


class PictureFiles(NamedTuple):
    """Each array has an item for every row that was asked about."""

    versions: np.ndarray  # As `RowKeys.images` has them.
    contents: np.ndarray  # These are equal where the pictures' bytes are.


class _File(NamedTuple):
    """One row's picture. `path` is empty unless its bytes have to be read to tell it from another of its size."""

    version: str
    likeness: object
    path: str = ""


def picture_files(manifest: Manifest, among: np.ndarray) -> PictureFiles:
    """Look up the pictures of the marked rows. In a bucket, a listing has the size and the checksum of each."""
    stores = manifest.loader.stores
    listed = _listed(manifest, among)
    versions, likenesses, paths = [], [], []
    for _, chunk in manifest.chunks([IMAGE, ROOT], among):
        cells = list(zip(chunk.cells(ROOT), chunk.cells(IMAGE), chunk.numbers.tolist(), strict=True))
        files = storage.for_each(lambda cell: _look_up(stores, listed, *cell), cells, storage.is_remote(cells[0][0]))
        versions.append(hashes([file.version for file in files]))
        likenesses.append(hashes([file.likeness for file in files]))
        paths += [file.path for file in files]

    contents = np.concatenate(likenesses)
    is_readable = np.array(list(map(bool, paths)))
    for look in (_glimpse, _digest):
        rows = np.flatnonzero(is_readable & ~is_unique(contents)).tolist()
        contents[rows] = joint_keys(contents[rows], _looks(stores, look, [paths[row] for row in rows]))
    return PictureFiles(np.concatenate(versions), contents)


def _listed(manifest: Manifest, among: np.ndarray) -> dict[str, tuple[str, Stat]]:
    """Return the path and the stat of the files in a bucket's folder that holds the pictures, also by their stems."""
    ends: list[str] = []
    for _, chunk in manifest.chunks([IMAGE, ROOT], among):
        cells = zip(chunk.cells(ROOT), chunk.cells(IMAGE), strict=True)
        paths = [storage.join(root, cell) for root, cell in cells if isinstance(cell, str)]
        ends += [min(paths), max(paths)] if paths else []
    folder = os.path.commonprefix(ends).rpartition("/")[0]
    if not storage.is_bucket(folder) or storage.has_login(folder) or manifest.loader.stores.is_in_archive(folder):
        return {}
    listed = {}
    most = _ONE_PAGE + _LISTED_FOR_A_ROW * int(np.count_nonzero(among))
    with contextlib.suppress(PermissionError):
        for path, stat in storage.store(folder).listed_stats(folder, most):
            listed[path] = listed[stem(path)] = path, stat
    return listed


def _look_up(stores: Stores, listed: dict[str, tuple[str, Stat]], root: str, image: object, number: int) -> _File:
    if not isinstance(image, str):
        return _File(digested(image) or "", digested(image) or ("row", number))
    try:
        path, stat = (listed and listed.get(storage.join(root, image))) or find_file(stores, root, image)
    except BadRow as fault:
        return _File(fault.reason, ("row", number))
    if storage.is_remote(path) and not stores.is_in_archive(path):
        return _File(version_of(stat), stat)
    return _File(version_of(stat), stat.size, path)


def _looks(stores: Stores, look: Callable[[Stores, str], bytes], paths: list[str]) -> np.ndarray:
    def look_at(path: str) -> int:
        try:
            return hash(with_retries(lambda: look(stores, path), path))
        except BadRow:  # Its row will be rejected.
            return hash(path)

    distinct = list(dict.fromkeys(paths))
    found = dict(zip(distinct, storage.for_each(look_at, distinct, any(map(stores.is_remote, paths[:1]))), strict=True))
    return hashes([found[path] for path in paths])


def _glimpse(stores: Stores, path: str) -> bytes:
    with stores.open(path) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _GLIMPSE) // 2)
        return file.read(_GLIMPSE)


def _digest(stores: Stores, path: str) -> bytes:
    with stores.open(path) as file:
        return hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
