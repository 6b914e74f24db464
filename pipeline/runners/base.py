"""What all runners share."""

import abc
import contextlib
import logging
import re
import traceback
from collections.abc import Iterator
from typing import Any

from ..transforms.errors import ConversionError, ImgshardError, TransformError
from ..transforms.manifest.manifest import Manifest
from ..transforms.manifest.reading import Section
from ..transforms.options.settings import Settings
from ..transforms.out.claim import refuse_if_submitted, shut_out_others
from ..transforms.out.folder import OutFolder
from ..transforms.out.job import Job

_OUR_ERROR = re.compile(
    r"errors\.(?:Conversion|Usage|Dataset|Declaration)Error: (.*?)(?: \[while running .*)?$", re.MULTILINE
)
_TRANSFORM_ERROR = re.compile(rf"errors\.TransformError: (.*?{re.escape(TransformError.END)})", re.DOTALL)
_WRONG_INSTALLATION = re.compile(r"WrongInstallation: (.*?)(?: \[while running .*)?$", re.MULTILINE)
_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '(imgshard[\w.]*)'")
INSTALL_ON_WORKERS = (
    "Write the launcher's wheel with `python -m imgshard.runners.wheel FOLDER`, install it in every worker pool or "
    "image, on the launcher's version of Python, and run the same command to resume."
)


@contextlib.contextmanager
def without_beam_logs() -> Iterator[None]:
    """Silence logging, since Beam logs what it lacks when it is imported, and each failure that it then raises."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(before)


class Runner(abc.ABC):
    """Runs the graph of a job somewhere. `beam` holds Beam's pipeline options."""

    only_builds = False  # Whether Beam is to build the job and not submit it.
    builds_template = False  # Whether that job is kept, to be run later.
    workers: int | None = None  # Known only for local runs.

    def __init__(self, settings: Settings, beam: Any) -> None:
        self.settings = settings
        self.beam = beam

    def check_paths(self, *paths: Any) -> None:  # noqa: B027
        """Raise UsageError if the workers could not see one of them."""

    def rejoin(self, source: Any, out: OutFolder, options: dict[str, Any]) -> bool:
        """Make sure that no earlier run's job is writing to `out`. Return whether one was followed to its success."""
        has_followed = self.follow_earlier_job(source, out, options)
        shut_out_others(out)
        return has_followed

    def follow_earlier_job(self, source: Any, out: OutFolder, options: dict[str, Any]) -> bool:
        """Wait for a job that has outlived its launcher, or refuse to start. Return whether one has succeeded."""
        refuse_if_submitted(out)
        return False

    def has_done(self, job: Job) -> bool:
        """Whether `job` is the one that `rejoin` followed, so that nothing is left to run."""
        return False

    @abc.abstractmethod
    def pipeline(self, job: Job | None, stack: contextlib.ExitStack) -> Any:
        """Return an empty pipeline for `job`, or to read the source. What it needs is started and left on `stack`."""

    def run(
        self, manifest: Manifest, settings: Settings, job: Job, progress: contextlib.AbstractContextManager[None]
    ) -> None:
        """Run `job` to its end, inside `progress`. Whatever fails is raised as one of our own errors."""
        from ..conversion.graph import build

        if self.has_done(job):
            return
        with self._explaining(), contextlib.ExitStack() as stack:
            pipeline = self.pipeline(job, stack)
            build(pipeline, manifest, settings, job, self.guard(job))
            with progress:
                self.execute(pipeline, job)

    @abc.abstractmethod
    def for_reading(self, sections: list[Section]) -> "Runner | None":
        """Return the runner that is to read `sections`, or None if this process is to."""

    def read_sections(self, sections: list[Section]) -> bool:
        """Have workers read the sections of a large source, in a job of their own. Return whether they did."""
        from ..transforms.stages.sections import ReadSections

        runner = self.for_reading(sections)
        if runner is None:
            return False
        with runner._explaining(), contextlib.ExitStack() as stack:
            pipeline = runner.pipeline(None, stack)
            pipeline | ReadSections(sections)
            runner.execute(pipeline, None)
        return True

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            with without_beam_logs():
                yield
        except Exception as error:
            if isinstance(error, ImgshardError) and "[while running" not in str(error):
                raise
            if str(error).startswith("KeyboardInterrupt"):  # Beam wraps even this, when a DoFn runs in this process.
                raise KeyboardInterrupt from None
            raise self.explained(error) from error

    def guard(self, job: Job) -> Any:
        """Return a DoFn that every sample must pass first, if the job has checks of its own to make."""
        return None

    def execute(self, pipeline: Any, job: Job | None) -> None:
        """Start the pipeline that does `job`, or else reads the source, and wait for it."""
        self.wait(pipeline.run())

    def wait(self, result: Any) -> None:
        """Wait for the job that `Pipeline.run` started."""
        result.wait_until_finish()

    def explained(self, error: Exception) -> ConversionError:
        """Return the error to show for one that the job ended with."""
        return _explained(error)


def _explained(error: Exception) -> ConversionError:
    """Find the cause in a worker's error, which arrives as the text of its traceback, wrapped in the runner's own."""
    report = "".join(traceback.format_exception(error))
    if of_transform := _TRANSFORM_ERROR.search(report):
        return TransformError(of_transform[1])
    ours = _OUR_ERROR.search(report)
    if ours:
        return ConversionError(ours[1])
    wrong = _WRONG_INSTALLATION.search(report)
    if wrong:
        return ConversionError(f"{wrong[1]} {INSTALL_ON_WORKERS}")
    missing = _MISSING_MODULE.search(report)
    if missing:
        return ConversionError(f"A worker lacks {missing[1]}. {INSTALL_ON_WORKERS}")
    cause = type(error).__name__
    for line in str(error).splitlines():
        is_indented = not line[:1].strip()
        if not is_indented and not line.startswith("[while"):
            cause = line.rstrip(".")
    return ConversionError(f"The job failed: {cause}. Mend that, then run the same command to resume.")
