"""Cutting a pipeline's error down to the frames that its author can act on."""

import contextlib
import linecache
import logging
import re
import traceback
from collections.abc import Iterator
from types import TracebackType

from ..notebook import cell_name
from ..transforms.errors import ImgshardError

_MACHINERY = (
    "apache_beam.",
    f"{__package__}.",
    "imgshard.processes.",
    "concurrent.futures.",
    "contextlib.",
    "threading.",
)
_FRAMES_OF_MACHINERY = 3  # How many are shown of an error that has no others.
_STEP_NOTE = "[while running "
_FAILURE_LOGGERS = ("apache_beam.runners.common", "apache_beam.runners.worker.sdk_worker")
_FRAME_WITHOUT_SOURCE = re.compile(r'^  File "(?P<file>.*)", line (?P<line>\d+), in (?P<function>.*)$(?!\n    )', re.M)


def shortened(error: BaseException) -> BaseException:
    """Return `error` without the frames of Beam and of the runners.

    Beam raises a copy of a DoFn's error that names the step, and chains the original to it. The copy takes the
    original's place here, so that the mistake is shown once.
    """
    original = error.__context__
    if original is not None and _STEP_NOTE in str(error):
        if isinstance(original, KeyboardInterrupt):
            return original.with_traceback(None)
        error.__cause__ = original.__cause__
        error.__context__ = original.__context__
        error.__suppress_context__ = original.__suppress_context__
        for note in getattr(original, "__notes__", ()):
            error.add_note(note)

    entries = list(_entries(error.__traceback__))
    kept = [entry for entry in entries if not _is_machinery(entry)]
    if not kept and not _explains_itself(error):
        kept = entries[-_FRAMES_OF_MACHINERY:]
    trace = None
    for entry in reversed(kept):
        trace = TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(trace)


def _entries(trace: TracebackType | None) -> Iterator[TracebackType]:
    while trace is not None:
        yield trace
        trace = trace.tb_next


def _explains_itself(error: BaseException) -> bool:
    """Whether the message says all there is to say, as ours do, and as a worker's report does."""
    return isinstance(error, ImgshardError | KeyboardInterrupt) or str(error).startswith("Traceback")


def _is_machinery(entry: TracebackType) -> bool:
    module = entry.tb_frame.f_globals.get("__name__")
    return f"{module}.".startswith(_MACHINERY)


def worker_report(error: BaseException) -> str:
    """Return the text that a worker sends for `error`, since the error itself may not survive pickling."""
    return "".join(traceback.format_exception(shortened(error))).rstrip()


def with_cell_source(report: str) -> str:
    """Add the lines of a notebook's cells to a worker's report. Only the notebook's own process has them."""

    def complete(frame: re.Match[str]) -> str:
        source = linecache.getline(frame["file"], int(frame["line"])).strip()
        if not source:
            return frame[0]
        place = cell_name(frame["file"]) or f'File "{frame["file"]}"'
        return f"  {place}, line {frame['line']}, in {frame['function']}\n    {source}"

    return _FRAME_WITHOUT_SOURCE.sub(complete, report)


@contextlib.contextmanager
def without_logged_failures() -> Iterator[None]:
    """Stop Beam from logging the whole traceback of each error that it then raises. Other logging goes on."""

    def is_no_failure(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR or not record.exc_info

    loggers = [logging.getLogger(name) for name in _FAILURE_LOGGERS]
    for logger in loggers:
        logger.addFilter(is_no_failure)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_no_failure)
