"""What the trial rows do not show is found while writing. It rejects a few rows, or nothing is committed."""

from pathlib import Path

import numpy as np
import pytest

import imgshard
from imgshard.transforms.stages import mask_trial

from helpers import convert, encoded, picture, rejections, write


@pytest.fixture(autouse=True)
def _a_trial_of_one_row(monkeypatch):
    monkeypatch.setattr("imgshard.transforms.manifest.manifest.TRIAL_ROWS", 1)
    monkeypatch.setattr("imgshard.transforms.manifest.manifest._FEWEST_TRIAL_ROWS", 1)
    monkeypatch.setattr(mask_trial, "_MOST_EMPTY_MASKS", 0)


def masked(usual, odd):
    """Write twelve pictures, of which the first three have a mask with the values `odd`."""
    for number in range(12):
        picture(f"in/images/{number:02}.png", number, 2, 4)
        values = np.array(odd if number < 3 else usual, np.uint8)
        write(f"in/masks/{number:02}.png", encoded(np.resize(values, (2, 4))))
    return "in"


def assert_nothing_committed(source, advice, **options):
    with pytest.raises(imgshard.ConversionError, match=f"Nothing was committed.*{advice}"):
        convert(source, **options)
    assert not list(Path("out").glob("*.tfrecord"))
    assert not Path("out/dataset.json").exists()


def test_white_drawings_among_photos():
    drawing = np.full((4, 4, 4), 255, np.uint8)
    drawing[:2, :, 3] = 0
    for number in range(12):
        picture(f"in/{number:02}.png", number)
    for number in range(3):
        write(f"in/{number:02}.png", encoded(drawing))
    assert_nothing_committed("in", "--background black")
    assert convert("in", background="black").written == 12


def test_other_classes_among_black_and_white_masks():
    assert_nothing_committed(masked([0, 255], odd=[0, 1, 255]), "--mask-map")
    assert convert("in", max_rejected=3).written == 9
    assert set(rejections().values()) == {"mask value not in the map"}


def test_white_among_empty_masks():
    assert_nothing_committed(masked([0], odd=[0, 255]), "--mask-map 255=1")
    convert("in", mask_map="255=1")
    assert imgshard.info("out").mask_pixels["train"].keys() == {"0", "1"}


def test_more_classes_among_binary_masks_that_are_padded():
    padded = {"size": "4x4", "fit": "pad"}
    assert_nothing_committed(masked([0, 1], odd=[0, 2]), "--mask-fill 255", **padded)
    assert convert("in", mask_fill=255, **padded).written == 12
