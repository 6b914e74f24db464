"""A dataset that commit 1f3ec33 wrote with its defaults keeps its meanings under the same command and under --sync.

The folder `former_defaults` is what that commit left after `write_source()` and `convert()`. It must never be written
again. Its pictures have 12 bits in 16, its masks 0 and 255, and its column more digits than float32.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import imgshard

from .inputs import png, write

FORMER = Path(__file__).with_name("former_defaults")
SCAN = (np.arange(24, dtype=np.uint16) * 178).reshape(4, 6)
MASK = np.tile(np.array([0, 255], np.uint8), (4, 3))


def write_source(count=6):
    for number in range(count):
        write(f"in/{number}.png", png(SCAN - np.minimum(SCAN, number)))
        write(f"in/masks/{number}.png", png(MASK))
    lines = [f"{n}.png,masks/{n}.png,{'ab'[n % 2]},47.376886{n}\n" for n in range(count)]
    write("in/rows.csv", "".join(["path,mask,label,latitude\n", *lines]))


def convert(**options):
    given = {"size": "6x6", "fit": "pad", "layout": "raw", "shards": 2}
    return imgshard.convert("in/rows.csv", "out", workers=1, quiet=True, **given, **options)


def assert_former_meanings(count):
    samples = list(imgshard.open("out"))
    assert len(samples) == count
    for sample in samples:
        number = int(Path(sample["filename"].decode()).stem)
        np.testing.assert_array_equal(sample["mask"][..., 0], np.pad(MASK, ((1, 1), (0, 0))))
        np.testing.assert_allclose(sample["image"][1:5, :, 0], SCAN / 257, atol=0.6)
        assert sample["label"] == number % 2
        assert sample["latitude"] == pytest.approx(47.376886)


@pytest.fixture(autouse=True)
def _former_dataset(_in_an_empty_folder):
    write_source()
    shutil.copytree(FORMER, "out")


def test_the_same_command_does_nothing():
    assert convert().unchanged
    assert_former_meanings(6)


def test_a_lost_shard_is_rebuilt_as_it_was():
    shard = "train-00001-of-00002.tfrecord"
    Path("out", shard).unlink()
    convert()
    assert Path("out", shard).read_bytes() == (FORMER / shard).read_bytes()


@pytest.mark.parametrize("has_state", [True, False])
def test_new_rows_mean_what_the_old_ones_do(has_state):
    if not has_state:
        shutil.rmtree("out/.imgshard")
    for count in (8, 9):
        write_source(count)
        convert(sync=True)
        assert_former_meanings(count)
    assert convert().unchanged


def test_an_option_that_gives_another_meaning_is_refused():
    with pytest.raises(imgshard.UsageError, match="--overwrite"):
        convert(sync=True, range="0,4095")


def test_overwriting_takes_todays_defaults():
    with pytest.raises(imgshard.UsageError, match="--range 0,4095"):
        convert(overwrite=True)
    convert(overwrite=True, range="0,4095")
    sample = imgshard.open("out")[0]
    assert sample["mask"].max() == 1
    assert sample["image"][1:5].max() == 255
    assert sample["latitude"].dtype == np.float64


def test_its_unfinished_work_is_not_mixed_with_todays():
    Path("out/dataset.json").unlink()
    Path("out/train-00001-of-00002.tfrecord").unlink()
    with pytest.raises(imgshard.UsageError, match="--range 0,4095"):
        convert()
