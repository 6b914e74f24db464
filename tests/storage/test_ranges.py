"""`imgshard.open` reads a bucket by range, ahead of need."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import imgshard
from imgshard.transforms import storage

from helpers import convert, manifest, pixels, python, shards
from stores import S3, Gcs, serving, upload


@pytest.fixture(scope="module", params=[S3, Gcs])
def store(request, tmp_path_factory):
    """It holds `out`, 24 records of ours, and `theirs`, the same shards with nothing beside them."""
    with serving(request.param) as store, pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("bucket"))
        convert(manifest(24), shards=2, shuffle=False)
        Path("theirs").mkdir()
        for shard in shards():
            shutil.copy(shard, "theirs")
        upload(store, "out")
        upload(store, "theirs")
        yield store


@pytest.mark.parametrize("folder", ["out", "theirs"])
def test_samples_columns_and_batches_come_from_a_bucket(store, folder):
    data = imgshard.open(f"{store.url}/{folder}")
    np.testing.assert_array_equal(data[17]["image"], pixels(17))
    assert data.column("label").tolist() == [0] * 8 + [1] * 8 + [2] * 8
    for batch in data.batches(10, shuffle=True):
        seeds = [int(name.split(b".")[0]) for name in batch["filename"]]
        np.testing.assert_array_equal(batch["image"], [pixels(seed) for seed in seeds])


@pytest.mark.parametrize("way", ["batches", "loop", "PyTorch's batch"])
def test_each_record_is_one_range_and_several_are_asked_for_at_once(store, way, monkeypatch):
    reader = storage.store(store.url)
    all_are_waiting, lengths, open_at = threading.Barrier(8, timeout=30), [], reader.open_at

    def read_when_all_are_asked_for(path, start, length, expected):
        all_are_waiting.wait()
        lengths.append(length)
        return open_at(path, start, length, expected)

    monkeypatch.setattr(reader, "open_at", read_when_all_are_asked_for)
    data = imgshard.open(f"{store.url}/out")[::3]
    ways = {
        "batches": lambda: data.batches(1, workers=1),
        "loop": lambda: data,
        "PyTorch's batch": lambda: data.__getitems__(range(8)),
    }
    assert len(list(ways[way]())) == len(lengths) == 8
    assert sum(lengths) < imgshard.info(f"{store.url}/out").splits["train"].bytes / 2


def test_a_fork_reads_with_connections_of_its_own(store):
    code = f"""
import multiprocessing, imgshard
data = imgshard.open("{store.url}/out")
data[0]
def label(index):
    return int(data[index]["label"])
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(sum(pool.map(label, range(24), 1)))
"""
    assert python(code) == "24\n"
