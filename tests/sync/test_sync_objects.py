"""--sync on detection datasets."""

import json

import pytest
from PIL import Image
from syncing import NOTHING, assert_as_fresh

import imgshard

from helpers import convert, encoded, labels, pixels, write

TURNED = Image.Exif()
TURNED[0x0112] = 6
CATEGORIES = [{"id": 1, "name": "cat"}, {"id": 3, "name": "owl"}]


def coco(boxes_by_id, categories=CATEGORIES):
    """Each picture is 40 high and 20 wide once it is turned upright. A box is a category and then x, y, w and h."""
    images, annotations = [], []
    for id, boxes in boxes_by_id.items():
        images.append({"id": id, "file_name": f"{id % 100}.jpg", "height": 40, "width": 20})
        for category, x, y, w, h in boxes:
            outline = [[x, y, x + w, y, x, y + h]]
            annotations.append({"image_id": id, "category_id": category, "bbox": [x, y, w, h], "segmentation": outline})
    return write("in/coco.json", json.dumps({"images": images, "annotations": annotations, "categories": categories}))


@pytest.fixture(autouse=True)
def _pictures(_in_an_empty_folder):
    for i in range(30):
        write(f"in/{i}.jpg", encoded(pixels(i, 20, 40), "JPEG", exif=TURNED))


def source_ids():
    return {name: int(id) for name, (id,) in labels(key="image/source_id").items()}


@pytest.mark.parametrize("masks", [False, True])
def test_changed_boxes_follow_their_picture_and_the_reports_stay_right(masks, opened):
    options = {"size": "16x16", "fit": "crop", "shards": 3, "object_masks": masks}
    boxes = {id: [(1, 2, 12, 9, 9), (3, 0, 0, 3, 3), (3, 15, 15, 30, 5)] for id in range(12)}
    convert(coco(boxes), **options)
    del boxes[0]
    boxes[5] = [(3, 4, 14, 8, 20)]
    opened.clear()
    assert convert(coco(boxes), sync=True).update == NOTHING | {"removed": 1, "relabelled": 1}
    assert opened == []
    assert imgshard.info("out").repairs["box outside the crop dropped"] == 10
    assert_as_fresh("in/coco.json", **options)


def test_classes_keep_their_ids_when_the_source_renumbers_them():
    convert(coco({1: [(1, 2, 2, 9, 9)], 2: [(3, 2, 2, 9, 9)]}))
    renumbered = [{"id": 1, "name": "ant"}, {"id": 2, "name": "owl"}, {"id": 7, "name": "cat"}]
    convert(coco({1: [(7, 2, 2, 9, 9)], 2: [(2, 2, 2, 9, 9), (1, 1, 1, 5, 5)]}, renumbered), sync=True)
    assert labels(key="image/object/class/label") == {"1.jpg": [1], "2.jpg": [3, 4]}
    assert imgshard.info("out").classes == ["background", "cat", "unused_2", "owl", "ant"]


def test_a_serial_id_never_changes_and_is_never_given_out_again():
    def pictures(*numbers, first_id=10**8, x=1):
        return coco({first_id + number: [(1, x, 1, 5, 5)] for number in numbers})

    convert(pictures(1, 2, 3, 4))
    convert(pictures(2, 3), sync=True)
    assert source_ids() == {"2.jpg": 2, "3.jpg": 3}
    convert(pictures(9, 3, 2, x=2), sync=True)
    assert source_ids() == {"2.jpg": 2, "3.jpg": 3, "9.jpg": 5}
    convert(pictures(3, 2, 7, first_id=0), sync=True)
    assert source_ids() == {"2.jpg": 2, "3.jpg": 3, "7.jpg": 6}
    assert convert("in/coco.json", sync=True).unchanged


def test_own_ids_stay_when_a_new_picture_has_an_unusable_one():
    boxes = {id: [(1, 1, 1, 5, 5)] for id in (0, 20, 10**8 + 1)}
    convert(coco({id: boxes[id] for id in (0, 20)}))
    convert(coco(boxes), sync=True)
    assert source_ids() == {"0.jpg": 0, "20.jpg": 20, "1.jpg": 21}
