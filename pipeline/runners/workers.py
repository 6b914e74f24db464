"""Worker processes on this machine, each at the other end of a Unix socket pair."""

import contextlib
import heapq
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import Future
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from ..machine import can_fork, end_with_parent, tune_memory
from ..transforms.errors import ConversionError
from .engine import serve_bundles
from .spawning import spawn


class HeaviestFirst:
    """A queue of idle workers, for which the heaviest task waits least. So no long one is left to run alone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Any] = []
        self._waiting: list[tuple[int, int, Future[Any]]] = []
        self._arrivals = itertools.count()

    def get(self, weight: int) -> Any:
        with self._lock:
            if self._idle:
                return self._idle.pop()
            turn: Future[Any] = Future()
            heapq.heappush(self._waiting, (-weight, next(self._arrivals), turn))
        return turn.result()

    def put(self, worker: Any) -> None:
        with self._lock:
            if self._waiting:
                heapq.heappop(self._waiting)[-1].set_result(worker)
            else:
                self._idle.append(worker)


class Workers:
    """Running while entered. After one failure no more work is given out."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __enter__(self) -> "Workers":
        self._idle = HeaviestFirst()
        self._processes: dict[Connection, Any] = {}
        self._failure: BaseException | None = None
        # Workers inherit the mask, so Ctrl-C reaches the driver alone, and it ends them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for _ in range(self._count):
                ours, theirs = multiprocessing.Pipe()
                with theirs:
                    self._processes[ours] = _start(theirs.fileno())
                self._idle.put(ours)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self

    @contextlib.contextmanager
    def borrow(self, weight: int = 0) -> Iterator[Connection]:
        channel = self._idle.get(weight)
        try:
            if not self._failure:
                yield channel
        except (EOFError, ConnectionError):
            self._fail(_death(self._processes[channel].wait()))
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


def _death(status: int) -> ConversionError:
    cause = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
    return ConversionError(
        f"A worker process {cause}. If memory ran out, lower --workers. Run the same command to resume."
    )


def _start(descriptor: int) -> Any:
    if not can_fork():
        return spawn(serve, descriptor, pass_fds=[descriptor])
    process = _Forked(target=serve, args=(os.getpid(), descriptor))
    process.start()
    return process


class _Forked(multiprocessing.get_context("fork").Process):  # type: ignore[misc]
    def wait(self) -> int:
        self.join()
        return self.exitcode


def serve(parent: int, descriptor: int) -> NoReturn:
    end_with_parent(parent)
    tune_memory()
    with contextlib.suppress(EOFError, ConnectionError):
        serve_bundles(Connection(descriptor), lambda error: "".join(traceback.format_exception(error)))
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # Unloading Beam takes a third of a second.
