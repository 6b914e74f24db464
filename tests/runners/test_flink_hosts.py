"""Flink across hosts: a launcher, a JobManager, and two TaskManagers with their pools. They share only SeaweedFS."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions
import pytest
from hosts import Host, can_make_hosts, connected

import imgshard
from imgshard.runners.flink.runner import cache_folder, job_server, rest

import cluster
from helpers import COMMAND, ROOT, checksums, convert, manifest, need, write
from seaweed import WEED

UV = Path(sys.executable).with_name("uv")
POOLS = ["--environment_type=EXTERNAL", "--environment_config=localhost:50000"]
KEYS = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
FLINK_CONFIG = """
jobmanager.rpc.address: {master}
jobmanager.memory.process.size: 1600m
jobmanager.memory.jvm-metaspace.size: 512m
rest.address: {master}
taskmanager.host: {address}
taskmanager.numberOfTaskSlots: 1
taskmanager.memory.process.size: 2g
taskmanager.memory.jvm-metaspace.size: 512m
env.java.opts.all: -XX:TieredStopAtLevel=1 -XX:+UseSerialGC {opens}
"""
# What `kubectl port-forward` or `ssh -L` does: the master seems to be at localhost.
TUNNEL = """
import asyncio, sys

async def copy(reader, writer):
    while data := await reader.read(1 << 20):
        writer.write(data)
        await writer.drain()
    writer.close()

async def forward(reader, writer):
    far_reader, far_writer = await asyncio.open_connection(sys.argv[1], 8081)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

async def main():
    await (await asyncio.start_server(forward, "127.0.0.1", 8081)).serve_forever()

asyncio.run(main())
"""
# Like the boot program of Beam's image, it asks its TaskManager for the staged files, and then becomes the worker.
BOOT = """#!/usr/bin/env python
import pathlib, sys, grpc
from apache_beam.portability.api import beam_artifact_api_pb2 as artifacts, beam_artifact_api_pb2_grpc as retrieval
from apache_beam.portability.api import beam_provision_api_pb2 as provision, beam_provision_api_pb2_grpc as provider
from apache_beam.portability.api import beam_runner_api_pb2 as runner_api
from apache_beam.runners.worker.sdk_worker import SdkHarness

given = dict(argument[2:].split("=") for argument in sys.argv[1:])
worker = [("worker_id", given["id"])]
service = provider.ProvisionServiceStub(grpc.insecure_channel(given["provision_endpoint"]))
info = service.GetProvisionInfo(provision.GetProvisionInfoRequest(), metadata=worker).info
service = retrieval.ArtifactRetrievalServiceStub(grpc.insecure_channel(given["artifact_endpoint"]))
for artifact in info.dependencies:
    pieces = service.GetArtifact(artifacts.GetArtifactRequest(artifact=artifact), metadata=worker)
    name = runner_api.ArtifactStagingToRolePayload.FromString(artifact.role_payload).staged_name
    pathlib.Path("/tmp", name).write_bytes(b"".join(piece.data for piece in pieces))
SdkHarness(given["control_endpoint"], worker_id=given["id"]).run()
"""


@dataclass
class Site:
    launcher: Host
    master: Host
    task_managers: list[Host]
    endpoint: str
    wheel: Path  # On the launcher's disk.
    installed: Path  # The package, as the pools have it.

    @contextlib.contextmanager
    def bucket(self):
        config = botocore.config.Config(proxies={}, retries={"total_max_attempts": 1})
        with self.launcher.network():
            yield boto3.resource("s3", endpoint_url=self.endpoint, config=config).Bucket("bucket")

    def upload(self, folder):
        with self.bucket() as bucket:
            for path in Path(folder).iterdir():
                bucket.put_object(Key=str(path), Body=path.read_bytes())

    def download(self, folder):
        with self.bucket() as bucket:
            for item in bucket.objects.filter(Prefix=f"{folder}/"):
                write(item.key, item.get()["Body"].read())

    def ask(self, path):
        with self.launcher.network():
            return rest("localhost:8081", path)

    def convert(self, *arguments, master=None):
        flink = ["--runner=FlinkRunner", f"--flink_master={master or self.master.address}:8081"]
        return self.launcher.run(COMMAND, "convert", *arguments, *flink, "--quiet", AWS_ENDPOINT_URL=self.endpoint)

    def is_ready(self):
        try:
            if self.ask("overview")["taskmanagers"] < len(self.task_managers):
                return False
            with self.bucket() as bucket:
                if not bucket.creation_date:
                    bucket.create()
                bucket.put_object(Key="ready", Body=b"yes")
        except (OSError, botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return False
        return True


def start_flink(host, script, master):
    home = cluster.flink_home()
    shutil.copytree(home / "conf", host.folder / "conf")
    opens = " ".join(f"--add-opens={name}=ALL-UNNAMED" for name in cluster.OPENS)
    write(host.folder / "conf/config.yaml", FLINK_CONFIG.format(master=master, address=host.address, opens=opens))
    host.start(home / "bin" / script, "start-foreground", FLINK_CONF_DIR="/tmp/conf", FLINK_LOG_DIR="/tmp")


def start_store(host, weed):
    write(host.folder / "keys.json", json.dumps({"identities": [KEYS]}))
    options = ["-s3", "-s3.port.iceberg=0", "-s3.config=keys.json", "-volume.max=20"]
    options += ["-master.volumeSizeLimitMB=64", "-master.peers=none"]
    host.start(weed, "server", "-dir=/tmp", f"-ip={host.address}", *options)


def start_pool(host, environment, endpoint, *options):
    pool = ["python", "-m", "apache_beam.runners.worker.worker_pool_main", "--service_port=50000", *options]
    host.start(*pool, PATH=f"{environment}/bin:{os.environ['PATH']}", AWS_ENDPOINT_URL=endpoint)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need(can_make_hosts(), "the right to make network and mount namespaces, with ip, unshare and nsenter")
    need(shutil.which("java"), "Java")
    need(WEED, "SeaweedFS")
    need(job_server(cluster.FLINK.rpartition(".")[0]), "Maven")  # No host could download anything.
    cluster.flink_home()

    weed = Path(WEED).resolve()
    environment = tmp_path_factory.mktemp("pool")
    programs = [ROOT, sys.prefix, sys.base_prefix, cache_folder(), weed.parent, environment]
    names = ["launcher", "master", "store", "first", "second"]
    with connected(names, tmp_path_factory.mktemp("hosts"), programs) as hosts:
        launcher, master, store, first, second = hosts.values()
        start_store(store, weed)
        start_flink(master, "jobmanager.sh", master.address)
        start_flink(first, "taskmanager.sh", master.address)
        start_flink(second, "taskmanager.sh", master.address)
        launcher.start(sys.executable, "-c", TUNNEL, master.address)

        launcher.check(sys.executable, "-m", "imgshard.runners.wheel", "/tmp/wheels")
        (wheel,) = launcher.folder.glob("wheels/*.whl")
        subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, environment], check=True)
        install = [UV, "pip", "install", "--quiet", "--python", environment, "--constraint", ROOT / "requirements.lock"]
        subprocess.run([*install, wheel], check=True)
        endpoint = f"http://{store.address}:8333"
        write(second.folder / "boot", BOOT).chmod(0o755)
        start_pool(first, environment, endpoint)
        start_pool(second, environment, endpoint, "--container_executable=/tmp/boot")

        (installed,) = environment.glob("lib/*/site-packages/imgshard")
        running = Site(launcher, master, [first, second], endpoint, wheel, installed)
        deadline = time.monotonic() + 240
        while not (running.is_ready() and has_pool(first) and has_pool(second)):
            for host in hosts.values():
                host.assert_alive()
            assert time.monotonic() < deadline, "The hosts did not come up."
            time.sleep(0.3)
        yield running


def has_pool(host):
    with host.network(), socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", 50000)) == 0


def test_the_hosts_write_what_a_local_run_does_and_a_staged_file_reaches_a_task_manager(site):
    manifest(60, ending="jpg", height=60, width=80)
    site.upload("in")
    staged = f"--extra_package=/tmp/wheels/{site.wheel.name}"

    done = site.convert("s3://bucket/in/manifest.csv", "s3://bucket/out", "--resize=32", "--shards=8", *POOLS, staged)

    assert (done.returncode, done.stderr) == (0, "")
    site.download("out")
    convert("in/manifest.csv", "local", resize=32, shards=8)
    assert checksums("out") == checksums("local")
    assert (site.task_managers[1].folder / site.wheel.name).read_bytes() == site.wheel.read_bytes()
    assert site.ask("jars")["files"] == []

    (job,) = [job for job in site.ask("jobs/overview")["jobs"] if job["state"] == "FINISHED"]
    vertices = site.ask(f"jobs/{job['jid']}")["vertices"]
    converting = next(vertex for vertex in vertices if "ResizeImages" in vertex["name"])
    subtasks = site.ask(f"jobs/{job['jid']}/vertices/{converting['id']}")["subtasks"]
    assert len({task["taskmanager-id"] for task in subtasks if task["metrics"]["write-records"]}) == 2


def test_a_master_at_localhost_does_not_make_local_paths_visible(site):
    manifest(2, folder=site.launcher.folder / "in")

    done = site.convert("in/manifest.csv", "s3://bucket/tunnelled", master="localhost")

    assert done.returncode == 2
    assert "its TaskManagers were not found on this machine" in done.stderr
    assert "/tmp/in/manifest.csv is on this machine" in done.stderr


def test_a_pool_without_imgshard_is_named(site, request):
    hidden = site.installed.rename(site.installed.with_name("hidden"))  # A pool starts new workers for each job.
    request.addfinalizer(lambda: hidden.rename(site.installed))
    manifest(2, folder="few")
    site.upload("few")

    done = site.convert("s3://bucket/few/manifest.csv", "s3://bucket/without", *POOLS, "--parallelism=1")

    assert done.returncode == 1
    message = done.stderr.splitlines()[-1]
    assert "has no imgshard" in message
    assert f"the launcher has imgshard {imgshard.__version__} " in message
    assert "python -m imgshard.runners.wheel" in message
    site.download("without")
    assert checksums("without") == {}
