"""Apache Flink, through Beam's portable runner."""

import contextlib
import importlib.resources
import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DebugOptions, FlinkRunnerOptions, PortableOptions

from ..console import say
from ..transforms.errors import ConversionError, UsageError
from ..transforms.shard.job import Job
from .remote import RemoteRunner, is_loopback

_EMBEDDED = ("[local]", "[auto]")  # Beam's names for a cluster inside the job server.


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "imgshard"


def rest(master: str, path: str) -> Any:
    """An answer of the cluster's REST API."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_loopback(master) else None))
    with opener.open(f"{'' if '://' in master else 'http://'}{master}/{path}", timeout=10) as answer:
        return json.load(answer)


def job_server(series: str) -> str | None:
    """Beam's job server for Flink `series`, such as 1.20, built once by Maven. Without Maven, Beam downloads one.

    Maven is preferred because it heeds a site's mirrors, which often lack the ready-made jar.
    """
    jar = cache_folder() / f"job-server-flink-{series}-beam-{beam.__version__}.jar"
    if not jar.exists():
        if not shutil.which("mvn"):
            return None
        say(f"Building Beam's job server for Flink {series}. This is done once, and takes a few minutes.")
        jar.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=jar.parent) as folder:
            Path(folder, "pom.xml").write_bytes(
                (importlib.resources.files(__package__) / "job_server.pom").read_bytes()
            )
            versions = [f"-Dbeam.version={beam.__version__}", f"-Dflink.series={series}"]
            built = subprocess.run(
                ["mvn", "-B", "-q", "package", *versions], cwd=folder, capture_output=True, text=True
            )
            if built.returncode:
                cause = next(iter(built.stdout.splitlines()), "")[:400]
                raise ConversionError(f"Maven could not build the job server: {cause} Name a --flink_job_server_jar.")
            os.replace(f"{folder}/target/job-server.jar", jar)
    return str(jar)


class FlinkRunner(RemoteRunner):
    def prepare(self) -> None:
        if not shutil.which("java"):
            raise UsageError("Beam's job server for Flink needs Java 11 or later. Install it, and put it on PATH.")
        if self.is_on_this_machine() and not self.value("environment_type"):
            # Beam would choose Docker. Workers started from this environment need none, and have imgshard already.
            self.beam.view_as(PortableOptions).environment_type = "LOOPBACK"
            self.beam.view_as(DebugOptions).add_experiment("use_loopback_process_worker=true")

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
        # Beam starts LOOPBACK workers with a bare `python`.
        stack.callback(os.environ.__setitem__, "PATH", os.environ["PATH"])
        os.environ["PATH"] = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
        return super().pipeline(job, stack)
