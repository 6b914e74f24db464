"""Boxes, areas, masks and keypoints stay on what they mark, through every step of writing and of reading."""

import io
import json
import random
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import imgshard

from annotating import coco, objects
from helpers import convert, encoded, loaded, write

# The turn that EXIF asks for, undone, as Pillow names it.
TO_STORED = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}
FITS = ("stretch", "pad", "crop")


def painted(chance, orientation):
    """Return the file of a black picture with a rectangle in each channel. They may overlap."""
    height, width = chance.randint(50, 70), chance.randint(80, 120)
    height, width = chance.choice([(height, width), (width, height)])
    upright = np.zeros((height, width, 3), np.uint8)
    for channel in range(3):
        top, left = chance.randrange(height - 12), chance.randrange(width - 12)
        upright[top : chance.randint(top + 12, height), left : chance.randint(left + 12, width), channel] = 255
    stored = Image.fromarray(upright)
    stored = stored.transpose(TO_STORED[orientation]) if orientation > 1 else stored
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(np.asarray(stored), exif=exif)
    assert np.array_equal(ImageOps.exif_transpose(Image.open(io.BytesIO(file))), upright)
    return file


def bounds(plane):
    """Return the xyxy box around what is lit, or None."""
    rows, columns = np.nonzero(plane)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] if rows.size else None


@pytest.fixture(scope="module")
def rectangles(tmp_path_factory):
    """Every orientation, drawn on the upright picture, and on the stored one where its size shows that."""
    folder, chance = tmp_path_factory.mktemp("rectangles"), random.Random(0)
    images, annotations = [], []
    for id, (orientation, on_stored) in enumerate(
        [(o, False) for o in range(1, 9)] * 2 + [(o, True) for o in (5, 6, 7, 8)]
    ):
        opened = Image.open(write(folder / f"{id}.png", painted(chance, orientation)))
        drawn_on = np.asarray(opened if on_stored else ImageOps.exif_transpose(opened))
        scale = chance.choice([1, 1, 2, 3])  # The picture was made smaller after it was labelled.
        height, width = np.multiply(drawn_on.shape[:2], scale).tolist()
        images.append({"id": id, "file_name": f"{id}.png", "height": height, "width": width})
        for channel in range(3):
            x0, y0, x1, y1 = np.multiply(bounds(drawn_on[..., channel]), scale).tolist()
            annotations.append({
                "image_id": id, "category_id": channel + 1, "bbox": [x0, y0, x1 - x0, y1 - y0],
                "area": (x1 - x0) * (y1 - y0), "segmentation": [[x0, y0, x1, y0, x1, y1, x0, y1]],
                "keypoints": [(x0 + x1) / 2, (y0 + y1) / 2, 2, 0, 0, 0],
            })  # fmt: skip
    categories = [{"id": id, "name": name} for id, name in enumerate(("red", "green", "blue"), 1)]
    return write(
        folder / "a.json", json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def check_marks(example, may_be_cut):
    """A rectangle's edge is where it is half lit."""
    lit = example["image"] > 127
    for channel in set(range(3)) - set(example["label"] - 1):
        assert may_be_cut
        assert not lit[1:-1, 1:-1, channel].any()
    for label, box, area, mask, (centre, absent) in zip(
        *(example[name] for name in ("label", "boxes", "area", "masks", "keypoints")), strict=True
    ):
        plane, sides = lit[..., label - 1], box[2:] - box[:2]
        assert area == pytest.approx(sides.prod(), rel=1e-3)
        assert absent.tolist() == [0, 0, 0]
        if sides.min() > 1.5:
            np.testing.assert_allclose(bounds(plane), box, atol=1)
            np.testing.assert_allclose(bounds(mask), box, atol=1)
        if not may_be_cut:
            np.testing.assert_allclose(centre, [*(box[:2] + sides / 2), 2], atol=0.01)
        elif centre[2]:
            assert (box[:2] - 0.01 <= centre[:2]).all() and (centre[:2] <= box[2:] + 0.01).all()


@pytest.mark.parametrize("seed", range(7))
def test_each_box_still_bounds_its_rectangle_after_writing(rectangles, seed):
    chance = random.Random(seed)
    options = {"size": (chance.randint(30, 130), chance.randint(30, 130)), "fit": FITS[seed % 3]}
    options = {"resize": 41} if seed == 6 else options
    convert(rectangles, object_masks=True, background="black", **options)
    examples = loaded(box_format="xyxy")
    assert len(examples) == 20
    for example in examples:
        check_marks(example, may_be_cut=options.get("fit") == "crop")


@pytest.mark.parametrize("fit", FITS)
def test_each_box_still_bounds_its_rectangle_after_reading(rectangles, fit):
    convert(rectangles, object_masks=True)
    chance = random.Random(fit)
    for size in [(chance.randint(30, 130), chance.randint(30, 130)) for _ in range(2)]:
        for example in loaded(size=size, fit=fit, box_format="xyxy"):
            assert example["image"].shape == (*size, 3)
            check_marks(example, may_be_cut=fit == "crop")


def test_a_turn_that_no_size_shows_is_taken_as_upright_and_counted(rectangles):
    assert convert(rectangles).repairs["annotation taken as upright"] == 6  # Those of orientations 2, 3 and 4.


def test_a_box_that_a_crop_leaves_out_is_listed():
    source = coco("in/a.json", {"a.png": [(1, [0, 0, 10, 10]), (2, [10, 0, 20, 10])]})
    summary = convert(source, size=(40, 40), fit="crop")
    assert objects() == {"a.png": [("dog", [0, 0, 10, 10])]}
    assert summary.repairs == {"box outside the crop dropped": 1}
    assert "'cat' at x 0 to 10 and y 0 to 10" in Path("out/dropped_boxes.csv").read_text()


@pytest.mark.parametrize(
    ("box_format", "expected"),
    [
        (None, [0.25, 0.1, 0.75, 0.5]),
        ("yxyx", [10, 8, 30, 40]),
        ("xyxy", [8, 10, 40, 30]),
        ("xywh", [8, 10, 32, 20]),
        ("center_xywh", [24, 20, 32, 20]),
        ("rel_center_xywh", [0.3, 0.5, 0.4, 0.5]),
    ],
)
def test_a_batch_has_the_boxes_in_the_format_asked_for_and_is_padded_with_minus_one(box_format, expected):
    convert(coco("in/a.json", {"a.png": [(2, [8, 10, 32, 20])], "b.png": []}), shuffle=False)
    ((images, targets),) = loaded(batch_size=2, as_supervised=True, box_format=box_format)
    assert images.shape == (2, 40, 80, 3)
    np.testing.assert_allclose(targets["boxes"], [[expected], [[-1] * 4]], rtol=1e-6)
    assert targets["labels"].tolist() == [[2], [-1]]


def test_a_mask_is_padded_with_its_fill_on_reading():
    convert([{"image": Image.new("RGB", (4, 2), "white"), "mask": np.ones((2, 4), np.uint8)}])
    (example,) = loaded(size=4, fit="pad", mask_fill=255)
    assert example["mask"][:, 0, 0].tolist() == [255, 1, 1, 255]
    assert example["image"][:, 0, 0].tolist() == [0, 255, 255, 0]


def test_reading_refuses_what_it_cannot_do():
    convert([{"image": Image.new("RGB", (4, 2)), "label": 1}])
    with pytest.raises(imgshard.UsageError, match="has no boxes"):
        imgshard.load("out", box_format="xyxy")
    with pytest.raises(imgshard.UsageError, match="needs a size"):
        imgshard.load("out", fit="pad")
