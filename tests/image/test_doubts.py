"""A picture loses no depth, page or drawing unasked: it is a rejected row, or the source is refused."""

import re
import shlex

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import imgshard
from imgshard import cli
from imgshard.transforms import DecodeImages, NormaliseChannels, ReadManifest, SerializeExamples, WriteDataset
from imgshard.transforms.errors import BadRow
from imgshard.transforms.image.colour import Colour
from imgshard.transforms.image.decode import open_picture
from imgshard.transforms.image.doubts import DOUBT_REASONS, Doubts, stack
from imgshard.transforms.image.masks import open_mask

from helpers import by_name, convert, encoded, examples, image_of, picture, pixels, rejections, shards, write


def ramp(low, high, dtype="uint16"):
    return np.linspace(low, high, 12 * 16).reshape(12, 16).astype(dtype)


def tiff(path, samples, **settings):
    tifffile.imwrite(write(path, b""), samples, **{"photometric": "minisblack", **settings})
    return str(path)


def scans(count, top, name="scan"):
    return [tiff(f"in/{name}{i}.tif", ramp(i, top)) for i in range(count)]


def refusal(source="in", **options):
    with pytest.raises(imgshard.UsageError) as raised:
        convert(source, **options)
    return str(raised.value)


def grey(example):
    return image_of(example)[..., 0]


def normalised(path, **options):
    with open(path, "rb") as file:
        return open_picture(file.read()).normalised(Colour(**{"channels": 1, "dtype": None, **options})).pixels[..., 0]


@pytest.mark.parametrize(
    ("low", "high", "dtype", "offered"),
    [
        (0, 1000, "uint16", (0, 1023)),
        (100, 3000, "uint16", (0, 4095)),
        (0, 255, "uint16", (0, 255)),
        (29000, 31000, "uint16", (29000, 31000)),
        (-1024, 3071, "int16", (-1024, 3071)),
        (0, 70000, "int32", (0, 70000)),
        (0, 1 / 64, "float32", (0, 1 / 64)),
        (-1, 1, "float32", (-1, 1)),
    ],
)
def test_the_range_that_a_refusal_offers_settles_it(low, high, dtype, offered):
    samples = ramp(low, high, dtype)
    tiff("in/a.tif", samples)
    option = re.search(r"add (--range[ =]\S+)\. ", refusal())[1]
    assert cli.main(["convert", "in", "out", "--workers", "1", *shlex.split(option)]) == 0
    np.testing.assert_allclose(grey(examples()[0]), np.interp(samples, offered, (0, 255)), atol=0.51)


@pytest.mark.parametrize("dtype", ["uint16", "int16", "int32"])
def test_uint16_keeps_the_values(dtype):
    tiff("in/dim.tif", ramp(0, 200, dtype))
    tiff("in/bright.tif", ramp(0, 4095, dtype))
    convert("in", dtype="uint16", channels=1)
    np.testing.assert_array_equal(image_of(by_name()["dim.tif"], "uint16")[..., 0], ramp(0, 200))
    np.testing.assert_array_equal(image_of(by_name()["bright.tif"], "uint16")[..., 0], ramp(0, 4095))


def test_a_hot_pixel_does_not_hide_12_bits():
    samples = ramp(0, 4095)
    samples[0, 0] = 65535
    with pytest.raises(BadRow, match="--range 0,4095"):
        normalised(tiff("a.tif", samples))
    assert normalised("a.tif", range=(0, 4095))[0, 0] == 255
    np.testing.assert_allclose(normalised("a.tif", range="full"), samples / 257, atol=0.5)


@pytest.mark.parametrize("range", [None, (0, 4095)])
def test_a_depth_that_the_file_states_is_not_doubted_and_a_range_is_in_its_values(range):
    samples = ramp(0, 500)
    write("a.pgm", b"P5 16 12 4095\n" + samples.astype(">u2").tobytes())
    write("a.jp2", bytes(imagecodecs.jpeg2k_encode(samples, bitspersample=12, reversible=True)))
    for path in ("a.pgm", "a.jp2"):
        np.testing.assert_allclose(normalised(path, range=range), samples / 4095 * 255, atol=0.51)


def test_a_dark_picture_among_true_16_bit_ones_is_no_fault_but_many_are():
    scans(4, 65000)
    scans(1, 3000, "dark")
    assert convert("in", max_rejected=0).written == 5
    np.testing.assert_allclose(grey(by_name()["dark0.tif"]), ramp(0, 3000) / 257, atol=0.5)
    scans(4, 3000, "dark")
    assert "--range 0,4095" in refusal(out="other")


def test_12_bits_among_true_16_bit_pictures_are_not_taken_for_dark():
    scans(6, 65000)
    scans(1, 4095, "other")
    convert("in")
    assert rejections() == {"other0.tif": "range not stated"}


def test_a_glint_does_not_hide_12_bits():
    values = np.linspace(0, 4095, 400).reshape(20, 20).astype(np.uint16)
    values[3, 3] = 50000
    write("in/a.png", encoded(values))
    assert "--range 0,4095" in refusal()


def test_a_speck_does_not_hide_a_white_drawing():
    values = np.zeros((20, 20, 4), np.uint8)
    values[5:15, 5:15] = 255
    values[6, 6, :3] = 200
    write("in/a.png", encoded(values))
    assert "--background black" in refusal()


def test_a_stack_that_has_only_one_page_of_tags_is_a_stack():
    tifffile.imwrite(write("in/a.tif", b""), np.zeros((5, 16, 20), np.uint8), truncate=True, photometric="minisblack")
    assert "5 pages" in refusal()


def test_a_raw_file_is_not_stored_as_its_thumbnail():
    with tifffile.TiffWriter(write("in/raw.tif", b"")) as file:
        file.write(pixels(), subfiletype=1, subifds=1)
        file.write(pixels(0, 48, 64, 1)[..., 0])
    picture("in/a.png")
    convert("in")
    assert rejections() == {"raw.tif": "format not read"}


def test_a_few_doubtful_rows_are_rejected_with_their_way_out():
    for i in range(4):
        picture(f"in/{i}.png", i)
    scans(2, 4095)
    assert "scan0.tif, scan1.tif" in refusal()
    convert("in", max_rejected=2)
    assert rejections().keys() == {"scan0.tif", "scan1.tif"}
    assert set(rejections().values()) <= DOUBT_REASONS
    with open("out/rejected.csv") as file:
        assert "--range 0,4095" in file.read()


@pytest.mark.parametrize(("doubtful", "is_refused"), [(1, False), (3, False), (12, True)])
def test_a_large_source_is_refused_only_if_its_sample_leaves_no_room_for_chance(doubtful, is_refused):
    doubts = Doubts({"train": 10_000})
    for i in range(64):
        doubts.add(f"{i}.tif", "train", [stack(2)] * (i < doubtful))
    assert (doubts.fewest_rows() > 100) == is_refused


@pytest.mark.parametrize("dry_run", [False, True])
def test_all_doubts_are_reported_at_once_and_nothing_is_written(dry_run, tmp_path):
    tiff("in/stack.tif", np.stack([ramp(0, 4095)] * 5))
    tiff("in/bands.tif", pixels(channels=4), photometric="rgb", extrasamples=["unspecified"])
    write("in/icon.png", encoded(np.dstack([np.full((12, 16, 3), 255, np.uint8), pixels(channels=1)])))
    message = refusal(dry_run=dry_run)
    for option in ("--frame 4", "--range 0,4095", "--dtype uint16", "--channels 4", "--background black"):
        assert option in message
    assert not list(tmp_path.glob("out/*.tfrecord"))
    assert convert("in", frame=0, range="0,4095", channels=3, background="black").written == 3


@pytest.mark.parametrize("settings", [{}, {"bigtiff": True}, {"byteorder": ">"}, {"imagej": True}])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_frame_chooses_a_page(dtype, settings):
    pages = np.stack([pixels(i, channels=1)[..., 0] for i in range(5)]).astype(dtype)
    with open(tiff("a.tif", pages, **settings), "rb") as file:
        data = file.read()
    np.testing.assert_array_equal(open_picture(data, frame=3).pixels[..., 0], pages[3])
    np.testing.assert_array_equal(open_mask(data, 10**6, 3).pixels[..., 0], pages[3])
    with pytest.raises(BadRow, match="--frame 0 to --frame 4"):
        open_mask(data, 10**6)
    with pytest.raises(BadRow, match="last is --frame 4"):
        open_picture(data, frame=5)


def test_a_stack_that_imagej_wrote_as_one_page_is_a_stack():
    tiff("in/a.tif", np.zeros((5, 12, 16), np.uint8), imagej=True, truncate=True)
    assert "5 pages" in refusal()


def test_thumbnails_pyramids_and_later_frames_of_an_animation_are_no_data():
    small = pixels(1, 6, 8)
    files = {"marked": [(pixels(), 0), (pixels(1), 1)], "bare": [(pixels(), 0), (small, 0)]}
    for name, pages in (files | {"ahead": [(small, 1), (pixels(), 0)]}).items():
        with tifffile.TiffWriter(write(f"in/{name}.tif", b"")) as file:
            for page, kind in pages:
                file.write(page, photometric="rgb", subfiletype=kind)
    Image.fromarray(pixels()).save("in/moving.png", save_all=True, append_images=[Image.fromarray(pixels(1))])
    assert convert("in", max_rejected=0).written == 4
    for example in examples():
        np.testing.assert_array_equal(image_of(example), pixels())
    convert({"in/moving.png": 0}, "second", frame=1)
    np.testing.assert_array_equal(image_of(examples("second")[0]), pixels(1))


@pytest.mark.parametrize(("level", "is_blank"), [(255, True), (248, True), (200, False), (0, False)])
def test_a_drawing_that_white_would_hide_is_doubted_unless_the_background_is_stated(level, is_blank):
    drawing = np.zeros((12, 16, 2), np.uint8)
    drawing[3:6, 2:7] = (level, 255)
    write("a.png", encoded(drawing))
    assert normalised("a.png", background=(255, 255, 255)).min() == level
    assert normalised("a.png", channels=4).max() == level
    if is_blank:
        with pytest.raises(BadRow, match="--background black"):
            normalised("a.png")
    else:
        assert normalised("a.png").min() == level


@pytest.mark.parametrize("pixel", [(255, 255, 255, 255), (0, 0, 0, 0)])
def test_a_picture_that_is_blank_anyway_is_not_doubted(pixel):
    assert normalised(write("a.png", encoded(np.full((4, 4, 4), pixel, np.uint8)))).min() == 255


def test_a_sync_takes_a_dark_picture_and_refuses_a_batch_of_them():
    scans(8, 65000)
    convert("in")
    scans(1, 3000, "night")
    assert convert("in", sync=True, max_rejected=0).written == 9
    before = shards()
    scans(4, 4095, "other")
    assert re.search("other0.tif.*--range 0,4095.*--overwrite", refusal(sync=True))
    assert "--range 0,4095" in refusal(sync=True, dry_run=True)
    assert shards() == before


def own_pipeline(check=True, **options):
    with imgshard.local_pipeline(workers=1) as pipeline:
        samples = pipeline | ReadManifest("in", check=check) | DecodeImages() | NormaliseChannels(**options)
        samples | SerializeExamples() | WriteDataset("out", overwrite=True)


def test_a_users_own_pipeline_has_the_same_outcomes():
    picture("in/plain.png")
    scans(2, 3000)
    with pytest.raises(imgshard.UsageError, match="--range 0,4095"):
        own_pipeline()
    own_pipeline(check=False)
    assert rejections().keys() == {"scan0.tif", "scan1.tif"}
    scans(4, 65000, "bright")
    own_pipeline()
    assert len(examples()) == 7

    for name in ("a", "b"):
        tiff(f"in/{name}.tif", np.stack([ramp(0, 65000)] * 2))
    with pytest.raises(imgshard.UsageError, match="--frame"):
        own_pipeline()
