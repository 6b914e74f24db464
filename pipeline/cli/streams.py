"""The command's stdout and stderr, which may be closed, full, or a pipe that nobody reads."""

import io
import os
import select
import sys
from typing import Any, TextIO


class Output(io.FileIO):
    """A stream whose writes never raise. Once one has failed, `error` says why, and the rest are dropped."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        while self.error is None:
            try:
                return os.write(self.fileno(), data)
            except BlockingIOError:  # Another program left the descriptor non-blocking.
                select.select([], [self], [])
            except OSError as error:
                self.error = error
        return len(data)


def guard_standard_streams() -> Output:
    """Make `sys.stdout` and `sys.stderr` safe to print to, and return the stream below stdout."""
    _occupy_closed_descriptors()
    stdout = Output(1, "w", closefd=False)
    stderr = Output(2, "w", closefd=False)
    sys.stdout = _as_text(stdout, sys.stdout)
    sys.stderr = _as_text(stderr, sys.stderr)
    return stdout


def _occupy_closed_descriptors() -> None:
    """Otherwise a shard could get the number of stderr, and a C library would print into it.

    What takes their place is read-only, so that a write still fails.
    """
    for descriptor in (0, 1, 2):
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)  # It gets the lowest free number.


def _as_text(output: Output, replaced: TextIO | None) -> TextIO:
    encoding = replaced.encoding if replaced else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(output), encoding, errors="backslashreplace", line_buffering=True)
