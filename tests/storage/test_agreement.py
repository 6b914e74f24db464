"""What stores, their clients and Beam's options ask of us, each against a server on loopback."""

import base64
import gzip
import hashlib
import os
import signal
import ssl
import subprocess
import threading
from urllib.parse import urlsplit

import pytest
from werkzeug.serving import make_ssl_devcert

import imgshard
from imgshard import ConversionError, UsageError
from imgshard.transforms import storage
from imgshard.transforms.storage.buckets import files

from helpers import COMMAND, checksums, convert, manifest, python, write
from proxy import Proxy, Reply, s3_error
from stores import Gcs, serving, upload

pytestmark = [pytest.mark.usefixtures("no_pauses"), pytest.mark.filterwarnings("ignore:Unverified HTTPS")]


def test_aws_options_are_the_defaults_of_s3_options(s3, monkeypatch):
    manifest(2)
    s3.upload("in")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    code = f"""
import imgshard
from apache_beam.options import pipeline_options

if not hasattr(pipeline_options, "AwsOptions"):  # Beam has had them since 2.78.
    class AwsOptions(pipeline_options.PipelineOptions):
        @classmethod
        def _add_argparse_args(cls, parser):
            for name in ("endpoint_url", "access_key_id", "secret_access_key", "credentials_secret_manager"):
                parser.add_argument("--aws_" + name)

options = dict(aws_endpoint_url="{s3.proxy.url}", aws_access_key_id="other", s3_access_key_id="test")
options.update(aws_secret_access_key="test", dry_run=True)
print(imgshard.convert("{s3.url}/in/manifest.csv", "out", **options).rows)
try:
    imgshard.convert("{s3.url}/in/manifest.csv", "out", aws_credentials_secret_manager="Some", **options)
except imgshard.UsageError as error:
    print(error)
"""
    assert python(code).startswith("2\n--aws_credentials_secret_manager is not supported.")


@pytest.fixture
def secure(s3, seaweed, monkeypatch):
    """A store behind TLS, which takes no checksum trailers. Nothing trusts its `certificate` yet."""
    proxy = Proxy(seaweed[0])
    proxy.certificate, key = make_ssl_devcert("server", host="localhost")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(proxy.certificate, key)
    proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
    proxy.tamper = lambda request, forward: Reply(501, cut_at=0) if "X-Amz-Trailer" in request.headers else forward()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://localhost:{proxy.server_port}")
    with proxy.running():
        yield proxy


@pytest.mark.parametrize("size", [5, 9 << 20])
def test_an_upload_over_https_has_its_checksum_in_a_header(s3, secure, size, monkeypatch):
    monkeypatch.setenv("AWS_CA_BUNDLE", secure.certificate)
    storage.store(s3.url).write(f"{s3.url}/a", bytes(size))
    assert s3.get("a") == bytes(size)
    first = next(request for request in secure.requests if request.method == "PUT")
    assert base64.b64decode(first.headers["Content-MD5"]) == hashlib.md5(bytes(min(size, 8 << 20))).digest()


def test_trailers_are_sent_where_the_user_asks_for_them(s3, secure, monkeypatch):
    monkeypatch.setenv("AWS_CA_BUNDLE", secure.certificate)
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_supported")
    with pytest.raises(ConversionError):
        storage.store(s3.url).write(f"{s3.url}/a", b"content")
    assert "X-Amz-Trailer" in secure.requests[0].headers


def test_s3_verify_is_a_boolean_or_a_certificate(s3, secure):
    manifest(2)
    s3.upload("in")
    source = f"{s3.url}/in/manifest.csv"
    for verify in ("false", secure.certificate):
        assert convert(source, dry_run=True, s3_verify=verify).rows == 2
    with pytest.raises(UsageError, match="SSL validation failed"):
        convert(source, s3_verify="True")
    with pytest.raises(UsageError, match="Give true, false, or the path of a certificate"):
        convert(source, s3_verify="missing.pem")


@pytest.mark.parametrize("is_ours", [True, False])
def test_an_upload_that_the_store_no_longer_knows_is_confirmed_by_its_object(s3, is_ours):
    def forget(request, forward):
        if request.method != "POST" or "uploadId" not in request.query:
            return forward()
        forward()
        if not is_ours:
            s3.put("a", b"x" * (9 << 20))
        return s3_error(404, "NoSuchUpload")

    s3.proxy.tamper = forget
    if is_ours:
        storage.store(s3.url).write(f"{s3.url}/a", bytes(9 << 20))
        assert s3.get("a") == bytes(9 << 20)
    else:
        with pytest.raises(ConversionError, match="Cannot write"):
            storage.store(s3.url).write(f"{s3.url}/a", bytes(9 << 20))


def test_all_pieces_but_the_last_have_one_size_however_large_the_object(s3, monkeypatch):
    monkeypatch.setattr(files, "_LIKELY_PIECES", 2)
    with storage.store(s3.url).create(f"{s3.url}/a", likely_size=20 << 20) as file:
        file.write(bytes(33 << 20))
    pieces = [request for request in s3.proxy.requests if "partNumber" in request.query]
    assert [int(request.headers["Content-Length"]) >> 20 for request in pieces] == [16, 16, 1]


@pytest.fixture
def public(s3, monkeypatch):
    """Anyone may read what lies below in/, and nobody may list. As in S3, a missing key is then a 403."""

    def serve(request, forward):
        name = request.path.partition(f"{s3.key}/")[2]
        if "Authorization" in request.headers or not (name.startswith("in/") and os.path.isfile(name)):
            return s3_error(403, "AccessDenied")
        with open(name, "rb") as file:
            return Reply(200, file.read(), {"etag": '"1"'})

    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(write("empty", "")))
    s3.proxy.tamper = serve
    return s3


def test_a_public_bucket_is_read_without_keys(public):
    manifest(12)
    os.remove("in/7.png")
    assert convert(f"{public.url}/in/manifest.csv").reasons == {"missing file": 1}
    convert("in/manifest.csv", "local")
    assert checksums()["train-00000-of-00001.tfrecord"] == checksums("local")["train-00000-of-00001.tfrecord"]


def test_a_private_bucket_without_keys_rejects_no_row(public):
    rows = {str(path): 0 for path in manifest(12).parent.glob("*.png")} | {"s3://private/a.png": 0}
    with pytest.raises(ConversionError, match="No credentials for S3 were found"):
        convert(rows)
    assert not os.path.exists("out/dataset.json")


def test_s3_is_paid_only_when_the_user_says_so(s3, monkeypatch):
    manifest(4)
    s3.upload("in")
    refusal = s3_error(403, "AccessDenied")
    s3.proxy.tamper = lambda request, forward: forward() if request.headers["x-amz-request-payer"] else refusal
    with pytest.raises(UsageError, match="set AWS_REQUEST_PAYER=requester"):
        convert(f"{s3.url}/in/manifest.csv")
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    assert convert(f"{s3.url}/in/manifest.csv").written == 4


def test_one_ctrl_c_ends_a_run_whose_store_is_silent(s3):
    is_silent, has_ended = threading.Event(), threading.Event()

    def fall_silent(request, forward):
        if request.method == "PUT" and request.path.endswith(".part"):
            is_silent.set()
        if is_silent.is_set():
            has_ended.wait()
        return forward()

    s3.proxy.tamper = fall_silent
    with subprocess.Popen([COMMAND, "convert", manifest(), f"{s3.url}/out", "--workers=1"]) as run:
        try:
            assert is_silent.wait(120)
            run.send_signal(signal.SIGINT)
            assert run.wait(50) == 130  # A single request waits for a minute.
        finally:
            has_ended.set()
            run.kill()


@pytest.fixture(scope="module")
def emulator():
    with serving(Gcs) as store:
        yield store


@pytest.fixture
def gcs(emulator, monkeypatch):
    manifest(4)
    upload(emulator, "in")
    with Proxy(urlsplit(os.environ[Gcs.variable]).port).running() as proxy:
        monkeypatch.setenv(Gcs.variable, proxy.url)
        yield proxy


@pytest.mark.parametrize("is_transcoded", [True, False])
def test_a_gzipped_object_in_gcs_is_fetched_once_and_unpacked(emulator, gcs, is_transcoded):
    for name in os.listdir("in"):
        with open(f"in/{name}", "rb") as file:
            emulator.put(f"packed/{name}", gzip.compress(file.read()))

    def as_gcs_does(request, forward):
        if request.query.get("alt") != "media":
            return forward()
        if is_transcoded:
            del request.headers["Range"]
        reply = forward()
        if reply.status >= 300:
            return reply
        reply.headers["x-goog-stored-content-encoding"] = "gzip"
        if is_transcoded:
            return Reply(200, gzip.decompress(reply.body), reply.headers)
        return Reply(reply.status, reply.body, reply.headers | {"content-encoding": "gzip"})

    def downloads(ending):
        return sum(each.query.get("alt") == "media" and each.path.endswith(ending) for each in gcs.requests)

    gcs.tamper = as_gcs_does
    convert("gs://bucket/packed/manifest.csv")
    assert downloads(".csv") == (1 if is_transcoded else 2)  # The first answer is then only a range.
    convert("in/manifest.csv", "local")
    assert checksums()["train-00000-of-00001.tfrecord"] == checksums("local")["train-00000-of-00001.tfrecord"]
    assert convert("gs://bucket/packed/manifest.csv").unchanged
    assert convert("gs://bucket/packed/manifest.csv", sync=True).update["changed"] == 0


def test_gcs_is_paid_only_by_the_project_that_the_user_names(gcs, monkeypatch):
    refusal = Reply(400, b'{"error": {"message": "Bucket is a requester pays bucket but no user project provided."}}')
    gcs.tamper = lambda request, forward: forward() if request.query.get("userProject") == "mine" else refusal
    with pytest.raises(UsageError, match="set GS_USER_PROJECT=PROJECT"):
        imgshard.convert("gs://bucket/in/manifest.csv", "out")
    monkeypatch.setenv("GS_USER_PROJECT", "mine")
    assert convert("gs://bucket/in/manifest.csv").written == 4
