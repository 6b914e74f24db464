"""Keeping a second conversion out of an OUT that is in use."""

import contextlib
import fcntl
import os
import time
import uuid
from collections.abc import Iterator

from .. import storage
from ..errors import ConversionError, UsageError
from ..format.names import STATE_FOLDER
from ..storage.base import cannot_write
from ..storage.local import make_folders
from .fence import RUNS, FencedStore, taken_over
from .folder import SPOOL, OutFolder
from .lease import Lease, run_named_in
from .submission import SUBMISSION

CLAIM = f"{STATE_FOLDER}/claim.json"  # It names the run that is writing to a bucket.

_PATIENCE = 1.5  # Seconds. The workers of a killed conversion need a moment to notice, and to let go of the lock.


@contextlib.contextmanager
def claimed(out: OutFolder) -> Iterator[OutFolder]:
    """Hold OUT for a conversion, and leave behind neither spooled images nor folders that stayed empty.

    The run calls `shut_out_others` before it looks at the dataset, once it has no earlier job to wait for.
    """
    held = OutFolder(out.root, uuid.uuid4().hex)
    with locked(held):
        if not storage.is_bucket(out.root):
            _clean_up(held)  # A killed run may have left a whole unpacked archive, whose room this one needs.
        try:
            yield held
        finally:
            _clean_up(held)


@contextlib.contextmanager
def locked(out: OutFolder) -> Iterator[None]:
    """Keep other runs from starting. In a bucket the run gets a permit, which lasts until it is revoked."""
    assert out.run
    store = out.store
    if not isinstance(store, FencedStore):
        with _locked_on_disk(out.root):
            yield
        return
    with Lease(store.unfenced, out.root, out.path(CLAIM), out.run).held():
        store.issue_permit()
        if not _has_claim(out):
            give_up_permit(out)
            raise taken_over(out.root)
        yield


def other_runs(out: OutFolder) -> set[str]:
    """Return the other runs that have a permit or a draft in a bucket."""
    return {name.partition("/")[0] for name in out.store.walk(out.path(RUNS))} - {out.run}


def shut_out_others(out: OutFolder) -> None:
    """Revoke the permits of earlier runs. They, or their workers, may only be standing still."""
    store = out.store
    if isinstance(store, FencedStore) and (others := other_runs(out)):
        if not _has_claim(out):  # Then a later run may be among them.
            raise taken_over(out.root)
        for run in others:
            store.revoke_permit(run)


def give_up_permit(out: OutFolder) -> None:
    """End the writing of this run and its workers."""
    store = out.store
    if out.run and isinstance(store, FencedStore):
        store.revoke_permit(out.run)


def _has_claim(out: OutFolder) -> bool:
    return run_named_in(out.read(CLAIM)) == out.run


def _clean_up(out: OutFolder) -> None:
    """Delete the spool and the permit, unless a job that may still be alive needs them."""
    with contextlib.suppress(OSError):
        if out.read_state(SUBMISSION):
            return
        with contextlib.suppress(ConversionError):  # Without the claim or the permit, it is a later run's spool.
            if not storage.is_bucket(out.root) or _has_claim(out):
                out.store.delete_tree(out.path(SPOOL))
        give_up_permit(out)


@contextlib.contextmanager
def _locked_on_disk(out: str) -> Iterator[None]:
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
