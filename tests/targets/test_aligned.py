"""--with: a second picture, or a map of values, follows the first everywhere."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from syncing import NOTHING, assert_as_fresh

import imgshard
from imgshard import cli

from helpers import by_name, checksums, convert, encoded, loaded, pixels, psnr, rejections, write

LAYOUTS = ["encoded", "raw", "tensor-example"]
BOTH = {"target": "in/sharp", "depth": "in/depth"}


def doubled(array):
    return array.repeat(2, axis=0).repeat(2, axis=1)


def depth_of(seed):
    """Each value tells the red of its pixel, so that the two can be compared after any step."""
    return pixels(seed)[..., :1].astype(np.uint16) * 200


def scenes(count=3):
    for seed in range(count):
        write(f"in/small/{seed}.png", encoded(pixels(seed)))
        write(f"in/sharp/{seed}.png", encoded(doubled(pixels(seed))))
        write(f"in/depth/{seed}.png", encoded(depth_of(seed)))
    return "in/small"


def read_with(reader, **options):
    if reader == "load":
        return loaded(**options)
    batches = imgshard.open("out").batches(1, **options)
    return [{name: values[0] for name, values in batch.items()} for batch in batches]


def seed_of(sample):
    name = sample["filename"]
    return int(Path(name if isinstance(name, str) else name.decode()).stem)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_both_readers_give_what_was_stored(layout):
    convert(scenes(), aligned=BOTH, layout=layout)
    assert imgshard.verify("out").ok
    for sample in [*read_with("load"), *read_with("open")]:
        np.testing.assert_array_equal(sample["target"], doubled(pixels(seed_of(sample))), strict=True)
        np.testing.assert_array_equal(sample["depth"], depth_of(seed_of(sample)), strict=True)


def test_plain_tensorflow_reads_them():
    import tensorflow as tf

    convert(scenes(), aligned=BOTH)
    example = by_name()["1.png"]
    np.testing.assert_array_equal(tf.io.decode_png(example["target"][0]), doubled(pixels(1)))
    np.testing.assert_array_equal(tf.io.parse_tensor(example["depth"][0], tf.uint16), depth_of(1))


def assert_in_step(sample, size):
    image, target, depth = (np.asarray(sample[name]) for name in ("image", "target", "depth"))
    assert (image.shape[:2], target.shape[:2], depth.shape[:2]) == (size, (2 * size[0], 2 * size[1]), size)
    assert psnr(np.asarray(Image.fromarray(target.astype(np.uint8)).reduce(2)), image) > 24
    assert set(np.unique(depth)) <= {0, *np.unique(depth_of(seed_of(sample)))}
    shown = depth > 0
    assert psnr(depth[shown] / 200, image[..., :1][shown]) > 20


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_they_follow_the_writers_resizing(fit):
    convert(scenes(), aligned=BOTH, size="13x13", fit=fit, format="png")
    for sample in loaded():
        assert_in_step(sample, (13, 13))


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad", "random-crop"])
@pytest.mark.parametrize("reader", ["load", "open"])
def test_they_follow_a_readers_crop_and_flip(reader, fit):
    convert(scenes(6), aligned=BOTH)
    for sample in read_with(reader, size=(13, 13), fit=fit, flip=True, seed=1):
        assert_in_step(sample, (13, 13))


def test_they_are_turned_upright_with_the_picture():
    exif = Image.Exif()
    exif[0x0112] = 6
    write("in/a.png", encoded(pixels(), exif=exif))
    write("in/b.png", encoded(doubled(pixels())))
    convert(write("in/m.csv", "path,other\na.png,b.png\n"), aligned={"target": "other"})
    (sample,) = loaded()
    np.testing.assert_array_equal(sample["target"], np.rot90(doubled(pixels()), -1))


def test_values_keep_their_numbers_and_arrays_are_values():
    ids, flow = pixels(channels=1) // 64, np.random.default_rng(0).normal(size=(12, 16, 2)).astype(np.float32)
    rows = [{"image": encoded(pixels()), "ids": encoded(ids), "flow": flow}]
    convert(rows, aligned={"parts": "ids:values", "motion": "flow"}, size="24x32")
    (sample,) = loaded()
    np.testing.assert_array_equal(sample["parts"], doubled(ids), strict=True)
    np.testing.assert_array_equal(sample["motion"], doubled(flow), strict=True)
    with pytest.raises(imgshard.UsageError, match="motion"):
        imgshard.load("out", flip=True)


def test_it_is_the_target_of_as_supervised_and_is_batched():
    convert(scenes(4), aligned={"target": "in/sharp"})
    ((images, targets),) = loaded(as_supervised=True, batch_size=4)
    np.testing.assert_array_equal(targets[:, ::2, ::2], images)
    ((images, targets),) = imgshard.open("out", as_supervised=True, size=(12, 16)).batches(4)
    np.testing.assert_array_equal(targets[:, ::2, ::2], images)


def test_a_missing_partner_or_another_size_rejects_the_row():
    scenes(4)
    Path("in/sharp/1.png").unlink()
    write("in/sharp/2.png", encoded(pixels(2, 18, 24)))
    assert convert("in/small", aligned=BOTH, max_rejected=2).written == 2
    assert rejections() == {"1.png": "no target", "2.png": "target of another size"}


@pytest.mark.parametrize("options", [{}, {"size": "7x9", "fit": "pad", "channels": 1}, {"resize": 6, "layout": "raw"}])
def test_an_update_sees_a_changed_partner(options):
    convert(scenes(), aligned=BOTH, **options)
    write("in/sharp/1.png", encoded(doubled(pixels(9))))
    assert convert("in/small", sync=True).update == NOTHING | {"relabelled": 1}
    assert_as_fresh("in/small", aligned=BOTH, **options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_they_survive_extract_and_a_conversion_of_the_records(layout, capsys):
    convert(scenes(), aligned=BOTH, layout=layout)
    convert("out", "again", shards=2)
    assert cli.main(["extract", "out", "files"]) == 0
    options = re.findall(r"--with=\S+", capsys.readouterr().out)
    assert cli.main(["convert", "files/manifest.jsonl", "back", "--workers=1", "--quiet", *options]) == 0
    for sample in [*loaded("again"), *loaded("back")]:
        np.testing.assert_array_equal(sample["target"], doubled(sample["image"]), strict=True)
        np.testing.assert_array_equal(sample["depth"], sample["image"][..., :1].astype(np.uint16) * 200, strict=True)


def test_the_preview_shows_them_side_by_side():
    convert(scenes(1), aligned={"target": "in/sharp"})
    assert cli.main(["preview", "out", "-o", "page.html"]) == 0
    (data,) = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", Path("page.html").read_text())
    left, right = np.hsplit(np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))), 2)
    assert min(psnr(left, pixels(0)), psnr(right, pixels(0))) > 20


def test_the_bytes_are_the_same_on_any_number_of_workers():
    convert(scenes(), "one", aligned=BOTH, shards=2)
    convert("in/small", aligned=BOTH, shards=2, workers=2)
    assert checksums() == checksums("one")


@pytest.mark.parametrize("layout", ["tensor", "fsns", "detection"])
def test_a_layout_without_room_for_them_is_refused(layout):
    with pytest.raises(imgshard.UsageError, match="no room for --with"):
        convert(scenes(1), aligned=BOTH, layout=layout)
