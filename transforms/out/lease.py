"""A claim on an OUT in a bucket, which lasts as long as its run keeps renewing it."""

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
from typing import Any, NoReturn

from ..errors import UsageError
from ..storage.base import cannot_write
from ..storage.buckets.store import BucketStore
from .fence import taken_over

RENEW_SECONDS = 2.0
LAPSE_SECONDS = 20.0  # A claim that stays the same for so long is a dead run's. No clock of another machine is trusted.
THREAD_NAME = "imgshard-lease"  # By this name, `can_fork` knows that it is no hindrance.

_INTERRUPTION = signal.SIGURG  # Not SIGINT, which a shell has its background jobs ignore. Nothing else sends this one.
_LOOK_SECONDS = 0.25
_DYING_SECONDS = 1.5  # The workers of a killed conversion need a moment to notice.

# A fork waits for a renewal to end, so that the child inherits no lock of the libraries that it uses.
_renewing = threading.Lock()
os.register_at_fork(before=_renewing.acquire, after_in_parent=_renewing.release, after_in_child=_renewing.release)


class ClaimLost(KeyboardInterrupt):
    """It interrupts the main thread, as Ctrl-C does, when another run has taken the claim."""


class Lease:
    """The file `path` names the run that holds the folder `out`. Every write to it is conditional."""

    def __init__(self, store: BucketStore, out: str, path: str, run: str) -> None:
        self._store, self._out, self._path, self._run = store, out, path, run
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
                raise cannot_write(self._out, error) from error
            renewer = threading.Thread(target=self._keep_renewing, args=(may_interrupt,), name=THREAD_NAME, daemon=True)
            renewer.start()
            try:
                try:
                    yield
                finally:
                    self._ending.set()
                    renewer.join()
            finally:
                self._release()

    def _text(self, renewals: int) -> bytes:
        return json.dumps({"run": self._run, "host": socket.gethostname(), "renewals": renewals}).encode()

    def _read(self) -> bytes | None:
        try:
            return self._store.read(self._path)
        except FileNotFoundError:
            return None

    def _take(self) -> None:
        found = self._read()
        if found is None:
            self._store.has_files(self._out)  # It names a wrong bucket, which some stores would create on a write.
        elif not self._has_lapsed(found):
            raise self._in_use()
        if self._store.replace(self._path, found, self._text(0)):
            return
        if found is None or not self._store.replace(self._path, None, self._text(0)):  # It may have been released.
            raise self._in_use()

    def _has_lapsed(self, claim: bytes) -> bool:
        """Wait until it is clear whether the run that wrote `claim` has ended."""
        sign = _sign_named_in(claim)
        if sign and (has_died := _has_died(sign)) is not None:
            return has_died
        deadline = time.monotonic() + LAPSE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(_LOOK_SECONDS)
            found = self._read()
            if found != claim:
                return found is None
        return True

    def _in_use(self) -> UsageError:
        return UsageError(f"{self._out} is in use by another imgshard run. Wait for it, or use another OUT.")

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

    def _release(self) -> None:
        """Delete the claim. If it is lost, that is the cause of whatever else the run has ended with."""
        with contextlib.suppress(OSError):  # Then it lapses.
            claim = self._read()
            if claim and run_named_in(claim) == self._run:
                self._store.delete_if(self._path, claim)
            else:
                self._is_lost = True
        if self._is_lost:
            raise taken_over(self._out) from None


def run_named_in(claim: bytes | None) -> str | None:
    """Return the run that wrote `claim`."""
    found = re.search(rb'"run": "([0-9a-f]+)"', claim or b"")
    return found[1].decode() if found else None


def _interrupt(*_: Any) -> NoReturn:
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


def _sign_named_in(claim: bytes) -> str | None:
    run = run_named_in(claim)
    return _sign_path(run) if run else None


@contextlib.contextmanager
def _sign_of_life(run: str) -> Iterator[None]:
    """Keep a local file locked. By it, the next run on this machine knows without waiting whether this one lives."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Without it, the next run only waits longer.
            file = stack.enter_context(open(_sign_path(run), "x"))
            stack.callback(Path(file.name).unlink, missing_ok=True)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _has_died(sign: str) -> bool | None:
    """Return None if the file cannot tell, as when its run is on another machine."""
    deadline = time.monotonic() + _DYING_SECONDS
    while time.monotonic() < deadline:
        try:
            with open(sign) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.remove(sign)
                return True
        except BlockingIOError:
            time.sleep(0.05)
        except OSError:
            return None
    return False
