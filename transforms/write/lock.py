"""Keeping a second conversion out of an OUT that is in use."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator

from ..errors import UsageError
from ..format.names import STATE_FOLDER
from ..storage.base import cannot_write
from ..storage.buckets import BucketStore
from ..storage.local import make_folders
from .lease import Lease
from .out_folder import SPOOL, OutFolder
from .submission import SUBMISSION

CLAIM = f"{STATE_FOLDER}/claim.json"  # It names the run that is writing to a bucket.

_PATIENCE = 1.5  # Seconds. The workers of a killed conversion need a moment to notice, and to let go of the lock.


@contextlib.contextmanager
def claimed(out: OutFolder) -> Iterator[OutFolder]:
    """Hold OUT, and leave behind neither spooled images nor folders that stayed empty."""
    store = out.store
    lease = Lease(store, out.root, out.path(CLAIM)) if isinstance(store, BucketStore) else None
    with lease.held() if lease else _locked(out.root):
        if not lease:
            _delete_spool(out)  # A killed run may have left a whole unpacked archive, whose room this one needs.
        try:
            yield out
        finally:
            if not (lease and lease.is_lost):
                _delete_spool(out)


def _delete_spool(out: OutFolder) -> None:
    """Delete the spool, unless a job that may still be alive reads it."""
    with contextlib.suppress(OSError):
        if not out.has(SUBMISSION):
            out.store.delete_tree(out.path(SPOOL))


@contextlib.contextmanager
def _locked(out: str) -> Iterator[None]:
    """The lock is the kernel's, on the folder itself, so it goes with the process."""
    made, folder = [f"{out}/{STATE_FOLDER}"], out
    while not os.path.lexists(folder):
        made.append(folder)
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder. Name a folder as OUT.")
    try:
        make_folders(out)
        descriptor = os.open(out, os.O_RDONLY)
    except OSError as error:
        raise cannot_write(out, error) from error

    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor)
        deadline = time.monotonic() + _PATIENCE
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                raise UsageError(f"{out} is in use by another imgshard run. Wait for it, or use another OUT.")
            time.sleep(0.05)
        try:
            yield
        finally:
            for folder in made:
                with contextlib.suppress(OSError):
                    os.rmdir(folder)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # Some network file systems have no locks.
        return not isinstance(error, BlockingIOError)
    return True
