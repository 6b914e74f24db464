"""SeaweedFS, a real S3 server, on loopback. scripts/seaweedfs.sh installs it."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

_INSTALLED = Path(__file__).resolve().parents[1] / ".venv-seaweedfs/bin"
WEED = shutil.which("weed", path=f"{_INSTALLED}{os.pathsep}{os.environ['PATH']}")

_SERVICES = ("master", "volume", "filer", "s3")
_USER = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextlib.contextmanager
def seaweedfs():
    """Yield the port of a server that has the bucket `bucket`. Its one user has `test` for both keys."""
    flags = [f"-{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
    with tempfile.TemporaryDirectory(prefix="seaweedfs-") as folder:
        Path(folder, "users.json").write_text(json.dumps({"identities": [_USER]}))
        command = [WEED, "server", f"-dir={folder}", "-ip=127.0.0.1", "-master.volumeSizeLimitMB=1024"]
        command += ["-master.peers=none", "-volume.max=64", "-s3", "-s3.port.iceberg=0", "-s3.config=users.json"]
        command += [f"{flag}={port}" for flag, port in ports.items()]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                _make_bucket(server, ports["-s3.port"])
                yield ports["-s3.port"]
            finally:
                server.kill()
                for port in ports.values():
                    for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                        leftover.unlink()


def client_at(port):
    """boto3's own client, for what a test puts there and expects to find."""
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "region_name": "us-east-1"}
    config = Config(retries={"total_max_attempts": 1})
    return boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", config=config, **keys)


def _make_bucket(server, port):
    client, deadline = client_at(port), time.monotonic() + 120
    while True:
        try:
            with contextlib.suppress(client.exceptions.BucketAlreadyOwnedByYou):
                client.create_bucket(Bucket="bucket")
            client.put_object(Bucket="bucket", Key="ready", Body=bytes(1 << 16))
            return
        except (BotoCoreError, ClientError):
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
