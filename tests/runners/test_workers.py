"""Workers start or fail cleanly. Keeping every core busy, and the page cache free, changes no result."""

import importlib.metadata
import os
import queue
import re
import threading
import time

import numpy as np
import PIL
import pytest

from imgshard.processes import HeaviestFirst
from imgshard.runners.wheel import worker_requirements

from helpers import convert, examples, manifest, python


def test_a_free_worker_goes_to_the_heaviest_task_that_waits():
    workers, served, weights = HeaviestFirst(), queue.SimpleQueue(), [2, 9, 1, 5]
    for weight in weights:
        threading.Thread(target=lambda weight=weight: served.put((workers.get(weight), weight)), daemon=True).start()
    deadline = time.monotonic() + 30
    while len(workers._waiting) < len(weights) and time.monotonic() < deadline:
        time.sleep(0.01)
    for worker in "abcde":
        workers.put(worker)
    assert dict(served.get(timeout=30) for _ in weights) == {"a": 9, "b": 5, "c": 2, "d": 1}
    assert workers.get(0) == "e"


def test_a_disk_that_is_slow_to_take_a_shard_holds_up_nothing(monkeypatch):
    asked, written = threading.Event(), threading.Event()

    def advise(*_):
        asked.set()
        written.wait(60)
        raise OSError("It need not work, either.")

    monkeypatch.setattr(os, "posix_fadvise", advise, raising=False)
    monkeypatch.setattr(os, "POSIX_FADV_DONTNEED", 4, raising=False)
    convert([(np.full((3000, 3000), i, np.uint8), i) for i in range(3)], layout="raw", shards=1, shuffle=False)
    still_waiting = asked.wait(30) and any(thread.name.endswith("(_advise)") for thread in threading.enumerate())
    written.set()
    assert still_waiting
    assert [(example["label"], example["image"][0][-1]) for example in examples()] == [([i], i) for i in range(3)]


@pytest.mark.parametrize("forked", [True, False], ids=["forked", "spawned"])
def test_a_pool_that_cannot_start_stops_what_it_started(forked):
    output = python(f"""
import os, resource, psutil
from imgshard import ConversionError, processes
from imgshard.runners.engine import bundle_workers
processes.can_fork = lambda: {forked}
me = psutil.Process()
resource.setrlimit(resource.RLIMIT_NOFILE, (me.num_fds() + 10, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
try:
    with bundle_workers(16):
        pass
except ConversionError as error:
    print(error)
print(me.children())
""")
    message, children = output.splitlines()
    assert re.match(r"Only [1-9] of 16 worker .*Too many open files. Lower --workers, .*ulimit -n", message)
    assert children == "[]"


def test_the_workers_requirements_follow_a_marker(monkeypatch):
    marker = 'platform_machine != "aarch64"'
    monkeypatch.setattr(importlib.metadata, "requires", lambda _: [f"pillow>=1; {marker}", f"absent>=1; {marker}"])
    requirements = [line for line in worker_requirements() if marker in line]
    assert requirements == [f"pillow=={PIL.__version__}; {marker}"]


def test_a_tool_whose_workers_cannot_start_works_alone():
    convert(manifest(6), shards=3)
    code = """
import os, imgshard
from imgshard.tools import workers
workers.usable_cores = lambda: 2
def fork():
    raise BlockingIOError(11, "Resource temporarily unavailable")
os.fork = fork
print(imgshard.verify("out").ok)
"""
    assert python(code) == "True\n"


def test_a_forked_worker_may_start_processes_of_its_own():
    code = """
import multiprocessing
from imgshard.processes import Workers
with Workers(1, lambda parent: parent.send(multiprocessing.current_process().daemon)) as pool, pool.borrow() as worker:
    print(worker.recv())
"""
    assert python(code) == "False\n"
