import hashlib
import shutil

import numpy as np
import pytest

import imgshard
from imgshard.transforms.storage import buckets

from helpers import checksums, convert, encoded, loaded, manifest, pixels, python, run, write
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
        convert(its_source, out, shards=2, compression=compression)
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
