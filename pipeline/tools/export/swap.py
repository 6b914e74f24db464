"""The folder of an export. New files wait in a hidden folder until all are whole, and only our own are replaced."""

import dataclasses
import hashlib

from ...transforms import storage
from ...transforms.errors import UsageError
from ...transforms.format.names import DATASET_JSON
from .card import CARD
from .forms import Exported
from .listing import DATA_FILE, LISTING, Listing

_WAITING = ".unfinished"


class ExportFolder:
    """`old` is what an earlier export has listed there."""

    def __init__(self, path: str, format: str) -> None:
        """Raises UsageError unless the folder has room for an export."""
        self.path, self.store = path, storage.store(path)
        if self.store.stat(path):
            raise UsageError(f"{path} is a file. Name a folder for the export.")
        self._found = Listing.find(path)
        self.old = self._found or Listing(format)
        if self.old.format != format:
            raise UsageError(f"{path} holds an export to {self.old.format}. Name another folder.")
        self._old_files = {(file.name, file.stamp): file for file in self.old.files}
        ours = {file.name for file in self.old.files} | self.old.side_files.keys()
        for name in sorted(self.store.names(path) - ours):
            if DATA_FILE.fullmatch(name) or name in (CARD, DATASET_JSON):
                raise self._in_the_way(name)

    def _in_the_way(self, name: str) -> UsageError:
        return UsageError(f"{self.path}/{name} is not as an export wrote it. Move it away, or name another folder.")

    def begin(self) -> None:
        """Mark a new folder as an export that is unfinished."""
        if not self._found:
            self._write(LISTING, self.old.to_bytes())

    def kept(self, name: str, stamp: str) -> Exported | None:
        """Return the file that is there already with this name and stamp."""
        old = self._old_files.get((name, stamp))
        found = old and self.store.stat(f"{self.path}/{name}")
        return old if old and found and found.size == old.size else None

    def waiting_place(self, name: str, stamp: str) -> str:
        return f"{self.path}/{_WAITING}/{name}.{stamp}"

    def finish(self, new: Listing, changed: list[Exported], texts: dict[str, str]) -> list[str]:
        """Put the `changed` files and the side files in place, and return the names of the files that have gone."""
        side_files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
        new = dataclasses.replace(new, side_files={name: [_digest(data)] for name, data in side_files.items()})
        to_write = {name: data for name, data in side_files.items() if self._must_write(name, data)}
        gone = sorted({file.name for file in self.old.files} - {file.name for file in new.files})
        gone_beside = [name for name in self.old.side_files.keys() - side_files.keys() if self._is_as_written(name)]
        if changed or gone or to_write or gone_beside:
            self._write(LISTING, self._during_swap(new, changed).to_bytes())
            # The card then lists files that are missing, so that no reader takes a part for the whole.
            for name in (*gone, *gone_beside, *(file.name for file in changed)):
                self.store.delete(f"{self.path}/{name}")
            for name, data in to_write.items():
                self._write(name, data)
            for file in changed:
                self.store.move(self.waiting_place(file.name, file.stamp), f"{self.path}/{file.name}")
            self.store.flush(self.path)
        if self.store.read_if_there(f"{self.path}/{LISTING}") != new.to_bytes():
            self._write(LISTING, new.to_bytes())
        self.store.delete_tree(f"{self.path}/{_WAITING}")
        return gone

    def _during_swap(self, new: Listing, changed: list[Exported]) -> Listing:
        files = {file.name: file for file in self.old.files} | {file.name: file._replace(stamp="") for file in changed}
        old = self.old.side_files
        side_files = old | {name: [*old.get(name, ()), *digests] for name, digests in new.side_files.items()}
        return dataclasses.replace(new, is_whole=False, files=list(files.values()), side_files=side_files)

    def _must_write(self, name: str, data: bytes) -> bool:
        """A file that the user has edited, as to add a licence, stays for as long as ours would be the same."""
        present = self.store.read_if_there(f"{self.path}/{name}")
        if present is None or self._is_as_written(name):
            return present != data
        if present == data or self.old.side_files.get(name) == [_digest(data)]:
            return False
        raise self._in_the_way(name)

    def _is_as_written(self, name: str) -> bool:
        present = self.store.read_if_there(f"{self.path}/{name}")
        return present is not None and _digest(present) in self.old.side_files.get(name, ())

    def _write(self, name: str, data: bytes) -> None:
        self.store.write_durably(f"{self.path}/{name}", data, f"{self.path}/{_WAITING}")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
