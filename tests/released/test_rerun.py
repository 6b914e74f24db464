"""A dataset that commit ef77c58 finished is still up to date, and can still be repaired.

The folder `finished` is what that commit left after `write_source()` and `convert()`. It must never be written again.
Its first two shards were written as one piece each, and the last two as two pieces each.
"""

import shutil
from pathlib import Path

import pytest

import imgshard

from .inputs import pixels, png, write

FINISHED = Path(__file__).with_name("finished")
SHARDS = [f"train-{number:05d}-of-00004.tfrecord" for number in range(4)]


def write_source():
    lines = ["path,label\n"]
    for i in range(90):
        write(f"in/{i}.png", png(pixels(i, height=2, width=3)))
        lines.append(f"{i}.png,{['cat', 'dog', 'owl'][i % 3]}\n")
    write("in/17.png", "This is no picture.")
    write("in/manifest.csv", "".join(lines))


def convert(workers=2):
    return imgshard.convert("in/manifest.csv", "out", shards=4, workers=workers, quiet=True)


def file_versions():
    """Return the inode and modification time of each file in OUT, one of which any write changes."""
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    return {str(path.relative_to("out")): (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


@pytest.fixture(autouse=True)
def _finished_dataset(_in_an_empty_folder):
    write_source()
    shutil.copytree(FINISHED, "out")


@pytest.mark.parametrize("workers", [1, 2])
def test_the_same_convert_does_nothing(workers):
    before = file_versions()
    summary = convert(workers)
    assert summary.unchanged
    assert summary.written == 89
    assert summary.reasons == {"not an image": 1}
    assert file_versions() == before


@pytest.mark.parametrize("deleted", SHARDS)
def test_only_a_deleted_shard_is_rebuilt_and_with_the_same_bytes(deleted):
    before = file_versions()
    Path("out", deleted).unlink()
    summary = convert()
    after = file_versions()
    assert not summary.unchanged
    assert [shard for shard in SHARDS if after[shard] != before[shard]] == [deleted]
    assert Path("out", deleted).read_bytes() == (FINISHED / deleted).read_bytes()
    assert Path("out/rejected.csv").read_bytes() == (FINISHED / "rejected.csv").read_bytes()
    assert imgshard.verify("out").ok
