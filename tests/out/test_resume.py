"""Same bytes, reruns, repairs and overwrites."""

import json
import os
import random
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import imgshard

from helpers import (
    by_name,
    checksums,
    convert,
    convert_with_losses,
    examples,
    manifest,
    picture,
    rejections,
    run,
    shards,
    write,
)


def stamps(out="out"):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path(out).rglob("*") if path.is_file()}


def rewritten(before):
    return {name for name, stamp in stamps().items() if before.get(name) != stamp and ".tfrecord" in name}


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_bytes_do_not_depend_on_workers_hash_seed_or_listing_order(compression, monkeypatch):
    for i in range(150):
        picture(f"in/{'abc'[i % 3]}/{i}.jpg", i)
    options = {"resize": 8, "shards": 5, "compression": compression}
    assert run("convert", "in", "a", *(f"--{k}={v}" for k, v in options.items()), "--workers=3").returncode == 0
    scandir = os.scandir

    class Backwards(list):
        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    with monkeypatch.context() as patch:  # This process has another hash seed, too.
        patch.setattr(os, "scandir", lambda path: Backwards(reversed(list(scandir(path)))))
        convert("in", "b", **options)
    assert checksums("a") == checksums("b")


def test_a_rerun_does_nothing_whatever_way_it_runs():
    convert(manifest(30), shards=3)
    before = stamps()
    assert convert("in/manifest.csv", shards=3, workers=None, max_rejected=5, runner="DirectRunner").unchanged
    assert stamps() == before


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("rows", [12, 90], ids=["whole shards", "shards of several parts"])
@pytest.mark.parametrize("change", ["mended", "edited", "shard removed", "shard cut", "dataset.json removed"])
def test_a_rerun_rebuilds_only_what_changed(change, rows, compression):
    source, options = manifest(rows), {"shards": 3, "shuffle": False, "compression": compression}
    write("in/0.png", "broken")
    convert(source, **options)
    before, first = stamps(), shards()[0]
    {
        "mended": lambda: picture("in/0.png"),
        "edited": lambda: picture("in/1.png", 999),
        "shard removed": lambda: os.remove(first),
        "shard cut": lambda: os.truncate(first, 50),
        "dataset.json removed": lambda: os.remove("out/dataset.json"),
    }[change]()
    assert not convert(source, **options).unchanged
    assert rewritten(before) == (set() if "json" in change else {Path(first).name})
    convert(source, "fresh", **options)
    assert checksums() == checksums("fresh")
    assert convert(source, **options).unchanged


def test_shards_are_renumbered_when_one_stops_being_empty():
    source = manifest(3)
    write("in/0.png", "broken")
    convert_with_losses(source, shards=3, shuffle=False)
    picture("in/0.png")
    for out in ("out", "fresh"):
        convert(source, out, shards=3, shuffle=False)
    assert checksums() == checksums("fresh")


@pytest.mark.parametrize(
    ("options", "edit", "message"),
    [
        ({"resize": 8}, str, "--resize was not set and is now 8"),
        ({"seed": 1}, str, "--seed was 0 and is now 1"),
        ({}, lambda text: text + "0.png,cat\n", "had 12 rows and now has 13"),
        ({}, lambda text: text.replace("0.png,cat", "0.png,dog"), "rows have changed"),
    ],
)
def test_a_different_job_is_refused_unless_it_overwrites(options, edit, message):
    source = manifest(12)
    convert(source)
    before = stamps()
    write(source, edit(source.read_text()))
    with pytest.raises(imgshard.UsageError, match=f"{message}.*--overwrite"):
        convert(source, **options)
    assert stamps() == before
    convert(source, overwrite=True, **options)
    convert(source, "fresh", **options)
    assert checksums() == checksums("fresh")


def test_overwrite_leaves_no_old_file_and_keeps_the_users():
    source = manifest(20)
    convert(source, shards=5, split="train=0.5,test=0.5")
    write("out/notes.txt", "mine")
    for out in ("out", "fresh"):
        convert(source, out, overwrite=True, layout="tensor", compression="gzip")
    assert checksums().keys() - checksums("fresh").keys() == {"notes.txt"}


def test_too_many_rejects_keep_the_old_dataset():
    source = manifest(12)
    convert(source)
    before = checksums()
    write("in/0.png", "")
    write("in/1.png", "")
    with pytest.raises(imgshard.ConversionError, match="old dataset is kept"):
        convert(source, overwrite=True, resize=8)
    assert checksums() == before
    picture("in/0.png")
    assert convert(source, overwrite=True, resize=8).written == 11


@pytest.mark.parametrize("name", ["train.csv", "train_old/x", "labels.txt"])
def test_an_out_with_files_in_the_way_is_refused(name):
    write(f"out/{name}", "mine")
    with pytest.raises(imgshard.UsageError, match=name.split("/")[0]):
        convert(manifest(), overwrite=True)
    assert list(checksums()) == [name]


@pytest.mark.parametrize("name", ["../victim.txt", "index/../../victim.txt", "/victim.txt"])
def test_no_stored_name_leads_a_delete_outside_out(name, tmp_path):
    victim, source = write("victim.txt", "mine"), manifest()
    name = f"{tmp_path}{name}" if name.startswith("/") else name
    convert(source)
    for path in map(Path, ("out/dataset.json", "out/.imgshard/done/files.json")):
        path.write_text(path.read_text().replace('"labels.txt"', f'"labels.txt", "{name}"'))
    convert(source, overwrite=True)
    write("out/.imgshard/work/commit/x", "")
    journal = {"remove": [name], "moves": {"dataset.json": ".imgshard/work/commit/x"}}
    write("out/.imgshard/journal.json", json.dumps(journal))
    with pytest.raises(imgshard.ConversionError, match="names the file"):
        convert(source, overwrite=True)
    assert victim.read_text() == "mine"


def test_no_split_in_a_manifest_leads_outside_out():
    with pytest.raises(imgshard.UsageError, match="cannot name a split"):
        convert([{"path": picture("a.png"), "split": "../up"}])


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    kinds=st.lists(st.sampled_from(["good", "good", "good", "missing", "broken", "unlabelled"]), max_size=60),
    options=st.fixed_dictionaries(
        {"shards": st.integers(1, 9), "seed": st.integers(0, 99), "shuffle": st.booleans()},
        optional={"compression": st.just("gzip"), "layout": st.just("raw"), "resize": st.just(4)},
    ),
)
def test_every_row_is_written_or_rejected_once_and_keeps_its_split(kinds, options):
    rows = []
    for i, kind in enumerate(["good"] * 8 + kinds):  # The hash leaves neither split empty, so no row is moved there.
        rows.append((f"{kind}{i}.png", None if kind == "unlabelled" else i % 3))
        if kind != "missing":
            write(rows[-1][0], "broken") if kind == "broken" else picture(rows[-1][0], i)
    more = [(str(picture(f"more{i}.png", 100 + i)), 0) for i in range(5)] + rows
    random.Random(0).shuffle(more)

    splits = []
    for source in (rows, more):
        summary = convert_with_losses(source, split="train=0.5,val=0.5", max_rejected="100%", overwrite=True, **options)
        assert len(examples()) + summary.rejected == len(source)
        assert sorted([*by_name(), *rejections()]) == sorted(path for path, _ in source)
        assert all(name.startswith(("good", "more")) for name in by_name())
        splits.append({name: split for split in summary.splits for name in by_name(split=split)})
    assert splits[0].items() <= splits[1].items()


def test_a_rerun_keeps_the_dataset_when_its_images_have_gone():
    source = manifest(6)
    convert(source)
    before = checksums()
    for i in range(5):
        os.rename(f"in/{i}.png", f"{i}.png")
    with pytest.raises(imgshard.ConversionError, match="old dataset is kept"):
        convert(source)
    assert checksums() == before
    for i in range(5):
        os.rename(f"{i}.png", f"in/{i}.png")
    convert(source)
    assert checksums() == before


def test_state_that_a_power_failure_emptied_is_rebuilt():
    convert(manifest())
    before = checksums()
    for path in [*Path("out/.imgshard/done").iterdir(), "out/.imgshard/journal.json"]:
        write(path, "")
    convert("in/manifest.csv")
    assert checksums() == before


def test_a_rerun_never_gives_old_records_new_class_names():
    source = manifest()
    convert(source)
    write("out/dataset.json", Path("out/dataset.json").read_text().replace('"cat"', '"0 cat"'))
    with pytest.raises(imgshard.UsageError, match=r"other ids.*--overwrite"):
        convert(source)
