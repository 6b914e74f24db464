"""Reading from gs:// and s3:// with the stores' own clients, for the side of imgshard that never imports Beam."""

import contextlib
import errno
import functools
import io
import os
from collections.abc import Iterator
from typing import IO, Any

from .base import RangeReader, Reader, Stat

REQUESTS_AT_ONCE = 32
_RANGE_TRIES = 3


def bucket_and_key(path: str) -> tuple[str, str]:
    bucket, _, key = path.split("://", 1)[1].partition("/")
    return bucket, key


@contextlib.contextmanager
def as_os_error(path: str) -> Iterator[None]:
    """Each client has errors of its own. Callers know only OSError."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        response = getattr(error, "response", None)
        status = response["ResponseMetadata"]["HTTPStatusCode"] if isinstance(response, dict) else None
        code = {404: errno.ENOENT, 403: errno.EACCES}.get(status or getattr(error, "code", None) or 0, errno.EIO)
        raise OSError(code, str(error), path) from error


def emulated_gcs_client() -> Any:
    """A client that looks for no credentials, if an emulator is named; otherwise None."""
    from google.cloud import storage

    return storage.Client.create_anonymous_client() if os.environ.get("STORAGE_EMULATOR_HOST") else None


class BucketReader(Reader):
    def stat(self, path: str) -> Stat | None:
        try:
            with as_os_error(path):
                return self._stat(path) if bucket_and_key(path)[1] else None
        except FileNotFoundError:
            return None

    def walk(self, folder: str, skip: str | None = None) -> Iterator[str]:
        with contextlib.suppress(FileNotFoundError), as_os_error(folder):
            for path in self._list(folder + "/"):
                if not path.endswith("/") and not (skip and skip != folder and path.startswith(skip + "/")):
                    yield path[len(folder) + 1 :]

    def open_ranges(self, path: str) -> RangeReader:
        return functools.partial(_read_range, path)

    def read_range(self, path: str, start: int, length: int) -> bytes:
        """Make one request for `length` bytes of a file."""
        raise NotImplementedError

    def _stat(self, path: str) -> Stat:
        raise NotImplementedError

    def _list(self, prefix: str) -> Iterator[str]:
        raise NotImplementedError


class _S3Reader(BucketReader):
    def __init__(self) -> None:
        import boto3
        from botocore.config import Config

        self._client = boto3.session.Session().client("s3", config=Config(max_pool_connections=REQUESTS_AT_ONCE))

    def read_range(self, path: str, start: int, length: int) -> bytes:
        from botocore import exceptions

        bucket, key = bucket_and_key(path)
        request = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{start + length - 1}"}
        for _ in range(_RANGE_TRIES - 1):  # botocore repeats a request, but not one whose body is cut.
            body = self._client.get_object(**request)["Body"]
            with contextlib.suppress(exceptions.BotoCoreError):
                return body.read()
        return self._client.get_object(**request)["Body"].read()

    def open(self, path: str) -> IO[bytes]:
        bucket, key = bucket_and_key(path)
        with as_os_error(path):
            return io.BufferedReader(self._client.get_object(Bucket=bucket, Key=key)["Body"], 1 << 20)

    def _stat(self, path: str) -> Stat:
        bucket, key = bucket_and_key(path)
        head = self._client.head_object(Bucket=bucket, Key=key)
        return Stat(head["ContentLength"], head["ETag"])

    def _list(self, prefix: str) -> Iterator[str]:
        bucket, key = bucket_and_key(prefix)
        for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key):
            yield from (f"s3://{bucket}/{item['Key']}" for item in page.get("Contents", ()))


class _GcsReader(BucketReader):
    def __init__(self) -> None:
        from google.cloud import storage

        with as_os_error("gs://"):
            self._client = emulated_gcs_client() or storage.Client()

    def _blob(self, path: str) -> Any:
        bucket, key = bucket_and_key(path)
        blob = self._client.bucket(bucket).blob(key)
        blob.reload()
        return blob

    def open(self, path: str) -> IO[bytes]:
        with as_os_error(path):
            return self._blob(path).open("rb", chunk_size=8 << 20)

    def read_range(self, path: str, start: int, length: int) -> bytes:
        bucket, key = bucket_and_key(path)
        blob = self._client.bucket(bucket).blob(key)
        return blob.download_as_bytes(start=start, end=start + length - 1, checksum=None)

    def _stat(self, path: str) -> Stat:
        blob = self._blob(path)
        return Stat(blob.size, blob.etag)

    def _list(self, prefix: str) -> Iterator[str]:
        bucket, key = bucket_and_key(prefix)
        yield from (f"gs://{bucket}/{blob.name}" for blob in self._client.list_blobs(bucket, prefix=key))


@functools.cache
def bucket_reader(scheme: str) -> BucketReader:
    return _S3Reader() if scheme == "s3" else _GcsReader()


def _read_range(path: str, start: int, length: int) -> bytes:
    """Read with the client of this process, which after a fork is not the one that opened the file."""
    with as_os_error(path):
        return bucket_reader(path.split("://")[0]).read_range(path, start, length)


os.register_at_fork(after_in_child=bucket_reader.cache_clear)  # A child must not share its parent's connections.
