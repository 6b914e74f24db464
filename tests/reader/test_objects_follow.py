"""Boxes, object masks and keypoints follow their picture through `open`, `batches` and `load`."""

import json

import numpy as np
import pytest

import imgshard

from helpers import convert, encoded, loaded, write, write_records

HEIGHT, WIDTH = 90, 121
RECTANGLES = [(10, 20, 50, 60), (55, 75, 85, 115)]  # Top, left, bottom and right. Each is painted in its own channel.


def painted():
    image = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for channel, (top, left, bottom, right) in enumerate(RECTANGLES):
        image[top:bottom, left:right, channel] = 255
    return encoded(image)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """The painted picture 24 times. Each object's ears are at its sides, and its nose is off its centre."""
    folder = tmp_path_factory.mktemp("objects")
    annotations = []
    for image_id in range(1, 25):
        write(folder / f"{image_id}.png", painted())
        for label, (top, left, bottom, right) in enumerate(RECTANGLES, 1):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": label,
                    "bbox": [left, top, right - left, bottom - top],
                    "area": (right - left) * (bottom - top),
                    "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
                    "keypoints": [left + 9, top + 15, 2, left + 3, top + 5, 2, right - 3, top + 5, 1],
                }
            )
    coco = {
        "images": [{"id": i, "file_name": f"{i}.png", "height": HEIGHT, "width": WIDTH} for i in range(1, 25)],
        "annotations": annotations,
        "categories": [{"id": i, "name": f"c{i}", "keypoints": ["nose", "left_ear", "right_ear"]} for i in (1, 2)],
    }
    convert(write(folder / "coco.json", json.dumps(coco)), folder / "out", object_masks=True)
    return folder / "out"


@pytest.fixture
def theirs():
    sides = np.array(RECTANGLES).T / [[HEIGHT], [WIDTH], [HEIGHT], [WIDTH]]
    row = {
        f"image/object/bbox/{key}": side
        for key, side in zip(("ymin", "xmin", "ymax", "xmax"), sides.tolist(), strict=True)
    }
    row |= {"image/encoded": painted(), "image/object/class/label": [1, 2], "image/object/class/text": [b"1", b"2"]}
    centres = (sides[:2] + sides[2:]) / 2
    row |= {"image/object/keypoint/y": centres[0].tolist(), "image/object/keypoint/x": centres[1].tolist()}
    write_records("theirs.tfrecord", [row] * 24)
    return "theirs.tfrecord"


def one_batch(reader, path, **options):
    if reader == "load":
        return loaded(path, batch_size=24, seed=0, **options)[0]
    return next(imgshard.open(path).batches(24, epoch=0, **options))


def bounds(is_painted):
    rows, columns = np.nonzero(is_painted)
    return rows.min(), columns.min(), rows.max() + 1, columns.max() + 1


def assert_boxes_bound_the_paint(batch):
    """Return each object that is left, as its sample's number and its place there."""
    found = []
    for number, (image, boxes, labels) in enumerate(zip(batch["image"], batch["boxes"], batch["label"], strict=True)):
        for label in (1, 2):
            is_painted = image[..., label - 1] > 127
            if not is_painted.any():
                continue
            place = labels.tolist().index(label)
            np.testing.assert_allclose(boxes[place], bounds(is_painted), atol=1)
            found.append((number, place))
        assert (boxes[(boxes[:, 2] <= boxes[:, 0])] == -1).all()
    return found


FITS = [
    {},
    {"size": (64, 50)},
    {"size": (70, 131), "fit": "pad"},
    {"size": (80, 40), "fit": "crop", "crop_fraction": 0.9},
    {"size": 64, "fit": "random-crop"},
]


@pytest.mark.parametrize("reader", ["batches", "load"])
@pytest.mark.parametrize("options", FITS, ids=lambda options: options.get("fit", str(options)))
def test_boxes_masks_areas_and_keypoints_follow_the_paint(ours, reader, options):
    batch = one_batch(reader, ours, flip=True, box_format="yxyx", **options)
    found = assert_boxes_bound_the_paint(batch)
    noses_on_the_left = set()
    for number, place in found:
        top, left, bottom, right = box = batch["boxes"][number, place]
        assert batch["area"][number, place] == pytest.approx((bottom - top) * (right - left), rel=1e-3)
        if batch["masks"][number, place].any():
            np.testing.assert_allclose(bounds(batch["masks"][number, place]), box, atol=1)
        points = batch["keypoints"][number, place]
        there = points[points[:, 2] > 0, :2]
        assert ((there >= box[:2]) & (there <= box[2:])).all()
        if len(there) == 3:
            nose, left_ear, right_ear = points[:, 1]
            assert left_ear < nose < right_ear
            is_on_the_left = nose - left_ear < right_ear - nose
            assert points[1:, 2].tolist() == ([2, 1] if is_on_the_left else [1, 2])
            noses_on_the_left.add(is_on_the_left)
    assert len(found) >= 24
    assert noses_on_the_left == {True, False} or options.get("fit") == "crop"


@pytest.mark.parametrize("reader", ["batches", "load"])
@pytest.mark.parametrize("options", FITS[2:], ids=lambda options: options["fit"])
def test_another_tools_lists_follow_too(theirs, reader, options):
    batch = one_batch(reader, theirs, flip=True, box_format="yxyx", **options)
    height, width = batch["image"].shape[1:3]
    for number, place in assert_boxes_bound_the_paint(batch):
        label = batch["label"][number, place]
        assert batch["image/object/class/text"][number, place] == b"%d" % label
        assert batch["image/object/bbox/xmin"][number, place] * width == pytest.approx(batch["boxes"][number, place, 1])
        y, x = (batch[f"image/object/keypoint/{axis}"][number, place] for axis in "yx")
        if 0 <= y < 1 and 0 <= x < 1:
            assert batch["image"][number, int(y * height), int(x * width), label - 1] == 255


@pytest.mark.parametrize("box_format", [None, "center_xywh", "rel_xyxy"])
def test_real_objects_equal_load(data, box_format):
    convert(next((data / "detection/coco").rglob("*keypoints*.json")), object_masks=True, resize=48)
    split = next(iter(imgshard.info("out").splits))
    dataset = imgshard.open("out", split, box_format=box_format)
    pairs = [(list(dataset), loaded("out", split, box_format=box_format))]
    for as_supervised in (False, True):
        options = {"box_format": box_format, "as_supervised": as_supervised}
        pairs.append((list(dataset.batches(8, **options)), loaded("out", split, batch_size=8, **options)))
    for ours, theirs in pairs:
        np.testing.assert_equal(ours, theirs, strict=True)
    assert [len(boxes) for boxes in dataset.column("boxes")] == [len(each["label"]) for each in pairs[0][1]]
