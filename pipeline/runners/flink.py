"""Apache Flink, through Beam's portable runner."""

import contextlib
import importlib.resources
import json
import os
import shutil
import subprocess
import tempfile
import urllib.request
import uuid
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import FlinkRunnerOptions, GoogleCloudOptions, PortableOptions
from apache_beam.runners.portability import flink_runner

from ..transforms.errors import ConversionError, UsageError
from ..transforms.messages import say
from ..transforms.write.job import Job
from .remote import RemoteRunner, is_loopback
from .worker_pool import worker_pool

_EMBEDDED = ("[local]", "[auto]")  # Beam's names for a cluster inside the job server.


def cache_folder() -> Path:
    """Return the folder that keeps what is built once, such as the job server."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "imgshard"


def rest(master: str, path: str, method: str = "GET") -> Any:
    """Ask the cluster's REST API, and return its answer."""
    proxies: dict[str, str] | None = {} if is_loopback(master) else None  # None stands for the environment's.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies))
    address = master if "://" in master else f"http://{master}"
    request = urllib.request.Request(f"{address}/{path}", method=method)
    with opener.open(request, timeout=10) as answer:
        return json.load(answer)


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
    def java_arguments(self, job_port: int, artifact_port: int, expansion_port: int, artifacts_dir: str) -> Any:
        """Leave out the expansion service, which this job has no use for, and which listens on every interface."""
        return super().java_arguments(job_port, artifact_port, -1, artifacts_dir)


class FlinkRunner(RemoteRunner):
    """Submits a job to a Flink cluster, through a job server that lives as long as the job."""

    def prepare(self) -> None:
        if not shutil.which("java"):
            raise UsageError("Beam's job server for Flink needs Java 11 or later. Install it, and put it on PATH.")

    def _has_our_workers(self) -> bool:
        """Beam would choose Docker. Workers started from this environment need none, and have imgshard already."""
        return self.is_on_this_machine() and not self.value("environment_type")

    def in_containers(self) -> bool:
        return super().in_containers() and not self._has_our_workers()

    def is_on_this_machine(self) -> bool:
        master = self.value("flink_master")
        return master in _EMBEDDED or is_loopback(master)

    def pipeline(self, job: Job, stack: contextlib.ExitStack) -> beam.Pipeline:
        flink = self.beam.view_as(FlinkRunnerOptions)
        if flink.flink_master not in _EMBEDDED:
            try:
                cluster = rest(flink.flink_master, "overview")
                slots, version = cluster["slots-available"], cluster["flink-version"]
            except (OSError, ValueError, KeyError) as error:
                raise UsageError(f"No Flink answers at {flink.flink_master}: {error}. Check --flink_master.") from error
            flink.flink_version = ".".join(version.split(".")[:2])
            if flink.parallelism < 1 and slots:  # Flink's default is one slot.
                flink.parallelism = slots
        flink.flink_job_server_jar = flink.flink_job_server_jar or job_server(flink.flink_version)
        if self._has_our_workers():
            portable = self.beam.view_as(PortableOptions)
            portable.environment_type = "EXTERNAL"
            portable.environment_config = stack.enter_context(worker_pool())
        cloud = self.beam.view_as(GoogleCloudOptions)
        cloud.job_name = cloud.job_name or f"imgshard-{uuid.uuid4().hex[:12]}"
        return super().pipeline(job, stack)

    def beam_runner(self, stack: contextlib.ExitStack) -> Any:
        class TidyRunner(flink_runner.FlinkRunner):
            """Beam's own runner would keep its job server until Python exits, and take over Ctrl-C."""

            def default_job_server(self, options: Any) -> Any:
                server = super().default_job_server(options)
                if not options.view_as(FlinkRunnerOptions).flink_submit_uber_jar:
                    server = _JobServer(options)
                    stack.callback(server.stop)
                return server

        return TidyRunner()

    def cancel(self, result: Any) -> None:
        """Cancel the job through the cluster, since Ctrl-C has ended the job server too."""
        master = self.value("flink_master")
        for job in rest(master, "jobs/overview")["jobs"]:
            if job["name"] == self.value("job_name") and job["end-time"] < 0:
                rest(master, f"jobs/{job['jid']}?mode=cancel", "PATCH")
