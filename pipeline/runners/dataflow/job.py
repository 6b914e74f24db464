"""Finding a Dataflow job, following it, and passing on what it has to say."""

import contextlib
import copy
import logging
import threading
import time
from collections.abc import Iterator

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from apache_beam.runners.dataflow import dataflow_runner
from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult
from apache_beam.runners.runner import PipelineState

from ...transforms.errors import ConversionError
from ...transforms.messages import warn
from ...transforms.out.claim import Submission
from ...transforms.storage.retries import tries

_TRIES = 4  # Within each try to follow a job, Beam repeats a failed request for minutes.


class LostContact(ConversionError):
    """The job's state is unknown, so it may be alive."""


def find_job(submission: Submission, options: PipelineOptions) -> DataflowPipelineResult | None:
    """Return Beam's result object for the job, or None if Dataflow has no such job."""
    from apache_beam.runners.dataflow.internal.apiclient import DataflowApplicationClient
    from google.api_core.exceptions import NotFound

    options = copy.deepcopy(options)
    cloud = options.view_as(GoogleCloudOptions)
    cloud.project = submission.project
    cloud.region = submission.region
    runner = dataflow_runner.DataflowRunner()
    runner.dataflow_client = DataflowApplicationClient(options)
    if submission.id:
        with contextlib.suppress(NotFound):  # Dataflow forgets a job after a month.
            job = runner.dataflow_client.get_job(submission.id)
            return DataflowPipelineResult(job, runner, options)

    # Beam's own search by name overlooks a job that is still starting.
    request = {"project_id": submission.project, "location": submission.region}
    for job in runner.dataflow_client._jobs_client.list_jobs(request):
        result = DataflowPipelineResult(job, runner, options)
        if job.name == submission.name and not result.is_in_terminal_state():
            return result
    return None


def ask_to_cancel(result: DataflowPipelineResult) -> None:
    """Beam's own `cancel` first looks the job up, which may use up all the time that there is."""
    result._runner.dataflow_client.modify_job_state(result.job_id(), "JOB_STATE_CANCELLED")


def follow(result: DataflowPipelineResult) -> str:
    """Return the state in which the job ends, or raise Beam's report of its failure, or LostContact.

    When Beam's polling dies it raises an AssertionError, which says nothing about the job.
    """
    schedule = tries(_TRIES, first_pause=1)
    number = next(schedule)
    while True:
        start = time.monotonic()
        try:
            state = result.wait_until_finish()
            if PipelineState.is_terminal(state):
                return state
            cause = f"its state is {state}"
        except dataflow_runner.DataflowRuntimeException:
            raise
        except Exception as error:
            state = _state(result)
            if state == PipelineState.DONE:
                return state
            if PipelineState.is_terminal(state):
                raise
            cause = "Beam's polling has stopped" if isinstance(error, AssertionError) else one_line(str(error))
        if time.monotonic() - start > 3600:  # That try went well for long, so this is a new fault.
            schedule = tries(_TRIES, first_pause=1)
            number = next(schedule)
        if number == _TRIES:
            raise LostContact(cause)
        warn(f"Lost contact with the Dataflow job: {cause}. Trying again.")
        number = next(schedule)


def _state(result: DataflowPipelineResult) -> str:
    try:
        return result.state
    except Exception:  # Google's clients raise errors of many unrelated types.
        return PipelineState.UNKNOWN


def one_line(text: str) -> str:
    """Return the first and the last line of a message that may hold a traceback."""
    lines = [line.strip() for line in text.strip().splitlines()] or [""]
    if len(lines) == 1:
        return lines[0].rstrip(".")
    return f"{lines[0]} ... {lines[-1]}".rstrip(".")


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(one_line(record.getMessage()))


@contextlib.contextmanager
def showing_beams_warnings() -> Iterator[None]:
    """Show what Beam logs as a warning or an error, since that is the only way in which Dataflow's messages arrive."""
    logger = logging.getLogger("apache_beam")
    handler = _Warnings(logging.WARNING)
    disabled, level, propagates = logging.root.manager.disable, logger.level, logger.propagate
    thread_hook = threading.excepthook

    def report_thread(failure: threading.ExceptHookArgs) -> None:
        if failure.thread and "poll_for_job_completion" in failure.thread.name:
            warn(f"Dataflow does not answer: {one_line(str(failure.exc_value))}.")
        else:
            thread_hook(failure)

    logging.disable(logging.INFO)
    logger.setLevel(logging.WARNING)
    logger.propagate = False
    logger.addHandler(handler)
    threading.excepthook = report_thread
    try:
        yield
    finally:
        threading.excepthook = thread_hook
        logger.removeHandler(handler)
        logger.propagate = propagates
        logger.setLevel(level)
        logging.disable(disabled)
