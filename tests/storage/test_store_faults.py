"""A real S3 server, behind a proxy that injects faults."""

import dataclasses
import os
import random
import re
import uuid

import pytest
from botocore.exceptions import ClientError

import imgshard
from imgshard import ConversionError, UsageError
from imgshard.transforms import storage
from imgshard.transforms.storage.base import Changed, StoreError
from imgshard.transforms.storage.buckets import client

from helpers import checksums, convert, convert_with_losses, loaded, manifest, picture, write
from proxy import Reply, s3_error

pytestmark = pytest.mark.usefixtures("no_pauses")

EMPTY_PAGE = "<ListBucketResult><IsTruncated>true</IsTruncated>{}</ListBucketResult>"


def empty_pages(with_token):
    """An empty, truncated page comes before each page. If it has no token, the page must be asked for again."""
    put_off = {}

    def tamper(request, forward):
        if not request.is_listing:
            return forward()
        asked = request.query.get("continuation-token") if with_token else frozenset(request.query.items())
        if asked in put_off:
            return put_off.pop(asked)
        token = uuid.uuid4().hex
        put_off[token if with_token else asked] = forward()
        element = f"<NextContinuationToken>{token}</NextContinuationToken>" if with_token else ""
        return Reply(200, EMPTY_PAGE.format(element).encode())

    return tamper


def server_errors(are_carried_out):
    """A tenth of all requests are answered 500 or 503, either before or after the store has done them."""
    dice = random.Random(0)

    def tamper(request, forward):
        if dice.random() > 0.1:
            return forward()
        if are_carried_out:
            forward()
        return dice.choice([s3_error(500, "InternalError"), s3_error(503, "SlowDown")])

    return tamper


def cut_downloads(request, forward):
    """Every download is cut in the middle, but for one that goes on from an earlier one."""
    reply = forward()
    is_first_try = request.headers.get("Range", "bytes=0-").startswith("bytes=0-")
    if request.method == "GET" and not request.query and is_first_try and reply.status < 300 and len(reply.body) > 1:
        return dataclasses.replace(reply, cut_at=len(reply.body) // 2)
    return reply


def hiding(may_list):
    """As S3 does without the right to list, it answers 403 for a missing key."""

    def tamper(request, forward):
        reply = forward()
        if reply.status == 404 or (request.is_listing and not may_list):
            return s3_error(403, "AccessDenied")
        return reply

    return tamper


FAULTS = {
    "empty pages": lambda: empty_pages(with_token=True),
    "empty pages with no token": lambda: empty_pages(with_token=False),
    "server errors": lambda: server_errors(are_carried_out=False),
    "lost answers": lambda: server_errors(are_carried_out=True),
    "cut downloads": lambda: cut_downloads,
    "403 for a missing key": lambda: hiding(may_list=True),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_store_gives_the_bytes_of_a_local_run(s3, fault):
    for seed in range(24):
        picture(f"in/{'ab'[seed % 2]}/{seed}.png", seed)
    s3.upload("in")
    s3.proxy.tamper = FAULTS[fault]()
    convert(f"{s3.url}/in", f"{s3.url}/out", shards=2)
    convert("in", "local", shards=2)
    assert s3.checksums() == checksums("local")
    assert imgshard.verify(f"{s3.url}/out").ok


def test_load_and_open_go_on_after_cut_downloads(s3):
    convert(manifest(12), shards=2, shuffle=False)
    s3.upload("out")
    s3.proxy.tamper = cut_downloads
    names = [example["filename"] for example in loaded()]
    assert [example["filename"] for example in loaded(f"{s3.url}/out")] == names
    assert [sample["filename"] for sample in imgshard.open(f"{s3.url}/out")] == names


def test_a_cut_download_goes_on_from_the_byte_that_it_reached(s3):
    content = os.urandom(1000)
    s3.put("a", content)
    s3.proxy.tamper = lambda request, forward: dataclasses.replace(forward(), cut_at=50)
    assert storage.store(s3.url).read(f"{s3.url}/a") == content
    assert [request.headers["Range"] for request in s3.proxy.requests[-2:]] == ["bytes=900-", "bytes=950-"]


def test_a_download_never_joins_two_versions(s3):
    s3.put("a", b"old" * 100)

    def cut_and_replace(request, forward):
        reply = forward()
        s3.put("a", b"new" * 100)
        return dataclasses.replace(reply, cut_at=50)

    s3.proxy.tamper = cut_and_replace
    with pytest.raises(Changed, match="changed while it was being read"):
        storage.store(s3.url).read(f"{s3.url}/a")


@pytest.mark.parametrize("reply", [s3_error(503, "SlowDown"), Reply(200, b"whole", cut_at=0)], ids=["503", "cut"])
def test_a_fault_that_does_not_pass_ends_in_an_error(s3, reply):
    s3.proxy.tamper = lambda request, forward: reply
    with pytest.raises(StoreError, match=r"/a: .*in 12 tries\. Check the store"):
        storage.store(s3.url).read(f"{s3.url}/a")


def test_a_listing_that_never_goes_on_is_an_error_and_no_empty_folder(s3):
    s3.proxy.tamper = lambda request, forward: Reply(200, EMPTY_PAGE.format("").encode())
    with pytest.raises(StoreError, match="listing is cut short"):
        list(storage.store(s3.url).walk(s3.url))


def test_an_outage_rejects_no_row_and_the_same_command_resumes(s3):
    manifest(30)
    s3.upload("in")
    unharmed = s3.proxy.tamper

    def fail_once_begun(request, forward):
        has_begun = os.path.exists("out/.imgshard/work")
        return s3_error(503, "SlowDown") if has_begun and request.path.endswith("/7.png") else forward()

    s3.proxy.tamper = fail_once_begun
    with pytest.raises(ConversionError, match=r"Cannot read .*/7\.png: The store answered 503"):
        convert(f"{s3.url}/in/manifest.csv")
    s3.proxy.tamper = unharmed
    assert convert(f"{s3.url}/in/manifest.csv").written == 30


@pytest.mark.parametrize("failing", ["the store", "the writer"])
def test_a_failed_upload_is_aborted(s3, failing):
    if failing == "the store":
        s3.proxy.tamper = lambda request, forward: Reply(500) if request.query.get("partNumber") == "2" else forward()
    with pytest.raises(ConversionError) as failure, storage.store(s3.url).create(f"{s3.url}/out/a") as file:
        file.write(bytes(9 << 20))
        assert s3.unfinished_uploads() == [f"{s3.key}/out/a"]
        if failing == "the writer":
            raise ConversionError("A part is damaged.")
    assert "room" not in str(failure.value)
    assert s3.unfinished_uploads() == []
    assert s3.names("out") == []


def test_the_upload_of_a_killed_run_is_aborted_and_no_other(s3):
    for name in ("out/.imgshard/work/job/a.part", "other"):
        s3.boto.create_multipart_upload(Bucket="bucket", Key=f"{s3.key}/{name}")
    convert(manifest(2), f"{s3.url}/out")
    assert s3.unfinished_uploads() == [f"{s3.key}/other"]


def test_missing_credentials_are_named(s3, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(write("empty", "")))
    with pytest.raises(UsageError, match=r"No credentials for S3 were found\. Set AWS_ACCESS_KEY_ID"):
        convert(f"{s3.url}/in/manifest.csv")
    with pytest.raises(ConversionError, match="No credentials for S3 were found"):
        convert(manifest(2), f"{s3.url}/out")
    with pytest.raises(UsageError, match="No credentials for S3 were found"):
        imgshard.info(f"{s3.url}/out")


def test_wrong_credentials_are_named_and_not_tried_again(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(UsageError, match=r"refuses the credentials \(SignatureDoesNotMatch"):
        convert(f"{s3.url}/in/manifest.csv")
    assert len(s3.proxy.requests) <= 2


def test_a_wrong_endpoint_is_named(monkeypatch):
    monkeypatch.setattr(client, "_SECONDS_TO_FIRST_CONNECT", 0)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    with pytest.raises(UsageError, match=r"Could not connect .*127\.0\.0\.1:9.*Check the endpoint"):
        imgshard.info("s3://bucket/out")


def test_a_wrong_bucket_is_named(s3):
    with pytest.raises(UsageError, match="There is no bucket named misspelt"):
        convert("s3://misspelt/manifest.csv")
    with pytest.raises(ConversionError, match="There is no bucket named misspelt"):
        convert(manifest(2), "s3://misspelt/out")
    with pytest.raises(UsageError, match="There is no bucket named misspelt"):
        imgshard.info("s3://misspelt/out")
    with pytest.raises(UsageError, match=r"missing files, such as s3://misspelt/in/0\.png"):
        convert(manifest(2), root="s3://misspelt/in")


@pytest.mark.parametrize("may_list", [True, False])
def test_a_wrong_root_is_named_where_a_missing_key_is_a_403(s3, may_list):
    manifest(30)
    s3.upload("in")
    s3.proxy.tamper = hiding(may_list)
    with pytest.raises(UsageError, match=f"missing files, such as {re.escape(s3.url)}/wrong/0.png.*--root") as failure:
        convert(f"{s3.url}/in/manifest.csv", root=f"{s3.url}/wrong")
    assert ("permissions" in str(failure.value)) == (not may_list)
    assert convert(f"{s3.url}/in/manifest.csv", root=f"{s3.url}/in").written == 30


def test_an_image_that_may_not_be_read_is_not_called_missing(s3):
    manifest(3)
    s3.upload("in")
    denied = s3_error(403, "AccessDenied")
    s3.proxy.tamper = lambda request, forward: denied if request.path.endswith("/1.png") else forward()
    assert convert_with_losses(f"{s3.url}/in/manifest.csv").reasons == {"unreadable file": 1}


def test_an_upload_whose_last_answer_is_lost_is_whole(s3):
    content, lost = os.urandom(1 << 20) * 9, []

    def lose_once(request, forward):
        reply = forward()
        if request.method == "POST" and "uploadId" in request.query and not lost:
            lost.append(reply)
            return s3_error(503, "SlowDown")
        return reply

    s3.proxy.tamper = lose_once
    storage.store(s3.url).write(f"{s3.url}/a", content)
    assert lost
    assert s3.get("a") == content


def test_a_role_that_cannot_be_renewed_is_not_taken_for_a_missing_file(s3, monkeypatch):
    def refuse(credentials):
        response = {"Error": {"Code": "AccessDenied"}, "ResponseMetadata": {"HTTPStatusCode": 403}}
        raise ClientError(response, "AssumeRole")

    s3.put("a.png", b"pixels")
    monkeypatch.setattr("botocore.credentials.Credentials.get_frozen_credentials", refuse)
    with pytest.raises(OSError, match="credentials could not be renewed"):
        storage.store(s3.url).read_with_stat(f"{s3.url}/a.png", 100)
