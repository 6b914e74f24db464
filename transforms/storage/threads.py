"""Work that is done on threads, ahead of the loop that needs it."""

import collections
import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_REQUESTS_AT_ONCE = 16


def thread_map(
    action: Callable[[Item], Result], items: Iterable[Item], threads: int, lead: int | Callable[[], int] | None = None
) -> Iterator[Result]:
    """Do as `map` does, on `threads` threads. With one, the work is done on the caller's own, when it is due.

    The work runs `lead` items ahead of the result that is due, by default one for each thread.
    """
    if threads <= 1:
        yield from map(action, items)
        return
    with thread_pool(threads) as pool:
        for begun in started_early((pool.submit(action, item) for item in items), lead or threads):
            yield begun.result()


def for_each(action: Callable[[Item], Result], items: Iterable[Item], remote: bool) -> list[Result]:
    """Return the results in order. In an object store every step is a round trip, so there they overlap."""
    threads = _REQUESTS_AT_ONCE if remote else 1
    return list(thread_map(action, items, threads, lead=1024))  # So that one slow request holds up no others.


@contextlib.contextmanager
def thread_pool(count: int) -> Iterator[ThreadPoolExecutor]:
    """Give a pool that, at the end of the block, drops the work that has not begun and waits for the rest."""
    pool = ThreadPoolExecutor(count, "imgshard")
    try:
        yield pool
    finally:
        # The garbage collector may end an abandoned loop on any thread, and a pool's thread cannot wait for itself.
        pool.shutdown(wait=not threading.current_thread().name.startswith("imgshard"), cancel_futures=True)


def started_early(items: Iterable[Item], lead: int | Callable[[], int]) -> Iterator[Item]:
    """Yield `items`, but take each from them `lead` items before it is due. Taking one is what starts its work.

    A `lead` that is a function is asked again after each item.
    """
    waiting: collections.deque[Item] = collections.deque()
    for item in items:
        waiting.append(item)
        while len(waiting) > (lead() if callable(lead) else lead):
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()
