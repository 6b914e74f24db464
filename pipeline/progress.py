"""Progress, read off the checkpoints that workers leave in OUT. So it is the same on every runner."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from . import notebook
from .console import counted, time_text
from .transforms import storage
from .transforms.messages import say
from .transforms.write.checkpoints import PART_CHECKPOINT
from .transforms.write.job import Job

_LOG_SECONDS = 10
_BAR_SECONDS = 0.25
_BUCKET_BAR_SECONDS = 3  # Each look at an object store is a request.


class Progress:
    """While it is entered, this shows a bar in a notebook or on a terminal, and a plain line now and then in a log."""

    def __init__(self, job: Job, quiet: bool) -> None:
        assert job.plan
        self._job = job
        self._plan = job.plan
        self._quiet = quiet
        self._bar_seconds = _BUCKET_BAR_SECONDS if storage.is_url(job.out.root) else _BAR_SECONDS
        self._seen: set[str] = set()
        self._rows_done = 0
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> None:
        if self._quiet:
            return
        rows = counted(self._plan.rows_to_write, "row")
        if self._job.repair or not self._plan.rows_to_write:
            say(f"Checking {counted(self._plan.rows, 'row')} against the finished dataset.")
            return
        self._rows_at_start = self._poll()
        self._start_time = time.monotonic()
        if self._job.resume:
            say(f"Resuming: {self._rows_at_start:,} of {rows} were done.")
        elif self._job.recipe and self._job.recipe.updates:
            say(f"Updating: writing {rows}, of which unchanged images are copied.")
        else:
            say(f"Converting {rows}.")
        self._thread = self._new_watcher()
        self._thread.start()

    def __exit__(self, *_: Any) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _new_watcher(self) -> threading.Thread:
        if notebook.in_notebook():
            # The bar is made on this thread, which is how the kernel knows the cell that it belongs to.
            bar = notebook.ProgressBar(self._plan.rows_to_write, self._rows_done, self._status(self._rows_done))
            return threading.Thread(target=self._draw_in_notebook, args=(bar,), daemon=True)
        if sys.stderr and sys.stderr.isatty():
            return threading.Thread(target=self._draw_on_terminal, daemon=True)
        return threading.Thread(target=self._log, daemon=True)

    def _draw_in_notebook(self, bar: notebook.ProgressBar) -> None:
        for done in self._poll_every(self._bar_seconds):
            bar.show(done, self._status(done))
        bar.remove()

    def _draw_on_terminal(self) -> None:
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # Its thread would outlive the bar.
        total = self._plan.rows_to_write
        initial = self._rows_at_start
        with tqdm(total=total, initial=initial, unit=" rows", leave=False, dynamic_ncols=True, smoothing=0.1) as bar:
            for done in self._poll_every(self._bar_seconds):
                bar.update(done - bar.n)

    def _log(self) -> None:
        for done in self._poll_every(_LOG_SECONDS):
            say(self._status(done))

    def _poll_every(self, seconds: float) -> Iterator[int]:
        """Yield the number of finished rows at each interval, until the job ends."""
        while not self._stop.wait(seconds):
            yield self._poll()

    def _poll(self) -> int:
        """Return how many rows the finished parts hold."""
        with contextlib.suppress(OSError):
            for name in self._job.out.names_in(self._job.work) - self._seen:
                if name.endswith(PART_CHECKPOINT):
                    self._seen.add(name)
                    self._rows_done += self._plan.part(name.removesuffix(PART_CHECKPOINT)).rows
        return self._rows_done

    def _status(self, done: int) -> str:
        total = self._plan.rows_to_write
        status = f"{done:,} of {total:,} rows ({done / total:.0%})"
        if done == self._rows_at_start:
            return status
        rate = (done - self._rows_at_start) / (time.monotonic() - self._start_time)
        return f"{status}, {rate:,.0f} a second, {time_text((total - done) / rate)} left"
