"""The pool of worker processes on this machine, for conversions and for the tools.

Each worker is at the other end of a Unix socket pair of its own, which closes when it dies. The standard pool's workers
share one pipe, and it waits for ever if one is killed in the middle of a message.
"""

import contextlib
import errno
import heapq
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from multiprocessing.connection import Connection
from subprocess import Popen
from typing import NamedTuple, NoReturn

from .machine import can_fork, end_with_parent, flush_output, tune_memory
from .transforms.errors import ConversionError

Serve = Callable[[Connection], None]  # It answers the messages on a connection, until one is None.

_WAYS_OUT = {
    errno.EMFILE: "raise the limit on open files (ulimit -n)",
    errno.EAGAIN: "raise the limit on processes (ulimit -u)",
    errno.ENOMEM: "free some memory",
}


class _Waiter(NamedTuple):
    """A task that waits for a worker. Waiters sort by weight, the heaviest first, and then by arrival."""

    negative_weight: int
    arrival: int
    worker: Future[Connection]


class HeaviestFirst:
    """A queue of idle workers, for which the heaviest task waits least. So no long one is left to run alone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Connection] = []
        self._waiting: list[_Waiter] = []
        self._arrivals = itertools.count()

    def get(self, weight: int) -> Connection:
        """Take a worker, and wait for one if none is idle."""
        with self._lock:
            if self._idle:
                return self._idle.pop()
            waiter = _Waiter(-weight, next(self._arrivals), Future())
            heapq.heappush(self._waiting, waiter)
        return waiter.worker.result()

    def put(self, worker: Connection) -> None:
        """Give an idle worker to the heaviest task that waits, or keep it for the next."""
        with self._lock:
            if self._waiting:
                heapq.heappop(self._waiting).worker.set_result(worker)
            else:
                self._idle.append(worker)


class CannotStart(ConversionError):
    """A limit of the system has kept some workers from starting."""


def _worker_died(how: str) -> Exception:
    return ConversionError(
        f"A worker process {how}. If memory ran out, lower --workers. Run the same command to resume."
    )


class Workers:
    """A pool whose processes run `serve` while it is entered. After one failure no more work is given out.

    Where it is not safe to fork, `spawn` gets a socket's descriptor, and returns a process that calls `be_worker`.
    """

    def __init__(self, count: int, serve: Serve, spawn: Callable[[int], Popen[str]] | None = None) -> None:
        self._count, self._serve, self._spawn = count, serve, spawn

    def __enter__(self) -> "Workers":
        self._idle = HeaviestFirst()
        self._processes: dict[Connection, Popen[str] | _ForkedWorker] = {}
        self._failure: BaseException | None = None
        try:
            with _interrupts_blocked():  # Workers inherit that, so Ctrl-C reaches the launcher alone, which ends them.
                for _ in range(self._count):
                    self._add_worker()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            for channel in self._processes:
                channel.close()
            if isinstance(error, OSError):
                raise CannotStart(
                    f"Only {len(self._processes)} of {self._count} worker processes could start: "
                    f"{error.strerror or error}. Lower --workers, or {_WAYS_OUT.get(error.errno or 0, 'mend that')}. "
                    "Then run the same command to resume."
                ) from None
            raise
        return self

    def _add_worker(self) -> None:
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            if self._spawn and not can_fork():
                self._processes[ours] = self._spawn(theirs.fileno())
            else:
                self._processes[ours] = _ForkedWorker(self._serve, theirs.fileno())
        self._idle.put(ours)

    @contextlib.contextmanager
    def borrow(self, weight: int = 0, on_death: Callable[[str], Exception] = _worker_died) -> Iterator[Connection]:
        """Lend the channel to a free worker. Every borrower raises the pool's first failure.

        If the worker dies, `on_death` is told how, and gives that failure.
        """
        channel = self._idle.get(weight)
        try:
            if not self._failure:
                yield channel
        except (EOFError, OSError):
            self._fail(on_death(_how_it_ended(self._processes[channel].wait())))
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

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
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


def _how_it_ended(status: int) -> str:
    if status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with {status}"


class _ForkedWorker(multiprocessing.get_context("fork").Process):  # type: ignore[misc]
    """It starts at once, and is waited for as a spawned process is."""

    def __init__(self, serve: Serve, descriptor: int) -> None:
        # Python ends a daemon on its way out. It would wait for any other process of a pool that was never left.
        super().__init__(target=be_worker, args=(serve, os.getpid(), descriptor), daemon=True)
        self.start()

    def run(self) -> None:
        self.daemon = False  # So a user's DoFn may start processes of its own.
        super().run()

    def wait(self) -> int:
        self.join()
        return self.exitcode


def be_worker(serve: Serve, parent: int, descriptor: int) -> NoReturn:
    """Serve the process `parent`, which is at the other end of the socket `descriptor`."""
    end_with_parent(parent)
    tune_memory()
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Connection(descriptor))
    flush_output()
    os._exit(0)  # Unloading Beam takes a third of a second.
