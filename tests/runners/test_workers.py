"""Keeping every core busy, and the page cache free, changes no result."""

import os
import queue
import threading
import time

import numpy as np

from imgshard.runners.workers import HeaviestFirst

from helpers import convert, examples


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
