import hashlib
import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest

import imgshard

from helpers import convert, examples, manifest, picture, records, rejections, shards, write


def order(out="out"):
    return [int(example["image/filename"][0].split(b".")[0]) for example in examples(out)]


def test_dataset_json_describes_each_shard():
    convert(manifest(30), shards=4)
    listed = json.loads(Path("out/dataset.json").read_text())["splits"]["train"]
    assert [shard["file"] for shard in listed["shards"]] == [f"train-0000{i}-of-00004.tfrecord" for i in range(4)]
    assert sorted(name for name in os.listdir("out") if name.startswith("train")) == [
        s["file"] for s in listed["shards"]
    ]
    for shard in listed["shards"]:
        content = Path("out", shard["file"]).read_bytes()
        assert (shard["bytes"], shard["sha256"]) == (len(content), hashlib.sha256(content).hexdigest())
        assert shard["records"] == len(records(split=shard["file"]))
    assert listed["class_counts"] == {"cat": 10, "dog": 10, "owl": 10}
    assert listed["sizes"]["width"] == {"min": 16, "mean": 16, "max": 16}


def test_no_shard_is_empty():
    source = manifest(5)
    write("in/2.png", "broken")
    convert(source, shards=100)
    assert [Path(shard).name for shard in shards()] == [f"train-0000{i}-of-00004.tfrecord" for i in range(4)]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_shard_size_is_met(compression):
    convert(manifest(120, height=32, width=32), layout="raw", shard_size="60kB", compression=compression)
    sizes = [os.path.getsize(shard) for shard in shards()]
    assert min(sizes) > 42_000 and max(sizes) < 66_000


def test_gzip_holds_the_same_records():
    convert(manifest(40), "plain")
    convert("in/manifest.csv", compression="gzip")
    assert shards() == ["out/train-00000-of-00001.tfrecord.gz"]
    assert records() == records("plain")


def test_sorted_input_comes_out_mixed_in_every_shard():
    convert(manifest(180), shards=3)
    assert sorted(order()) == list(range(180))
    for shard in np.split(np.array(order()) // 60, 3):
        assert min(np.bincount(shard, minlength=3)) > 10
        assert sum(a != b for a, b in itertools.pairwise(shard)) > 25


def test_the_seed_decides_the_order_and_no_shuffle_keeps_it():
    for out, options in {"a": {}, "b": {"seed": 1}, "c": {"no_shuffle": True}}.items():
        convert(manifest(40), out, shards=3, **options)
    assert order("a") != order("b") != order("c") == list(range(40))


def test_bad_rows_are_reported_and_the_job_goes_on():
    source = manifest(8)
    os.remove("in/1.png")
    write("in/2.png", "words")
    os.remove("in/3.png")
    os.mkdir("in/3.png")
    summary = convert(source, max_rejected=3)
    assert (summary.written, summary.rejected, sorted(order())) == (5, 3, [0, 4, 5, 6, 7])
    assert rejections() == {"1.png": "missing file", "2.png": "not an image", "3.png": "unreadable file"}
    assert Path("out/rejected.csv").read_text().splitlines()[1].startswith("2,1.png,missing file,")


@pytest.mark.parametrize(("limit", "allowed"), [(None, False), (1, False), (2, True), ("10%", False), ("11%", True)])
def test_max_rejected(limit, allowed):
    source = manifest(10)
    write("in/1.png", "")
    write("in/2.png", "")
    for _ in ("first run", "a rerun that mends nothing"):
        if allowed:
            assert convert(source, max_rejected=limit).rejected == 2
        else:
            with pytest.raises(imgshard.TooManyRejected) as raised:
                convert(source, max_rejected=limit)
            assert raised.value.summary.written == len(records()) == 8


def test_no_row_converted_is_a_failure_that_other_options_may_follow():
    source = {picture("a.png"): 0}
    with pytest.raises(imgshard.ConversionError, match=r"No row converted.*--max-pixels"):
        convert(source, max_pixels=10)
    assert os.listdir("out") == ["rejected.csv"]
    assert (convert(source).written, rejections()) == (1, {})


def test_rejected_csv_holds_no_formula():
    convert({picture("a.png"): 0, "=cmd|' /C calc'!A0": 0, "@x\x1b[2J": 0}, max_rejected=2)
    assert rejections().keys() == {"'=cmd|' /C calc'!A0", "'@x\\x1b[2J"}
