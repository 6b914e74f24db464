import dataclasses
import hashlib
import os
import random
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

import imgshard
from imgshard.transforms import storage
from imgshard.transforms.storage.buckets import store as buckets

from helpers import checksums, convert, encoded, loaded, manifest, pixels, python, run, write
from proxy import Proxy, Reply
from stores import S3, Gcs, serving, upload


@pytest.fixture(scope="module", params=[S3, Gcs])
def store(request):
    with serving(request.param) as running:
        yield running


def stored(store, out):
    keys = [key for key in store.keys(f"{out}/") if ".imgshard" not in key]
    return {key.removeprefix(f"{out}/"): hashlib.sha256(store.get(key)).hexdigest() for key in keys}


def test_a_round_trip_with_many_keys_a_rejected_row_and_a_resume(store, monkeypatch):
    count = 1010 if isinstance(store, S3) else 100  # S3 lists 1,000 keys at a time.
    for i in range(count):
        write(f"many/{'ab'[i % 2]}/{i:04d}.png", b"broken" if i == 7 else encoded(pixels(i, 4, 4)))
    upload(store, "many")
    source, out, writes = f"{store.url}/many", f"{store.url}/out", []
    write_json = buckets.Store.write_json

    def failing(self, path, value):
        writes.append(path)
        if len(writes) == 6:
            raise imgshard.ConversionError("The connection is gone.")
        write_json(self, path, value)

    with monkeypatch.context() as patch, pytest.raises(imgshard.ConversionError, match="connection is gone"):
        patch.setattr(buckets.Store, "write_json", failing)
        convert(source, out, shards=2, shuffle=False)
    with pytest.raises(imgshard.DatasetError, match="unfinished"):
        imgshard.info(out)
    done = run("convert", source, out, "--shards=2", "--no-shuffle")
    assert (done.returncode, "Resuming" in done.stderr) == (0, True), done.stderr

    convert("many", "local", shards=2, shuffle=False)
    assert stored(store, "out") == checksums("local")
    assert imgshard.info(out).rejected == {"not an image": 1}
    np.testing.assert_array_equal([e["image"] for e in loaded(out)], [e["image"] for e in loaded("local")])
    assert imgshard.verify(out).ok


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_an_update_gives_what_it_does_on_a_disk(store, compression):
    source = manifest(40)
    places = {source: "out", f"{store.url}/in/manifest.csv": f"{store.url}/synced-{compression}"}
    upload(store, "in")
    for its_source, out in places.items():
        convert(its_source, out, shards=2, compression=compression, repeats="keep")
    added = "".join(f"{i}.png,ant\n" for i in range(10, 30))
    write(source, source.read_text().replace("\n0.png,cat", "\n0.png,owl") + added)
    store.put("in/manifest.csv", source.read_bytes())
    for its_source, out in places.items():
        counts = convert(its_source, out, sync=True).update
        assert counts == {"added": 20, "removed": 0, "relabelled": 1, "changed": 0, "moved": 0}
    assert stored(store, f"synced-{compression}") == checksums()


@pytest.mark.parametrize("copies", [1, 3, 7])
def test_an_overwrite_that_stops_between_copy_and_delete_is_finished_later(store, copies, monkeypatch):
    manifest(9)
    upload(store, "in")
    source, out, moved = f"{store.url}/in/manifest.csv", f"{store.url}/again{copies}", []
    convert(source, out, shards=2, resize=4)
    assert convert(source, out, shards=2, resize=4).unchanged

    def stopping(self, old, new):
        self.write(new, self.read(old))
        moved.append(new)
        if len(moved) >= copies:
            raise imgshard.ConversionError("The connection is gone.")
        self.delete(old)

    with monkeypatch.context() as patch, pytest.raises(imgshard.ConversionError):
        patch.setattr(buckets.BucketStore, "move", stopping)
        convert(source, out, shards=3, overwrite=True)
    convert(source, out, shards=3, overwrite=True)
    convert("in/manifest.csv", "local", shards=3)
    assert stored(store, f"again{copies}") == checksums("local")


def test_a_local_manifest_may_list_objects_and_info_needs_no_beam(store):
    manifest(3, folder="few")
    upload(store, "few")
    shutil.rmtree("few")
    rows = {f"{store.url}/few/{name}": 0 for name in ("0.png", "1", "missing.png")}
    assert convert(rows, f"{store.url}/listed", compression="gzip").reasons == {"missing file": 1}
    code = f"import sys, imgshard; print(imgshard.info('{store.url}/listed').records, 'apache_beam' in sys.modules)"
    assert python(code) == "2 False\n"
    assert len(loaded(f"{store.url}/listed/train*")) == 2


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['boto3'] = None; from imgshard import cli; print(cli.main(%r), file=sys.stderr)"
    for arguments in (["convert", "s3://bucket/in", "out"], ["inspect", "s3://bucket/out"]):
        redirected = "import sys; sys.stderr = sys.stdout; " + code % arguments
        assert python(redirected).endswith('pip install ".[s3]"\n2\n')


def test_a_listed_key_with_two_slashes_is_reported_and_never_taken_for_its_neighbour(store):
    for seed, name in enumerate(["a/1.png", "a//1.png", "a//2.png", "b/1.png"]):
        store.put(f"slashes/{name}", encoded(pixels(seed)))
    summary = convert(f"{store.url}/slashes", max_rejected=2)
    assert (summary.written, summary.reasons) == (2, {"unreadable file": 2})
    assert "slashes/a//2.png cannot be read, as it has // in its key" in Path("out/rejected.csv").read_text()


def test_the_version_of_a_file_is_the_one_that_the_release_noted(store):
    store.put("versioned", b"123456789")
    # The release took them from Beam: S3's ETag, which is the MD5 in quotes, and GCS's CRC32C in Base64.
    version = '"25f9e794323b453885f5181f1b624d0b"' if isinstance(store, S3) else "4waSgw=="
    bucket, path = storage.store(store.url), f"{store.url}/versioned"
    assert bucket.stat(path) == (9, version)
    assert bucket.read_with_stat(path, limit=9) == (b"123456789", (9, version))


@pytest.mark.parametrize("size", [0, 1 << 23, (1 << 24) + 1])
def test_a_file_of_any_size_is_written_and_read(store, size):
    bucket, path, content = storage.store(store.url), f"{store.url}/sized/{size}", os.urandom(size)
    bucket.write(path, content)
    assert store.get(f"sized/{size}") == content
    with bucket.open(path) as file:
        assert file.read(10) + file.read() == content


@pytest.mark.parametrize("store", [Gcs], indirect=True)
@pytest.mark.usefixtures("no_pauses")
def test_passing_faults_of_gcs_pass(store, monkeypatch):
    manifest(20, folder="flaky")
    upload(store, "flaky")
    convert("flaky/manifest.csv", "local", shards=1)
    dice = random.Random(0)

    def tamper(request, forward):
        if dice.random() < 0.1:
            return Reply(503)
        reply = forward()
        return dataclasses.replace(reply, cut_at=len(reply.body) // 2) if dice.random() < 0.1 else reply

    with Proxy(urlsplit(os.environ[store.variable]).port).running() as proxy:
        proxy.tamper = tamper
        monkeypatch.setenv(store.variable, proxy.url)
        convert(f"{store.url}/flaky/manifest.csv", f"{store.url}/steady", shards=1)
        assert imgshard.verify(f"{store.url}/steady").ok
        with pytest.raises(imgshard.UsageError, match="There is no bucket named misspelt"):
            convert("gs://misspelt/manifest.csv")
        proxy.tamper = lambda request, forward: Reply(401)
        with pytest.raises(imgshard.UsageError, match="No valid credentials for GCS"):
            convert(f"{store.url}/flaky/manifest.csv")
    assert stored(store, "steady") == checksums("local")
