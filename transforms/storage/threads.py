"""Work that is done on threads, ahead of the loop that needs it."""

import collections
import contextlib
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


@contextlib.contextmanager
def thread_pool(count: int) -> Iterator[ThreadPoolExecutor]:
    """Give a pool that, at the end of the block, drops the work that has not begun and waits for the rest."""
    pool = ThreadPoolExecutor(count, "imgshard")
    try:
        yield pool
    finally:
        # The garbage collector may end an abandoned loop on any thread, and a pool's thread cannot wait for itself.
        pool.shutdown(wait=not threading.current_thread().name.startswith("imgshard"), cancel_futures=True)


def started_early(items: Iterable[Item], lead: int) -> Iterator[Item]:
    """Yield `items`, but take each from them `lead` items before it is due. Taking one is what starts its work."""
    waiting: collections.deque[Item] = collections.deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > lead:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()
