import os
import socket

import pytest

from serving import Site


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """No name is looked up outside this machine, no proxy is used, and pauses are short."""
    look_up = socket.getaddrinfo

    def on_loopback(host, *arguments, **settings):
        if host != "localhost" and not host.startswith("127."):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up(host, *arguments, **settings)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    monkeypatch.setattr("imgshard.transforms.storage.web.hosts.FIRST_PAUSE", 0.005)
    monkeypatch.setattr("imgshard.transforms.storage.web.outage._PATIENCE", 0.2)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def new_site():
    sites = []

    def start(*arguments, **settings):
        sites.append(Site(*arguments, **settings))
        return sites[-1]

    yield start
    for each in sites:
        each.close()


@pytest.fixture
def site(new_site):
    return new_site()
