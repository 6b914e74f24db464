"""LabelMe's and CVAT's files, and shapes that are no upright boxes."""

import json

import numpy as np
import pytest

import imgshard

from annotating import class_ids, coco, edit_json, objects
from helpers import convert, labels, loaded, picture, rejections, write

TRIANGLE = [[10, 10], [30, 10], [10, 30]]
SAVED_AS = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]


def shape(label, kind, points, group=None):
    return {"label": label, "points": points, "group_id": group, "shape_type": kind, "flags": {}}


def labelme(name, shapes, encoding="utf-8", line_end="\n"):
    picture(f"in/{name}.jpg", 0, 40, 80)
    document = {"version": "5.4.1", "flags": {}, "shapes": shapes, "imagePath": f"..\\photos\\{name}.jpg"}
    text = json.dumps(document | {"imageHeight": 40, "imageWidth": 80}, indent=2, ensure_ascii=False)
    write(f"in/{name}.json", text.replace("\n", line_end).encode(encoding))


def cvat(shapes, encoding="utf-8", line_end="\n"):
    picture("in/images/a.jpg", 0, 40, 80)
    names = "".join(f"<label><name>{name}</name></label>" for name in ("straße", "cat"))
    lines = [
        f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>',
        f"<annotations><version>1.1</version><meta><task><labels>{names}</labels></task></meta>",
        f'<image id="0" name="a.jpg" width="80" height="40">{shapes}</image></annotations>',
    ]
    write("in/annotations.xml", line_end.join(lines).encode(encoding))


@pytest.mark.parametrize("saving", SAVED_AS)
def test_labelme_gives_the_box_around_each_shape(saving):
    drawn_backwards = shape("straße", "rectangle", [[30, 20], [10, 5]])
    labelme("a", [drawn_backwards, shape("cat", "polygon", TRIANGLE)], *saving)
    labelme("b", [shape("cat", "circle", [[40, 20], [43, 24]])], *saving)
    assert "--object-masks" in str(convert("in"))
    assert objects() == {
        "a.jpg": [("straße", [10, 5, 30, 20]), ("cat", [10, 10, 30, 30])],
        "b.jpg": [("cat", [35, 15, 45, 25])],
    }


def test_labelmes_polygons_of_one_group_are_one_mask():
    squares = [[[left, 10], [left + 10, 10], [left + 10, 20], [left, 20]] for left in (10, 40)]
    labelme("a", [shape("cat", "polygon", square, group=1) for square in squares])
    convert("in", object_masks=True)
    expected = np.zeros((1, 40, 80), np.uint8)
    expected[0, 10:20, 10:20] = expected[0, 10:20, 40:50] = 1
    np.testing.assert_array_equal(loaded()[0]["masks"], expected)


def test_a_broken_labelme_file_rejects_its_row():
    labelme("a", [shape("cat", "polygon", TRIANGLE)])
    labelme("b", [shape("cat", "polygon", TRIANGLE[:2])])
    assert convert("in").written == 1
    assert rejections() == {"b.jpg": "broken annotation"}


@pytest.mark.parametrize("saving", SAVED_AS)
def test_cvat_gives_boxes_under_the_ids_of_its_labels(saving):
    turned = '<box label="cat" xtl="30" ytl="15" xbr="50" ybr="25" rotation="90"/>'
    cvat(turned + '<polygon label="straße" points="10,10;30,10;10,30"/>', *saving)
    convert("in")
    assert objects() == {"images/a.jpg": [("cat", [35, 10, 45, 30]), ("straße", [10, 10, 30, 30])]}
    assert class_ids() == {"straße": 1, "cat": 2}


def test_cvats_runs_go_along_the_rows_of_their_window():
    cvat('<mask label="cat" rle="1, 2, 2, 1" left="10" top="20" width="3" height="2"/>')
    convert("in", object_masks=True)
    assert np.argwhere(loaded()[0]["masks"][0]).tolist() == [[20, 11], [20, 12], [21, 12]]


def test_cvats_form_for_videos_is_named():
    picture("in/frame_000000.jpg")
    write("in/annotations.xml", '<annotations><version>1.1</version><track id="0" label="cat"/></annotations>')
    with pytest.raises(imgshard.UsageError, match="form for videos"):
        convert("in")


def test_a_turned_coco_box_and_a_polygon_without_a_box_get_the_box_around_them():
    turned = (1, [30, 15, 20, 10], {"attributes": {"rotation": 90}})
    source = coco("in/a.json", {"a.png": [turned, (2, [], {"segmentation": [np.ravel(TRIANGLE).tolist()]})]})
    convert(source)
    assert objects() == {"a.png": [("cat", [35, 10, 45, 30]), ("dog", [10, 10, 30, 30])]}


def test_corners_in_a_coco_bbox_are_a_doubt():
    source = coco("in/a.json", {"a.png": [(1, [50, 20, 70, 35]), (1, [45, 25, 75, 38])]})
    with pytest.raises(imgshard.UsageError, match="add --box-format xyxy"):
        convert(source)
    convert(source, box_format="xyxy")
    assert objects() == {"a.png": [("cat", [50, 20, 70, 35]), ("cat", [45, 25, 75, 38])]}


def test_cocos_captions_are_texts():
    source = coco("in/captions.json", {"a.png": []}, ())
    edit_json(source, lambda document: document["annotations"].append({"image_id": 1, "id": 5, "caption": "A kite."}))
    convert(source)
    assert labels(key="text") == {"a.png": [b"A kite."]}


@pytest.mark.parametrize("more", ["0.93 7", "0.5 0.5 2 0.55 0.45 2"])
def test_a_yolo_box_with_more_numbers_is_no_polygon(more):
    picture("in/images/a.jpg", 0, 40, 80)
    write("in/labels/a.txt", f"0 0.5 0.5 0.25 0.5 {more}\n")
    with pytest.raises(imgshard.UsageError, match="boxes with more numbers"):
        convert("in")


def test_a_repeated_yolo_line_is_one_object():
    picture("in/images/a.jpg", 0, 40, 80)
    write("in/labels/a.txt", "0 0.5 0.5 0.25 0.5\n" * 2)
    convert("in")
    assert objects() == {"images/a.jpg": [("0", [30, 10, 50, 30])]}
