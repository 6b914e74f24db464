"""The deletes and moves of a swap, in batches. They may run in any order, and any number of times.

None deletes a file of the new dataset, and none moves a file away from a name that the new dataset has.
"""

import hashlib
import math
import zlib
from typing import NamedTuple

from .. import storage
from .folder import JOURNAL, OutFolder, writing_to

_FILES_IN_A_BATCH = 128
_BLOCK = 1 << 20
_JOURNAL_START = 128  # Bytes.


class Placement(NamedTuple):
    """A file that the new dataset must have."""

    staged: str  # Where it lies until it is moved in. It is empty for a file that is in place already.
    size: int
    sha256: str
    replaces: bool = False  # Whether an older file has its name.


class Batch(NamedTuple):
    """One worker's share of a swap."""

    swap: str | None  # The journal's id. It is None if there is no swap, and only work to clear away.
    remove: list[str]
    files: dict[str, Placement]  # By their final names.


class Moved(NamedTuple):
    """What came of a batch."""

    swap: str | None
    unconfirmed: list[str]  # The files that were not seen to be in place.


def in_batches(swap: str | None, remove: list[str], files: dict[str, Placement]) -> list[Batch]:
    """Share the work out into one batch or more."""
    count = max(1, math.ceil((len(remove) + len(files)) / _FILES_IN_A_BATCH))
    batches = [Batch(swap, [], {}) for _ in range(count)]

    def batch_of(name: str) -> Batch:
        # On a disk that ignores letter case, an old Train-00000 must be deleted before train-00000 is moved in.
        return batches[zlib.crc32(ascii(name.casefold()).encode()) % count]

    for name in remove:
        batch_of(name).remove.append(name)
    for name, file in files.items():
        batch_of(name).files[name] = file
    return batches


def move(batch: Batch, out: OutFolder) -> Moved:
    """Delete the batch's old files, move its new ones in, and confirm that those are there."""
    in_bucket = out.store.is_remote
    with writing_to(out):
        if batch.swap is not None and not _is_under_way(batch.swap, out):
            return Moved(batch.swap, list(batch.files))
        storage.for_each(lambda name: out.store.delete(out.path(name)), batch.remove, in_bucket)
        placed = storage.for_each(lambda name: _place(out, name, batch.files[name]), batch.files, in_bucket)
    return Moved(batch.swap, [name for name, is_there in zip(batch.files, placed, strict=True) if not is_there])


def _is_under_way(swap: str, out: OutFolder) -> bool:
    """Whether the journal is that of `swap`. It starts with its id, and the rest may be large."""
    try:
        with out.store.open(out.path(JOURNAL)) as file:
            return f'"{swap}"'.encode() in file.read(_JOURNAL_START)
    except FileNotFoundError:
        return False


def _place(out: OutFolder, name: str, file: Placement) -> bool:
    """Move a file in, and return whether it is there now."""
    if file.staged:
        try:
            out.store.move(out.path(file.staged), out.path(name))
        except FileNotFoundError:
            # Another attempt has moved it, or else it is lost, and the file of that name is the old one.
            if file.replaces and out.has(name):
                return _sha256_of(out, name) == file.sha256
    return out.size_of(name) == file.size


def _sha256_of(out: OutFolder, name: str) -> str:
    """Read a file through for its checksum."""
    digest = hashlib.sha256()
    with out.store.open(out.path(name)) as file:
        while block := file.read(_BLOCK):
            digest.update(block)
    return digest.hexdigest()
