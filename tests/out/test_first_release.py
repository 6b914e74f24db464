"""A commit that the first release left half done is replaced.

The folder `half_committed` is what that release left when it was killed between moving its two shards into place. It
was overwriting a dataset whose shards had the same names and sizes, and the opposite labels.
"""

import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

import imgshard

from helpers import convert, labels, write

SECOND_SHARD = "train-00001-of-00002.tfrecord"


@pytest.fixture(autouse=True)
def _half_committed(_in_an_empty_folder):
    write("in/new.csv", "path,label\n" + "".join(f"{number}.png,{'ab'[number % 2]}\n" for number in range(6)))
    for number in range(6):
        Image.new("RGB", (2, 2), (number, 0, 0)).save(f"in/{number}.png")
    shutil.copytree(Path(__file__).with_name("half_committed"), "out")


def assert_is_finished():
    assert labels() == {f"{number}.png": [number % 2] for number in range(6)}
    assert imgshard.verify("out").ok
    assert os.listdir("out/.imgshard") == ["done"]


@pytest.mark.parametrize("options", [{}, {"sync": True}, {"overwrite": True}], ids=str)
@pytest.mark.parametrize("has_journal", [True, False], ids=["with its journal", "after its journal was deleted"])
def test_the_next_command_gives_the_dataset(has_journal, options):
    if not has_journal:
        os.remove("out/.imgshard/journal.json")
    convert("in/new.csv", shards=2, **options)
    assert_is_finished()


def test_a_shard_that_is_lost_is_not_taken_for_the_file_of_its_name():
    (staged,) = Path("out/.imgshard/work").glob("train-00001*.piece")
    write(f"out/{SECOND_SHARD}", bytes(staged.stat().st_size))
    staged.unlink()
    convert("in/new.csv", shards=2)
    assert_is_finished()


def test_a_file_that_no_list_names_is_still_the_users():
    os.remove("out/.imgshard/journal.json")
    mine = write("out/train-00000-of-00007.tfrecord", "mine")
    with pytest.raises(imgshard.UsageError, match="would match train"):
        convert("in/new.csv", shards=2, overwrite=True)
    assert mine.read_text() == "mine"
