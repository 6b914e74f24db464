"""Keeping a second run out of OUT: on a disk by the kernel's lock, and in a bucket by a claim that is renewed."""

import contextlib
import fcntl
import json
import os
import re
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from ..errors import UsageError
from ..format.names import STATE_FOLDER
from ..storage.base import cannot_write
from ..storage.buckets.store import BucketStore
from ..storage.local import make_folders
from ..storage.threads import tidy_up
from . import CLAIM
from .fence import taken_over
from .folder import OutFolder

RENEW_SECONDS = 2.0
LAPSE_SECONDS = 20.0  # A claim that stays the same for so long is a dead run's. No clock of another machine is trusted.
_RENEWER = "imgshard-lease"  # By this name of its thread, `can_fork` knows that it is no hindrance.

_INTERRUPTION = signal.SIGURG  # Not SIGINT, which a shell has its background jobs ignore. Nothing else sends this one.
_LOOK_SECONDS = 0.25
_DYING_SECONDS = 1.5  # The workers of a killed conversion need a moment to notice.

# A fork waits for a renewal to end, so that the child inherits no lock of the libraries that it uses.
_renewing = threading.Lock()
os.register_at_fork(before=_renewing.acquire, after_in_parent=_renewing.release, after_in_child=_renewing.release)


class ClaimLost(KeyboardInterrupt):
    """It interrupts the main thread, as Ctrl-C does, when another run has taken the claim."""


@contextlib.contextmanager
def locked(out: OutFolder) -> Iterator[None]:
    """Keep other runs from starting. In a bucket the run gets a permit, which lasts until it is revoked."""
    assert out.run
    fence = out.fence
    if fence is None:
        with _locked_on_disk(out):
            yield
        return
    with _Lease(out, out.run, fence.unfenced).held():
        fence.issue_permit()
        if not has_claim(out):
            fence.revoke_permit(out.run)
            raise taken_over(out.root)
        yield


def has_claim(out: OutFolder) -> bool:
    """Whether the claim on a bucket is still this run's."""
    return _run_named_in(out.read(CLAIM)) == out.run


def _in_use(out: OutFolder) -> UsageError:
    return UsageError(f"{out.root} is in use by another imgshard run. Wait for it, or use another OUT.")


@contextlib.contextmanager
def _locked_on_disk(out: OutFolder) -> Iterator[None]:
    """The lock is on the folder itself, and goes with the process. Folders that stayed empty go too."""
    made, folder = [f"{out.root}/{STATE_FOLDER}"], out.root
    while not os.path.lexists(folder):
        made.append(folder)
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder. Name a folder as OUT.")
    try:
        make_folders(out.root)
        descriptor = os.open(out.root, os.O_RDONLY)
    except OSError as error:
        raise cannot_write(out.root, error) from error

    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor)
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            if not _gets_lock(descriptor):
                raise _in_use(out)
        try:
            yield
        finally:
            for folder in made:
                with contextlib.suppress(OSError):
                    os.rmdir(folder)


def _gets_lock(descriptor: int) -> bool:
    """Lock a file, unless a process that is not about to end has done so."""
    deadline = time.monotonic() + _DYING_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.05)
    return False


class _Lease:
    """A run's claim on a bucket. Every write to it is conditional."""

    def __init__(self, out: OutFolder, run: str, store: BucketStore) -> None:
        self._out, self._run, self._store, self._path = out, run, store, out.path(CLAIM)
        self._renewals = 0
        self._ending = threading.Event()
        self._is_lost = False  # Whether another run has taken the claim.

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Hold the claim. If another run takes it, because this one stood still, this one is interrupted."""
        with _sign_of_life(self._run), _interruptible() as may_interrupt:
            try:
                self._take()
            except OSError as error:
                raise cannot_write(self._out.root, error) from error
            renewer = threading.Thread(target=self._keep_renewing, args=(may_interrupt,), name=_RENEWER, daemon=True)
            renewer.start()
            try:
                try:
                    yield
                finally:
                    self._ending.set()  # Until here, the renewer may interrupt.
            finally:
                tidy_up(lambda: self._release(renewer))
                if self._is_lost:  # That is the cause of whatever else the run has ended with.
                    raise taken_over(self._out.root) from None

    def _text(self, renewals: int) -> bytes:
        return json.dumps({"run": self._run, "host": socket.gethostname(), "renewals": renewals}).encode()

    def _take(self) -> None:
        found = self._out.read(CLAIM)
        if found is None:
            self._store.has_files(self._out.root)  # It names a wrong bucket, which some stores would create on a write.
        elif not self._has_lapsed(found):
            raise _in_use(self._out)
        if self._store.replace(self._path, found, self._text(0)):
            return
        if found is None or not self._store.replace(self._path, None, self._text(0)):  # It may have been released.
            raise _in_use(self._out)

    def _has_lapsed(self, claim: bytes) -> bool:
        """Wait until it is clear whether the run that wrote `claim` has ended."""
        if (has_died := _has_died(_run_named_in(claim))) is not None:
            return has_died
        deadline = time.monotonic() + LAPSE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(_LOOK_SECONDS)
            found = self._out.read(CLAIM)
            if found != claim:
                return found is None
        return True

    def _keep_renewing(self, may_interrupt: bool) -> None:
        while not self._ending.wait(RENEW_SECONDS):
            # If the store is down, the job itself will say so.
            with _renewing, contextlib.suppress(OSError):
                # A claim that is gone is lost too: another run may have taken it, and ended.
                old, new = self._text(self._renewals), self._text(self._renewals + 1)
                self._is_lost = not self._store.replace(self._path, old, new)
                self._renewals += 1
            if self._is_lost:
                if may_interrupt and not self._ending.is_set():
                    signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPTION)
                return

    def _release(self, renewer: threading.Thread) -> None:
        """Delete the claim, once it is no longer being renewed."""
        renewer.join()
        with contextlib.suppress(OSError):  # Then it lapses.
            claim = self._out.read(CLAIM)
            if claim and _run_named_in(claim) == self._run:
                self._store.delete_if(self._path, claim)
            else:
                self._is_lost = True


def _run_named_in(claim: bytes | None) -> str:
    found = re.search(rb'"run": "([0-9a-f]+)"', claim or b"")
    return found[1].decode() if found else ""


def _interrupt(*_: object) -> NoReturn:
    raise ClaimLost


@contextlib.contextmanager
def _interruptible() -> Iterator[bool]:
    """Have `_INTERRUPTION` raise `ClaimLost`. Give False outside the main thread, which alone can be interrupted."""
    if threading.current_thread() is not threading.main_thread():
        yield False
        return
    before = signal.signal(_INTERRUPTION, _interrupt)
    try:
        yield True
    finally:
        signal.signal(_INTERRUPTION, before or signal.SIG_DFL)


def _sign_path(run: str) -> str:
    return f"{tempfile.gettempdir()}/imgshard-{run}.alive"


@contextlib.contextmanager
def _sign_of_life(run: str) -> Iterator[None]:
    """Keep a local file locked. By it, the next run on this machine knows without waiting whether this one lives."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Without it, the next run only waits longer.
            file = stack.enter_context(open(_sign_path(run), "x"))
            stack.callback(Path(file.name).unlink, missing_ok=True)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _has_died(run: str) -> bool | None:
    """Return None if no sign of life can tell, as when the run is on another machine."""
    with contextlib.suppress(OSError), open(_sign_path(run)) as file:
        if not _gets_lock(file.fileno()):
            return False
        os.remove(file.name)
        return True
    return None
