"""What this machine offers to parallel work."""

import contextlib
import ctypes
import gc
import math
import multiprocessing
import os
import sys
import threading
import time


def usable_cores() -> int:
    """Fewer than the machine has, if an affinity mask or a container's quota says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def can_fork() -> bool:
    """A fork starts at once and shares the imports, but it inherits any lock that another thread holds."""
    alone = threading.active_count() == 1 and "tensorflow" not in sys.modules
    return sys.platform == "linux" and alone and not multiprocessing.current_process().daemon


def tune_memory() -> None:
    """For a process that is ours alone."""
    gc.freeze()  # Beam's many objects live for ever, and walking them would copy every page that a fork shares.
    gc.set_threshold(100_000)
    with contextlib.suppress(AttributeError):  # Only glibc has this.
        # By default it gives each image's memory back to the kernel, and faults it in again for the next.
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 26)
        ctypes.CDLL(None).mallopt(mmap_threshold, 1 << 25)


def keep_freed_memory() -> None:
    """For a process that is the user's: unlike `tune_memory`, this overrides no setting.

    glibc keeps twice as much freed memory as the largest block, under 32 MB, that it has taken back. Until it has seen
    a large one, it gives each batch's memory to the kernel and faults it in again: large records read at half speed.
    """
    bytes(31 << 20)  # Never touched, so it takes no memory.


def end_with_parent(parent: int) -> None:
    """Make this process exit when `parent` does, even if that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
