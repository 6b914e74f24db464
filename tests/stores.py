"""Object stores on loopback."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from socket import create_connection
from unittest import mock

from cluster import free_port

# The emulator's own server takes one connection at a time, so it gets threads. Its state has no lock, so it gets one.
GCS = """
import http.server, sys, threading
http.server.HTTPServer = http.server.ThreadingHTTPServer
from gcp_storage_emulator.server import Router, create_server

def handle_alone(router, method, handle=Router.handle, lock=threading.Lock()):
    with lock:
        handle(router, method)

Router.handle = handle_alone
create_server("127.0.0.1", int(sys.argv[-1]), in_memory=True, default_bucket="bucket").run()
"""


class S3:
    url, variable, server = "s3://bucket", "AWS_ENDPOINT_URL", ("-m", "moto.server", "-H", "127.0.0.1", "-p")

    def __init__(self):
        import boto3

        self.client = boto3.client("s3")
        self.client.create_bucket(Bucket="bucket")

    def put(self, key, content):
        self.client.put_object(Bucket="bucket", Key=key, Body=content)

    def get(self, key):
        return self.client.get_object(Bucket="bucket", Key=key)["Body"].read()

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket="bucket", Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", ())]


class Gcs:
    url, variable, server = "gs://bucket", "STORAGE_EMULATOR_HOST", ("-c", GCS)

    def __init__(self):
        from google.cloud import storage

        self.bucket = storage.Client.create_anonymous_client().bucket("bucket")

    def put(self, key, content):
        self.bucket.blob(key).upload_from_string(content)

    def get(self, key):
        return self.bucket.blob(key).download_as_bytes()

    def keys(self, prefix):
        return [blob.name for blob in self.bucket.list_blobs(prefix=prefix)]


@contextlib.contextmanager
def serving(kind):
    port, quiet = free_port(), dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen([sys.executable, *kind.server, str(port)], **quiet) as server:
        try:
            while True:
                assert server.poll() is None
                with contextlib.suppress(OSError), create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            with mock.patch.dict(os.environ, {kind.variable: f"http://127.0.0.1:{port}"}):
                yield kind()
        finally:
            server.kill()


def upload(store, folder):
    for path in Path(folder).rglob("*"):
        if path.is_file():
            store.put(str(path), path.read_bytes())
