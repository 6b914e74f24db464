"""Worker processes on this machine, each at the other end of a Unix socket pair."""

import contextlib
import errno
import heapq
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

from ...machine import can_fork, end_with_parent, flush_output, tune_memory
from ...transforms.errors import ConversionError
from ..engine import serve_bundles
from ..spawning import spawn

_WAYS_OUT = {
    errno.EMFILE: "raise the limit on open files (ulimit -n)",
    errno.EAGAIN: "raise the limit on processes (ulimit -u)",
    errno.ENOMEM: "free some memory",
}


class _Waiter(NamedTuple):
    """A task that waits for a worker. Waiters sort by weight, the heaviest first, and then by arrival."""

    negative_weight: int
    arrival: int
    worker: Future[Any]


class HeaviestFirst:
    """A queue of idle workers, for which the heaviest task waits least. So no long one is left to run alone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Any] = []
        self._waiting: list[_Waiter] = []
        self._arrivals = itertools.count()

    def get(self, weight: int) -> Any:
        """Take a worker, and wait for one if none is idle."""
        with self._lock:
            if self._idle:
                return self._idle.pop()
            waiter = _Waiter(-weight, next(self._arrivals), Future())
            heapq.heappush(self._waiting, waiter)
        return waiter.worker.result()

    def put(self, worker: Any) -> None:
        """Give an idle worker to the heaviest task that waits, or keep it for the next."""
        with self._lock:
            if self._waiting:
                heapq.heappop(self._waiting).worker.set_result(worker)
            else:
                self._idle.append(worker)


class Workers:
    """A pool whose processes run while it is entered. After one failure no more work is given out."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __enter__(self) -> "Workers":
        self._idle = HeaviestFirst()
        self._processes: dict[Connection, Any] = {}
        self._failure: BaseException | None = None
        try:
            with _interrupts_blocked():  # Workers inherit that, so Ctrl-C reaches the launcher alone, which ends them.
                for _ in range(self._count):
                    self._add_worker()
        except BaseException as error:
            self._fail(error)
            for channel, process in self._processes.items():
                process.wait()
                channel.close()
            if isinstance(error, OSError):
                raise _cannot_start(error, len(self._processes), self._count) from None
            raise
        return self

    def _add_worker(self) -> None:
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            self._processes[ours] = _start(theirs.fileno())
        self._idle.put(ours)

    @contextlib.contextmanager
    def borrow(self, weight: int = 0) -> Iterator[Connection]:
        """Lend the channel to a free worker. Every borrower raises the pool's first failure."""
        channel = self._idle.get(weight)
        try:
            if not self._failure:
                yield channel
        except (EOFError, ConnectionError):
            self._fail(_worker_died(self._processes[channel].wait()))
        except Exception as error:
            self._fail(error)
        finally:
            self._idle.put(channel)
        if self._failure:
            raise self._failure

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        for process in self._processes.values():
            process.kill()

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if error:
            self._fail(InterruptedError())
        for channel in self._processes:
            with contextlib.suppress(OSError):
                channel.send(None)
        for process in self._processes.values():
            process.wait()


@contextlib.contextmanager
def _interrupts_blocked() -> Iterator[None]:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _cannot_start(error: OSError, started: int, count: int) -> ConversionError:
    way_out = _WAYS_OUT.get(error.errno or 0, "mend that")
    return ConversionError(
        f"Only {started} of {count} worker processes could start: {error.strerror or error}. "
        f"Lower --workers, or {way_out}. Then run the same command to resume."
    )


def _worker_died(status: int) -> ConversionError:
    cause = f"exited with {status}"
    if status < 0:
        cause = f"was killed by {signal.Signals(-status).name}"
    return ConversionError(
        f"A worker process {cause}. If memory ran out, lower --workers. Run the same command to resume."
    )


def _start(descriptor: int) -> Any:
    """Start a worker that serves the socket `descriptor`, and return its process."""
    if not can_fork():
        return spawn(serve, descriptor, pass_fds=[descriptor])
    process = _ForkedProcess(target=serve, args=(os.getpid(), descriptor))
    process.start()
    return process


class _ForkedProcess(multiprocessing.get_context("fork").Process):  # type: ignore[misc]
    """A forked process that is waited for as a spawned one is."""

    def wait(self) -> int:
        self.join()
        return self.exitcode


def serve(parent: int, descriptor: int) -> NoReturn:
    """Be a worker of the process `parent`, which is at the other end of the socket `descriptor`."""
    end_with_parent(parent)
    tune_memory()
    with contextlib.suppress(EOFError, ConnectionError):
        serve_bundles(Connection(descriptor))
    flush_output()
    os._exit(0)  # Unloading Beam takes a third of a second.
