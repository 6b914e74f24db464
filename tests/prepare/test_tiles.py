"""--tile, judged by the source's own pixels and by slices of them."""

import collections
import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from syncing import NOTHING, assert_as_fresh, listed, some_rows, sync

import imgshard
from imgshard import cli

from annotating import coco, pixel_boxes
from helpers import checksums, convert, encoded, examples, image_of, loaded, manifest, picture, rejections, write


def noise(*shape, seed=0, below=256, dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, below, shape).astype(dtype)


def corner(sample):
    return int(sample["tile_y"]), int(sample["tile_x"])


def window(array, sample, scale=1):
    (top, left), (height, width) = corner(sample), sample["image"].shape[:2]
    return array[scale * top : scale * (top + height), scale * left : scale * (left + width)]


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.tuples(st.integers(1, 40), st.integers(1, 40)), st.tuples(st.integers(6, 20), st.integers(6, 20)),
    st.integers(0, 3),
)  # fmt: skip
def test_tiles_are_stitched_back_to_the_very_picture_and_mask(size, tile, overlap):
    image, mask = noise(*size, 3), noise(*size, 1, below=5)
    write("in/a.png", encoded(image))
    write("in/a_mask.png", encoded(mask))
    source = write("in/list.csv", "path,mask\na.png,a_mask.png\n")
    convert(source, tile=tile, overlap=overlap, mask_fill=9, overwrite=True)

    canvas = np.full((*np.maximum(size, tile), 4), -1)
    by_geometry = {"image": None, "mask": None}
    for sample in imgshard.open("out", geometry=True):
        assert sample["image"].shape == (*tile, 3)
        window(canvas, sample)[:] = np.dstack([sample["image"], sample["mask"]])
        for name, whole in by_geometry.items():
            by_geometry[name] = imgshard.mask_to_source(sample[name], sample["geometry"], fill=7, into=whole)
    np.testing.assert_array_equal(canvas[: size[0], : size[1]], np.dstack([image, mask]))
    assert set(canvas[size[0] :, :, 3].flat) | set(canvas[:, size[1] :, 3].flat) <= {9}
    np.testing.assert_array_equal(by_geometry["image"], image)
    np.testing.assert_array_equal(by_geometry["mask"], mask)


def test_the_last_tile_ends_at_the_edge_and_counts_tell_rows_from_records():
    picture("in/cat/a.png", 0, 20, 50)
    picture("in/owl/b.png", 1, 20, 20)
    summary = convert("in", tile=20, overlap=4)
    found = sorted((sample["filename"], int(sample["label"]), *corner(sample)) for sample in loaded())
    assert found == [(b"cat/a.png", 0, 0, left) for left in (0, 16, 30)] + [(b"owl/b.png", 1, 0, 0)]
    assert (summary.rows, summary.written, summary.rejected, summary.splits) == (2, 4, 0, {"train": 4})
    assert convert("in", "other", tile=20, overlap=4, dry_run=True).written == 4
    assert imgshard.verify("out", strict=True).ok


@pytest.mark.parametrize(("options", "has_sliver"), [({}, False), ({"min_visible": 0}, True)])
def test_boxes_are_clipped_and_slivers_dropped(options, has_sliver):
    across, sliver = (1, [30, 10, 20, 10]), (2, [10, 20, 31, 10])
    convert(coco("in/a.json", {"a.png": [across, sliver]}), tile=40, **options)
    boxes = {example["tile_x"][0]: pixel_boxes(example).round(3).tolist() for example in examples()}
    assert boxes == {0: [[30, 10, 40, 20], [10, 20, 40, 30]], 40: [[0, 10, 10, 20], *[[0, 20, 1, 30]] * has_sliver]}
    assert len({example["image/source_id"][0] for example in examples()}) == 2
    assert imgshard.verify("out").ok


def test_object_masks_and_keypoints_are_cut_along():
    more = {"segmentation": [[30, 10, 50, 10, 50, 20, 30, 20]], "keypoints": [32, 12, 2, 45, 15, 2]}
    source = coco("in/a.json", {"a.png": [(1, [30, 10, 20, 10], more)]}, ["cat"])
    convert(source, "whole", object_masks=True)
    convert(source, tile=40, object_masks=True)
    (whole,), tiles = (
        imgshard.open("whole", box_format="xyxy"),
        sorted(imgshard.open("out", box_format="xyxy"), key=corner),
    )
    np.testing.assert_array_equal(np.concatenate([tile["masks"] for tile in tiles], axis=2), whole["masks"])
    assert [tile["keypoints"][..., 2].tolist() for tile in tiles] == [[[2, 0]], [[0, 2]]]
    np.testing.assert_allclose(
        [tiles[0]["keypoints"][0, 0, :2], tiles[1]["keypoints"][0, 1, :2]], [[32, 12], [5, 15]], atol=0.51
    )


def test_an_aligned_picture_of_a_finer_grain_is_cut_along():
    sharp = noise(48, 64, 3)
    picture("in/a.png", 0, 24, 32)
    write("in/sharp.png", encoded(sharp))
    convert(write("in/list.csv", "path,hr\na.png,sharp.png\n"), tile=16, aligned="target=hr")
    tiles = list(imgshard.open("out"))
    assert len(tiles) == 4
    for sample in tiles:
        np.testing.assert_array_equal(sample["target"], window(sharp, sample, 2))


def test_tiles_of_a_picture_are_in_one_split_and_lie_apart():
    convert(manifest(20, ["cat"], height=32, width=32), tile=8, split="train=0.8,test=0.2", shards=2)
    names = {split: [each["image/filename"][0] for each in examples("out", split)] for split in ("train", "test")}
    assert not set(names["train"]) & set(names["test"])
    assert set(collections.Counter(names["train"] + names["test"]).values()) == {16}
    assert sum(a == b for a, b in itertools.pairwise(names["train"])) < 0.15 * len(names["train"])  # By chance, 6%.


def test_without_a_shuffle_tiles_keep_the_order_of_rows():
    convert(manifest(5, height=8, width=24), tile=8, shuffle=False, shards=3)
    found = [(each["image/filename"][0].decode(), each["tile_x"][0]) for each in examples()]
    assert found == [(f"{row}.png", left) for row in range(5) for left in (0, 8, 16)]


def test_a_picture_is_decoded_once(monkeypatch):
    from imgshard.transforms.image.jpeg import Jpeg

    source, decoded, decode = manifest(1, ending="jpg", height=64, width=64), [], Jpeg.load
    monkeypatch.setattr(Jpeg, "load", lambda *given, **named: decoded.append(1) or decode(*given, **named))
    convert(source, "few", tile=32)
    for_four = len(decoded)
    convert(source, "many", tile=8)
    assert 0 < len(decoded) - for_four <= for_four


def test_a_damaged_picture_rejects_its_row_and_a_rerun_takes_it_in_once_mended():
    source = manifest(12, ["cat"], height=16, width=16)
    whole = Path("in/3.png").read_bytes()
    write("in/3.png", whole[:150])
    summary = convert(source, tile=8)
    assert (summary.rows, summary.written, summary.rejected, list(rejections())) == (12, 44, 1, ["3.png"])
    write("in/3.png", whole)
    convert(source, tile=8)
    convert(source, "fresh", tile=8)
    assert checksums() == checksums("fresh")
    assert convert(source, tile=8).unchanged


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_sync_converts_only_what_has_changed(compression, opened):
    options = {"tile": 8, "shards": 3, "compression": compression}
    convert(listed(rows := some_rows(30)), **options)
    rows = [*rows[1:], *some_rows(2, first=30)]
    rows[0]["label"] = "cat"
    picture("in/5.png", 99, 30, 30)
    listed(rows)
    opened.clear()
    assert sync(rows).update == NOTHING | {"added": 2, "removed": 1, "relabelled": 1, "changed": 1}
    assert {"1.png", "5.png", "30.png", "31.png"} <= set(opened)
    assert_as_fresh(**options)
    assert sync(rows).unchanged


@pytest.mark.parametrize("lost", ["out/.imgshard", "out/dataset.json", "out/train-00001-of-00003.tfrecord"])
def test_a_rerun_repairs_what_is_lost(lost):
    convert(source := manifest(12), tile=8, shards=3)
    before = checksums()
    shutil.rmtree(lost) if Path(lost).is_dir() else Path(lost).unlink()
    convert(source, tile=8, shards=3)
    assert checksums() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--overlap=4", "Add --tile"),
        ("--tile=8 --overlap=8", "less than --tile"),
        ("--tile=8 --min-visible=10", "0 to 1"),
    ],
)
def test_options_that_do_not_fit_are_refused(arguments, message, capsys):
    assert cli.main(["convert", str(manifest(2)), "out", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.fixture
def small_is_large(monkeypatch):
    """A TIFF of over 4,096 pixels is then read in pieces."""
    monkeypatch.setattr("imgshard.transforms.image.large_tiff._MOST_PIXELS_DECODED_WHOLE", 4096)
    monkeypatch.setattr("imgshard.transforms.sources.fetch.MOST_BYTES_READ_WHOLE", 100)


@pytest.mark.parametrize(
    "how",
    [
        {"tile": (32, 16)},
        {"tile": (16, 16), "compression": "zlib", "predictor": True, "bigtiff": True},
        {"rowsperstrip": 7, "byteorder": ">"},
        {"tile": (16, 32), "planarconfig": "separate"},
    ],
)
def test_a_large_tiff_and_its_mask_are_read_in_pieces(how, small_is_large):
    image, mask = noise(100, 90, 3), noise(100, 90, below=4)
    Path("in").mkdir()
    tifffile.imwrite("in/a.tif", np.moveaxis(image, 2, 0) if "planarconfig" in how else image, photometric="rgb", **how)
    tifffile.imwrite("in/m.tif", mask, tile=(16, 16))
    convert(write("in/list.csv", "path,mask\na.tif,m.tif\n"), tile=40, overlap=5, max_file_bytes=1000)
    tiles = list(imgshard.open("out", geometry=True))
    assert len(tiles) == 9
    for sample in tiles:
        np.testing.assert_array_equal(sample["image"], window(image, sample))
        np.testing.assert_array_equal(sample["mask"][..., 0], window(mask, sample))
        box = imgshard.boxes_to_source([[0, 0, 1, 1]], sample["geometry"], to="yxyx")
        assert box.tolist() == [[*corner(sample), *np.add(corner(sample), 40)]]


def test_a_tiff_beyond_the_pixel_limit_needs_no_option():
    """Its 20,000 x 10,000 pixels are one compressed tile over and over."""
    tile = noise(512, 512, below=2) * 200
    tiles = itertools.repeat(tile, 40 * 20)
    Path("in").mkdir()
    tifffile.imwrite("in/a.tif", tiles, shape=(20_000, 10_000), dtype="uint8", tile=(512, 512), compression="zstd")
    summary = convert(
        "in", tile=512, channels=1, transform=lambda each: each if each.columns["tile_x"] == 512 else None
    )
    assert summary.written == 40
    last = max(examples(), key=lambda example: example["tile_y"])
    np.testing.assert_array_equal(image_of(last)[..., 0], np.roll(tile, 512 - (20_000 - 512) % 512, axis=0))


def test_a_large_tiff_that_is_cut_short_is_rejected_whole(small_is_large):
    for seed in range(12):
        picture(f"in/{seed}.png", seed, 40, 40)
    tifffile.imwrite("in/a.tif", noise(100, 90, 3), tile=(16, 16), compression="zlib")
    data = Path("in/a.tif").read_bytes()
    write("in/a.tif", data[:-2000] + bytes(2000))
    assert convert("in", tile=40).written == 12
    assert list(rejections()) == ["a.tif"]


def test_too_many_tiles_are_refused_at_once():
    with pytest.raises(imgshard.ImgshardError, match=r"120,000 tiles.*Raise --tile"):
        convert(manifest(1, height=300, width=400), tile=1)


def test_the_bands_of_a_large_tiff_are_never_scaled_differently(small_is_large):
    values = noise(120, 90, dtype=np.float32)
    values[:40] = noise(40, 90, below=2)  # By themselves, these rows would pass for black and white.
    Path("in").mkdir()
    tifffile.imwrite("in/a.tif", values, tile=(16, 16))
    with pytest.raises(imgshard.ImgshardError, match="--range 0,255"):
        convert("in", tile=40)
    convert("in", tile=40, range="0,255", channels=1)
    for sample in imgshard.open("out"):
        np.testing.assert_array_equal(sample["image"][..., 0], window(values, sample))
