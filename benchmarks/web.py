"""Downloading from loopback servers: against img2dataset, and with the latency of the web."""

import contextlib
import csv
import functools
import os
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import workloads
from measuring import OUT, ROOT, SCRATCH, alternate, checked, convert, header, row
from writing import Peer

ROWS = 10_000
HOSTS = [f"127.0.0.{number}" for number in range(1, 51)]
IMG2DATASET = Peer("img2dataset", "with_img2dataset.py")


@contextlib.contextmanager
def served(hosts: list[str], delay: float) -> Iterator[Path]:
    """Start a server, and give the table of its addresses."""
    command = [sys.executable, ROOT / "benchmarks/web_server.py", str(len(hosts)), str(delay)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port, labels = int(server.stdout.readline()), [label for _, label in workloads.originals()]
            rows = [(f"http://{hosts[i % len(hosts)]}:{port}/{i}.jpg", labels[i % len(labels)]) for i in range(ROWS)]
            table = SCRATCH / f"links-{len(hosts)}.csv"
            table.parent.mkdir(parents=True, exist_ok=True)
            with table.open("w", newline="") as file:
                csv.writer(file).writerows([("url", "label"), *rows])
            yield table
        finally:
            server.kill()


def main(settings: Namespace) -> None:
    os.environ["no_proxy"] = "*"
    options = ["--resize", 256, "--quality", 90, *(f"--allow-host={host}" for host in HOSTS)]
    with served(HOSTS[:1], 0) as near, served(HOSTS, 0.2) as far:
        commands = {
            "imgshard, one host": convert(near, *options),
            "imgshard, 50 hosts with 200 ms added": convert(far, *options),
            "img2dataset, one host, 2 threads a process": IMG2DATASET.command(near, OUT, 256, 2),
            "img2dataset, one host, 16 threads a process": IMG2DATASET.command(near, OUT, 256, 16),
        }
        wanted = {title: each for title, each in commands.items() if settings.only in title}
        runs = alternate(
            {title: functools.partial(checked, each, ROWS, True) for title, each in wanted.items()}, settings.runs
        )
    header(["By", "Time", "Rate against the first", "Cores busy", "Peak memory"])
    first = next(iter(runs.values())).seconds
    for title, run in runs.items():
        row(title, f"{run.seconds:.1f} s", f"{first / run.seconds:.0%}", f"{run.busy:.0%}", f"{run.peak / 1e9:.2f} GB")
