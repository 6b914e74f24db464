"""Progress, read off the checkpoints that workers leave in OUT. So it is the same on every runner."""

import contextlib
import itertools
import random
import sys
import threading
import time
from collections.abc import Iterator

from .. import notebook
from ..console import counted, time_text
from ..transforms import storage
from ..transforms.messages import say
from ..transforms.out.checkpoints import PART_CHECKPOINT
from ..transforms.out.job import Job
from ..transforms.storage.threads import tidy_up

_LOG_SECONDS = 10
_BAR_SECONDS = 0.25
_BUCKET_BAR_SECONDS = 3  # Each look at an object store is a request.
_MOST_PARTS_WATCHED = 300  # With up to three files each, so many fit in one page of a listing.


class FinishedRows:
    """It counts the rows of a job's finished parts, at a cost that does not grow with the job.

    Of a large job it watches a random sample of the parts, and scales their rows up. That errs by a few percent.
    """

    def __init__(self, job: Job) -> None:
        assert job.plan
        parts = job.plan.parts_to_write()
        self._job, self._all_rows = job, job.plan.rows_to_write
        self.is_exact = len(parts) <= _MOST_PARTS_WATCHED
        if not self.is_exact:
            parts = random.Random(0).sample(parts, _MOST_PARTS_WATCHED)
        self._is_small = self.is_exact and self._all_rows == job.plan.rows  # An update may keep many more shards.
        self._waiting = {f"{part.name}{PART_CHECKPOINT}": part.rows for part in parts}
        self._watched_rows = sum(self._waiting.values())

    def count(self) -> int:
        """Look at OUT, and return the number of rows so far."""
        with contextlib.suppress(OSError):
            for name in self._newly_finished():
                del self._waiting[name]
        finished = self._watched_rows - sum(self._waiting.values())
        return self._all_rows * finished // self._watched_rows

    def _newly_finished(self) -> set[str]:
        out, work = self._job.out, self._job.work
        if self._is_small:
            return out.names_in(work) & self._waiting.keys()
        are_there = storage.for_each(lambda name: out.has(f"{work}/{name}"), self._waiting, out.store.is_remote)
        return set(itertools.compress(self._waiting, are_there))


class Progress:
    """While it is entered, this shows a bar in a notebook or on a terminal, and a plain line now and then in a log."""

    def __init__(self, job: Job, quiet: bool) -> None:
        assert job.plan
        self._job = job
        self._plan = job.plan
        self._quiet = quiet
        self._bar_seconds = _BUCKET_BAR_SECONDS if job.out.store.is_remote else _BAR_SECONDS
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> None:
        if self._quiet:
            return
        assert self._job.recipe
        rows = counted(self._plan.rows_to_write, "row")
        if self._job.repair or not self._plan.rows_to_write:
            say(f"Checking {counted(self._job.recipe.source['rows'], 'row')} against the finished dataset.")
            return
        self._finished = FinishedRows(self._job)
        self._about = "" if self._finished.is_exact else "about "
        self._rows_at_start = self._finished.count()
        self._start_time = time.monotonic()
        if self._job.resume:
            say(f"Resuming: {self._about}{self._rows_at_start:,} of {rows} were done.")
        elif self._job.recipe and self._job.recipe.updates:
            say(f"Updating: writing {rows}. Unchanged images are copied, and not converted again.")
        else:
            say(f"Converting {rows}.")
        self._thread = self._new_watcher()
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        if self._thread:
            tidy_up(self._thread.join)

    def _new_watcher(self) -> threading.Thread:
        if notebook.in_notebook():
            done = self._rows_at_start
            # The bar is made on this thread, which is how the kernel knows the cell that it belongs to.
            bar = notebook.ProgressBar(self._plan.rows_to_write, done, self._status(done))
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
            yield self._finished.count()

    def _status(self, done: int) -> str:
        total = self._plan.rows_to_write
        status = f"{self._about}{done:,} of {total:,} rows ({done / total:.0%})"
        if done == self._rows_at_start:
            return status
        rate = (done - self._rows_at_start) / (time.monotonic() - self._start_time)
        return f"{status}, {rate:,.0f} a second, {time_text((total - done) / rate)} left"
