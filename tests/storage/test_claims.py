"""One run at a time writes to an OUT in a bucket."""

import json
import signal
import subprocess
import sys
import threading
import time

import pytest

from imgshard import ConversionError, UsageError
from imgshard.transforms.out import lock
from imgshard.transforms.out.claim import claimed
from imgshard.transforms.out.folder import OutFolder

from helpers import convert, manifest

CLAIM = "out/.imgshard/claim.json"


@pytest.fixture(autouse=True)
def _quick_leases(monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.05)
    monkeypatch.setattr(lock, "_DYING_SECONDS", 0.2)


@pytest.fixture
def apart(monkeypatch):
    """Runs see no sign of each other on their own machines."""
    monkeypatch.setattr(lock, "_has_died", lambda run: None)


@pytest.mark.parametrize("place", ["this machine", "another machine"])
def test_a_second_run_is_refused_until_the_first_has_ended(s3, place, request):
    if place == "another machine":
        request.getfixturevalue("apart")
    with claimed(OutFolder(f"{s3.url}/out")):
        with pytest.raises(UsageError, match="is in use by another imgshard run"):
            convert(manifest(2), f"{s3.url}/out")
        assert ".imgshard/claim.json" in s3.names("out")
    assert s3.names("out") == []
    assert convert(manifest(2), f"{s3.url}/out").written == 2


def test_of_two_runs_that_both_find_no_claim_one_is_refused(s3):
    def come_first(request, forward):
        if request.method == "PUT":
            s3.put(CLAIM, b"the other run's")
        return forward()

    s3.proxy.tamper = come_first
    with pytest.raises(UsageError, match="is in use"):
        convert(manifest(2), f"{s3.url}/out")
    assert s3.get(CLAIM) == b"the other run's"


def test_the_claim_of_a_dead_run_elsewhere_lapses(s3, monkeypatch):
    monkeypatch.setattr(lock, "LAPSE_SECONDS", 0.5)
    s3.put(CLAIM, json.dumps({"run": "0" * 32, "host": "elsewhere", "renewals": 7}).encode())
    assert convert(manifest(2), f"{s3.url}/out").written == 2


def test_the_claim_of_a_run_that_was_killed_here_is_taken_without_waiting(s3, monkeypatch):
    code = f"""
import os
from imgshard.transforms.out.lock import OutFolder
from imgshard.transforms.out.claim import claimed
with claimed(OutFolder("{s3.url}/out")):
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert ".imgshard/claim.json" in s3.names("out")
    monkeypatch.setattr(lock, "LAPSE_SECONDS", None)  # Waiting for it to lapse would fail.
    assert convert(manifest(2), f"{s3.url}/out").written == 2


def test_a_run_that_has_lost_its_claim_stops_and_leaves_the_others_files(s3, request):
    assert threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # As in a shell's background job.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    s3.put("out/.imgshard/spool/a.pack", b"the other run's")
    with pytest.raises(ConversionError, match="has taken over"), claimed(OutFolder(f"{s3.url}/out")):
        for _ in range(1000):
            s3.put(CLAIM, b"the other run's")
            time.sleep(0.05)
        pytest.fail("The run was not interrupted.")
    assert s3.names("out") == [".imgshard/claim.json", ".imgshard/spool/a.pack"]


def test_a_renewal_does_not_make_a_deleted_claim_anew(s3):
    with pytest.raises(ConversionError, match="has taken over"), claimed(OutFolder(f"{s3.url}/out")):
        s3.boto.delete_object(Bucket="bucket", Key=f"{s3.key}/{CLAIM}")
        time.sleep(60)
    assert s3.names("out") == []


def test_a_delete_that_arrives_after_the_file_was_written_again_leaves_it(s3):
    def write_first(request, forward):
        if request.method == "DELETE" and request.path.endswith("/labels.txt"):
            s3.put("out/labels.txt", b"0:cat")
        return forward()

    s3.put("out/labels.txt", b"0:cat")
    s3.put("out/rejected.csv", b"row")
    s3.proxy.tamper = write_first
    with claimed(OutFolder(f"{s3.url}/out")) as out:
        out.store.delete(out.path("labels.txt"))
        out.store.delete(out.path("rejected.csv"))
    assert s3.names("out") == ["labels.txt"]
    assert s3.get("out/labels.txt") == b"0:cat"
