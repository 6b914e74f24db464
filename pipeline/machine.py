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
from collections.abc import Iterator
from pathlib import Path

# The parameters of mallopt, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3

# For each version of control groups: the folder of those for memory, and the files with a group's limit and its use.
_MEMORY_GROUPS = {
    "": ("", "memory.max", "memory.current"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
}


def usable_cores() -> int:
    """Count the cores that this process may use, which an affinity mask or a container's quota can limit."""
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def free_memory() -> int:
    """Return the bytes that this process could still take. A container or a batch system may allow fewer."""
    import psutil

    free = [psutil.virtual_memory().available]
    with contextlib.suppress(OSError):
        free += free_in_control_groups(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))
    return max(0, min(free))


def free_in_control_groups(membership: str, root: Path) -> Iterator[int]:
    """Yield what each limit above a process leaves. `membership` is the text of /proc/self/cgroup."""
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers not in _MEMORY_GROUPS:
            continue
        folder, limit, used = _MEMORY_GROUPS[controllers]
        own = Path(path.lstrip("/"))
        for group in (root / folder / each for each in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # A group without a limit has the word max.
                stats = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                of_files = sum(
                    int(stats.get(name, 0)) for name in ("active_file", "inactive_file")
                )  # It is given back.
                yield int((group / limit).read_text()) - int((group / used).read_text()) + of_files


def can_fork() -> bool:
    """Whether workers may be forked. A fork starts at once, but inherits any lock that another thread holds."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return False
    # The thread that renews the claim on a bucket holds still for a fork.
    threads = [thread for thread in threading.enumerate() if thread.name != "imgshard-lease"]
    has_other_threads = len(threads) > 1 or "tensorflow" in sys.modules
    return not has_other_threads


def tune_memory() -> None:
    """Set the garbage collector and the allocator for speed. This is only for a process that is ours alone."""
    gc.freeze()  # Beam's many objects live for ever, and walking them would copy every page that a fork shares.
    gc.set_threshold(100_000)
    with contextlib.suppress(AttributeError):  # Only glibc has this.
        # By default it gives each image's memory back to the kernel, and faults it in again for the next.
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 1 << 26)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 1 << 25)


def keep_freed_memory() -> None:
    """Have the allocator keep large blocks. Unlike `tune_memory` this overrides no setting, so it suits any process.

    glibc keeps twice as much freed memory as the largest block, under 32 MB, that it has taken back. Until it has seen
    a large one, it gives each batch's memory to the kernel and faults it in again: large records read at half speed.
    """
    bytes(31 << 20)  # Never touched, so it takes no memory.


def flush_output() -> None:
    """Write out what this process has printed, as far as stdout and stderr will take it."""
    for stream in (sys.stdout, sys.stderr):
        if stream is not None:
            with contextlib.suppress(OSError, ValueError):
                stream.flush()


def end_with_parent(parent: int) -> None:
    """Make this process exit when `parent` does, even if that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
