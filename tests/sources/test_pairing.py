"""The one pairing by name."""

import pytest

from imgshard.transforms.sources import pairing
from imgshard.transforms.sources.pairing import pictures_called


@pytest.mark.parametrize(
    ("key", "pictures", "expected"),
    [
        ("labels/train/1", "images/train/1.jpg images/val/1.jpg", "images/train/1.jpg"),
        ("val_labels/1", "train_images/1.jpg valid_images/1.jpg", "valid_images/1.jpg"),
        ("labels/test/1", "images/train/1.jpg", ""),
        ("labels/train/1", "images/1.jpg runs/test/plot.png", "images/1.jpg"),
        ("clip2/xml/1", "clip1/frames/1.jpg clip2/frames/1.jpg", "clip2/frames/1.jpg"),
        ("xml/1", "cat/1.jpg dog/1.jpg", "cat/1.jpg dog/1.jpg"),
        ("1", "2.jpg old/1.jpg", ""),
        ("1.jpg", "1.jpg 1.png", "1.jpg"),
    ],
)
def test_a_partner_finds_the_pictures_of_its_name_in_its_own_folders(key, pictures, expected):
    assert pictures_called([key], pictures.split())[key] == expected.split()


def test_folders_that_repeat_their_names_take_no_more_work_for_each(monkeypatch):
    looks, spellings = [], pairing._spellings
    monkeypatch.setattr(pairing, "_spellings", lambda folder: looks.append(folder) or spellings(folder))
    keys = [f"clip{number}/0" for number in range(500)]
    assert pictures_called(keys, [f"{key}.png" for key in keys]) == {key: [f"{key}.png"] for key in keys}
    assert len(looks) <= 3 * len(keys)
