"""The rejected rows of a large job wait in files, and give the report of a small one."""

import os
import pickle
from pathlib import Path

import pytest

import imgshard
from imgshard.transforms.out import reports
from imgshard.transforms.stages import commit as commit_stage
from imgshard.transforms.stages import write as writing

from helpers import checksums, convert, manifest, write


def as_a_large_job(monkeypatch):
    for module in (reports, writing):
        monkeypatch.setattr(module, "ROWS_OF_A_SECTION", 150)
    monkeypatch.setattr(reports, "_MOST_BYTES_CARRIED", 0)


@pytest.fixture
def source():
    listed = manifest(12, classes=["cat"]).read_text()
    return write("in/manifest.csv", listed + "".join(f"gone-{number}.png,cat\n" for number in range(400)))


def test_only_counts_travel_to_the_commit(source, monkeypatch):
    convert(source, "small", shards=3, max_rejected="100%")
    as_a_large_job(monkeypatch)
    sizes, gathered_by = [], commit_stage._contents_and_swap

    def measuring(gathered, job):
        sizes.append(len(pickle.dumps(gathered)))
        return gathered_by(gathered, job)

    monkeypatch.setattr(commit_stage, "_contents_and_swap", measuring)
    assert convert(source, shards=3, max_rejected="100%").reasons == {"missing file": 400}
    assert checksums() == checksums("small")
    assert sizes[0] < os.path.getsize("out/rejected.csv") / 5
    assert convert(source, shards=3, max_rejected="100%").unchanged
    assert os.listdir("out/.imgshard") == ["done"]


def test_a_large_job_that_is_refused_reports_every_row_in_order(source, monkeypatch):
    convert({"in/0.png": 0})
    as_a_large_job(monkeypatch)
    with pytest.raises(imgshard.ConversionError, match=r"400 rows were rejected \(400 missing file\)"):
        convert(source, overwrite=True)
    lines = Path("out/.imgshard/rejected.csv").read_text().splitlines()
    assert [line.partition(",")[0] for line in lines] == ["row", *map(str, range(13, 413))]
