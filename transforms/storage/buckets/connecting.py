"""The one client that a process has for each store. It is made anew when the endpoint or the credentials change."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ...errors import UsageError
from .client import Client

_VARIABLES = {
    "s3": (
        "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
        "AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_CA_BUNDLE", "AWS_ROLE_ARN", "AWS_REQUEST_PAYER", "AWS_REQUEST_CHECKSUM_CALCULATION",
    ),
    "gs": (
        "STORAGE_EMULATOR_HOST", "API_ENDPOINT_OVERRIDE", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG",
        "GS_USER_PROJECT",
    ),
}  # fmt: skip
_GCS_OPTIONS = ("project", "job_name", "gcp_oauth_scopes", "impersonate_service_account", "gcs_custom_audit_entries")


@dataclass(eq=False)
class _Call:
    options_before: Any


_calls: list[_Call] = []  # Those that are inside `own_settings`, in the order in which they began.
_connections: dict[str, tuple[object, Client]] = {}  # By scheme, each with the settings that it was made for.
_connecting = threading.Lock()


def client_for(scheme: str) -> Client:
    """Return the client for "s3" or "gs"."""
    options = _store_options(scheme, beam_options())
    settings = (options, *map(os.environ.get, _VARIABLES[scheme]))
    with _connecting:
        made_for, client = _connections.get(scheme, (None, None))
        if client is None or made_for != settings:
            client = client_class(scheme)(options)
            _connections[scheme] = settings, client
        return client


def client_class(scheme: str) -> Callable[[dict[str, Any]], Client]:
    """Import the library of a store, and return what makes its client from Beam's options."""
    if scheme == "s3":
        from .s3 import S3Client

        return S3Client
    from .gcs import GcsClient

    return GcsClient


def _beam_filesystems() -> Any:
    """Return the class in which Beam keeps the pipeline's options, or None if this process has not loaded Beam."""
    return getattr(sys.modules.get("apache_beam.io.filesystems"), "FileSystems", None)


def beam_options() -> Any:
    """Return the options of the latest pipeline, or None if there has been none."""
    return getattr(_beam_filesystems(), "_pipeline_options", None)


@functools.lru_cache(maxsize=2)
def _store_options(scheme: str, pipeline_options: Any) -> dict[str, Any]:
    """Return those of Beam's options that concern a store. As in Beam, each --aws_ one is the default of an --s3_."""
    if pipeline_options is None:
        return {}
    given = {name: value for name, value in pipeline_options.get_all_options().items() if value is not None}
    if scheme == "gs":
        return {name: given[name] for name in _GCS_OPTIONS if name in given}
    if "aws_credentials_secret_manager" in given:
        raise UsageError(
            "--aws_credentials_secret_manager is not supported. Put the keys in the environment of the launcher and "
            "the workers, or give those a role."
        )
    return {
        name.removeprefix(prefix): value
        for prefix in ("aws_", "s3_")
        for name, value in given.items()
        if name.startswith(prefix) and (value or name.endswith("verify"))
    }


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """Read the credentials afresh for what runs inside, and let no Beam options that it sets outlast it."""
    call = _Call(beam_options())
    with _connecting:
        _connections.clear()
        _calls.append(call)
    try:
        yield
    finally:
        with _connecting:
            later_calls = _calls[_calls.index(call) + 1 :]
            _calls.remove(call)
            if later_calls:  # Another thread has set options since, and still needs them.
                later_calls[0].options_before = call.options_before
            elif filesystems := _beam_filesystems():
                filesystems.set_options(call.options_before)


def _start_afresh() -> None:
    """A child must not share its parent's connections, nor wait for a lock that a thread of the parent held."""
    global _connecting
    _connecting = threading.Lock()
    _connections.clear()


os.register_at_fork(after_in_child=_start_afresh)
