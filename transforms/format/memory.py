"""Records that do not fit in memory. A small compressed file can hold a very large one."""

import contextlib
import re
import sys
from collections.abc import Iterator

from ..errors import ImgshardError


def available_memory() -> int:
    """Return the most bytes that this process could take. Past them Linux kills it, and raises no MemoryError."""
    limits = [sys.maxsize]
    with contextlib.suppress(OSError), open("/proc/meminfo") as file:
        limits += [int(kilobytes) << 10 for kilobytes in re.findall(r"MemAvailable: *(\d+)", file.read())]
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as file:
        limits.append(int(file.read()))
    return min(limits)


@contextlib.contextmanager
def needing_memory(place: str) -> Iterator[None]:
    """Turn a lack of memory into an error that names `place`. It is no DatasetError, as the file may be sound."""
    try:
        yield
    except MemoryError:
        raise ImgshardError(
            f"There is not enough memory to read {place}. Free some, raise the limit, or use a larger machine."
        ) from None
