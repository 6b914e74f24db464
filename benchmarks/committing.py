"""The part of a commit of many shards that no second worker can shorten, with 25 ms added to each request.

It is a real conversion into SeaweedFS on loopback. The launcher and the steps of one worker go through a proxy that
adds the wait. The steps of all workers go straight to the server, as their time is a matter of the number of workers.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from measuring import ROOT, header, row

sys.path += [str(ROOT / "tests"), str(ROOT / "tests/storage")]

SHARDS = 2_000
ADDED_SECONDS = 0.025
SERIAL_STEPS = ("check", "begin", "close_swap")
CASES = {"An empty OUT": SHARDS, "--overwrite": SHARDS - 1}  # With another number, every old shard must be deleted.


def main(settings: Namespace) -> None:
    subprocess.run([ROOT / "scripts/seaweedfs.sh"], check=True)
    from proxy import Proxy
    from seaweed import client_at, seaweedfs

    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_DEFAULT_REGION="us-east-1")
    os.environ.update(AWS_EC2_METADATA_DISABLED="true")
    with seaweedfs() as port, Proxy(port).running() as proxy, tempfile.TemporaryDirectory() as folder:
        proxy.tamper = _delayed
        _write_source(folder)
        header([f"{SHARDS:,} shards", *SERIAL_STEPS, "Together", "Launcher", "Their requests", "Whole run"])
        for name, shards in CASES.items():
            if settings.only not in name:
                continue
            proxy.requests.clear()
            command = [sys.executable, __file__, folder, str(shards), proxy.url, f"http://127.0.0.1:{port}"]
            subprocess.run(command, check=True)
            _check_shards(client_at(port), shards)
            seconds = dict(map(json.loads, Path(folder, "seconds").read_text().splitlines()))
            steps = [seconds[step] for step in SERIAL_STEPS]
            figures = [f"{each:.1f} s" for each in (*steps, sum(steps), seconds["convert"] - seconds["run"])]
            requests = sum(not request.path.endswith("/claim.json") for request in proxy.requests)
            row(name, *figures, requests, f"{seconds['convert']:.0f} s")


def _write_source(folder: str) -> None:
    """Write one small picture for each shard, and their manifest."""
    for number in range(SHARDS):
        Image.new("RGB", (8, 8), number).save(f"{folder}/{number}.png")
    Path(folder, "rows.csv").write_text("path,label\n" + "".join(f"{number}.png,cat\n" for number in range(SHARDS)))


def _delayed(request: Any, forward: Callable[[], Any]) -> Any:
    time.sleep(ADDED_SECONDS)
    return forward()


def _check_shards(s3: Any, shards: int) -> None:
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket="bucket", Prefix="out/train-")
    found = sum(len(page["Contents"]) for page in pages)
    if found != shards:
        sys.exit(f"The dataset has {found} shards, and should have {shards}.")


def _convert(folder: str, shards: str, slow_url: str, quick_url: str) -> None:
    """Run in a process without the proxy's threads, so that the workers are forks, which keep the timed steps."""
    logging.disable()  # Beam logs what it lacks when it is imported.
    import imgshard
    from imgshard.runners.base import Runner
    from imgshard.transforms.stages import commit

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            before, start = os.environ["AWS_ENDPOINT_URL"], time.perf_counter()
            os.environ["AWS_ENDPOINT_URL"] = slow_url
            result = function(*arguments, **keywords)
            os.environ["AWS_ENDPOINT_URL"] = before
            with open(f"{folder}/seconds", "a") as file:
                print(json.dumps([function.__name__, time.perf_counter() - start]), file=file)
            return result

        return call

    Path(folder, "seconds").write_text("")
    os.environ["AWS_ENDPOINT_URL"] = slow_url
    os.register_at_fork(after_in_child=lambda: os.environ.update(AWS_ENDPOINT_URL=quick_url))
    for name in SERIAL_STEPS:
        setattr(commit, name, timed(getattr(commit, name)))
    Runner.run = timed(Runner.run)
    options = {"shards": int(shards), "overwrite": True, "workers": 2, "quiet": True}
    timed(imgshard.convert)(f"{folder}/rows.csv", "s3://bucket/out", **options)


if __name__ == "__main__":
    _convert(*sys.argv[1:])
