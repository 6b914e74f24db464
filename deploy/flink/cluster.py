"""A Flink cluster on loopback: a JobManager and two TaskManagers. `imgshard convert` brings the Python workers.

As a script it runs `imgshard convert` on the cluster, with the arguments that it is given.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from imgshard.machine import usable_cores
from imgshard.runners.base import without_beam_logs

with without_beam_logs():
    from imgshard.runners.flink.runner import cache_folder, rest

FLINK = "1.20.3"
TASK_MANAGERS = 2
CONFIG = """
jobmanager.rpc.address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
jobmanager.rpc.port: {rpc}
jobmanager.memory.process.size: 1600m
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
rest.port: {rest}
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
taskmanager.numberOfTaskSlots: {slots}
taskmanager.memory.process.size: 2g
taskmanager.memory.jvm-metaspace.size: 512m
io.tmp.dirs: {folder}
web.tmpdir: {folder}
heartbeat.interval: 2s
heartbeat.timeout: 30s
# The JVMs only move rows, and Python does the work. So they are set for a quick start.
env.java.opts.all: -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.io.tmpdir={folder} {opens}
"""
# What Flink's own configuration opens to it on Java 17.
OPENS = [f"java.base/java.{name}" for name in ("lang", "lang.reflect", "net", "io", "nio", "util", "time", "text")]
OPENS += [f"java.base/java.util.concurrent{name}" for name in ("", ".atomic", ".locks")] + ["java.base/sun.nio.ch"]


def flink_home() -> Path:
    """Flink's scripts and jars, from the two packages that its makers publish on PyPI."""
    home = cache_folder() / f"flink-{FLINK}"
    if not home.exists():
        print(f"Installing Flink {FLINK} into {home}.", file=sys.stderr)
        home.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home.parent) as folder:
            install = [
                Path(sys.executable).with_name("uv"),
                "pip",
                "install",
                "--quiet",
                "--no-deps",
                "--target",
                folder,
            ]
            packages = [f"apache-flink=={FLINK}", f"apache-flink-libraries=={FLINK}"]
            subprocess.run([*install, "--python-version", "3.11", *packages], check=True, cwd=folder)
            for script in Path(folder, "pyflink/bin").glob("*.sh"):
                script.chmod(0o755)
            Path(folder, "pyflink").rename(home)
    return home


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@dataclass
class Cluster:
    master: str
    task_managers: list[subprocess.Popen[bytes]]

    @property
    def options(self) -> list[str]:
        return ["--runner=FlinkRunner", f"--flink_master={self.master}"]


def _stop(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextlib.contextmanager
def started() -> Iterator[Cluster]:
    if not shutil.which("java"):
        sys.exit("Flink needs Java 11 or later. Install it, and put it on PATH.")
    home, slots = flink_home(), max(1, usable_cores() // TASK_MANAGERS)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="imgshard-flink-")))
        master, opens = free_port(), " ".join(f"--add-opens={name}=ALL-UNNAMED" for name in OPENS)
        shutil.copytree(home / "conf", folder / "conf")
        settings = CONFIG.format(rpc=free_port(), rest=master, slots=slots, folder=folder, opens=opens)
        (folder / "conf/config.yaml").write_text(settings)
        environment = os.environ | dict.fromkeys(("FLINK_LOG_DIR", "FLINK_PID_DIR"), str(folder))
        environment["FLINK_CONF_DIR"] = f"{folder}/conf"
        log, processes = stack.enter_context(open(folder / "log", "ab")), []

        def start(*command: str | Path) -> subprocess.Popen[bytes]:
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
            stack.callback(_stop, process)
            processes.append(process)
            return process

        start(home / "bin/jobmanager.sh", "start-foreground")
        managers = [start(home / "bin/taskmanager.sh", "start-foreground") for _ in range(TASK_MANAGERS)]

        deadline = time.monotonic() + 180
        while not _is_ready(master):
            if time.monotonic() > deadline or any(process.poll() is not None for process in processes):
                sys.exit(f"The cluster did not start. Its log ends:\n{(folder / 'log').read_text()[-3000:]}")
            time.sleep(0.3)
        yield Cluster(f"127.0.0.1:{master}", managers)


def _is_ready(master: int) -> bool:
    try:
        return rest(f"127.0.0.1:{master}", "overview")["taskmanagers"] == TASK_MANAGERS
    except OSError:
        return False


def main(arguments: list[str]) -> int:
    command = [str(Path(sys.executable).with_name("imgshard")), "convert", *arguments]
    if len(arguments) < 2:
        return subprocess.call(command)  # It says what is missing, or gives its help.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        with started() as cluster, contextlib.ExitStack() as stack:
            print(f"Flink is running at http://{cluster.master}", file=sys.stderr)
            job = subprocess.Popen([*command, *cluster.options], start_new_session=True)
            stack.callback(_stop, job)
            return job.wait()
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to resume.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
