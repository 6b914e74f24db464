"""What all runners share."""

import abc
import contextlib
import logging
import re
import traceback
from collections.abc import Iterator
from typing import Any

from ..transforms.errors import ConversionError, ImgshardError
from ..transforms.settings import Settings
from ..transforms.source.scan import Scan
from ..transforms.write.job import Job

_OURS = re.compile(
    r"errors\.(?:Conversion|Usage|Dataset|Declaration)Error: (.*?)(?: \[while running .*)?$", re.MULTILINE
)


@contextlib.contextmanager
def without_beam_logs() -> Iterator[None]:
    """Beam logs what it lacks when it is imported, and each failure that it then raises."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(before)


class Runner(abc.ABC):
    only_builds = False  # Whether Beam is to build the job and not submit it.
    workers: int | None = None  # Known only for local runs.

    def __init__(self, settings: Settings, beam: Any) -> None:
        self.settings, self.beam = settings, beam

    def check_paths(self, *paths: Any) -> None:  # noqa: B027
        """Raise UsageError if the workers could not see one of them."""

    @abc.abstractmethod
    def pipeline(self, job: Job, stack: contextlib.ExitStack) -> Any:
        """An empty pipeline. Whatever it needs while it runs is started here, and left on `stack`."""

    def run(self, scan: Scan, job: Job, progress: contextlib.AbstractContextManager[None]) -> None:
        from ..graph import build

        try:
            with without_beam_logs(), contextlib.ExitStack() as stack:
                pipeline = self.pipeline(job, stack)
                build(pipeline, scan, self.settings, job)
                with progress:
                    self.wait(pipeline.run())
        except Exception as error:
            if isinstance(error, ImgshardError) and "[while running" not in str(error):
                raise
            if str(error).startswith("KeyboardInterrupt"):  # Beam wraps even this, when a DoFn runs in this process.
                raise KeyboardInterrupt from None
            raise _explained(error) from error

    def wait(self, result: Any) -> None:
        result.wait_until_finish()


def _explained(error: Exception) -> ConversionError:
    """A worker's error arrives as the text of its traceback, wrapped in the runner's own."""
    if ours := _OURS.search("".join(traceback.format_exception(error))):
        return ConversionError(ours[1])
    lines = [line for line in str(error).splitlines() if line[:1].strip() and not line.startswith("[while")]
    cause = (lines or [type(error).__name__])[-1].rstrip(".")
    return ConversionError(f"The job failed: {cause}. Mend that, then run the same command to resume.")
