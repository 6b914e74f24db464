"""The worker's side of `worker_check.py`.

The text of this file travels with the job, since the worker may have another imgshard, or none. So it imports
imgshard only where a failure is caught.
"""

import hashlib
import platform
from typing import Any

import apache_beam as beam
from apache_beam.internal import pickler
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions


class WrongInstallation(Exception):
    """A worker does not run what the launcher does."""


class _Refusal(beam.DoFn):
    """Fails on its first element. Were unpickling to fail instead, Flink would wait for minutes and lose the cause."""

    def __init__(self, message: str) -> None:
        super().__init__()
        self._message = message

    def process(self, element: Any, *arguments: Any, **keywords: Any) -> None:
        raise WrongInstallation(self._message)


def installation() -> str:
    """Describe what this process runs. The code has a digest, since two checkouts may share a version number."""
    try:
        import imgshard
    except ImportError as error:
        return f"no imgshard ({error})"
    python = ".".join(platform.python_version_tuple()[:2])
    version = getattr(imgshard, "__version__", "of no version")
    return f"imgshard {version} (code {_code_digest()}) with Beam {beam.__version__} on Python {python}"


def _code_digest() -> str:
    try:
        from imgshard.runners.wheel import source_files
    except ImportError as error:
        return f"unknown: {error}"
    digest = hashlib.sha256()
    for name, content in sorted(source_files().items()):
        digest.update(name.encode() + b"\0" + content + b"\0")
    return digest.hexdigest()[:8]


def load(launcher: str, pickled: bytes, options: dict[str, Any]) -> Any:
    """Unpickle a DoFn with its arguments, if this worker's installation is the `launcher`'s."""
    found = installation()
    if found != launcher:
        refusal = _Refusal(f"A worker on {platform.node()} has {found}, but the launcher has {launcher}.")
        return refusal, [], {}, [], None  # No arguments, keywords, side inputs or windowing.
    FileSystems.set_options(PipelineOptions([], **options))  # Beam's pool passes on none, not even a store's endpoint.
    return pickler.loads(pickled)
