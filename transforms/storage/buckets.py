"""gs:// and s3:// through the clients behind Beam's filesystems.

`FileSystems` itself builds a new client for every call, which costs more than converting an image.
"""

import contextlib
import copy
import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from . import for_each
from .base import Stat, Store
from .bucket_readers import BucketReader, as_os_error, emulated_gcs_client

_LARGEST_COPY = 5 * 10**9  # S3 refuses to copy more than this in one request.
_BUFFER = 1 << 20


class _BeamStore(BucketReader, Store):
    def __init__(self, client: Callable[[], Any]) -> None:
        self._client = client

    def open(self, path: str) -> IO[bytes]:
        with as_os_error(path):
            return _Guarded(self._client().open(path, "rb", read_buffer_size=_BUFFER), path)  # type: ignore[return-value]

    def _stat(self, path: str) -> Stat:
        status = self._client()._status(path)
        return Stat(status["size"], status["checksum"])

    def _list(self, prefix: str) -> Iterator[str]:
        return (path for path, _ in self._client().list_files(prefix))

    def extended(self, stem: str, extensions: frozenset[str]) -> list[str]:
        with as_os_error(stem):
            return [path for path in self._list(stem + ".") if path[len(stem) :].lower() in extensions]

    @contextlib.contextmanager
    def _create(self, path: str) -> Iterator[IO[bytes]]:
        # Beam's writers finish their upload when they are closed, even after an error. So upload only what is whole.
        with tempfile.SpooledTemporaryFile(16 * _BUFFER) as spool:
            yield spool
            spool.seek(0)
            with as_os_error(path), self._client().open(path, "wb") as upload:
                shutil.copyfileobj(spool, upload, 8 * _BUFFER)

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError), as_os_error(path):
            self._client().delete(path)

    def delete_tree(self, folder: str) -> None:
        for_each(self.delete, [f"{folder}/{name}" for name in self.walk(folder)], remote=True)

    def move(self, source: str, target: str) -> None:
        if (found := self.stat(source)) and found.size > _LARGEST_COPY:
            with self.open(source) as old, self.create(target) as new:
                shutil.copyfileobj(old, new, _BUFFER)
        else:
            with as_os_error(source):
                self._client().copy(source, target)
        self.delete(source)


class _Guarded:
    """A download whose failures are OSErrors too."""

    def __init__(self, file: IO[bytes], path: str) -> None:
        self._file = file
        self._path = path

    def read(self, size: int = -1) -> bytes:
        with as_os_error(self._path):
            return self._file.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __enter__(self) -> "_Guarded":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def filesystem_options() -> PipelineOptions:
    """Return the pipeline's options, which may hold a store's endpoint and credentials."""
    return FileSystems._pipeline_options or PipelineOptions([])


@functools.cache
def beam_store(scheme: str) -> Store:
    options = filesystem_options()
    if scheme == "s3":
        from apache_beam.io.aws import s3io
        from apache_beam.io.aws.clients.s3 import boto3_client

        if boto3_client.boto3 is None:
            raise ImportError("boto3")
        shared = boto3_client.Client(options=options)
        # Beam's wrapper remembers its last download, so each use gets a copy. The connections inside are shared.
        return _BeamStore(lambda: s3io.S3IO(client=copy.copy(shared)))

    from apache_beam.io.gcp import gcsio

    client = gcsio.GcsIO(storage_client=emulated_gcs_client(), pipeline_options=options)
    return _BeamStore(lambda: client)


os.register_at_fork(after_in_child=beam_store.cache_clear)  # A child must not share its parent's connections.
