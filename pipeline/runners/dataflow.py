"""Google Cloud Dataflow."""

import contextlib
import importlib
from typing import Any

from ..transforms.errors import UsageError
from ..transforms.messages import say
from ..transforms.write.job import Job
from .remote import RemoteRunner

_NEEDED = {"project": "PROJECT", "region": "REGION", "temp_location": "gs://BUCKET/temp"}


class DataflowRunner(RemoteRunner):
    """Submits a job to Dataflow, or only builds it for a dry run or a template."""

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
        self.only_builds = bool(self.value("dry_run") or self.value("template_location"))

    def in_containers(self) -> bool:
        return True

    def pipeline(self, job: Job, stack: contextlib.ExitStack) -> Any:
        if self.value("template_location") and not self.settings.running.quiet:
            say("A template holds the plan of this very source. It cannot convert another.")
        return super().pipeline(job, stack)

    def wait(self, result: Any) -> None:
        if self.only_builds:
            say("The Dataflow job was built, and not submitted.")
            return
        say(f"Submitted the Dataflow job {result.job_id()}.")
        super().wait(result)
