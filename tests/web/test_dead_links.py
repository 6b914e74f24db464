"""A dead link is a rejected row, and an outage is not."""

import gzip
import ssl
import time
from pathlib import Path

import pytest
import trustme

import imgshard

from helpers import by_name, encoded, pixels, records, rejections
from serving import as_usual, drip, fetched, in_turn, reset, status, unused_port


def test_each_kind_of_dead_link_has_its_own_reason(site):
    site.answers = {
        "/404": status(404),
        "/410": status(410),
        "/403": status(403),
        "/500": status(500),
        "/page": status(200, b"\n<!DOCTYPE html><p>Sign in", Content_Type="image/jpeg"),
        "/cut": reset,
        "/drip": drip,
        "/loop": status(302, Location="/loop"),
        "/file": status(302, Location="file:///0.png"),
        "/long": status(200, b"\x89", Content_Length=10**9),
        "/bomb": status(200, gzip.compress(bytes(50 << 20), 1), Content_Encoding="gzip"),
        "/half": status(200, encoded(pixels())[:200]),
    }
    expected = {
        f"{site.url}/404": "HTTP 404 Not Found",
        f"{site.url}/410": "HTTP 410 Gone",
        f"{site.url}/403": "HTTP 403 Forbidden",
        f"{site.url}/500": "HTTP 500 Internal Server Error",
        f"{site.url}/page": "page in place of a picture",
        f"{site.url}/cut": "host is down",
        f"{site.url}/drip": "timed out",
        f"{site.url}/loop": "bad redirect",
        f"{site.url}/file": "bad redirect",
        f"{site.url}/long": "file too large",
        f"{site.url}/bomb": "file too large",
        f"{site.url}/half": "damaged image",
        f"http://127.0.0.1:{unused_port()}/a.png": "host is down",
        "http://pictures.invalid/a.png": "unknown host",
        "http://127.0.0.1:99999/a.png": "bad address",
        "ftp://127.0.0.1/a.png": "missing file",
    }
    summary = fetched([*site.links(range(8)), *expected], request_timeout=1, max_file_bytes="1MB")
    assert rejections() == expected
    assert summary.written == 8
    assert summary.hosts[site.host] == 9
    assert f"At hosts   {site.host} (9)" in str(summary)


def test_a_fault_that_passes_loses_no_row(site):
    site.answers = {
        "/0.png": in_turn(reset, status(502), status(500)),
        "/1.png": status(301, Location="moved/5.png"),
        "/2.png": status(200, gzip.compress(encoded(pixels(2))), Content_Encoding="gzip"),
    }
    assert fetched(site.links(range(3))).written == 3
    assert by_name()[site.links([1])[0]]["image/encoded"] == [encoded(pixels(5))]


def test_too_many_dead_links_name_the_budget_that_accepts_them(site):
    site.answers = {f"/{i}.png": status(404) for i in range(7)}
    with pytest.raises(imgshard.TooManyRejected, match="add --max-rejected 7"):
        fetched(site.links(range(12)), max_rejected="1%")
    site.asked()
    assert fetched(site.links(range(12)), max_rejected=7).unchanged
    assert site.asked() == []


def test_certificates_are_checked(new_site, monkeypatch):
    authority, sites = trustme.CA(), []
    for signer, name in ((authority, "127.0.0.1"), (authority, "other.invalid"), (trustme.CA(), "127.0.0.1")):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        signer.issue_cert(name).configure_cert(context)
        sites.append(new_site(tls=context))
    authority.cert_pem.write_to_path("authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(Path("authority.pem").resolve()))
    good, misnamed, unknown = (f"{site.url}/0.png" for site in sites)
    fetched([good, misnamed, unknown])
    assert rejections() == {misnamed: "bad certificate", unknown: "bad certificate"}


@pytest.mark.parametrize("answer", [status(403), status(410), status(503), reset, status(200, b"<html>Log in")])
def test_an_outage_from_the_start_commits_nothing(site, answer):
    site.answers["*"] = answer
    with pytest.raises(imgshard.ConversionError, match="Nearly every link fails"):
        fetched(site.links(range(30)))
    assert not Path("out/dataset.json").exists()


def test_links_that_expire_midway_are_no_rejected_rows_and_the_job_resumes_once_they_are_signed_anew(site):
    def expiring(request):
        (as_usual if "Signature=new" in request.path or len(site.log) < 64 + 150 else status(403))(request)

    site.answers["*"] = expiring
    with pytest.raises(imgshard.ConversionError, match=r"Nearly every link fails.*HTTP 403.*127\.0\.0\.1"):
        fetched(site.links(range(300), "?Expires=1&Signature=old"))
    assert not Path("out/dataset.json").exists()
    site.asked()
    assert fetched(site.links(range(300), "?Expires=2&Signature=new")).rejected == 0
    assert len(site.asked()) < 200
    fetched(site.links(range(300), "?Signature=new"), "fresh")
    assert records() == records("fresh")


def test_an_outage_that_spares_a_few_rows_commits_nothing_and_resumes(new_site):
    failing, spared = new_site(), new_site()
    failing.answers["*"] = status(403)
    links = [*failing.links(range(38)), *spared.links(range(2))]
    with pytest.raises(imgshard.ConversionError, match="38 of 40 rows were rejected"):
        fetched(links)
    failing.answers.clear()
    assert fetched(links).written == 40


def test_one_host_that_stays_down_is_no_outage(site):
    port = unused_port()
    down = [f"http://127.0.0.1:{port}/{i}.png" for i in range(60)]
    summary = fetched([*down, *site.links(range(20))], shuffle=False)
    assert (summary.written, summary.reasons) == (20, {"host is down": 60})


def test_a_dead_link_does_not_hold_its_part_back_until_the_queue_is_through(site, monkeypatch):
    """The last links are served only once the first parts are finished."""
    monkeypatch.setattr("imgshard.transforms.storage.web.outage._PATIENCE", 0)
    in_time = []

    def once_a_part_is_finished(request):
        if len(site.log) > 64 + 100:
            has_come = (time.sleep(0.05) or any(Path("out").rglob("*.part.json")) for _ in range(200))
            in_time.append(any(has_come))
        as_usual(request)

    site.answers = {"/0.png": status(404), "*": once_a_part_is_finished}
    assert fetched(site.links(range(150)), shuffle=False).written == 149
    assert in_time and all(in_time)
