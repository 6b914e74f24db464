"""--sync on datasets that have no ledgers: those of the first release, and any that has lost .imgshard."""

import os
import shutil
from pathlib import Path

import pytest
from released.test_rerun import FINISHED, write_source
from syncing import NOTHING, assert_as_fresh, file_versions, listed, some_rows, sync

import imgshard

from helpers import by_name, convert, picture, shards, write


@pytest.fixture
def source():
    write_source()
    shutil.copytree(FINISHED, "out")
    return Path("in/manifest.csv")


def test_nothing_is_written_if_nothing_has_changed(source):
    before = file_versions()
    assert convert(source, sync=True).update == NOTHING
    assert file_versions() == before


@pytest.mark.parametrize("has_state", [True, False])
def test_the_first_update_is_right_and_the_second_is_cheap(source, has_state, opened):
    if not has_state:
        shutil.rmtree("out/.imgshard")
    first_shard = [example["image/filename"][0].decode() for example in by_name(split="train-00000").values()]
    removed, relabelled, changed = first_shard[:3]
    lines = [line for line in source.read_text().splitlines() if not line.startswith((f"{removed},", f"{relabelled},"))]
    write(source, "\n".join([*lines, f"{relabelled},ant", f"{picture('in/new.png').name},dog"]))
    picture(f"in/{changed}")
    counts = {"added": 1, "removed": 1, "relabelled": 1, "changed": 1}

    assert convert(source, sync=True, dry_run=True).update == NOTHING | counts
    assert convert(source, sync=True).update == NOTHING | counts
    assert [Path(shard).read_bytes() for shard in shards()[1:4]] == [
        Path(shard).read_bytes() for shard in shards(FINISHED)[1:]
    ]
    assert_as_fresh(source)

    write(source, source.read_text().replace(",ant", ",cat"))
    opened.clear()
    assert convert(source, sync=True).update == NOTHING | {"relabelled": 1}
    assert opened == []


def test_records_without_filenames_cannot_be_matched():
    convert(listed(some_rows(4)), layout="tensor")
    shutil.rmtree("out/.imgshard")
    with pytest.raises(imgshard.UsageError, match="stores no filenames"):
        sync(some_rows(5))


def test_an_updated_tensor_dataset_without_its_state_is_still_rebuilt_with_its_ids():
    convert(listed(some_rows(4)), layout="tensor")
    sync([*some_rows(4), {"path": "4.png", "label": "ant"}])
    shutil.rmtree("out/.imgshard")
    assert convert("in/list.csv", layout="tensor").classes == ["cat", "owl", "ant"]
    assert_as_fresh(layout="tensor")


def test_rows_keep_their_splits_without_the_state():
    convert(listed(some_rows(12)), folds=2)
    before = by_name(split="fold0").keys()
    shutil.rmtree("out/.imgshard")
    sync(some_rows(20))
    assert len(by_name(split="fold0")) == 10
    assert before <= by_name(split="fold0").keys()


def test_a_damaged_ledger_counts_as_none():
    convert(listed(some_rows(6)))
    checkpoint = Path("out/.imgshard/done/train-00000.shard.json")
    os.truncate(checkpoint, checkpoint.stat().st_size // 2)
    assert sync(some_rows(7)).update == NOTHING | {"added": 1}
    assert_as_fresh()
