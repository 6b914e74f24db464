"""Work that is done on threads, ahead of the loop that needs it."""

import collections
import contextlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

STOPS = (KeyboardInterrupt, SystemExit)  # What Ctrl-C and SIGTERM raise.
BRIEF_SECONDS = 1.0  # A run that is being stopped waits so long for each step of tidying up.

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
        is_own_thread = threading.current_thread().name.startswith("imgshard")
        pool.shutdown(wait=False, cancel_futures=True)
        if not is_own_thread:
            tidy_up(pool.shutdown)


def tidy_up(action: Callable[[], object]) -> None:
    """Call `action`. After Ctrl-C, wait only briefly for it, since it may need a store that has fallen silent."""
    if isinstance(sys.exception(), STOPS):
        ends_within(BRIEF_SECONDS, action)
    else:
        action()


def ends_within(seconds: float, action: Callable[[], object]) -> bool:
    """Call `action` on a thread that is left behind if it takes longer. An error that comes in time is raised here."""
    outcome = Future[object]()

    def run() -> None:
        try:
            outcome.set_result(action())
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if outcome.done():
        outcome.result()
    return outcome.done()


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
