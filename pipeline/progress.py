"""Progress, read off the checkpoints that workers leave in OUT. So it is the same on every runner."""

import contextlib
import sys
import threading
import time
from typing import Any

from .console import counted, time_text
from .transforms import storage
from .transforms.messages import say
from .transforms.write.checkpoints import PART_CHECKPOINT
from .transforms.write.job import Job

_LOG_SECONDS = 10


class Progress:
    """While entered: a bar on a terminal, and a plain line now and then in a log."""

    def __init__(self, job: Job, quiet: bool) -> None:
        assert job.plan
        self._job, self._plan, self._quiet = job, job.plan, quiet
        self._seen: set[str] = set()
        self._rows = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> None:
        if self._quiet:
            return
        job = self._job
        rows, done = counted(self._plan.rows, "row"), self._poll()
        if job.repair:
            say(f"Checking {rows} against the finished dataset.")
            return
        say(f"Resuming: {done:,} of {rows} were done." if job.resume else f"Converting {rows}.")
        self._thread.start()

    def __exit__(self, *_: Any) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()

    def _poll(self) -> int:
        with contextlib.suppress(OSError):
            for name in self._job.out.names_in(self._job.work) - self._seen:
                if name.endswith(PART_CHECKPOINT):
                    self._seen.add(name)
                    self._rows += self._plan.part(name.removesuffix(PART_CHECKPOINT)).rows
        return self._rows

    def _watch(self) -> None:
        total, first, start = self._plan.rows, self._rows, time.monotonic()
        if sys.stderr.isatty():
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # Its thread would outlive the bar.
            with tqdm(total=total, initial=first, unit=" rows", leave=False, dynamic_ncols=True, smoothing=0.1) as bar:
                while not self._stop.wait(3 if storage.is_url(self._job.out.root) else 0.25):
                    bar.update(self._poll() - bar.n)
            return
        while not self._stop.wait(_LOG_SECONDS):
            done = self._poll()
            rate = (done - first) / (time.monotonic() - start)
            left = f", {rate:,.0f} a second, {time_text((total - done) / rate)} left" if rate else ""
            say(f"{done:,} of {total:,} rows ({done / total:.0%}){left}")
