"""Runners whose workers are not this machine's own."""

import contextlib
import copy
import ipaddress
import os
import signal
import tempfile
import threading
import urllib.parse
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import apache_beam as beam
from apache_beam.options.pipeline_options import DebugOptions, GoogleCloudOptions, PipelineOptions, SetupOptions
from apache_beam.runners import create_runner
from apache_beam.runners.runner import PipelineResult, PipelineRunner

from ..transforms import storage
from ..transforms.errors import ConversionError, UsageError
from ..transforms.manifest.reading import Section
from ..transforms.messages import say, warn
from ..transforms.options.settings import Settings
from ..transforms.out.job import Job
from ..transforms.out.lock import ClaimLost
from ..transforms.storage.threads import STOPS, ends_within
from .base import Runner
from .beam_options import EVERY_CORE
from .engine import PlainPipeline
from .local.runner import LocalRunner
from .wheel import build_worker_wheel
from .worker_check import add_worker_check

_SECONDS_TO_CANCEL = 10  # A scheduler waits only so long between SIGTERM and SIGKILL.


@contextlib.contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """Have SIGTERM raise SystemExit, so that the job is cancelled on the way out. A program's own handler is kept."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    was_terminated = False

    def stop(*_: object) -> NoReturn:
        nonlocal was_terminated
        was_terminated = True
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A second one, as from `timeout`, must not cut the cancelling.
        raise SystemExit(128 + signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if was_terminated:
            say("Terminated. Run the same command to resume.")


def service_url(address: str) -> str:
    """Return the URL of a cluster's service, which may be given as `host:port`."""
    address = address.strip().rstrip("/")
    return address if "://" in address else f"http://{address}"


def is_loopback(address: str) -> bool:
    """Whether a URL, or a `host:port`, names this machine."""
    host = urllib.parse.urlsplit(service_url(address)).hostname or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class _CheckedPipeline(PlainPipeline):
    """Its graph makes sure that each worker runs the launcher's installation, whichever runner takes it."""

    def to_runner_api(self, *arguments: Any, **keywords: Any) -> Any:
        result = super().to_runner_api(*arguments, **keywords)
        add_worker_check(result[0] if isinstance(result, tuple) else result, self._options)
        return result

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        return super().run(test_runner_api=False)  # That test would run a copy which has lost the check.


class RemoteRunner(Runner):
    """Submits a job to the runner that Beam's options name, and waits for it."""

    least_cost_of_a_job = 10_000_000  # The launcher's own cores read fewer rows than these before a job would have.
    can_be_rejoined = False  # Whether a later run finds a job that is still alive, and waits for it.

    def __init__(self, settings: Settings, beam: PipelineOptions) -> None:
        super().__init__(settings, beam)
        self.name = self.value("runner")
        if settings.running.workers:
            raise UsageError(f"--workers is for local runs. Leave it out: {self.name} has options of its own.")
        self.prepare()

    def value(self, name: str) -> Any:
        """Return the value of one of Beam's options."""
        return self.beam.get_all_options()[name]

    def prepare(self) -> None:
        """Check the runner's options, and fill in those that a user should not have to tune."""
        if "portable" in self.name.lower() and not self.value("job_endpoint"):
            raise UsageError("PortableRunner needs the address of a job service. Add --job_endpoint HOST:PORT.")

    def in_containers(self) -> bool:
        """Whether the workers run in containers, which have neither this machine's files nor imgshard."""
        if "prism" in self.name.lower():
            return False
        return (self.value("environment_type") or "DOCKER") == "DOCKER"

    def ships_wheel(self) -> bool:
        """Whether imgshard must be staged, because the workers start from Beam's own image."""
        has_own_image = self.value("sdk_container_image") or self.value("environment_config")
        return self.in_containers() and not has_own_image

    def is_on_this_machine(self) -> bool:
        """Whether the cluster runs where the launcher does."""
        return is_loopback(self.value("job_endpoint") or "localhost")

    def check_paths(self, *paths: object) -> None:
        if self.settings.running.shared_filesystem:
            return
        if self.is_on_this_machine() and not self.in_containers():
            return
        for named in (os.fspath(path) for path in paths if isinstance(path, str | os.PathLike)):
            if not storage.is_remote(named.removeprefix("file://")):
                path = storage.absolute(named)
                raise UsageError(
                    f"{path} is on this machine, where the workers of {self.name} cannot see it. "
                    "Use gs:// or s3://, or add --shared-filesystem if every worker has it mounted there."
                )

    def for_reading(self, sections: list[Section]) -> Runner | None:
        is_rehearsal = self.settings.running.dry_run or self.only_builds
        if is_rehearsal or sum(section.cost for section in sections) < self.least_cost_of_a_job:
            return LocalRunner(self.settings, PipelineOptions([EVERY_CORE])).for_reading(sections)
        self.check_paths(*(slice.name for section in sections for slice in section.slices))
        if not self.settings.running.quiet:
            say("The source is large, so a job of its own reads it first.")
        options = copy.deepcopy(self.beam)  # A runner changes them to suit one job.
        cloud = options.view_as(GoogleCloudOptions)
        cloud.job_name = f"{cloud.job_name or 'imgshard'}-read-{uuid.uuid4().hex[:12]}"
        return type(self)(self.settings, options)

    def pipeline(self, job: Job | None, stack: contextlib.ExitStack) -> beam.Pipeline:
        setup = self.beam.view_as(SetupOptions)
        setup.save_main_session = False
        self.beam.view_as(DebugOptions).add_experiment("disable_logging_submission_environment")  # It needs pip.
        if self.ships_wheel():
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="imgshard-"))
            setup.extra_packages = [*(setup.extra_packages or ()), build_worker_wheel(folder)]
        try:
            return _CheckedPipeline(self.beam_runner(stack), self.beam)
        except ValueError as error:
            raise UsageError(" ".join(str(error).split())) from error

    def beam_runner(self, stack: contextlib.ExitStack) -> PipelineRunner:
        """Return Beam's own runner. Whatever it starts is left on `stack`."""
        return create_runner(self.name)

    def cancels_on(self, stop: BaseException) -> bool:
        """Whether the job ends with its launcher. A run that has taken the claim may be waiting for the job."""
        return not (self.can_be_rejoined and isinstance(stop, ClaimLost))

    def cancel(self, result: PipelineResult) -> None:
        """Ask for the job that was submitted to be stopped."""
        result.cancel()

    def cancel_soon(self, cancel: Callable[[], None]) -> None:
        """Say whether the job is stopping. Beam would go on asking for many minutes, and the run is ending."""
        try:
            if ends_within(_SECONDS_TO_CANCEL, cancel):
                say("The job is being cancelled.")
                return
            cause = f"no answer came in {_SECONDS_TO_CANCEL} seconds"
        except Exception as error:
            cause = str(error).partition("\n")[0].rstrip(".")
        warn(f"The job could not be cancelled, and may still be running: {cause}.")

    def execute(self, pipeline: beam.Pipeline, job: Job | None) -> None:
        with stopping_on_sigterm():
            super().execute(pipeline, job)

    def announce(self, result: PipelineResult) -> None:
        """Make known the job that was submitted."""

    def wait_for_end(self, result: PipelineResult) -> str:
        """Return the state in which the job ends."""
        return result.wait_until_finish()

    def wait(self, result: PipelineResult) -> None:
        try:
            self.announce(result)
            state = self.wait_for_end(result)
        except STOPS as stop:
            if self.cancels_on(stop):  # Or the job would go on writing beside the run that resumes it.
                self.cancel_soon(lambda: self.cancel(result))
            raise
        if state != "DONE":
            raise ConversionError(f"The job ended as {state}. Run the same command to resume.")
