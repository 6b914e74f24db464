"""The bucket of OUT as one run sees it. Once a later run has revoked this one's permit, it changes no dataset again.

A run may stand still between any check and the request that follows it, so a check alone stops nothing. Instead, the
request itself is one that fails after a takeover:

    to write     It makes a draft in its own folder, sees that its permit is still there, and has the store copy the
                 draft into place. The later run deletes the permit and then the drafts, before it looks at OUT.
    to delete    It writes a tombstone over the file, and deletes that on the condition that it is still there.

A condition on the file itself would not do. On S3 a file's revision follows from its bytes, and a later dataset may
have the same bytes under the same name, or lack the same names.
"""

import contextlib
import errno
import re
import secrets
import uuid
from collections.abc import Iterator
from typing import Any

from ..errors import ConversionError
from ..storage.base import cannot_write
from ..storage.buckets.client import Location
from ..storage.buckets.store import BucketStore
from . import RUNS

_PERMIT = "permit"
# A tombstone is JSON's null, which is read as a missing file. Random white space gives each a revision of its own.
_TOMBSTONE = re.compile(rb"null[ \t]{128}")
_TOMBSTONE_BYTES = 4 + 128


def taken_over(root: str) -> ConversionError:
    """Return the error that ends a run whose OUT another run has claimed or changed."""
    return ConversionError(
        f"Another imgshard run has taken over {root}, so this one has stopped. "
        "When that run has ended, run the same command again if you still want its result."
    )


class FencedStore(BucketStore):
    """It makes the changes of `run` to the OUT at `root`.

    Files below the folders `scratch` count only while a checkpoint or a journal names them. To stream or to delete one,
    a look at the permit is enough.
    """

    def __init__(self, root: str, run: str, scratch: tuple[str, ...]) -> None:
        scheme = Location.of(root).scheme
        super().__init__(scheme)
        self.unfenced = BucketStore(scheme)
        self._root, self._run = root, run
        self._scratch = tuple(f"{root}/{folder}/" for folder in scratch)

    def _folder_of(self, run: str) -> str:
        return f"{self._root}/{RUNS}/{run}"

    def issue_permit(self) -> None:
        """Allow this run to write."""
        self.unfenced.write(f"{self._folder_of(self._run)}/{_PERMIT}", self._run.encode())

    def check_permit(self) -> None:
        """Raise the error of a run that has been taken over, if this one has."""
        if not self.stat(f"{self._folder_of(self._run)}/{_PERMIT}"):
            raise taken_over(self._root)

    def revoke_permit(self, run: str) -> None:
        """End the writing of `run`. Any draft that it could still copy was there before its permit went."""
        self.unfenced.delete(f"{self._folder_of(run)}/{_PERMIT}")
        self.unfenced.delete_tree(self._folder_of(run))

    @contextlib.contextmanager
    def _draft_of(self, path: str) -> Iterator[str]:
        """Give the path of a draft, which is copied to `path` at the end of the block."""
        draft = f"{self._folder_of(self._run)}/{uuid.uuid4().hex}"
        yield draft
        try:
            self.check_permit()
            self.unfenced.copy(draft, path)
        except (ConversionError, FileNotFoundError):
            self.unfenced.delete(draft)
            raise taken_over(self._root) from None
        self.unfenced.delete(draft)

    def write(self, path: str, data: bytes) -> None:
        try:
            with self._draft_of(path) as draft, super()._create(draft) as file:
                file.write(data)
        except OSError as error:
            raise cannot_write(path, error) from error

    @contextlib.contextmanager
    def _create(self, path: str, likely_size: int = 0) -> Iterator[Any]:
        assert path.startswith(self._scratch)
        with super()._create(path, likely_size) as file:
            yield file
            self.check_permit()

    def copy(self, source: str, target: str) -> None:
        with self._draft_of(target) as draft:
            self.unfenced.copy(source, draft)
            if not source.startswith(self._scratch) and self._tombstone_at(draft):
                self.unfenced.delete(draft)
                self.delete(source)  # The attempt that began to delete it may have been killed.
                raise FileNotFoundError(errno.ENOENT, "No such file", source)

    def delete(self, path: str) -> None:
        if path.startswith(self._scratch):
            self.check_permit()
            self.unfenced.delete(path)
        elif self.stat(path):
            self.write(path, b"null" + bytes(secrets.choice(b" \t") for _ in range(128)))
            if tombstone := self._tombstone_at(path):
                self.delete_if(path, tombstone)

    def _tombstone_at(self, path: str) -> bytes | None:
        """Return the bytes of a file if it is a tombstone, whichever attempt has written it."""
        try:
            start = self.read_range(path, 0, _TOMBSTONE_BYTES + 1)
        except FileNotFoundError:
            return None
        return start if _TOMBSTONE.fullmatch(start) else None

    def _before_deleting_listed(self) -> None:
        self.check_permit()  # So nothing that a later run has written was listed.
