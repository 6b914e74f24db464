"""The thread on which a worker's downloads run, beside the one that converts."""

import asyncio
import contextlib
import resource
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from ..threads import BRIEF_SECONDS
from .bodies import Body
from .client import Client
from .outage import OutageWatch

_LOOK_UPS_AT_ONCE = 64  # Each look-up of a name takes a thread, and that of a dead one may take many seconds.
_OPEN_FILES = 8192


class Downloads:
    """An event loop with a client on it. Its thread must be stopped before the process can fork."""

    def __init__(self, new_client: Callable[[], Client], witnesses: Sequence[str]) -> None:
        _allow_many_open_files()
        started = Future[None]()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(new_client, witnesses, started)), name="imgshard-web", daemon=True
        )
        self._thread.start()
        started.result()

    async def _serve(self, new_client: Callable[[], Client], witnesses: Sequence[str], started: Future[None]) -> None:
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        self._loop.set_default_executor(ThreadPoolExecutor(_LOOK_UPS_AT_ONCE, "imgshard-web"))
        self._loop.set_exception_handler(lambda *_: None)  # It would print what a dropped request has failed with.
        try:
            client = new_client()
        except BaseException as error:
            started.set_exception(error)
            return
        self._watch = OutageWatch(client.download, witnesses)
        started.set_result(None)
        await self._stopping.wait()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await client.close()

    def begin(self, address: str) -> Future[Body]:
        """Start a download."""
        return asyncio.run_coroutine_threadsafe(self._watch.download(address), self._loop)

    def stop(self) -> None:
        """Drop the downloads that are under way, and end the thread."""
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(BRIEF_SECONDS)


def _allow_many_open_files() -> None:
    """Each connection is one, and the usual soft limit is 1024, or 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
