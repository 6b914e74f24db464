"""Swapping a new dataset in for what OUT holds, so that a kill at any point can be finished later.

A runner may have two attempts do this at once, in any interleaving. So no step deletes a file of the new dataset,
except the two that promise it, and whoever deletes those goes on to write them again from memory.
"""

import hashlib
import json
import posixpath
from dataclasses import dataclass
from typing import NamedTuple

from .. import storage
from ..errors import ConversionError
from ..format.names import DATASET_JSON, STATE_FOLDER
from ..storage.base import cannot_write
from .out_folder import FINISHED_JOB, JOURNAL, WORK, OutFolder

_PROMISES = (FINISHED_JOB, DATASET_JSON)  # While they are gone, repairs and readers know that the swap is unfinished.
_BLOCK = 1 << 20


class LostFile(ConversionError):
    """A file that was to be moved in is gone. The journal has been given up, so the job will make the file again."""


class Placement(NamedTuple):
    """A file that the new dataset must have."""

    staged: str  # Where it lies until it is moved in. It is empty for a file that is in place already.
    size: int
    sha256: str
    replaces: bool = False  # Whether an older file has its name.


@dataclass(frozen=True)
class Journal:
    """All that a swap does, by the final names of the files."""

    remove: list[str]
    files: dict[str, Placement]
    texts: dict[str, str]  # Small files, dataset.json among them.

    def begin(self, out: OutFolder) -> None:
        """Store the journal and carry it out."""
        _write(out, JOURNAL, json.dumps(vars(self)))
        out.store.flush(f"{out.root}/{STATE_FOLDER}")
        self.carry_out(out)

    def carry_out(self, out: OutFolder) -> None:
        """Do every step. Each can be repeated, also where a move is a copy and a delete."""
        try:
            self._swap(out)
            out.store.delete_tree(out.path(WORK))
            out.store.delete(out.path(JOURNAL))
        except OSError as error:
            raise cannot_write(error.filename or out.root, error) from error

    def _swap(self, out: OutFolder) -> None:
        in_bucket = storage.is_url(out.root)
        for name in reversed(_PROMISES):
            out.store.delete(out.path(name))
        self._flush_folders(out)
        storage.for_each(lambda name: out.store.delete(out.path(name)), self.remove, in_bucket)
        for name, text in self.texts.items():
            if name not in _PROMISES:
                _write(out, name, text)

        placed = storage.for_each(lambda name: _place(out, name, self.files[name]), self.files, in_bucket)
        for name, is_in_place in zip(self.files, placed, strict=True):
            if not is_in_place:
                out.store.delete(out.path(JOURNAL))
                raise LostFile(f"{out.path(name)} was lost before the commit. Run the same command to rebuild it.")
        self._flush_folders(out)
        for name in _PROMISES:
            if name in self.texts:
                _write(out, name, self.texts[name])
        self._flush_folders(out)

    def _flush_folders(self, out: OutFolder) -> None:
        for folder in sorted({posixpath.dirname(out.path(name)) for name in [*self.files, *self.texts]}):
            out.store.flush(folder)


def finish_swap(out: OutFolder) -> bool:
    """Carry out the journal that another attempt left, and return whether that gave a dataset."""
    stored = out.read_state(JOURNAL)
    if stored is None:
        return False
    for name in stored["remove"]:
        out.path(name)  # It refuses a name that is not ours, before anything is touched.
    if "texts" not in stored:  # Its form is another release's. The job rebuilds whatever it was to move.
        out.store.delete(out.path(JOURNAL))
        return False
    files = {name: Placement(*placement) for name, placement in stored["files"].items()}
    try:
        Journal(stored["remove"], files, stored["texts"]).carry_out(out)
    except LostFile:
        return False
    return True


def _sha256_of(out: OutFolder, name: str) -> str:
    """Read a file through for its checksum."""
    digest = hashlib.sha256()
    with out.store.open(out.path(name)) as file:
        while block := file.read(_BLOCK):
            digest.update(block)
    return digest.hexdigest()


def encoded(text: str) -> bytes:
    """Return the bytes that are written for one of the journal's texts."""
    return text.encode(errors="backslashreplace")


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


def _write(out: OutFolder, name: str, text: str) -> None:
    """The draft lies in the state folder, so that a kill leaves no stray among the user's files."""
    out.store.write_durably(out.path(name), encoded(text), f"{out.root}/{STATE_FOLDER}")
