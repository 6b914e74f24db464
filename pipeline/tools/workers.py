"""Work on many shards at once."""

import contextlib
import math
from collections.abc import Callable, Generator, Sequence
from multiprocessing.connection import Connection
from typing import Any, Protocol, TypeVar

from ..machine import can_fork, usable_cores
from ..processes import CannotStart, Workers
from ..reader.shards import ShardFile
from ..transforms.errors import ImgshardError
from ..transforms.format.memory import needing_memory
from ..transforms.storage.threads import thread_map, thread_pool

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

    def serve(parent: Connection) -> None:
        for number in iter(parent.recv, None):
            try:
                parent.send(run(number))
            except Exception as error:
                parent.send(error)

    numbers, cores = range(len(tasks)), min(usable_cores(), len(tasks))
    if cores < 2 or not can_fork():
        yield from thread_map(run, numbers, cores, lead=len(tasks))  # The decoders release the GIL.
        return
    # The workers are stopped first, so that no thread is left waiting for one.
    with thread_pool(cores) as threads, contextlib.ExitStack() as stack:
        workers = None
        with contextlib.suppress(CannotStart):  # Under a limit on processes or open files, this process will do.
            workers = stack.enter_context(Workers(cores, serve))
        if workers is None:
            yield from map(run, numbers)
        else:
            yield from threads.map(lambda number: _ask(workers, number, tasks[number].shard.path), numbers)


def _ask(workers: Workers, number: int, path: str) -> Any:
    """Have a worker do the task `number`, which is on the shard at `path`. Raises what the task raised."""

    def died(how: str) -> Exception:
        return ImgshardError(
            f"The process that was reading {path} {how}. Most often memory has run out. "
            "Free some, and run the command again."
        )

    with needing_memory(path):
        with workers.borrow(on_death=died) as worker:
            worker.send(number)
            outcome = worker.recv()
        if isinstance(outcome, Exception):
            raise outcome
    return outcome
