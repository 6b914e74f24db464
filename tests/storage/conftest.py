import hashlib
import uuid
from pathlib import Path

import pytest

from helpers import need
from proxy import Proxy
from seaweed import WEED, client_at, seaweedfs


class Folder:
    """A folder of its own in the server's bucket. These methods reach it directly, and imgshard through `proxy`."""

    def __init__(self, boto, proxy):
        self.boto, self.proxy = boto, proxy
        self.key = uuid.uuid4().hex[:8]
        self.url = f"s3://bucket/{self.key}"

    def put(self, name, content):
        self.boto.put_object(Bucket="bucket", Key=f"{self.key}/{name}", Body=content)

    def get(self, name):
        return self.boto.get_object(Bucket="bucket", Key=f"{self.key}/{name}")["Body"].read()

    def upload(self, folder):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(path, path.read_bytes())

    def names(self, folder):
        prefix = f"{self.key}/{folder}/"
        listed = self.boto.list_objects_v2(Bucket="bucket", Prefix=prefix).get("Contents", ())
        return [entry["Key"].removeprefix(prefix) for entry in listed]

    def checksums(self, out="out"):
        names = [name for name in self.names(out) if ".imgshard" not in name]
        return {name: hashlib.sha256(self.get(f"{out}/{name}")).hexdigest() for name in names}

    def unfinished_uploads(self):
        uploads = self.boto.list_multipart_uploads(Bucket="bucket").get("Uploads", ())
        return [upload["Key"] for upload in uploads if upload["Key"].startswith(self.key)]


@pytest.fixture(scope="session")
def seaweed():
    need(WEED, "SeaweedFS, which scripts/seaweedfs.sh installs")
    with seaweedfs() as port:
        yield port, client_at(port)


@pytest.fixture
def s3(seaweed, monkeypatch):
    port, boto = seaweed
    with Proxy(port).running() as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield Folder(boto, proxy)
