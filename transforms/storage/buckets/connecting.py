"""The one client that a process has for each store. It is made anew when the endpoint or the credentials change."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .client import Client

_VARIABLES = {
    "s3": (
        "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
        "AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_CA_BUNDLE", "AWS_ROLE_ARN",
    ),
    "gs": ("STORAGE_EMULATOR_HOST", "API_ENDPOINT_OVERRIDE", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"),
}  # fmt: skip
_BEAM_OPTIONS = {
    "s3": (
        "s3_access_key_id", "s3_secret_access_key", "s3_session_token", "s3_endpoint_url", "s3_region_name",
        "s3_api_version", "s3_verify", "s3_disable_ssl",
    ),
    "gs": ("project", "job_name", "gcp_oauth_scopes", "impersonate_service_account", "gcs_custom_audit_entries"),
}  # fmt: skip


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
    if pipeline_options is None:
        return {}
    from apache_beam.options.pipeline_options import GoogleCloudOptions, S3Options

    view = pipeline_options.view_as(S3Options if scheme == "s3" else GoogleCloudOptions)
    values = {name: getattr(view, name, None) for name in _BEAM_OPTIONS[scheme]}
    return {name: value for name, value in values.items() if value is not None}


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
