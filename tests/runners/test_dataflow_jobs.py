"""Following a Dataflow job. A stand-in takes the place of Google's service and of Beam's client, so nothing connects.

Beam's own result object polls that stand-in, and a job that succeeds runs its graph in this process.
"""

import os
import signal
import threading
import time
import types
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from apache_beam.runners.dataflow import dataflow_runner
from apache_beam.runners.dataflow.internal import apiclient
from google.api_core import exceptions
from google.cloud import dataflow
from sectioning import make_large

import imgshard
from imgshard import transforms as stages
from imgshard.runners import remote, worker_gate
from imgshard.runners.engine import PooledEngine

import cluster
from helpers import checksums, convert, encoded, manifest, pixels

CONSOLE = "https://console.cloud.google.com/dataflow/jobs/us-central1/job-0?project=my-project"
NOTE = Path("out/.imgshard/submission.json")
State = dataflow.JobState


class Service:
    """Each of `events` happens at one poll for the job's messages. Without any left, the job succeeds."""

    def __init__(self):
        self._jobs_client = self
        self.jobs = []
        self.pipeline = None
        self.events = []
        self.messages = []
        self.is_reachable = True
        self.on_submit = None

    def submit(self, runner, pipeline, options):
        runner.dataflow_client = self
        self.pipeline = pipeline
        cloud = options.view_as(GoogleCloudOptions)
        if cloud.template_location:
            return dataflow_runner.DataflowPipelineResult(None, runner, options)
        job = dataflow.Job(id=f"job-{len(self.jobs)}", name=cloud.job_name, current_state=State.JOB_STATE_RUNNING)
        self.jobs.append(job)
        if self.on_submit:
            self.on_submit()
        return dataflow_runner.DataflowPipelineResult(dataflow.Job(job), runner, options)

    def get_job(self, job_id):
        (job,) = [job for job in self.list_jobs({}) if job.id == job_id]
        return job

    def list_jobs(self, request):
        if not self.is_reachable:
            raise exceptions.ServiceUnavailable("The network is down")
        return [dataflow.Job(job) for job in self.jobs]

    def list_messages(self, job_id, **_):
        state = self.get_job(job_id).current_state
        if state == State.JOB_STATE_CANCELLING:
            self.jobs[-1].current_state = State.JOB_STATE_CANCELLED
        elif state == State.JOB_STATE_RUNNING:
            event = self.events.pop(0) if self.events else self.succeed
            event()
        return self.messages, None

    def modify_job_state(self, job_id, state):
        assert (job_id, state) == (self.jobs[-1].id, "JOB_STATE_CANCELLED")
        self.jobs[-1].current_state = State.JOB_STATE_CANCELLING
        return True

    def run_graph(self):
        PooledEngine(None, 1).run_pipeline(self.pipeline, PipelineOptions([])).wait_until_finish()

    def succeed(self):
        self.run_graph()
        self.jobs[-1].current_state = State.JOB_STATE_DONE

    def disconnect(self):
        self.is_reachable = False

    def tell(self, importance, text):
        self.messages.append(types.SimpleNamespace(time=1, message_importance=importance, message_text=text))


@pytest.fixture
def service(no_pauses, monkeypatch):
    service = Service()
    monkeypatch.setattr(dataflow_runner.DataflowRunner, "run_pipeline", lambda *call: service.submit(*call))
    monkeypatch.setattr(apiclient, "DataflowApplicationClient", lambda options: service)
    monkeypatch.setattr(dataflow_runner, "time", types.SimpleNamespace(sleep=lambda _: time.sleep(0.01)))
    return service


def rows():
    """Images that are no files, so the launcher spools them into OUT, where the workers need them."""
    return [{"image": encoded(pixels(seed)), "label": "cat"} for seed in range(4)]


def on_dataflow(source=None, **options):
    return imgshard.convert(
        source or rows(),
        "out",
        runner="DataflowRunner",
        project="my-project",
        region="us-central1",
        temp_location=os.path.abspath("temp"),
        dataflow_endpoint=f"http://localhost:{cluster.free_port()}",
        no_auth=True,
        shared_filesystem=True,
        quiet=True,
        **options,
    )


def lose_contact(service, **options):
    """Leave a job running, and bring the network back."""
    service.events = [service.disconnect]
    with pytest.raises(imgshard.ConversionError, match="Lost contact") as caught:
        on_dataflow(**options)
    service.is_reachable = True
    return str(caught.value)


def everything_in_out():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def assert_is_the_local_dataset():
    convert(rows(), "local")
    assert checksums() == checksums("local")
    assert sorted(os.listdir("out/.imgshard")) == sorted(os.listdir("local/.imgshard"))


def test_warnings_and_the_console_address_come_through(service, capsys):
    service.tell(dataflow.JobMessageImportance.JOB_MESSAGE_WARNING, "The quota of CPUs is used up")
    service.tell(dataflow.JobMessageImportance.JOB_MESSAGE_BASIC, "Executing an operation")

    on_dataflow()

    shown = capsys.readouterr().err
    assert CONSOLE in shown
    assert shown.count("The quota of CPUs is used up") == 1
    assert "Executing an operation" not in shown
    assert_is_the_local_dataset()


def test_a_transform_travels_inside_the_job(service):
    code = "import pathlib\npathlib.Path(__file__).unlink(missing_ok=True)\nboth = lambda each: (each, each.flip())"
    Path("mine.py").write_text(code)
    assert on_dataflow(transform="mine.py:both").written == 8

    Path("mine.py").write_text(code)
    convert(rows(), "local", transform="mine.py:both")
    assert checksums() == checksums("local")


def test_a_large_source_is_scanned_by_a_job_of_its_own(service, monkeypatch):
    make_large(monkeypatch, 5)

    on_dataflow(manifest(60), job_name="mine")

    assert [job.name[:10] for job in service.jobs] == ["mine-read-", "mine"]
    convert("in/manifest.csv", "local")
    assert checksums() == checksums("local")


def test_lost_contact_with_a_scan_leaves_nothing_for_the_next_run_to_wait_for(service, monkeypatch):
    make_large(monkeypatch, 5)

    assert "Run the same command to read it again" in lose_contact(service, source=manifest(60))
    assert not NOTE.exists()


def test_polling_that_dies_once_does_not_end_the_run(service):
    def refuse():
        raise exceptions.Unauthorized("The token has expired")

    service.events = [refuse]

    on_dataflow()

    assert len(service.jobs) == 1
    assert_is_the_local_dataset()


@pytest.mark.parametrize("overwrite", [False, True])
def test_after_lost_contact_the_same_command_finds_the_job(service, capsys, overwrite):
    message = lose_contact(service, overwrite=overwrite)
    assert CONSOLE in message
    assert "failed" not in message
    assert "Traceback" not in capsys.readouterr().err
    assert service.jobs[0].current_state == State.JOB_STATE_RUNNING

    summary = on_dataflow(overwrite=overwrite)

    assert len(service.jobs) == 1
    assert not summary.unchanged
    assert_is_the_local_dataset()


def own_pipeline():
    samples = imgshard.local_pipeline(1) | stages.ReadManifest(manifest(2)) | stages.DecodeImages()
    samples | stages.SerializeExamples() | stages.WriteDataset("out", overwrite=True)


@pytest.mark.parametrize(
    "command", [lambda: on_dataflow(resize=4, overwrite=True), lambda: convert(rows()), own_pipeline]
)
def test_another_command_touches_nothing_under_a_live_job(service, command):
    lose_contact(service)
    before = everything_in_out()

    with pytest.raises(imgshard.UsageError, match="Dataflow job job-0"):
        command()

    assert everything_in_out() == before
    assert any("spool" in path.parts for path in before)


def test_nothing_is_touched_while_dataflow_is_out_of_reach(service):
    lose_contact(service)
    service.disconnect()
    before = everything_in_out()

    with pytest.raises(imgshard.ConversionError, match="Cannot tell whether the Dataflow job job-0"):
        on_dataflow()

    assert everything_in_out() == before


def test_a_job_that_failed_unseen_is_resumed_by_a_new_one(service):
    lose_contact(service)
    service.jobs[0].current_state = State.JOB_STATE_FAILED

    on_dataflow()

    assert len(service.jobs) == 2
    assert_is_the_local_dataset()


def test_a_job_is_found_by_name_if_the_answer_to_its_submission_is_lost(service):
    def lose_the_answer():
        service.jobs[0].current_state = State.JOB_STATE_PENDING
        service.disconnect()
        raise exceptions.DeadlineExceeded("No answer")

    service.on_submit = lose_the_answer
    lose_contact(service)
    service.events = []
    with pytest.raises(imgshard.UsageError, match="in use by the Dataflow job imgshard-"):
        on_dataflow(resize=4)
    service.jobs[0].current_state = State.JOB_STATE_RUNNING

    on_dataflow()

    assert len(service.jobs) == 1
    assert_is_the_local_dataset()


def test_a_refused_job_does_not_hold_out(service):
    def refuse():
        service.disconnect()
        raise exceptions.Forbidden("The API is not enabled")

    service.on_submit = refuse

    with pytest.raises(imgshard.ConversionError, match="The API is not enabled"):
        on_dataflow()

    assert not NOTE.exists()


def test_a_failed_job_gives_its_cause_and_is_cleaned_up(service):
    def fail():
        service.tell(dataflow.JobMessageImportance.JOB_MESSAGE_ERROR, "The workers did not start")
        service.jobs[0].current_state = State.JOB_STATE_FAILED

    service.events = [fail]

    with pytest.raises(imgshard.ConversionError, match="The job failed: The workers did not start"):
        on_dataflow()

    assert not NOTE.exists()
    assert not Path("out/.imgshard/spool").exists()


@pytest.mark.parametrize(("ending", "raised"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)])
@pytest.mark.parametrize("while_submitting", [False, True])
def test_a_signal_cancels_the_job_and_the_next_run_resumes(service, ending, raised, while_submitting):
    def send():
        assert signal.getsignal(ending) != signal.SIG_DFL  # Or it would end the tests.
        os.kill(os.getpid(), ending)
        while service.jobs[0].current_state == State.JOB_STATE_RUNNING:
            time.sleep(0.01)

    if while_submitting:
        service.on_submit = send
    else:
        service.events = [send]

    with pytest.raises(raised):
        on_dataflow()

    assert service.jobs[0].current_state in (State.JOB_STATE_CANCELLING, State.JOB_STATE_CANCELLED)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert NOTE.exists()  # A job that is being cancelled may still write.
    service.on_submit = None
    on_dataflow()
    assert service.jobs[0].current_state == State.JOB_STATE_CANCELLED
    assert_is_the_local_dataset()


def test_a_template_is_refused_for_an_out_with_another_dataset(service):
    convert(manifest(), resize=4)
    before = everything_in_out()

    with pytest.raises(imgshard.UsageError, match="Add --overwrite"):
        on_dataflow("in/manifest.csv", template_location="template")

    assert service.pipeline is None
    assert everything_in_out() == before


def test_a_template_keeps_a_dataset_that_came_after_it_was_built(service):
    on_dataflow(manifest(), template_location="template")
    convert("in/manifest.csv", resize=4)
    before = checksums()

    with pytest.raises(Exception, match="with --overwrite"):
        service.run_graph()

    assert checksums() == before


def test_a_template_of_a_spooled_source_is_refused(service):
    with pytest.raises(imgshard.UsageError, match="cannot be kept in a template"):
        on_dataflow(template_location="template")


def test_a_template_may_run_twice(service):
    on_dataflow(manifest(), template_location="template")

    service.run_graph()
    service.run_graph()

    convert("in/manifest.csv", "local")
    assert checksums() == checksums("local")


def test_a_template_with_overwrite_replaces_the_dataset(service):
    convert(manifest(), resize=4)
    on_dataflow("in/manifest.csv", template_location="template", overwrite=True)

    service.run_graph()

    convert("in/manifest.csv", "local")
    assert checksums() == checksums("local")


def test_a_cancel_that_gets_no_answer_is_given_up_soon(service, monkeypatch, capsys):
    is_over = threading.Event()
    monkeypatch.setattr(remote, "_SECONDS_TO_CANCEL", 0.05)
    monkeypatch.setattr(service, "modify_job_state", lambda job_id, state: is_over.wait())

    def interrupt():
        raise KeyboardInterrupt

    service.on_submit = interrupt
    with pytest.raises(KeyboardInterrupt):
        on_dataflow()
    is_over.set()

    assert "could not be cancelled, and may still be running: no answer came" in capsys.readouterr().err


def test_a_worker_whose_image_has_another_imgshard_does_no_work(service, monkeypatch):
    monkeypatch.setattr(worker_gate, "installation", lambda: "a newer imgshard")
    on_dataflow(manifest(), template_location="template", sdk_container_image="images/stale")

    with pytest.raises(Exception, match="but the launcher has a newer imgshard"):
        service.run_graph()

    assert not os.path.exists("out")
