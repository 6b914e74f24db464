"""What imgshard asks of a real S3 server, and that it gives the bytes of a local run."""

import collections
import contextlib
import os
import shutil
import ssl
import zipfile

import pyarrow as pa
import pyarrow.parquet
import pytest
from sectioning import make_large
from werkzeug.serving import make_ssl_devcert

import imgshard
from imgshard.transforms import storage
from imgshard.transforms.globs import Glob
from imgshard.transforms.storage.buckets import client

from helpers import (
    by_name,
    checksums,
    convert,
    convert_with_losses,
    encoded,
    manifest,
    picture,
    pixels,
    python,
    rejections,
    write,
)
from proxy import Proxy, Reply

TRIED = 10  # The scan and the trial for the plan look at so many of these small rows again.
JUDGED = 60  # So does the trial for doubts, at up to 64 however many there are.


def image_requests(s3, ending):
    return [request for request in s3.proxy.requests if request.path.endswith(ending)]


def test_s3_to_s3_gives_the_bytes_of_a_local_run_and_reruns_as_unchanged(s3):
    for seed, label in enumerate(["a", "a-b", "a b", "a.b", "é+%"] * 6):  # SeaweedFS lists these in another order.
        picture(f"in/{label}/{seed}.png", seed)
    s3.upload("in")
    convert("in", "local", shards=2)
    convert(f"{s3.url}/in", f"{s3.url}/out", shards=2)
    assert s3.checksums() == checksums("local")
    assert convert(f"{s3.url}/in", f"{s3.url}/out", shards=2).unchanged
    assert [name for name in s3.names("out/.imgshard") if not name.startswith("done/")] == []


def test_a_manifest_in_a_bucket_is_cut_as_on_a_disk(s3, monkeypatch):
    make_large(monkeypatch, 3)
    manifest(40)
    s3.upload("in")
    convert("in/manifest.csv", "local")
    convert(f"{s3.url}/in/manifest.csv")
    assert checksums() == checksums("local")


def test_copies_are_found_with_no_request_for_any_image(s3):
    for number in range(60):
        picture(f"in/{number}.png", number // 2)
    s3.upload("in")
    convert(f"{s3.url}/in", "whole")
    without_a_split = len(image_requests(s3, ".png"))
    s3.proxy.requests.clear()
    convert(f"{s3.url}/in", split="train=0.5,test=0.5")
    assert len(image_requests(s3, ".png")) <= without_a_split + 2 * TRIED
    in_test = {int(name.removesuffix(".png")) for name in by_name(split="test")}
    assert in_test == {number ^ 1 for number in in_test} != set()


def test_each_image_costs_one_request(s3):
    manifest(60)
    s3.upload("in")
    convert(f"{s3.url}/in/manifest.csv")
    requests = image_requests(s3, ".png")
    assert len({request.path for request in requests}) == 60
    assert len(requests) <= 60 + JUDGED + 2 * TRIED


def test_a_changed_image_is_noticed_by_the_version_that_its_download_had(s3):
    manifest(3)
    s3.upload("in")
    convert(f"{s3.url}/in/manifest.csv")
    s3.put("in/1.png", picture("in/1.png", seed=9).read_bytes())
    assert not convert(f"{s3.url}/in/manifest.csv").unchanged
    convert("in/manifest.csv", "local")
    assert checksums() == checksums("local")


def test_an_image_over_the_limit_is_rejected(s3):
    manifest(3)
    picture("in/1.png", height=200, width=200)
    s3.upload("in")
    convert_with_losses(f"{s3.url}/in/manifest.csv", max_file_bytes=2000)
    assert rejections() == {"1.png": "file too large"}


def test_a_parquet_file_of_small_images_is_downloaded_only_a_few_times(s3):
    images = [encoded(pixels(seed, 32, 32)) for seed in range(100)]
    pyarrow.parquet.write_table(pa.table({"image": images, "label": [1] * 100}), write("in/a.parquet", b""))
    s3.upload("in")
    assert convert(f"{s3.url}/in/a.parquet", f"{s3.url}/out", shards=1).written == 100
    downloaded = sum(request.answered for request in image_requests(s3, (".parquet", ".pack")))
    assert downloaded < 10 * os.path.getsize("in/a.parquet")


def test_each_member_of_a_zip_costs_one_request(s3):
    with zipfile.ZipFile(write("in/a.zip", b""), "w") as archive:
        for seed in range(60):
            archive.writestr(f"{seed % 2}/{seed}.png", encoded(pixels(seed)))
    s3.upload("in")
    convert(f"{s3.url}/in/a.zip")
    convert("in/a.zip", "local")
    assert checksums() == checksums("local")
    assert len(image_requests(s3, ".zip")) < 60 + JUDGED + 4 * TRIED


def test_a_glob_of_manifests_lists_no_image_beside_them(s3):
    for part in "ab":
        picture(f"in/{part}/images/1.png")
        write(f"in/{part}/part-0.csv", f"path,label\nimages/1.png,{part}\n")
    s3.upload("in")
    listed = []

    def note_listings(request, forward):
        reply = forward()
        if request.is_listing:
            listed.append(reply.body)
        return reply

    s3.proxy.tamper = note_listings
    assert convert(f"{s3.url}/in/*/part-*.csv").written == 2
    assert b"part-0.csv" in b"".join(listed)
    assert b"1.png" not in b"".join(listed)


def test_a_glob_finds_in_a_bucket_what_it_finds_on_a_disk(s3):
    for name in ("a.csv", "b.CSV", "x/a.csv", "x-1/a.csv", "x/y/a.csv", "x/y/z/b.csv", "w/y/a.txt", "a.csv.d/c.csv"):
        write(f"in/{name}", "")
    s3.upload("in")
    for text in ("*.csv", "*/a.csv", "*/y/*", "**/a.csv", "x*/**", "[wx]/y/a.*", "x/**/b.csv", "?/*/z/b.csv"):
        on_disk = list(storage.store("in").matching("in", Glob(text)))
        assert on_disk
        assert list(storage.store(s3.url).matching(f"{s3.url}/in", Glob(text))) == on_disk


def test_load_holds_only_a_few_large_records_of_a_shard(s3):
    picture("in/a.png", height=600, width=600)
    convert([{"path": "in/a.png", "label": 0}] * 60, f"{s3.url}/out", layout="raw", shards=1)
    s3.proxy.requests.clear()
    assert next(iter(imgshard.load(f"{s3.url}/out")))["image"].shape == (600, 600, 3)
    downloaded = sum(request.answered for request in s3.proxy.requests)
    assert downloaded < 0.8 * imgshard.info(f"{s3.url}/out").splits["train"].bytes


def test_a_large_file_is_sent_in_pieces_and_moved_by_the_store(s3):
    store, content = storage.store(s3.url), os.urandom(1 << 20) * 17
    with store.create(f"{s3.url}/a") as file:
        file.write(content)
        assert any("partNumber" in request.query for request in s3.proxy.requests)
    assert sum("partNumber" in request.query for request in s3.proxy.requests) == 3
    store.move(f"{s3.url}/a", f"{s3.url}/b")
    assert s3.get("b") == content
    assert collections.Counter(request.method for request in s3.proxy.requests)["GET"] == 0
    with pytest.raises(FileNotFoundError):
        store.move(f"{s3.url}/a", f"{s3.url}/c")


def test_an_object_reads_and_seeks_as_a_file_does(s3):
    path = write("a", b"".join(b"line %d\n" % number for number in range(50_000)))
    s3.put("a", path.read_bytes())
    with open(path, "rb") as local, storage.store(s3.url).open(f"{s3.url}/a") as remote:
        for offset, whence, size in [(0, 0, 5), (9, 1, 70_000), (-8, 2, 99), (3, 0, 0), (10**6, 0, 1), (77, 0, -1)]:
            assert remote.seek(offset, whence) == local.seek(offset, whence)
            assert remote.read(size) == local.read(size)
            assert remote.readline() == local.readline()


def test_a_second_call_uses_its_own_endpoint(s3, seaweed, monkeypatch):
    manifest(2)
    s3.upload("in")
    with Proxy(seaweed[0]).running() as other:
        convert(f"{s3.url}/in/manifest.csv", f"{s3.url}/out", s3_endpoint_url=other.url)
        assert s3.proxy.requests == []
        other.requests.clear()
        assert imgshard.info(f"{s3.url}/out").records == 2
        assert other.requests == []
        monkeypatch.setenv("AWS_ENDPOINT_URL", other.url)
        s3.proxy.requests.clear()
        assert imgshard.info(f"{s3.url}/out").records == 2
        assert s3.proxy.requests == []


@pytest.mark.parametrize("way", ["Beam's options", "a profile"])
def test_credentials_and_the_endpoint_need_not_be_in_the_environment(s3, way, monkeypatch):
    manifest(2)
    s3.upload("in")
    shutil.rmtree("in")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    options = {"s3_access_key_id": "test", "s3_secret_access_key": "test", "s3_endpoint_url": s3.proxy.url}
    if way == "a profile":
        lines = ["[profile ours]", "aws_access_key_id=test", "aws_secret_access_key=test"]
        monkeypatch.setenv("AWS_CONFIG_FILE", str(write("config", "\n".join([*lines, f"endpoint_url={s3.proxy.url}"]))))
        monkeypatch.setenv("AWS_PROFILE", "ours")
        monkeypatch.delenv("AWS_ENDPOINT_URL")
        options = {}
    assert convert(f"{s3.url}/in/manifest.csv", **options).written == 2


@pytest.mark.parametrize("is_trusted", [True, False])
def test_https_needs_a_certificate_that_is_trusted(s3, seaweed, is_trusted, monkeypatch):
    s3.put("a", b"content")
    certificate, key = make_ssl_devcert("server", host="localhost")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure = Proxy(seaweed[0])
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://localhost:{secure.server_port}")
    monkeypatch.setenv("AWS_CA_BUNDLE", certificate if is_trusted else make_ssl_devcert("other", host="localhost")[0])
    monkeypatch.setattr(client, "_SECONDS_TO_FIRST_CONNECT", 0)
    with secure.running(), contextlib.nullcontext() if is_trusted else pytest.raises(OSError, match="SSL validation"):
        assert [storage.store(s3.url).read(f"{s3.url}/a") for _ in range(3)] == [b"content"] * 3
    made_by_boto = ["User-Agent" in request.headers for request in secure.requests]
    assert made_by_boto == ([True, False, False] if is_trusted else [])


def test_a_proxy_of_the_environment_is_never_passed_by(s3, seaweed, monkeypatch):
    s3.put("a", b"content")
    s3.proxy.tamper = lambda request, forward: Reply(200, b"from the proxy", {"etag": '"1"'})
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{seaweed[0]}")
    monkeypatch.setenv("http_proxy", s3.proxy.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert [storage.store(s3.url).read(f"{s3.url}/a") for _ in range(2)] == [b"from the proxy"] * 2


def test_workers_are_forked_while_the_claim_is_renewed(s3):
    manifest(20)
    s3.upload("in")
    code = f"""
import os, imgshard
forks = []
os.register_at_fork(before=lambda: forks.append(1))
print(imgshard.convert("{s3.url}/in/manifest.csv", "{s3.url}/out", workers=2).written, len(forks))
"""
    assert python(code) == "20 2\n"


@pytest.mark.parametrize("has_the_request", [True, False])
def test_a_folder_is_deleted_with_one_request_where_the_store_can(s3, has_the_request):
    for name in ("work/a", "work/b & <c>", "work/d/e", "work2"):
        s3.put(f"out/{name}", b"content")
    if not has_the_request:
        s3.proxy.tamper = lambda request, forward: Reply(501) if "delete" in request.query else forward()
    storage.store(s3.url).delete_tree(f"{s3.url}/out/work")
    assert s3.names("out") == ["work2"]
    assert sum(request.method == "DELETE" for request in s3.proxy.requests) == (0 if has_the_request else 3)
