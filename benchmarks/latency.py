"""Images in S3, with and without 50 ms added to every request. The store is a moto server on loopback."""

import functools
import logging
import os
import threading
import time
from argparse import Namespace
from typing import Any

import boto3
from moto.server import create_backend_app
from werkzeug.serving import make_server

import workloads
from measuring import OUT, ROOT, Run, alternate, checked, header, row

ROWS = 2_000


def main(settings: Namespace) -> None:
    moto, delay = create_backend_app("s3"), [0.0]

    def slowed(*request: Any) -> Any:
        time.sleep(delay[0])
        return moto(*request)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, slowed, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ.update(AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.port}", AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_DEFAULT_REGION="us-east-1")
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="images")
    for path in workloads.IMAGENET.iterdir():
        s3.put_object(Bucket="images", Key=path.name, Body=path.read_bytes())
    listed = workloads.imagenet(ROWS).read_text().replace(f"{workloads.IMAGENET}/", "")
    s3.put_object(Bucket="images", Key="rows.csv", Body=listed.encode())

    def with_delay(seconds: float) -> Run:
        delay[0] = seconds
        return checked(
            [ROOT / ".venv-test/bin/imgshard", "convert", "s3://images/rows.csv", OUT, "--resize", 256], ROWS
        )

    runs = alternate({added: functools.partial(with_delay, added) for added in (0, 0.05)}, settings.runs)
    server.shutdown()
    header(["Added to each request", f"{ROWS:,} ImageNet rows", "Rate against none added"])
    for added, run in runs.items():
        row(f"{added * 1000:.0f} ms", f"{run.seconds:.1f} s", f"{runs[0].seconds / run.seconds:.0%}")
