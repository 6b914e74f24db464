"""Worker processes on this machine, each at the other end of a Unix socket pair."""

import contextlib
import multiprocessing
import os
import queue
import signal
import sys
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from ..machine import can_fork, end_with_parent, tune_memory
from ..transforms.beam_private import serve_bundles
from ..transforms.errors import ConversionError
from .spawning import spawn


class Workers:
    """Running while entered. After one failure no more work is given out."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __enter__(self) -> "Workers":
        self._idle: queue.SimpleQueue[Connection] = queue.SimpleQueue()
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
    def borrow(self) -> Iterator[Connection]:
        channel = self._idle.get()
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
