"""OUT, and the state that the writer keeps below it."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .. import storage
from ..errors import ConversionError
from ..format.documents import checked
from ..format.names import SHARD_NAME, STATE_FOLDER
from ..storage.base import cannot_write
from . import SPOOL, WORK
from .fence import FencedStore

_SIDE_FILE = re.compile(r"[\w.-]+\.(json|txt|pbtxt|csv)|index/[^/\\]+\.idx")
_STATE_FILE = re.compile(r"\.imgshard/((done|work|work/\w+)/)?\w[^/\\]*")


def is_ours(name: object) -> bool:
    """Whether imgshard could have written a file of this name. No such name leads out of OUT."""
    return isinstance(name, str) and any(form.fullmatch(name) for form in (SHARD_NAME, _SIDE_FILE, _STATE_FILE))


def compact_json(document: object) -> str:
    """Return the text of a file of state."""
    return json.dumps(document, separators=(",", ":"))


def encoded(text: str) -> bytes:
    """Return the bytes that are written for a small file's text."""
    return text.encode(errors="backslashreplace")


@dataclass(frozen=True)
class OutFolder:
    """The folder of a dataset that is being written. Its files are named relative to it."""

    root: str
    run: str | None = None  # The run that has claimed it. In a bucket, only its permit allows changes.

    @property
    def fence(self) -> FencedStore | None:
        """The bucket as the run sees it. A disk has no fence, and nor has a folder that no run has claimed."""
        if self.run and storage.store(self.root).is_remote:
            return FencedStore(self.root, self.run, scratch=(WORK, SPOOL))
        return None

    @property
    def store(self) -> storage.Store:
        """The disk or the bucket that holds it."""
        return self.fence or storage.store(self.root)

    def path(self, name: str) -> str:
        """Return a file's full path. Every name that was read from a file passes here before it is used."""
        if not is_ours(name):
            state = f"{self.root}/{STATE_FOLDER}"
            raise ConversionError(f"{state} names the file {name!r}. Delete {STATE_FOLDER}, and run again.")
        return f"{self.root}/{name}"

    def size_of(self, name: str) -> int | None:
        """Return a file's size, or None if there is no such file."""
        found = self.store.stat(self.path(name))
        return found.size if found else None

    def checksum_of(self, name: str) -> str:
        """Return a file's SHA-256."""
        with self.store.open(self.path(name)) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]

    def has(self, name: str) -> bool:
        """Whether there is a file of this name."""
        return self.size_of(name) is not None

    def names_in(self, folder: str) -> set[str]:
        """Return the names of the files and folders directly in `folder`."""
        return self.store.names(self.path(folder))

    def read(self, name: str) -> bytes | None:
        """Return a small file's bytes, or None if it is missing."""
        return self.store.read_if_there(self.path(name))

    def read_state(self, name: str, form: Any) -> Any:
        """Return the JSON in a file, or None unless it has `form`. Damaged state counts as lost, and is made again."""
        try:
            return checked(self.read(name) or b"null", form)
        except ValueError:
            return None

    def delete(self, name: str) -> None:
        """Delete a file, if it is there."""
        self.store.delete(self.path(name))

    def clear_work(self) -> None:
        """Delete all that unfinished jobs have left."""
        self.store.delete_tree(self.path(WORK))


@contextlib.contextmanager
def writing_to(out: OutFolder) -> Iterator[None]:
    """Turn a failure of the disk or the bucket into an error that says what to do."""
    try:
        yield
    except OSError as error:
        raise cannot_write(error.filename or out.root, error) from error
