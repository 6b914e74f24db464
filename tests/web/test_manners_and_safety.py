"""Polite to a stranger's server, and safe with a stranger's table."""

import base64
import itertools
import threading
import time
from pathlib import Path

import pytest

import imgshard
from imgshard.transforms.manifest import build

from helpers import by_name, encoded, pixels, rejections, write
from serving import as_usual, fetched, in_turn, status

SECRET = "c2VjcmV0"


def test_a_host_gets_few_connections(site):
    site.delay = 0.05
    fetched(site.links(range(60)))
    assert 2 < site.most_open <= 12


def test_hundreds_of_requests_are_under_way_while_one_host_stalls(new_site):
    """No host answers until 200 requests are waiting. The trial, which comes first, is let through."""
    sites, waiting, enough = [new_site() for _ in range(20)], itertools.count(1), threading.Event()
    in_time = []

    def once_enough_wait(request):
        if request.path != "/robots.txt" and (number := next(waiting)) > 64:
            if number == 64 + 200:
                enough.set()
            in_time.append(enough.wait(20))
        as_usual(request)

    for each in sites:
        each.answers["*"] = once_enough_wait
    assert fetched([link for each in sites for link in each.links(range(12))]).written == 240
    assert all(in_time)


@pytest.mark.parametrize("code", [429, 503])
def test_a_busy_host_is_left_alone_for_as_long_as_it_asks(site, code):
    site.answers["/0.png"] = in_turn(status(code, Retry_After=1))
    assert fetched(site.links([0])).written == 1
    first, second, *_ = (at for path, _, at in site.log if path == "/0.png")
    assert second - first >= 1


def test_a_host_that_asks_for_an_hour_holds_nothing_up(new_site):
    busy, other = new_site(), new_site()
    busy.answers["/0.png"] = status(
        429, Retry_After=time.strftime("%a, %d %b %Y %T GMT", time.gmtime(time.time() + 3600))
    )
    fetched([*busy.links([0]), *other.links(range(3))])
    assert rejections() == {f"{busy.url}/0.png": "HTTP 429 Too Many Requests"}


def test_robots_are_obeyed_unless_the_server_is_ones_own(site):
    rules = b"User-agent: otherbot\nDisallow: /\n\nUser-agent: *\nDisallow: /private/\n"
    site.answers = {
        "/robots.txt": status(200, rules),
        "/1.png": status(200, encoded(pixels()), X_Robots_Tag="noai"),
        "/2.png": status(302, Location="/private/2.png"),
    }
    links = [*site.links(range(3)), f"{site.url}/private/3.png"]
    fetched(links)
    assert list(rejections().values()) == ["forbidden by X-Robots-Tag", *["forbidden by robots.txt"] * 2]
    assert [path for path in site.asked() if "private" in path] == []
    assert fetched(links, ignore_robots=True, sync=True).written == 4
    assert "/robots.txt" not in [path for path, _, _ in site.log]


def test_only_a_host_that_is_named_is_reached_also_by_a_redirect(new_site):
    allowed, other = new_site(), new_site("127.0.0.2")
    port = allowed.host.partition(":")[2]
    allowed.answers["/1.png"] = status(302, Location=f"{other.url}/1.png")
    links = [*allowed.links(range(2)), f"{other.url}/2.png", f"http://localhost:{port}/3.png"]
    fetched(links)
    assert rejections() == dict.fromkeys(links[1:], "private address")
    assert other.log == []
    assert "/3.png" not in allowed.asked()


def test_no_host_is_allowed_by_default_and_the_way_out_is_named(site):
    with pytest.raises(imgshard.ConversionError, match=r"add --allow-host 127\.0\.0\.1"):
        fetched(site.links(range(30)), allow_host=None)
    assert site.log == []


def test_a_signed_address_is_sent_as_it_is_written(site):
    rest = "/a%2Fb/../%7e1+(x).png?X-Amz-Signature=a%2Fb%3d%3D+c\\d&b=&a=[1]"
    fetched([f"http://ann:p%40ss@{site.host}{rest}"])
    assert {path for path, _, _ in site.log} == {"/robots.txt", rest}
    assert site.log[-1][1]["Authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"


def test_a_login_does_not_follow_a_redirect_to_another_host_and_netrc_is_not_read(new_site, monkeypatch):
    first, second = new_site(), new_site()
    monkeypatch.setenv("NETRC", str(write("netrc", "default login ann password mine").resolve()))
    first.answers["/0.png"] = status(307, Location=f"{second.url}/0.png")
    fetched([f"http://ann:pw@{first.host}/0.png"])
    assert {headers["Authorization"] for _, headers, _ in second.log} == {None}


def test_no_secret_is_in_any_file_or_message_even_while_the_job_runs(site, monkeypatch, capsys):
    monkeypatch.setattr(build, "_BYTES_IN_MEMORY", 0)  # The manifest then lies in OUT.
    seen = {}

    def looking_at_out(request):
        seen.update({path: path.read_bytes() for path in Path("out/.imgshard/spool").rglob("*.arrow")})
        status(403)(request)

    site.answers = {"/1.png": looking_at_out, "/2.png": status(302, Location=f"ftp://x/?sig={SECRET}")}
    links = [*site.links(range(6), f"?w=1&Signature={SECRET}"), f"http://ann:{SECRET}@{site.host}/6.png"]
    summary = fetched([{"url": link, "page": f"{site.url}/?token={SECRET}"} for link in links], quiet=False)
    assert len(seen) == 1
    seen.update({path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()})
    assert [path for path, content in seen.items() if SECRET.encode() in content] == []
    assert SECRET not in "".join(capsys.readouterr()) + str(summary.to_json())
    assert f"{site.url}/0.png?w=1" in by_name()


def test_a_proxy_is_used_and_is_not_asked_for_a_private_host(new_site, monkeypatch):
    proxy, direct = new_site(), new_site("127.0.0.3")
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "127.0.0.3")
    links = ["http://pictures.invalid/1.png", "http://127.0.0.2/2.png", "http://localhost/3.png", f"{direct.url}/4.png"]
    fetched(links, allow_host="127.0.0.3")
    assert rejections() == dict.fromkeys(links[1:3], "private address")
    assert set(proxy.asked()) == {"http://pictures.invalid/robots.txt", links[0]}
