"""Apache Flink, through Beam's portable runner."""

import contextlib
import functools
import importlib.resources
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    GoogleCloudOptions,
    JobServerOptions,
    PipelineOptions,
    PortableOptions,
)
from apache_beam.portability.api import beam_runner_api_pb2 as runner_api
from apache_beam.runners.portability import flink_runner
from apache_beam.runners.runner import PipelineResult

from ...console import counted
from ...transforms.errors import ConversionError, UsageError
from ...transforms.messages import say, warn
from ...transforms.out.job import Job
from ..base import INSTALL_ON_WORKERS
from ..remote import RemoteRunner, is_loopback
from ..worker_check import drop_beams_check
from .cluster import default_parallelism, overview, rest, takes_jars, task_managers_are_here
from .jar import write_job_jar
from .job import FlinkJob
from .worker_pool import worker_pool

_EMBEDDED = ("[local]", "[auto]")  # Beam's names for a cluster inside the job server.


def cache_folder() -> Path:
    """Return the folder that keeps what is built once, such as the job server."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "imgshard"


def job_server(series: str) -> str | None:
    """Return the job server for Flink `series`, such as 1.20, built once by Maven. Without Maven, Beam downloads one.

    Maven is preferred because it heeds a site's mirrors, which often lack the ready-made jar.
    """
    jar = cache_folder() / f"job-server-flink-{series}-beam-{beam.__version__}.jar"
    if not jar.exists():
        if not shutil.which("mvn"):
            return None
        _build_job_server(series, jar)
    return str(jar)


def _build_job_server(series: str, jar: Path) -> None:
    say(f"Building Beam's job server for Flink {series}. This is done once, and takes a few minutes.")
    jar.parent.mkdir(parents=True, exist_ok=True)
    pom = importlib.resources.files(__package__) / "job_server.pom"
    command = ["mvn", "-B", "-q", "package", f"-Dbeam.version={beam.__version__}", f"-Dflink.series={series}"]
    with tempfile.TemporaryDirectory(dir=jar.parent) as folder:
        Path(folder, "pom.xml").write_bytes(pom.read_bytes())
        built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if built.returncode:
            cause = built.stdout.partition("\n")[0][:400]
            raise ConversionError(f"Maven could not build the job server: {cause} Name a --flink_job_server_jar.")
        os.replace(f"{folder}/target/job-server.jar", jar)


class _JobServer(flink_runner.FlinkJarJobServer):
    def java_arguments(
        self, job_port: int, artifact_port: int, expansion_port: int, artifacts_dir: str
    ) -> list[object]:
        """Leave out the expansion service, which this job has no use for, and which listens on every interface."""
        return super().java_arguments(job_port, artifact_port, -1, artifacts_dir)


class _JobServerRunner(flink_runner.FlinkRunner):
    """Submits through a job server. Beam's own runner would keep that until Python exits, and take over Ctrl-C."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        super().__init__()
        self._stack = stack

    def default_job_server(self, options: PipelineOptions) -> _JobServer:
        super().default_job_server(options)  # It completes the master's address.
        server = _JobServer(options)
        self._stack.callback(server.stop)
        return server

    def run_portable_pipeline(self, graph: runner_api.Pipeline, options: PipelineOptions) -> PipelineResult:
        drop_beams_check(graph)
        return super().run_portable_pipeline(graph, options)


class _JarRunner(flink_runner.FlinkRunner):
    """Submits the job as one jar, which takes the staged files to the TaskManagers."""

    def run_portable_pipeline(self, graph: runner_api.Pipeline, options: PipelineOptions) -> FlinkJob:
        drop_beams_check(graph)
        master = options.view_as(FlinkRunnerOptions).flink_master
        server = _JobServer(options)
        server_jar = server.local_jar(server.path_to_jar(), options.view_as(JobServerOptions).jar_cache_dir)
        job = FlinkJob(master)
        with tempfile.TemporaryDirectory(prefix="imgshard-") as folder:
            write_job_jar(f"{folder}/job.jar", server_jar, graph, options)
            job.submit(f"{folder}/job.jar")
        return job


class FlinkRunner(RemoteRunner):
    """Submits a job to a Flink cluster: as a jar, or through a job server if the workers are this process's own."""

    beam_class = flink_runner.FlinkRunner

    def prepare(self) -> None:
        self._flink = self.beam.view_as(FlinkRunnerOptions)
        self._master = self._flink.flink_master

    @functools.cached_property
    def _is_here(self) -> bool:
        if self._master in _EMBEDDED:
            return True
        if not is_loopback(self._master):
            return False
        try:
            overview(self._master)
        except UsageError:
            if self.settings.running.dry_run:  # A dry run needs no cluster.
                return True
            raise
        return task_managers_are_here(self._master)

    def is_on_this_machine(self) -> bool:
        return self._is_here

    def check_paths(self, *paths: object) -> None:
        try:
            super().check_paths(*paths)
        except UsageError as error:
            if is_loopback(self._master) and not self._is_here:
                reason = f"The master is at {self._master}, but its TaskManagers were not found on this machine."
                raise UsageError(f"{reason} {error}") from None
            raise

    def _has_our_workers(self) -> bool:
        """Beam would choose Docker. Workers started from this environment need none, and have imgshard already."""
        return self.is_on_this_machine() and not self.value("environment_type")

    def in_containers(self) -> bool:
        return super().in_containers() and not self._has_our_workers()

    def pipeline(self, job: Job | None, stack: contextlib.ExitStack) -> beam.Pipeline:
        if self._master not in _EMBEDDED:
            cluster = overview(self._master)
            self._flink.flink_version = cluster.series
            self._choose_parallelism(cluster.free_slots)
        self._starts_workers = self._has_our_workers()
        self._flink.flink_submit_uber_jar = self._sends_jar()
        if not self._flink.flink_submit_uber_jar and not shutil.which("java"):
            raise UsageError("Beam's job server for Flink needs Java 11 or later. Install it, and put it on PATH.")
        self._flink.flink_job_server_jar = self._flink.flink_job_server_jar or job_server(self._flink.flink_version)
        if self._starts_workers:
            portable = self.beam.view_as(PortableOptions)
            portable.environment_type = "EXTERNAL"
            portable.environment_config = stack.enter_context(worker_pool())
        cloud = self.beam.view_as(GoogleCloudOptions)
        cloud.job_name = cloud.job_name or f"imgshard-{uuid.uuid4().hex[:12]}"
        return super().pipeline(job, stack)

    def _choose_parallelism(self, free_slots: int) -> None:
        """Use every free slot, since Flink's default is one. Warn if the job will have to wait for slots."""
        if self._flink.parallelism < 1:
            self._flink.parallelism = free_slots or default_parallelism(self._master)
        if self._flink.parallelism > free_slots:
            free = counted(free_slots, "free slot") if free_slots else "no free slots"
            warn(
                f"Flink has {free}, and the job's parallelism is {self._flink.parallelism}. "
                "It waits for slots, and fails if none come. Set another with --parallelism."
            )

    def _sends_jar(self) -> bool:
        """Whether the job goes to the master as a jar. Only then do staged files reach another host."""
        needs_job_server = (
            self._master in _EMBEDDED
            or self.value("job_endpoint")
            or self.value("output_executable_path")
            or self.value("environment_type") == "LOOPBACK"
        )
        if needs_job_server:
            return False
        if self._flink.flink_submit_uber_jar:
            return True
        if self._starts_workers:
            return False
        if takes_jars(self._master):
            return True
        if self.ships_wheel() and not self.is_on_this_machine() and not self.value("artifacts_dir"):
            raise UsageError(
                f"Flink at {self._master} takes no jars, so imgshard cannot reach its workers. Set web.submit.enable "
                "to true there, or name workers that have imgshard with --environment_config."
            )
        return False

    def beam_runner(self, stack: contextlib.ExitStack) -> flink_runner.FlinkRunner:
        if self._flink.flink_submit_uber_jar:
            return _JarRunner()
        return _JobServerRunner(stack)

    def cancel(self, result: PipelineResult) -> None:
        """Cancel the job through the cluster, since Ctrl-C has ended the job server too."""
        if isinstance(result, FlinkJob):
            result.cancel()
            return
        for job in rest(self._master, "jobs/overview")["jobs"]:
            if job["name"] == self.value("job_name") and job["end-time"] < 0:
                rest(self._master, f"jobs/{job['jid']}?mode=cancel", "PATCH")

    def explained(self, error: Exception) -> ConversionError:
        if 'Cannot run program "docker"' in str(error):
            return ConversionError(
                "A TaskManager has no Docker to start its workers in. Run a worker pool beside each, and add "
                "--environment_type EXTERNAL --environment_config localhost:PORT."
            )
        if "ExternalEnvironmentFactory" in str(error) and "UNAVAILABLE" in str(error):
            return ConversionError(
                f"A TaskManager finds no worker pool at {self.value('environment_config')}. "
                "Start one beside each, then run the same command to resume."
            )
        if "No client connected within timeout" in str(error):
            return ConversionError(f"A worker could not load the job, and its log says why. {INSTALL_ON_WORKERS}")
        return super().explained(error)
