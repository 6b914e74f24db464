"""The options for web addresses. They change no record, so a dataset does not list them, and passes on no trust."""

import re
from dataclasses import dataclass
from typing import Any

from ..errors import UsageError
from .declaring import OptionGroup, option, switch, whole_number

_HOST = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:[0-9]+)?|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*")


def _hosts(name: str, value: Any) -> tuple[str, ...]:
    hosts = tuple(str(host).strip().lower() for host in (value if isinstance(value, list | tuple) else [value]))
    for host in hosts:
        if not _HOST.fullmatch(host):
            raise UsageError(f"--allow-host must be a host, such as images.lan or 10.0.0.5:8080, not {host!r}.")
    return hosts


@dataclass(frozen=True, kw_only=True)
class WebOptions(OptionGroup):
    """How the files at web addresses are fetched. `ReadManifest` takes these."""

    title = "web addresses"

    allow_host: Any = option(
        (), "HOST", "let addresses lead to this private or loopback host; it may repeat", _hosts, repeats=True
    )
    ignore_robots: bool = switch(False, "pass over robots.txt and X-Robots-Tag, for a server of your own")
    request_timeout: int = option(30, "SECONDS", "the deadline for one file, with its redirects", whole_number(1))
