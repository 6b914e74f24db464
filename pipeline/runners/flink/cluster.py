"""Asking a Flink cluster about itself, through its REST API."""

import contextlib
import errno
import json
import socket
import urllib.parse
import urllib.request
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...transforms.errors import UsageError
from ..remote import is_loopback, service_url


def rest(
    master: str,
    path: str,
    method: str = "GET",
    body: bytes | Iterable[bytes] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 10,
) -> Any:
    """Ask the cluster's REST API, and return its answer."""
    proxies: dict[str, str] | None = {} if is_loopback(master) else None  # None stands for the environment's.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies))
    request = urllib.request.Request(f"{service_url(master)}/{path}", body, dict(headers or {}), method=method)
    with opener.open(request, timeout=timeout) as answer:
        return json.load(answer)


@dataclass(frozen=True)
class Overview:
    """What a cluster says of itself."""

    series: str  # Such as 1.20.
    free_slots: int


def overview(master: str) -> Overview:
    """Return the cluster's version and free slots, or raise UsageError if there is no cluster."""
    try:
        answer = rest(master, "overview")
        return Overview(".".join(answer["flink-version"].split(".")[:2]), answer["slots-available"])
    except (OSError, ValueError, KeyError) as error:
        raise UsageError(f"No Flink answers at {master}: {error}. Check --flink_master.") from error


def default_parallelism(master: str) -> int:
    """Return the parallelism that the cluster gives to a job that names none."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        for setting in rest(master, "jobmanager/config"):
            if setting["key"] == "parallelism.default":
                return int(setting["value"])
    return 1


def takes_jars(master: str) -> bool:
    """Whether jobs may be uploaded to the cluster, as they may unless `web.submit.enable` is off."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        return bool(rest(master, "config")["features"]["web-submit"])
    return True


def task_managers_are_here(master: str) -> bool:
    """Whether the cluster has TaskManagers, and all are on this machine. The master's address may be a tunnel's."""
    try:
        managers = rest(master, "taskmanagers")["taskmanagers"]
        return bool(managers) and all(_is_here(manager) for manager in managers)
    except (OSError, ValueError, KeyError):
        return False


def _is_here(manager: dict[str, Any]) -> bool:
    """A TaskManager in a container may call itself localhost too, so its ports must be found here as well."""
    address = urllib.parse.urlsplit(manager["path"])  # Such as pekko.tcp://flink@10.0.0.2:6122/user/rpc/taskmanager_0.
    if not address.hostname or not address.port:  # It is in the master's own process.
        return _is_taken("localhost", manager["dataPort"])
    return _is_taken(address.hostname, address.port) and _is_taken(address.hostname, manager["dataPort"])


def _is_taken(host: str, port: int) -> bool:
    """Whether `host` is this machine, and a process here holds that port. Trying to bind it tells both."""
    for family, kind, protocol, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
        try:
            with socket.socket(family, kind, protocol) as probe:
                probe.bind(address)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return True
    return False
