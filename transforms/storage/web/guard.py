"""Which addresses a stranger's table may lead to."""

import errno
import ipaddress
import socket
from collections.abc import Iterable
from typing import Any

NOT_PUBLIC = "The address is not public"

_CARRY_IPV4 = [ipaddress.ip_network(each) for each in ("::ffff:0:0/96", "64:ff9b::/96", "::/96")]
_AZURE_HOST = ipaddress.ip_address("168.63.129.16")  # It looks public, and is each Azure machine's own host.


def is_public(text: str) -> bool:
    """Whether an IP address lies on the open internet. This connects to nothing."""
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _CARRY_IPV4):
            return is_public(str(ipaddress.IPv4Address(address.packed[-4:])))
        if address.sixtofour:
            return is_public(str(address.sixtofour))
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved or address == _AZURE_HOST)


def public_socket(found: tuple[Any, ...]) -> socket.socket:
    """Make the socket for one result of getaddrinfo. It is judged here, as no later look-up can change it."""
    family, kind, protocol, _, (address, *_) = found
    if not is_public(address):
        raise PermissionError(errno.EACCES, NOT_PUBLIC)
    return socket.socket(family, kind, protocol)


def is_allowed(host: str, port: int, allowed: Iterable[str]) -> bool:
    """Whether --allow-host names a host, alone or with this port. `allowed` are in lower case."""
    bracketed = f"[{host}]" if ":" in host else host
    return not {host, bracketed, f"{bracketed}:{port}"}.isdisjoint(allowed)
