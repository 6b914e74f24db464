"""`inspect --pixels`, judged by numpy on what TensorFlow decodes."""

import json
import os

import numpy as np
import pytest

import imgshard
from imgshard import cli

from helpers import convert, encoded, loaded, picture, pixels, shards, write_records


def assert_figures(found, images):
    every = np.concatenate([image.reshape(-1, image.shape[-1]) for image in images]).astype(np.float64)
    np.testing.assert_allclose(found.mean, np.nanmean(every, axis=0), rtol=1e-9)
    np.testing.assert_allclose(found.std, np.nanstd(every, axis=0), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"layout": "raw", "channels": 1}, {"dtype": "uint16"}], ids=str)
def test_each_split_and_the_whole_get_the_figures_of_their_pixels(options):
    rows = [{"path": picture(f"{i}.jpg", i, 10 + 50 * i, 200), "split": ["train", "val"][i % 2]} for i in range(6)]
    convert(rows, shards=2, **options)
    report = imgshard.inspect("out", pixels=True)
    images = {split: [example["image"] for example in loaded("out", split)] for split in ("train", "val")}
    assert_figures(report.splits["train"].pixels, images["train"])
    assert_figures(report.splits["val"].pixels, images["val"])
    assert_figures(report.pixels, images["train"] + images["val"])


def test_another_tools_grey_and_colour_files_count_as_load_gives_them():
    write_records("file", [{"image": encoded(pixels(i, channels=channels))} for i, channels in enumerate([3, 1, 4, 3])])
    assert_figures(imgshard.inspect("file", pixels=True).pixels, [example["image"] for example in loaded("file")])


def test_arrays_far_from_zero_keep_their_precision_and_nan_is_left_out():
    arrays = 1e9 + np.random.default_rng(0).normal(size=(3, 4, 5, 7))
    arrays[0, 0, 0, 2] = np.nan
    convert([(array, 0) for array in arrays], layout="tensor-example")
    assert_figures(imgshard.inspect("out", pixels=True).pixels, arrays)


def test_the_command_prints_both_scales_and_only_when_asked(capsys):
    write_records("file", [{"image": encoded(np.uint8([[[0, 51, 255], [102, 51, 255]]]))}])
    assert cli.main(["inspect", "file", "--pixels"]) == 0
    printed = capsys.readouterr().out
    assert "mean [51, 51, 255], std [51, 0, 0]" in printed
    assert "divided by 255: mean [0.2, 0.2, 1], std [0.2, 0, 0]" in printed
    assert cli.main(["inspect", "file", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["pixels"] is None


def test_damage_gives_an_error_and_no_figures():
    write_records("file", [{"image": encoded(pixels())}, {"image": encoded(pixels(1))[:60]}])
    with pytest.raises(imgshard.DatasetError, match="file, record 1: its image does not decode"):
        imgshard.inspect("file", pixels=True)
    convert({picture("a.png"): "cat"})
    os.truncate(shards()[0], 0)
    with pytest.raises(imgshard.DatasetError, match="has 0 bytes"):
        imgshard.inspect("out", pixels=True)


def test_arrays_that_share_no_channels_are_refused():
    convert([(np.zeros((2, 2, bands)), 0) for bands in (5, 6)], layout="tensor-example", shuffle=False)
    with pytest.raises(imgshard.UsageError, match="5 and 6"):
        imgshard.inspect("out", pixels=True)
