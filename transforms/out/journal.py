"""Swapping a new dataset in for what OUT holds, so that a kill at any point can be finished later.

A swap is opened by one worker, its batches are moved by many, and it is closed by one. A runner may start a second
attempt at any of these, which may end long after the swap has. Only opening can undo anything, as it deletes the two
files that promise a dataset. So closing first notes that the swap is confirmed, and opening looks for that note after
it has deleted them. Without the note they are still to be written. With it, opening writes them again from memory.

The batches may run in any order, and any number of times. None deletes a file of the new dataset, and none moves a
file away from a name that the new dataset has.
"""

import json
import math
import posixpath
import zlib
from dataclasses import dataclass
from typing import NamedTuple

from .. import storage
from ..errors import ConversionError
from ..format.documents import JournalJson
from ..format.names import DATASET_JSON, STATE_FOLDER
from . import CONFIRMED_SWAP, FINISHED_JOB, JOURNAL
from .folder import OutFolder, encoded, writing_to
from .ownership import own_first_release_files

_FILES_IN_A_BATCH = 128
_JOURNAL_START = 128  # Bytes.
_PROMISES = (FINISHED_JOB, DATASET_JSON)  # While they are gone, repairs and readers know that the swap is unfinished.


class GivenUp(ConversionError):
    """The swap cannot be finished. Its journal is gone, so the next run makes again whatever is missing."""


class Placement(NamedTuple):
    """A file that the new dataset must have."""

    staged: str  # Where it lies until it is moved in. It is empty for a file that is in place already.
    size: int
    sha256: str
    replaces: bool = False  # Whether an older file has its name.


class Moves(NamedTuple):
    """A batch, which is one worker's share of a swap."""

    swap: str | None  # The journal's id. It is None if there is no swap, and only work to clear away.
    remove: list[str]
    files: dict[str, Placement]  # By their final names.


class Moved(NamedTuple):
    """What came of a batch."""

    swap: str | None
    unconfirmed: list[str]  # The files that were not seen to be in place.


@dataclass(frozen=True)
class Journal:
    """All that a swap does, by the final names of the files."""

    id: str  # All attempts at one commit share it, and no other commit has it.
    remove: list[str]
    files: dict[str, Placement]
    texts: dict[str, str]  # Small files, dataset.json among them.

    @classmethod
    def read(cls, out: OutFolder) -> "Journal | None":
        """Return the journal that OUT holds, if it has one that can be carried out."""
        stored = out.read_state(JOURNAL, JournalJson)
        if stored is None:  # One of the first release is not carried out.
            return None
        for name in stored["remove"]:
            out.path(name)  # It refuses a name that is not ours, before anything is touched.
        files = {name: Placement(*placement) for name, placement in stored["files"].items()}
        return cls(stored["id"], stored["remove"], files, stored["texts"])

    def store(self, out: OutFolder) -> None:
        """Write the journal. From here on, the old dataset is given up."""
        with writing_to(out):
            _write(out, JOURNAL, json.dumps(vars(self)))
            out.store.flush(f"{out.root}/{STATE_FOLDER}")

    def open(self, out: OutFolder) -> list[Moves]:
        """Withdraw the old dataset, write the files beside the shards, and return what the workers are to do."""
        with writing_to(out):
            # In this order, a promise that is found is the old dataset's.
            old_promises = [name for name in reversed(_PROMISES) if out.has(name)]
            if confirmed_swap(out) != self.id:
                for name in old_promises:
                    out.delete(name)
            if confirmed_swap(out) == self.id:
                self._promise(out)
                return in_batches(None, [], {})

            self._flush_folders(out)
            for name, text in self.texts.items():
                if name not in _PROMISES:
                    _write(out, name, text)
        return in_batches(self.id, self.remove, self.files)

    def close(self, out: OutFolder) -> None:
        """End a swap whose every file is confirmed to be in place."""
        self._flush_folders(out)
        _write(out, CONFIRMED_SWAP, json.dumps(self.id))
        self._promise(out)

    def _promise(self, out: OutFolder) -> None:
        for name in _PROMISES:
            if name in self.texts:
                _write(out, name, self.texts[name])
        self._flush_folders(out)
        out.clear_work()  # The batches have left next to nothing there.
        out.delete(JOURNAL)

    def _flush_folders(self, out: OutFolder) -> None:
        one_file_of_each = {posixpath.dirname(name): name for name in [*self.files, *self.texts]}
        for name in sorted(one_file_of_each.values()):
            out.store.flush(posixpath.dirname(out.path(name)))


def in_batches(swap: str | None, remove: list[str], files: dict[str, Placement]) -> list[Moves]:
    """Share the work out into one batch or more."""
    count = max(1, math.ceil((len(remove) + len(files)) / _FILES_IN_A_BATCH))
    batches = [Moves(swap, [], {}) for _ in range(count)]

    def batch_of(name: str) -> Moves:
        # On a disk that ignores letter case, an old Train-00000 must be deleted before train-00000 is moved in.
        return batches[zlib.crc32(ascii(name.casefold()).encode()) % count]

    for name in remove:
        batch_of(name).remove.append(name)
    for name, file in files.items():
        batch_of(name).files[name] = file
    return batches


def move(batch: Moves, out: OutFolder) -> Moved:
    """Delete the batch's old files, move its new ones in, and confirm that those are there."""
    in_bucket = out.store.is_remote
    with writing_to(out):
        if batch.swap is not None and not _is_under_way(batch.swap, out):
            return Moved(batch.swap, list(batch.files))
        storage.for_each(out.delete, batch.remove, in_bucket)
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
                return out.checksum_of(name) == file.sha256
    return out.size_of(name) == file.size


def confirmed_swap(out: OutFolder) -> str | None:
    """Return the id of the last swap whose files were all confirmed."""
    return out.read_state(CONFIRMED_SWAP, str)


def has_begun(out: OutFolder, swap: str) -> bool:
    """Whether any swap is under way, or this one is over."""
    # A journal is deleted only after its swap is confirmed, so asked in this order, one of the two shows it.
    return Journal.read(out) is not None or confirmed_swap(out) == swap


def close_swap(moved: list[Moved], out: OutFolder) -> None:
    """Place dataset.json, given what came of every batch."""
    swap = moved[0].swap
    with writing_to(out):
        if swap is None:
            out.clear_work()
            return
        journal = Journal.read(out)
        is_confirmed = confirmed_swap(out) == swap
        unconfirmed = sorted(name for batch in moved for name in batch.unconfirmed)
        is_open = journal is not None and journal.id == swap
        if unconfirmed and not is_confirmed:
            if is_open:
                out.delete(JOURNAL)
            raise GivenUp(f"{out.path(unconfirmed[0])} was lost before the commit. Run the same command to rebuild it.")
        if journal and is_open:
            journal.close(out)
        elif not is_confirmed:
            raise given_up(out)


def finish_swap(out: OutFolder) -> bool:
    """Carry out, in this process, the journal that a killed run left. Return whether that gave a dataset."""
    journal = Journal.read(out)
    if journal is None:
        own_first_release_files(out)
        if out.has(JOURNAL):
            out.delete(JOURNAL)
        return False
    try:
        close_swap([move(batch, out) for batch in journal.open(out)], out)
    except GivenUp:
        return False
    return True


def given_up(out: OutFolder) -> GivenUp:
    """Return the error for a commit that finds its swap neither under way nor confirmed."""
    return GivenUp(f"Another attempt has given up or overtaken the commit to {out.root}. Run the same command again.")


def _write(out: OutFolder, name: str, text: str) -> None:
    """The draft lies in the state folder, so that a kill leaves no stray among the user's files."""
    out.store.write_durably(out.path(name), encoded(text), f"{out.root}/{STATE_FOLDER}")
