"""Under padding, a crop or a flip, every target follows its picture, or the call is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import imgshard
from imgshard.reader import survey

from helpers import convert, encoded, loaded, picture, pixels, write, write_records

BOX = {f"image/object/bbox/{side}": [at] for side, at in {"ymin": 0.0, "xmin": 0.0, "ymax": 1.0, "xmax": 1.0}.items()}


@pytest.fixture(params=["batches", "load"])
def batch(request):
    """The function that gives a dataset's first batch."""

    def first(path="out", count=32, **options):
        if request.param == "load":
            return next(imgshard.load(path, batch_size=count, epoch=0, **options).as_numpy_iterator())
        return next(imgshard.open(path).batches(count, epoch=0, **options))

    return first


def marked(height=8, width=16):
    """A black picture whose top left pixel is white."""
    image = np.zeros((height, width, 3), np.uint8)
    image[0, 0] = 255
    return image


def are_flipped(batch):
    flipped = batch["image"][:, 0, -1, 0] == 255
    assert 0 < flipped.sum() < len(flipped)
    return flipped


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Pictures of two sizes. Each has a box from (2, 1) to (6, 5), and three points whose names tell no sides."""
    folder = tmp_path_factory.mktemp("people")
    sizes = [(8, 16), (12, 16)] * 8
    person = {"category_id": 1, "bbox": [2, 1, 4, 4], "keypoints": [3, 2, 2, 4, 3, 2, 5, 4, 1]}
    for number, size in enumerate(sizes, 1):
        write(folder / f"p{number}.png", encoded(marked(*size)))
    coco = {
        "images": [{"id": i, "file_name": f"p{i}.png", "height": h, "width": w} for i, (h, w) in enumerate(sizes, 1)],
        "annotations": [{"id": i, "image_id": min(i, 16), **person} for i in range(1, 18)],
        "categories": [{"id": 1, "name": "person", "keypoints": ["nose", "eye1", "eye2"]}],
    }
    convert(write(folder / "coco.json", json.dumps(coco)), folder / "out")
    return folder / "out"


@pytest.mark.parametrize(
    ("box_format", "box", "nose"),
    [
        (None, [1 / 12, 2 / 16, 5 / 12, 6 / 16], [2 / 12, 3 / 16, 2]),
        ("rel_xywh", [2 / 16, 1 / 12, 4 / 16, 4 / 12], [3 / 16, 2 / 12, 2]),
    ],
)
def test_relative_boxes_and_keypoints_are_shares_of_the_padded_frame(batch, people, box_format, box, nose):
    padded = batch(people, box_format=box_format)
    np.testing.assert_allclose(padded["boxes"][:, 0], [box] * 16, atol=1e-6)
    np.testing.assert_allclose(padded["keypoints"][:, 0, 0], [nose] * 16, atol=1e-6)
    assert (padded["boxes"][:, 1] == -1).all(axis=-1).sum() == 15


def test_the_boxes_of_a_pair_are_shares_of_the_padded_frame_too(batch, people):
    _, targets = batch(people, as_supervised=True)
    np.testing.assert_allclose(targets["boxes"][:, 0, 2], [5 / 12] * 16, atol=1e-6)


def test_a_batch_refuses_to_pad_relative_boxes_that_a_transform_has_changed(people):
    data = imgshard.open(people)
    brighter = next(data.batches(16, transform=lambda sample: sample | {"image": sample["image"] + 1.0}))
    np.testing.assert_allclose(brighter["boxes"][:, 0, 2], [5 / 12] * 16, atol=1e-6)
    with pytest.raises(imgshard.UsageError, match="box_format"):
        next(data.batches(16, transform=lambda sample: sample | {"boxes": sample["boxes"] * 16}))


@pytest.mark.parametrize(
    ("pairs", "mirrored"), [([("eye1", "eye2")], [13, 11, 12]), (np.array([[2, 1]]), [13, 11, 12]), ([], [13, 12, 11])]
)
def test_flip_pairs_says_which_keypoints_change_places(batch, people, pairs, mirrored):
    flips = batch(people, flip=True, flip_pairs=pairs, box_format="xyxy")
    expected = [mirrored if is_flipped else [3, 4, 5] for is_flipped in are_flipped(flips)]
    np.testing.assert_allclose(flips["keypoints"][:, 0, :, 0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (None, "names are: nose, eye1, eye2. Give flip_pairs="),
        ([("eye1", "eye3")], "'eye3', which is no keypoint"),
        ([(1, 3)], "from 0 to 2"),
        ([0, 2, 1], "must be pairs"),
        ([(0, 1), (1, 2)], "two partners"),
    ],
)
def test_a_flip_of_keypoints_with_unknown_sides_is_refused(batch, people, pairs, message):
    with pytest.raises(imgshard.UsageError, match=message):
        batch(people, flip=True, flip_pairs=pairs)


@pytest.mark.parametrize("is_named", [False, True])
def test_another_tools_keypoints_change_places_too(batch, is_named):
    points = {"y": [0.5, 0.5], "x": [0.25, 0.5], "visibility": [2, 1]}
    if is_named:
        points["text"] = [b"left_eye", b"right_eye"]
    row = {"image/encoded": encoded(marked()), **BOX, **{f"image/object/keypoint/{k}": v for k, v in points.items()}}
    write_records("theirs", [row] * 16)
    if not is_named:
        with pytest.raises(imgshard.UsageError, match="flip_pairs"):
            batch("theirs", flip=True)
    flips = batch("theirs", flip=True, flip_pairs=None if is_named else [(0, 1)])
    flipped = are_flipped(flips)
    assert flips["image/object/keypoint/x"].tolist() == np.where(flipped[:, None], [0.5, 0.75], [0.25, 0.5]).tolist()
    assert flips["image/object/keypoint/visibility"].tolist() == np.where(flipped[:, None], [1, 2], [2, 1]).tolist()


def test_another_tools_keypoints_outside_a_crop_are_not_visible(batch):
    points = {"y": [0.5, 0.5], "x": [0.1, 0.5], "visibility": [2, 2]}
    row = {"image/encoded": encoded(marked()), **BOX, **{f"image/object/keypoint/{k}": v for k, v in points.items()}}
    write_records("theirs", [row])
    assert batch("theirs", size=8, fit="crop")["image/object/keypoint/visibility"].tolist() == [[0, 2]]


@pytest.mark.parametrize(
    "columns",
    [
        {**BOX, "image/object/mask": [encoded(marked()[..., :1])]},
        {**BOX, "image/object/bbox/xmin": [0.0, 0.5]},
        {"objects/bbox": [0.0, 0.0, 1.0, 1.0]},
        {"right": encoded(marked())},
        {"depth": [1.0] * 8 * 16},
    ],
    ids=["object masks", "uneven corners", "TFDS's boxes", "a second file", "a list of depths"],
)
def test_what_another_tools_records_hold_and_cannot_follow_is_refused(batch, columns):
    write_records("theirs", [{"image/encoded": encoded(marked()), "label": 1, **columns}])
    for options in ({"flip": True}, {"size": 4, "fit": "crop"}):
        with pytest.raises(imgshard.UsageError, match="would not follow"):
            batch("theirs", **options)
    assert batch("theirs", flip=True, as_supervised=True)[1].tolist() == [1]


@pytest.mark.parametrize("heights", [(8,), (8, 12)])
def test_an_array_with_the_pictures_frame_follows_and_a_caption_or_a_table_hinders_nothing(batch, heights):
    images = [pixels(seed, heights[seed % len(heights)]) for seed in range(8)]
    rows = [{"image": image, "red": image[..., 0], "table": np.eye(3), "caption": "A dog"} for image in images]
    convert(rows, layout="tensor-example")
    moved = batch(size=5, fit="random-crop", flip=True, method="nearest")
    np.testing.assert_array_equal(moved["red"], moved["image"][..., 0])
    np.testing.assert_array_equal(moved["table"], [np.eye(3)] * 8)


@pytest.mark.parametrize("shape", [(24, 32, 3), (2, 12, 16), (12, 16, 2)], ids=["larger", "channels first", "flow"])
def test_an_array_that_cannot_be_mirrored_with_its_picture_is_refused(shape):
    convert([{"image": pixels(), "other": np.ones(shape, np.float32)}], layout="tensor-example")
    with pytest.raises(imgshard.UsageError, match=r"'other' in .* would not follow"):
        imgshard.load("out", flip=True)


def test_lines_of_text_are_padded_but_never_flipped_or_cropped(batch):
    convert([{"path": picture("a.png"), "text": "bed"}], layout="fsns", size="12x16")
    assert batch(size=20, fit="pad")["text"].tolist() == [b"bed"]
    for options in ({"flip": True}, {"size": 8, "fit": "crop"}, {"size": 8, "fit": "random-crop"}):
        with pytest.raises(imgshard.UsageError, match="lines of text"):
            batch(**options)


def striped(values, side):
    return np.resize(np.array(values, np.uint8), (side, side, 1))


def masks_of(kind, values, sides=(4, 8)):
    """Write masks as a dataset of ours, as one that has no counts of their pixels, or as another tool's records."""
    if kind == "theirs":
        write_records("out", [{"image": encoded(marked(n, n)), "mask": encoded(striped(values, n))} for n in sides])
        return
    convert([{"image": marked(n, n), "mask": striped(values, n)} for n in sides], layout="raw", shuffle=False)
    if kind == "uncounted":
        described = json.loads(Path("out/dataset.json").read_text())
        del described["mask_pixels"]
        write("out/dataset.json", json.dumps(described))


@pytest.mark.parametrize("kind", ["ours", "uncounted", "theirs"])
@pytest.mark.parametrize(("values", "fill"), [([0, 1, 2, 255], 255), ([0, 1], 0)], ids=str)
def test_masks_are_padded_with_their_ignore_index_or_if_binary_with_0(batch, kind, values, fill):
    masks_of(kind, values)
    assert np.unique(batch()["mask"][0, 4:]).tolist() == [fill]
    assert np.unique(batch(size=(8, 12), fit="pad")["mask"][:, :, :2]).tolist() == [fill]


@pytest.mark.parametrize("kind", ["ours", "theirs"])
def test_mask_fill_is_demanded_only_where_a_mask_of_several_classes_is_padded(batch, kind):
    masks_of(kind, [0, 1, 2, 3])
    for options in ({}, {"size": (8, 12), "fit": "pad"}):
        with pytest.raises(imgshard.UsageError, match="mask_fill="):
            batch(**options)
    assert np.unique(batch(mask_fill=7)["mask"][0, 4:]).tolist() == [7]
    assert batch(count=1)["mask"].shape == (1, 4, 4, 1)
    assert batch(size=16, fit="pad")["mask"].shape == (2, 16, 16, 1)


def test_a_fill_that_the_conversion_stated_counts(batch):
    rows = [{"image": marked(4, 8), "mask": striped([0, 1, 2], 8)[:4]}]
    convert(rows, layout="raw", size="8x8", fit="pad", mask_fill=9)
    assert np.unique(batch(size=(8, 12), fit="pad")["mask"][:, :, :2]).tolist() == [9]


@pytest.mark.parametrize("options", [{}, {"size": (8, 12), "fit": "pad"}], ids=str)
def test_a_mask_that_contradicts_a_sample_of_binary_ones_is_not_padded(batch, options, monkeypatch):
    monkeypatch.setattr(survey, "_RECORDS", 1)
    masks = [striped([0, 1], 4), striped([0, 1, 2], 8)]
    write_records("theirs", [{"image": encoded(marked(len(m), len(m))), "mask": encoded(m)} for m in masks])
    with pytest.raises((imgshard.UsageError, tf.errors.OpError), match="mask_fill="):
        batch("theirs", **options)


def test_two_keys_that_could_be_the_image_are_refused():
    write_records("theirs", [{"left": encoded(pixels()), "right": encoded(pixels(1))}])
    with pytest.raises(imgshard.UsageError, match="could be the image"):
        imgshard.open("theirs")
    np.testing.assert_array_equal(loaded("theirs", image_key="right")[0]["image"], pixels(1))


def test_load_refuses_a_file_that_tensorflow_would_misread():
    Image.fromarray(pixels()).convert("P").save("palette.bmp")
    write_records("theirs", [{"image": Path("palette.bmp").read_bytes()}])
    with pytest.raises(imgshard.UsageError, match="BMP with a palette"):
        imgshard.load("theirs")
