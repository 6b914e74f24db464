"""Work on many shards at once."""

import contextlib
import math
import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol, TypeVar

from ..machine import can_fork, end_with_parent, usable_cores
from ..reader.shards import ShardFile
from ..transforms.errors import ImgshardError
from ..transforms.format.memory import needing_memory

_LEAST_PART_BYTES = 1 << 22


class ShardTask(Protocol):
    """Some work on one shard."""

    @property
    def shard(self) -> ShardFile: ...


Task = TypeVar("Task", bound=ShardTask)
Result = TypeVar("Result")


def parts_for(shard: ShardFile, all_shards: int) -> int:
    """Return among how many tasks to share a shard's records: several, if it is large and cores would stand idle."""
    return max(1, min(math.ceil(usable_cores() / all_shards), shard.size // _LEAST_PART_BYTES))


def in_parallel(action: Callable[[Task], Result], tasks: Sequence[Task]) -> Generator[Result, None, None]:
    """Yield the result of each task in order, using every core."""

    def run(number: int) -> Result:
        with needing_memory(tasks[number].shard.path):
            return action(tasks[number])

    cores = min(usable_cores(), len(tasks))
    if cores < 2:
        yield from map(run, range(len(tasks)))
    elif can_fork():
        yield from _in_processes(run, [task.shard.path for task in tasks], cores)
    else:
        pool = ThreadPoolExecutor(cores)  # The decoders release the GIL.
        try:
            yield from pool.map(run, range(len(tasks)))
        finally:
            pool.shutdown(cancel_futures=True)


class _Worker:
    """A forked process with a pipe of its own, which closes when the process dies.

    The standard pool's workers share one pipe, and it waits for ever if one is killed in the middle of a message.
    """

    def __init__(self, run: Callable[[int], Any]) -> None:
        context = multiprocessing.get_context("fork")
        self.connection, theirs = context.Pipe()
        with theirs:
            self._process = context.Process(target=_serve, args=(run, theirs, os.getpid()), daemon=True)
            self._process.start()
        self.task = 0

    def start(self, task: int) -> None:
        self.task = task
        with contextlib.suppress(OSError):  # If it has died, `result` says so.
            self.connection.send(task)

    def result(self, path: str) -> Any:
        """Wait for the result of its task, which is on the shard at `path`. Raises what the task raised."""
        try:
            outcome = self.connection.recv()
        except (EOFError, OSError):
            raise ImgshardError(
                f"The process that was reading {path} {self._how_it_ended()}. Most often memory has run out. "
                "Free some, and run the command again."
            ) from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()

    def _how_it_ended(self) -> str:
        self._process.join(timeout=1)
        code = self._process.exitcode
        if code is not None and code < 0:
            return f"was killed by signal {-code} ({signal.strsignal(-code)})"
        return "has died"


def _serve(run: Callable[[int], Any], connection: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        end_with_parent(parent)
        while True:
            task = connection.recv()
            try:
                outcome = run(task)
            except Exception as error:
                outcome = error
            connection.send(outcome)
    finally:
        os._exit(1)  # The parent does the talking.


def _in_processes(run: Callable[[int], Result], paths: list[str], cores: int) -> Generator[Result, None, None]:
    workers: list[_Worker] = []
    try:
        with contextlib.suppress(OSError):  # Under a limit on processes or open files, fewer will do.
            while len(workers) < cores:
                workers.append(_Worker(run))
        if workers:
            yield from _share_out(workers, paths)
        else:
            yield from map(run, range(len(paths)))
    finally:
        for worker in workers:
            worker.stop()


def _share_out(workers: list[_Worker], paths: list[str]) -> Generator[Any, None, None]:
    """Give each free worker the next task, and yield the results in the order of the tasks."""
    waiting = iter(range(len(paths)))
    busy: dict[Any, _Worker] = {}
    results = {}

    def employ(worker: _Worker) -> None:
        task = next(waiting, None)
        if task is not None:
            worker.start(task)
            busy[worker.connection] = worker

    for worker in workers:
        employ(worker)
    for task in range(len(paths)):
        while task not in results:
            for connection in wait(list(busy)):
                worker = busy.pop(connection)
                results[worker.task] = worker.result(paths[worker.task])
                employ(worker)
        yield results.pop(task)
