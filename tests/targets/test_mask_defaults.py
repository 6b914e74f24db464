"""What masks become, and what pads them, when no option says so."""

from pathlib import Path

import numpy as np
import pytest

import imgshard

from helpers import checksums, convert, encoded, loaded, picture, rejections, write

PADDED = {"size": "16x16", "fit": "pad"}


def scenes(*values, count=4, start=0, dtype=np.uint8):
    """Write pictures of 8x16 whose masks have an upright stripe for each of `values`."""
    for number in range(start, start + count):
        picture(f"in/images/{number:04}.png", number, 8, 16)
        stripes = np.repeat(np.array(values, dtype), 16 // len(values))
        write(f"in/masks/{number:04}.png", encoded(np.tile(stripes, (8, 1))))
    return "in"


def mask_values(rows=slice(None), out="out"):
    return np.unique([sample["mask"][rows] for sample in loaded(out)]).tolist()


@pytest.mark.parametrize(("white", "dtype"), [(255, np.uint8), (65535, np.uint16)])
def test_black_and_white_are_the_classes_0_and_1(white, dtype):
    summary = convert(scenes(0, white, dtype=dtype))
    assert mask_values() == [0, 1]
    assert f"--mask-map {white}=1" in str(summary)


def test_a_rare_white_mask_among_empty_ones_is_class_1():
    scenes(0, count=400)
    convert(scenes(0, 255, count=1, start=400))
    assert mask_values() == [0, 1]


def test_white_stays_beside_other_classes():
    convert(scenes(0, 1, 2, 255))
    assert mask_values() == [0, 1, 2, 255]


def test_a_map_keeps_white():
    convert(scenes(0, 255), mask_map="255=255")
    assert mask_values() == [0, 255]


def test_a_dataset_as_the_source_keeps_its_values():
    convert(scenes(0, 255), "first", mask_map="255=255")
    convert("first")
    assert mask_values() == [0, 255]


@pytest.mark.parametrize(
    ("values", "dtype", "options", "padding"),
    [
        ((0, 1, 2, 255), np.uint8, {}, 255),
        ((0, 1, 300, 65535), np.uint16, {}, 65535),
        ((1, 0), np.uint8, {}, 0),
        ((255, 0), np.uint8, {}, 0),
        ((0, 7, 9, 200), np.uint8, {"mask_map": "7=1,9=2,200=255"}, 255),
        ((0, 1, 2, 3), np.uint8, {"mask_fill": 0}, 0),
    ],
)
def test_padding_is_the_ignore_index_or_the_background(values, dtype, options, padding):
    convert(scenes(*values, dtype=dtype), **PADDED, **options)
    assert mask_values(slice(0, 4)) == [padding]


def test_padding_must_be_stated_where_0_is_a_class():
    with pytest.raises(imgshard.UsageError, match="--mask-fill 255"):
        convert(scenes(0, 1, 2, 3), **PADDED)
    assert not Path("out").exists()
    convert("in", **PADDED, mask_fill=255)
    assert mask_values(slice(0, 4)) == [255]


def test_a_rerun_and_an_update_keep_what_the_masks_settled():
    convert(scenes(0, 255), **PADDED)
    before = checksums()
    assert convert("in", **PADDED).unchanged
    assert checksums() == before

    scenes(0, 1, 2, 255, count=1, start=4)
    convert(scenes(255, count=1, start=5), sync=True)
    assert mask_values() == [0, 1]
    assert rejections() == {"images/0004.png": "mask value not in the map"}
    assert convert("in", **PADDED).unchanged


def test_an_update_does_not_take_an_ignore_index_for_white():
    convert(scenes(0, 1, 2, 255, count=1))
    convert(scenes(0, 255, count=100, start=1), sync=True)
    assert mask_values() == [0, 1, 2, 255]


def test_a_merge_does_not_take_one_datasets_white_for_the_ignore_index():
    convert(scenes(0, 255), "white", mask_map="255=255")
    convert("in", "ones")
    with pytest.raises(imgshard.UsageError, match="add --mask-map 255=1,1=1"):
        convert(["white", "ones"])
    convert(["white", "ones"], mask_map="255=1,1=1")
    assert mask_values() == [0, 1]
