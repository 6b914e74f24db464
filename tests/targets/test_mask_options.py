"""Masks in colours, in 0 and 255 and in lossy formats; their padding; and the pixels in each class."""

import io
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import imgshard
from imgshard import cli
from imgshard.transforms import DecodeImages, ReadManifest, ResizeImages, SerializeExamples, WriteDataset
from imgshard.transforms.errors import BadRow
from imgshard.transforms.image.geometry import Geometry, Size
from imgshard.transforms.options import DecodeOptions
from imgshard.transforms.targets.mask import Mask

from helpers import convert, encoded, loaded, picture, rejections, write

CLASSES = np.repeat([[0] * 8 + [1] * 5 + [2] * 3], 12, axis=0).astype(np.uint8)
BINARY = (CLASSES > 0).astype(np.uint8)
COLOURS = np.array([[0, 0, 0], [0, 128, 0], [128, 0, 0]], np.uint8)
COLOUR_MAP = "#008000=1,#800000=2"


def saved(image, format="PNG"):
    file = io.BytesIO()
    image.save(file, format)
    return file.getvalue()


def with_palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return saved(image)


def in_mode(levels, mode):
    return saved(Image.fromarray(levels).convert(mode))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def decoded(data, **options):
    return Mask.decode(data, Geometry.turning(Size(12, 16)), DecodeOptions(**options))[..., 0]


def source(*masks):
    """Write a manifest whose row i has the picture i.png and the mask `masks[i]`, of the same size."""
    lines = ["path,mask\n"]
    for i, mask in enumerate(masks):
        width, height = Image.open(io.BytesIO(mask)).size
        lines.append(f"{picture(f'{i}.png', i, height, width)},{write(f'mask{i}', mask)}\n")
    return write("m.csv", "".join(lines))


READABLE = {
    "grey as RGB": (in_mode(CLASSES, "RGB"), {}, CLASSES),
    "grey as RGBA": (in_mode(CLASSES, "RGBA"), {}, CLASSES),
    "grey with alpha": (in_mode(CLASSES, "LA"), {}, CLASSES),
    "0 and 255": (encoded(BINARY * 255), {"mask_map": "255=1"}, BINARY),
    "0 and 255 as RGB": (in_mode(BINARY * 255, "RGB"), {"mask_map": "255=1"}, BINARY),
    "0 and 255 by colour": (encoded(BINARY * 255), {"mask_map": "white=1"}, BINARY),
    "one bit": (in_mode(BINARY * 255, "1"), {"mask_map": "255=1"}, BINARY),
    "0 is listed": (encoded(BINARY * 255), {"mask_map": "0=1,255=0"}, 1 - BINARY),
    "16 bits": (encoded(CLASSES.astype("uint16") * 500), {"mask_map": {500: 1, 1000: 2}}, CLASSES),
    "wide classes": (encoded(BINARY), {"mask_map": "1=300"}, BINARY.astype("uint16") * 300),
    "colours": (encoded(COLOURS[CLASSES]), {"mask_map": COLOUR_MAP}, CLASSES),
    "colours as levels": (encoded(COLOURS[CLASSES]), {"mask_map": "0,128,0=1, 128,0,0=2"}, CLASSES),
    "colours in an array": (npy(COLOURS[CLASSES]), {"mask_map": {(0, 128, 0): 1, "#800000": 2}}, CLASSES),
    "lossless WebP": (encoded(COLOURS[CLASSES], "WEBP", lossless=True), {"mask_map": COLOUR_MAP}, CLASSES),
    "palette by index": (with_palette(CLASSES, COLOURS), {"mask_map": "1=1,2=1"}, BINARY),
    "palette by colour": (with_palette(2 - CLASSES, COLOURS[::-1]), {"mask_map": COLOUR_MAP}, CLASSES),
    "palette with white first": (with_palette(1 - BINARY, [[255] * 3, [0] * 3]), {"mask_map": "255=1"}, BINARY),
    "JPEG": (encoded(BINARY * 255, "JPEG"), {"mask_threshold": 128}, BINARY),
    "lossy WebP": (encoded(BINARY * 255, "WEBP"), {"mask_threshold": 128}, BINARY),
    "JPEG with a map": (encoded(BINARY * 255, "JPEG"), {"mask_threshold": 128, "mask_map": "255=7"}, BINARY * 7),
    "0 and 1 among lossy masks": (encoded(BINARY), {"mask_threshold": 128}, BINARY),
}


@pytest.mark.parametrize("case", READABLE)
def test_a_file_gives_its_class_indices(case):
    data, options, expected = READABLE[case]
    assert_array_equal(decoded(data, **options), expected, strict=True)


UNREADABLE = {
    "unlisted value": (encoded(CLASSES), {"mask_map": "1=1"}, "It has 2. Add each to --mask-map"),
    "unlisted colour": (encoded(COLOURS[CLASSES]), {"mask_map": "#008000=1"}, "It has #800000"),
    "a colour at index 0": (with_palette(2 - CLASSES, COLOURS[::-1]), {"mask_map": "#008000=1"}, r"0 \(#800000\)"),
    "colours": (encoded(COLOURS[CLASSES]), {}, "mask in colours.*--mask-map"),
    "JPEG": (encoded(BINARY * 255, "JPEG"), {"mask_map": "255=1"}, "lossy mask.*--mask-threshold 128"),
    "only alpha": (encoded(np.dstack([BINARY * 0] * 3 + [BINARY * 255])), {}, "alpha channel"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_a_file_whose_classes_are_not_settled_is_rejected(case):
    data, options, message = UNREADABLE[case]
    with pytest.raises(BadRow, match=message):
        decoded(data, **options)


@pytest.mark.parametrize(
    "text",
    [
        "#008000=1\n\n#800000 = 2\n",
        "# The classes of 2012\r\n#008000\t1  # grass\r\n#800000\t2\r\n",
        "\ufeffr,g,b,class\n0,128,0,1\n128,0,0,2.0",
        '{"#008000": 1, "128,0,0": 2}',
    ],
)
def test_a_map_may_be_a_file(text):
    assert_array_equal(decoded(encoded(COLOURS[CLASSES]), mask_map=str(write("map.txt", text))), CLASSES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("255=a", "'255=a' is not"),
        ("1=1,1=2", "classes 1 and 2"),
        ("300,0,0=1", "is not"),
        ("no.txt", "cannot be read"),
    ],
)
def test_a_wrong_map_is_refused(text, message):
    with pytest.raises(imgshard.UsageError, match=message):
        DecodeOptions(mask_map=text)


@pytest.mark.parametrize(
    ("mask", "options", "expected"),
    [
        (encoded(BINARY * 255, "JPEG"), [], BINARY),
        (encoded(COLOURS[CLASSES]), [], CLASSES),
        (encoded(CLASSES), ["--mask-fill=-1"], CLASSES),
    ],
    ids=["lossy", "colours", "fill"],
)
def test_the_option_that_is_printed_gives_the_right_dataset(mask, options, expected, capsys):
    command = ["convert", str(source(mask)), "out", "--workers=1", "--overwrite", "--quiet", *options]
    assert cli.main(command) == 2
    advice = re.findall(r"--mask-\w+ (?:'.*'|[\w=]+)", capsys.readouterr().err)[-1]
    assert cli.main([*command, *shlex.split(advice)]) == 0
    assert capsys.readouterr().err == ""
    assert_array_equal(loaded()[0]["mask"][..., 0], expected)


def test_a_rerun_notices_a_change_in_the_maps_file():
    manifest = source(encoded(BINARY * 255), encoded(CLASSES))
    convert(manifest, mask_map=write("map.txt", "255=1"))
    assert rejections() == {"1.png": "mask value not in the map"}
    assert convert(manifest, mask_map="255=1").unchanged
    with pytest.raises(imgshard.UsageError, match="--mask-map was 255=1 and is now 255=2"):
        convert(manifest, mask_map=write("map.txt", "255=2"))


def test_the_stages_map_and_fill():
    with imgshard.local_pipeline(1) as pipeline:
        samples = pipeline | ReadManifest(source(encoded(COLOURS[CLASSES]))) | DecodeImages(mask_map=COLOUR_MAP)
        samples | ResizeImages(size="16x16", fit="pad", mask_fill=255) | SerializeExamples() | WriteDataset("out")
    assert_array_equal(loaded()[0]["mask"][..., 0], ImageOps.pad(Image.fromarray(CLASSES), (16, 16), color=255))


def test_a_batch_is_padded_with_the_fill():
    convert(source(encoded(CLASSES), encoded(CLASSES[:5])), shuffle=False)
    expected = np.pad(CLASSES[:5], [(0, 7), (0, 0)], constant_values=255)
    (batch,) = loaded(batch_size=2, mask_fill=255)
    assert_array_equal(batch["mask"][1, ..., 0], expected)
    assert not batch["image"][1, 5:].any()
    ((_, masks),) = loaded(batch_size=2, mask_fill=255, as_supervised=True)
    assert_array_equal(masks[1, ..., 0], expected)
    with pytest.raises(imgshard.UsageError, match="uint8"):
        loaded(batch_size=2, mask_fill=-1)


def test_inspect_shows_the_pixels_in_each_class():
    convert(source(encoded(CLASSES), encoded(BINARY)), shards=2)
    expected = {"0": 2 * 12 * 8, "1": 12 * (5 + 8), "2": 12 * 3}
    assert imgshard.inspect("out").splits["train"].mask_pixels == expected
    assert "0: 192 (50%), 1: 156 (40.6%), 2: 36 (9.38%)" in str(imgshard.inspect("out"))
    shutil.copytree("out", "bare", ignore=shutil.ignore_patterns("*.json", ".imgshard"))
    assert imgshard.inspect("bare").splits["train"].mask_pixels == expected


def test_a_dataset_whose_pixels_were_not_counted_is_up_to_date_and_gets_no_partial_count():
    manifest = source(encoded(CLASSES), encoded(BINARY))
    convert(manifest, shards=2)
    for path in Path("out/.imgshard/done").glob("*.shard.json"):
        write(path, re.sub(r',"mask_pixels":\{.*?\}', "", path.read_text()))
    document = json.loads(Path("out/dataset.json").read_text())
    del document["mask_pixels"]
    write("out/dataset.json", json.dumps(document, indent=1) + "\n")

    assert convert(manifest, shards=2).unchanged
    Path("out/train-00000-of-00002.tfrecord").unlink()
    convert(manifest, shards=2)
    assert imgshard.inspect("out").splits["train"].mask_pixels == {}
