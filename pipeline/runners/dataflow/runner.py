"""Google Cloud Dataflow."""

import contextlib
import dataclasses
import hashlib
import importlib
import json
import os
import uuid
from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.runners.dataflow import dataflow_runner
from apache_beam.runners.runner import PipelineState

from ...transforms import storage
from ...transforms.errors import ConversionError, ImgshardError, UsageError
from ...transforms.format.dataset_json import find_info
from ...transforms.manifest.manifest import Manifest
from ...transforms.messages import say
from ...transforms.options import DECLARATIONS
from ...transforms.options.settings import Settings
from ...transforms.out import SUBMISSION
from ...transforms.out.claim import Submission, console_address, find_submission
from ...transforms.out.folder import OutFolder
from ...transforms.out.job import Job, dataset_digest
from ...transforms.storage.threads import STOPS
from ..remote import RemoteRunner, stopping_on_sigterm
from .job import LostContact, ask_to_cancel, find_job, follow, one_line, showing_beams_warnings
from .template import KeepOtherDatasets

_NEEDED = {"project": "PROJECT", "region": "REGION", "temp_location": "gs://BUCKET/temp"}


class DataflowRunner(RemoteRunner):
    """Submits a job to Dataflow, or only builds it for a dry run or a template."""

    beam_class = dataflow_runner.DataflowRunner
    least_cost_of_a_job = 100_000_000  # Its workers take minutes to start.
    can_be_rejoined = True

    _out: OutFolder
    _command = ""  # A digest of SOURCE and the options.
    _submission: Submission | None = None  # The job that this run answers for.
    _finished_recipe: str | None = None  # The id of the `Job` that a rejoined job has just finished.

    def prepare(self) -> None:
        try:
            for module in ("google.cloud.dataflow", "google.cloud.storage"):
                importlib.import_module(module)
        except ImportError as error:
            raise UsageError(
                'Dataflow needs the dataflow extra. In the checkout, run: pip install ".[dataflow]"'
            ) from error
        missing = [f"--{name} {example}" for name, example in _NEEDED.items() if not self.value(name)]
        if missing:
            raise UsageError(f"DataflowRunner needs more options. Add {' '.join(missing)}.")
        self.builds_template = bool(self.value("template_location"))
        self.only_builds = self.builds_template or bool(self.value("dry_run"))

    def in_containers(self) -> bool:
        return True

    def follow_earlier_job(self, source: Any, out: OutFolder, options: dict[str, Any]) -> bool:
        self._command = self._digest_of_command(source, options)
        self._out = out
        self._submission = find_submission(out)
        if not self._submission:
            return False
        try:
            with showing_beams_warnings(), stopping_on_sigterm():
                self._wait_for_earlier(self._submission)
        except ImgshardError:
            raise
        except Exception as error:
            raise self.explained(error) from error
        return self._finished_recipe is not None

    def _digest_of_command(self, source: Any, options: dict[str, Any]) -> str:
        """Tell commands apart by what they write, and not by how they run. The rows are compared later."""
        path = storage.absolute(source) if isinstance(source, str | os.PathLike) else None
        deciding = DECLARATIONS.keys() - vars(self.settings.running).keys()
        chosen = {name: str(value) for name, value in options.items() if name in deciding and value is not None}
        return hashlib.sha256(json.dumps([path, chosen], sort_keys=True).encode()).hexdigest()[:16]

    def _wait_for_earlier(self, earlier: Submission) -> None:
        try:
            result = find_job(earlier, self.beam)
            state = result.state if result else None
        except Exception as error:
            raise ConversionError(
                f"Cannot tell whether the Dataflow job {earlier} is still writing to {self._out.root}: "
                f"{one_line(str(error))}. Mend that and run the same command, "
                f"or if the job has ended, delete {self._out.path(SUBMISSION)}."
            ) from error
        if result is None or PipelineState.is_terminal(state):
            self._forget()
        elif state == PipelineState.CANCELLING:
            say(f"Waiting for the Dataflow job {earlier} to be cancelled.")
            try:
                self.wait_for_end(result)
            except LostContact:
                raise
            except Exception:  # Beam raises an error for every end but success.
                return
        elif earlier.command != self._command:
            raise UsageError(
                f"{self._out.root} is in use by the Dataflow job {earlier}, which another command started. "
                "Wait for it, cancel it, or use another OUT."
            )
        else:
            say(f"The Dataflow job {earlier} is still running. Waiting for it.")
            super().wait(result)
            self._finished_recipe = earlier.recipe

    def pipeline(self, job: Job | None, stack: contextlib.ExitStack) -> Any:
        if self.builds_template and not self.settings.running.quiet:
            say("A template holds the plan of this very source. It cannot convert another.")
        if not self.only_builds:
            cloud = self.beam.view_as(GoogleCloudOptions)
            cloud.job_name = cloud.job_name or f"imgshard-{uuid.uuid4().hex[:12]}"
        return super().pipeline(job, stack)

    def run(
        self, manifest: Manifest, settings: Settings, job: Job, progress: contextlib.AbstractContextManager[None]
    ) -> None:
        if self.builds_template and not self.settings.running.overwrite:
            job = dataclasses.replace(job, found=dataset_digest(find_info(job.out.root, job.out.store)))
        super().run(manifest, settings, job, progress)

    def guard(self, job: Job) -> Any:
        if self.builds_template and not self.settings.running.overwrite:
            return KeepOtherDatasets(job)
        return None

    def has_done(self, job: Job) -> bool:
        if job.id != self._finished_recipe:
            return False
        job.out.clear_work()  # With --overwrite, this run has begun the same job afresh.
        return True

    def execute(self, pipeline: Any, job: Job | None) -> None:
        """A job that reads the source gets no note in OUT. It has a folder of its own, so no later run waits for it."""
        with showing_beams_warnings(), stopping_on_sigterm():
            self.wait(self._submit(pipeline, job) if job and not self.only_builds else pipeline.run())

    def _submit(self, pipeline: Any, job: Job) -> Any:
        """Return the job's result object. Dataflow may have taken the job even if its answer never came."""
        from google.api_core.exceptions import ClientError

        place = (self.value("project"), self.value("region"), self.value("job_name"))
        self._out = job.out
        self._submission = submission = Submission(*place, self._command, job.id)
        submission.write(job.out)
        try:
            return pipeline.run()
        except STOPS as stop:
            if self.cancels_on(stop) and _has_client(pipeline):
                self.cancel_soon(lambda: self._cancel_if_taken(submission))
            raise
        except Exception as error:
            is_refusal = isinstance(error, ClientError) or "already active job" in str(error)
            if _has_client(pipeline) and not is_refusal:
                try:
                    result = find_job(submission, self.beam)
                except Exception:
                    raise self._lost(one_line(str(error))) from error
                if result:
                    return result
            self._forget()
            raise

    def _cancel_if_taken(self, submission: Submission) -> None:
        if result := find_job(submission, self.beam):
            self.cancel(result)

    def cancel(self, result: Any) -> None:
        ask_to_cancel(result)

    def wait(self, result: Any) -> None:
        if self.only_builds:
            say("The Dataflow job was built, and not submitted.")
            return
        super().wait(result)

    def announce(self, result: Any) -> None:
        if self._submission and self._submission.id:
            return
        address = console_address(self.value("project"), self.value("region"), result.job_id())
        say(f"Submitted the Dataflow job {result.job_id()}. Follow it at {address}")
        if self._submission:
            self._submission = dataclasses.replace(self._submission, id=result.job_id())
            with contextlib.suppress(ConversionError):  # The name in the first note finds it too.
                self._submission.write(self._out)

    def wait_for_end(self, result: Any) -> str:
        try:
            state = follow(result)
        except LostContact as error:
            raise self._lost(str(error)) from None
        except Exception:
            self._forget()
            raise
        self._forget()
        return state

    def _lost(self, cause: str) -> LostContact:
        if not self._submission:
            return LostContact(
                f"Lost contact with the Dataflow job that reads the source: {cause}. It will end by itself. "
                "Run the same command to read it again."
            )
        return LostContact(
            f"Lost contact with the Dataflow job {self._submission}: {cause}. It may still be running, so nothing was "
            "cancelled or cleaned up. Run the same command to find it again."
        )

    def _forget(self) -> None:
        if self._submission:
            with contextlib.suppress(OSError):  # The next run would only look the job up once more.
                self._out.delete(SUBMISSION)
            self._submission = None


def _has_client(pipeline: Any) -> bool:
    """Whether Beam has come as far as talking to Dataflow."""
    return hasattr(pipeline.runner, "dataflow_client")
