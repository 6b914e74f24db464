"""Images in S3 against the same on a disk, and with 50 ms added to each request. S3 is SeaweedFS on loopback."""

import functools
import itertools
import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import workloads
from measuring import CORES, OUT, ROOT, SCRATCH, Run, alternate, checked, header, measure, row

sys.path += [str(ROOT / "tests"), str(ROOT / "tests/storage")]

ROWS = 10_000
ADDED_SECONDS = 0.05
LARGE_RECORDS = 400
IMGSHARD = ROOT / ".venv-test/bin/imgshard"
SOURCE = "s3://bucket/images/rows.csv"

ONLY_BOTO = """
from imgshard import cli
from imgshard.transforms.storage.buckets import s3_shortcut
s3_shortcut.Shortcut.ask = lambda *request: None
cli.run()
"""

_outs = (f"s3://bucket/out{number}" for number in itertools.count())


def main(settings: Namespace) -> None:
    subprocess.run([ROOT / "scripts/seaweedfs.sh"], check=True)
    from proxy import Proxy
    from seaweed import client_at, seaweedfs

    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_DEFAULT_REGION="us-east-1")
    os.environ.update(AWS_EC2_METADATA_DISABLED="true")
    with seaweedfs() as port, Proxy(port).running() as proxy:
        s3 = client_at(port)
        _upload(s3)
        ways = {"S3 to disk": _to_disk, "S3 to S3": functools.partial(_to_bucket, s3)}
        if settings.only in "CPU time":
            os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
            _cpu_time(ways, settings.runs)
        if settings.only in "latency":
            os.environ["AWS_ENDPOINT_URL"] = proxy.url
            _latency(ways, proxy, settings.runs)
        if settings.only in "memory":
            os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
            _memory(s3)


def _upload(s3: Any) -> None:
    for path in workloads.IMAGENET.iterdir():
        s3.put_object(Bucket="bucket", Key=f"images/{path.name}", Body=path.read_bytes())
    listed = workloads.imagenet(ROWS).read_text().replace(f"{workloads.IMAGENET}/", "")
    s3.put_object(Bucket="bucket", Key="images/rows.csv", Body=listed.encode())


def _to_disk(source: Any = SOURCE) -> Run:
    return checked([IMGSHARD, "convert", source, OUT, "--resize", 256], ROWS)


def _to_bucket(s3: Any) -> Run:
    out = next(_outs)
    run = measure([IMGSHARD, "convert", SOURCE, out, "--resize", 256])
    listed = s3.list_objects_v2(Bucket="bucket", Prefix=f"{out.rpartition('/')[2]}/index/")["Contents"]
    found = sum(s3.get_object(Bucket="bucket", Key=index["Key"])["Body"].read().count(b"\n") for index in listed)
    if found != ROWS:
        sys.exit(f"{out} has {found} records for {ROWS} rows.")
    return run


def _cpu_time(ways: dict[str, Callable[[], Run]], count: int) -> None:
    """Only imgshard's own processes count, and not the server."""
    from_disk = functools.partial(_to_disk, workloads.imagenet(ROWS))
    only_boto = [IMGSHARD.with_name("python"), "-c", ONLY_BOTO, "convert", SOURCE, OUT, "--resize", 256]
    ways = {"Disk to disk": from_disk, **ways, "S3 to disk, with boto3 alone": lambda: checked(only_boto, ROWS)}
    runs = alternate({name: _with_cpu_seconds(way) for name, way in ways.items()}, count)
    header([f"{ROWS:,} ImageNet rows", "CPU time", "Against a disk"])
    for name, run in runs.items():
        row(name, f"{run.seconds:.1f} s", f"{run.seconds / runs['Disk to disk'].seconds:.2f}x")
    print()


def _with_cpu_seconds(way: Callable[[], Run]) -> Callable[[], Run]:
    def measured() -> Run:
        run = way()
        return run._replace(seconds=run.seconds * run.busy * CORES)

    return measured


def _latency(ways: dict[str, Callable[[], Run]], proxy: Any, count: int) -> None:
    """Both runs go through the proxy, so that they differ only in the wait."""

    def delayed(way: Callable[[], Run], seconds: float) -> Run:
        def tamper(_: Any, forward: Callable[[], Any]) -> Any:
            time.sleep(seconds)
            return forward()

        proxy.tamper = tamper
        proxy.requests.clear()
        return way()

    header([f"{ROWS:,} ImageNet rows", "None added", f"{ADDED_SECONDS * 1000:.0f} ms added", "Rate", "Requests"])
    for name, way in ways.items():
        runs = alternate({added: functools.partial(delayed, way, added) for added in (0, ADDED_SECONDS)}, count)
        quick, slow = runs[0].seconds, runs[ADDED_SECONDS].seconds
        row(name, f"{quick:.1f} s", f"{slow:.1f} s", f"{quick / slow:.0%}", f"{len(proxy.requests):,}")
    print()


def _memory(s3: Any) -> None:
    """The peak of one shuffled pass over records of 3 MB, in 8 shards."""
    options = ["--layout", "raw", "--size", "1000x1000", "--shards", 8]
    checked([IMGSHARD, "convert", workloads.imagenet(LARGE_RECORDS), OUT, *options], LARGE_RECORDS)
    folder = OUT.rename(SCRATCH / "large")
    try:
        for path in filter(os.path.isfile, folder.iterdir()):
            s3.put_object(Bucket="bucket", Key=f"large/{path.name}", Body=path.read_bytes())
        header([f"load(shuffle=True), {LARGE_RECORDS} records of 3 MB", "Peak memory"])
        for name, path in {"Disk": folder, "S3": "s3://bucket/large"}.items():
            code = f"import imgshard; assert sum(1 for _ in imgshard.load('{path}', shuffle=True)) == {LARGE_RECORDS}"
            row(name, f"{measure([sys.executable, '-c', code], watch_memory=True).peak / 1e9:.2f} GB")
    finally:
        shutil.rmtree(folder)
