"""Uploading a job's jar to a Flink cluster, and following the job. It opens no port, and needs no Java here.

Beam's own way to do this listens on every interface, notices the end up to a minute late, and cannot cancel.
"""

import contextlib
import http.client
import json
import os
import time
import urllib.error
import uuid
from collections.abc import Iterator
from typing import Any

from apache_beam.runners.runner import PipelineResult, PipelineState

from ...transforms.errors import ConversionError
from ...transforms.messages import warn
from ..remote import service_url
from .cluster import rest
from .jar import ENTRY_CLASS

_ENDS = {"FINISHED": PipelineState.DONE, "CANCELED": PipelineState.CANCELLED, "FAILED": PipelineState.FAILED}
_POLL_SECONDS = 1
_PATIENCE = 300  # Seconds that a master may be silent, as while another takes over from it.
_SUBMIT_SECONDS = 600  # The master answers only once it has translated the graph.
_NO_ANSWER = (OSError, ValueError, http.client.HTTPException)


class FlinkJob(PipelineResult):
    """A job on the cluster at `master`. Its id is chosen here, so it can be cancelled while it is being submitted."""

    def __init__(self, master: str) -> None:
        super().__init__(PipelineState.UNKNOWN)
        self._master = master
        self._id = uuid.uuid4().hex

    @property
    def address(self) -> str:
        """The job's page in Flink's web interface."""
        return f"{service_url(self._master)}/#/job/{self._id}"

    def submit(self, jar: str) -> None:
        """Start the job that `jar` holds."""
        request = json.dumps({"entryClass": ENTRY_CLASS, "jobId": self._id}).encode()
        headers = {"Content-Type": "application/json"}
        try:
            with self._uploaded(jar) as name:
                rest(self._master, f"jars/{name}/run", "POST", request, headers, _SUBMIT_SECONDS)
        except BaseException as error:
            with contextlib.suppress(*_NO_ANSWER):
                self.cancel()  # It may have started all the same.
            if isinstance(error, _NO_ANSWER):
                raise ConversionError(
                    f"Flink at {self._master} did not take the job: {_refusal(error)}. "
                    "Mend that, then run the same command."
                ) from error
            raise

    @contextlib.contextmanager
    def _uploaded(self, jar: str) -> Iterator[str]:
        """Give the jar's name on the master. A job that has started has its own copy."""
        head = f'--{self._id}\r\nContent-Disposition: form-data; name="jarfile"; filename="imgshard.jar"\r\n\r\n'
        tail = f"\r\n--{self._id}--\r\n"

        def form() -> Iterator[bytes]:
            yield head.encode()
            with open(jar, "rb") as file:
                while block := file.read(1 << 20):
                    yield block
            yield tail.encode()

        headers = {
            "Content-Type": f"multipart/form-data; boundary={self._id}",
            "Content-Length": str(len(head) + os.path.getsize(jar) + len(tail)),
        }
        answer = rest(self._master, "jars/upload", "POST", form(), headers, _SUBMIT_SECONDS)
        name = answer["filename"].rpartition("/")[2]
        try:
            yield name
        finally:
            with contextlib.suppress(*_NO_ANSWER):
                rest(self._master, f"jars/{name}", "DELETE")

    def cancel(self) -> None:
        """Ask the cluster to stop the job."""
        rest(self._master, f"jobs/{self._id}?mode=cancel", "PATCH")

    def wait_until_finish(self, duration: None = None) -> str:
        """Return the state in which the job ends. A failure is raised, with Flink's report as its text."""
        while (status := self._ask("status")["status"]) not in _ENDS:
            time.sleep(_POLL_SECONDS)
        self._state = _ENDS[status]
        if self._state == PipelineState.FAILED:
            failures = self._ask("exceptions")["exceptionHistory"]["entries"]  # The newest is first.
            raise RuntimeError(failures[0]["stacktrace"] if failures else f"see {self.address}")
        return self._state

    def _ask(self, topic: str) -> Any:
        """Ask about the job until the master answers, since the job goes on while the master is out of reach."""
        deadline = time.monotonic() + _PATIENCE
        has_warned = False
        while True:
            try:
                return rest(self._master, f"jobs/{self._id}/{topic}")
            except _NO_ANSWER as error:
                if isinstance(error, urllib.error.HTTPError) and error.code == http.HTTPStatus.NOT_FOUND:
                    raise ConversionError(
                        f"Flink at {self._master} no longer knows the job, as after a restart. "
                        "Run the same command to resume."
                    ) from error
                if time.monotonic() > deadline:
                    raise ConversionError(
                        f"Lost contact with Flink: {error}. The job may still be running: see {self.address}. "
                        "Once it has ended, run the same command to resume."
                    ) from error
                if not has_warned:
                    warn(f"Flink does not answer: {error}. Trying again for {_PATIENCE} s.")
                    has_warned = True
            time.sleep(_POLL_SECONDS)


def _refusal(error: Exception) -> str:
    """Return the innermost cause in Flink's answer, which is a Java stack trace."""
    if isinstance(error, urllib.error.HTTPError):
        with contextlib.suppress(*_NO_ANSWER, LookupError):
            trace = json.load(error)["errors"][-1]
            return trace.rpartition("Caused by: ")[2].splitlines()[0].rstrip(".")
    return str(error)
