"""Tables with a row for each box, and rows from Python with lists of boxes."""

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest

import imgshard
from imgshard import transforms

from annotating import class_ids, objects
from helpers import by_name, convert, convert_with_losses, loaded, picture, rejections, write

EXPECTED = {"a.png": [("cat", [8, 10, 40, 30]), ("dog", [60, 4, 76, 20])], "b.png": [("dog", [40, 20, 48, 40])]}
# A row of b lies between those of a.
ROWS = [("a.png", "cat", 8, 10, 40, 30), ("b.png", "dog", 40, 20, 48, 40), ("a.png", "dog", 60, 4, 76, 20)]


@pytest.fixture(autouse=True)
def _pictures(_in_an_empty_folder):
    for name in "abc":
        picture(f"{name}.png", 0, 40, 80)


def table(header, line):
    lines = []
    for path, name, x0, y0, x1, y1 in ROWS:
        cells = {"w": x1 - x0, "h": y1 - y0, "cx": (x0 + x1) / 160, "cy": (y0 + y1) / 80, "id": int(name == "dog")}
        cells |= {"rw": cells["w"] / 80, "rh": cells["h"] / 40}
        lines.append(line.format(path=path, name=name, x0=x0, y0=y0, x1=x1, y1=y1, **cells))
    return write("boxes.csv", "\n".join([header, *lines] if header else lines))


@pytest.mark.parametrize(
    ("header", "line", "options"),
    [
        ("filename,width,height,class,xmin,ymin,xmax,ymax", "{path},80,40,{name},{x0},{y0},{x1},{y1}", {}),
        ("Image ID;cell_type;XMin;XMax;YMin;YMax", "{path};{name};{x0},0;{x1};{y0};{y1}", {}),
        ("path,label,ymin,xmin,ymax,xmax", "{path},{name},{y0},{x0},{y1},{x1}", {"box_format": "yxyx"}),
        ("path,label,x,y,width,height", "{path},{name},{x0},{y0},{w},{h}", {}),
        ("path,label,xmin,ymin,xmax,ymax,width,height", "{path},{name},{x0},{y0},{x1},{y1},{w},{h}", {}),
        ("path,label,width,height,bbox_x,bbox_y,bbox_width,bbox_height", "{path},{name},80,40,{x0},{y0},{w},{h}", {}),
        ("path,label,x_center,y_center,w,h", "{path},{name},{cx},{cy},{rw},{rh}", {}),
        ("path,label,bbox", '{path},{name},"[{x0}, {y0}, {w}, {h}]"', {"box_format": "xywh"}),
        ("path,label,a,b,c,d", "{path},{name},{y0},{x0},{y1},{x1}", {"box_format": "yxyx"}),
        ("", "{path},{x0},{y0},{x1},{y1},{name}", {}),
        ("", "{path},{x0},{y0},{x1},{y1},{name},80,40", {}),
        ("path,stage,image_type,object_name,x1,y1,x2,y2", "{path},a,b,{name},{x0},{y0},{x1},{y1}", {}),
        ("path,label,x1,y1,x2,y2,x3,y3,x4,y4", "{path},{name},{x0},{y0},{x1},{y0},{x1},{y1},{x0},{y1}", {}),
        ("", "{path},80,40,{name},{x0},{y0},{x1},{y1}", {}),
        ("", "{path} {x0} {y0} {w} {h} {name}", {"box_format": "xywh"}),
        (
            "",
            "{path};{x0};{y0};{x1};{y1};{id}",
            {"classes": ["cat", "dog"], "columns": "path,xmin,ymin,xmax,ymax,label"},
        ),
        (
            "",
            "{path} {id} {x0} {y0} {x1} {y1}",
            {"classes": ["cat", "dog"], "columns": "path,label,xmin,ymin,xmax,ymax"},
        ),
        ("", "{name},{x0},{x1},{y0},{y1},{path}", {"columns": "label,xmin,xmax,ymin,ymax,path"}),
    ],
)
def test_a_table_gives_each_image_its_boxes(header, line, options):
    convert(table(header, line), layout="detection", **options)
    assert objects() == EXPECTED
    assert class_ids() == {"cat": 1, "dog": 2}


@pytest.mark.parametrize(
    ("header", "line", "message"),
    [
        ("", "{path},{x0},{y0},{w},{h},{name}", "read as xyxy.*--box-format xywh"),
        ("path,label,bbox", "{path},{name},{x0} {y0} {w} {h}", "does not say what.*--box-format"),
        ("path,label,a,b,c,d", "{path},{name},{x0},{y0},{x1},{y1}", "no columns for a box"),
        ("", "{path},{x0},{y0},{x1},{name}", "--columns"),
    ],
)
def test_a_table_that_does_not_say_enough_is_refused(header, line, message):
    with pytest.raises(imgshard.UsageError, match=message):
        convert(table(header, line), layout="detection")


def test_a_header_that_names_corners_needs_no_option():
    convert(table("path,xmin,ymin,xmax,ymax,label", "{path},{x0},{y0},{x1},{y1},{name}"))
    assert objects() == EXPECTED


def test_without_a_header_the_refusal_names_the_layout():
    with pytest.raises(imgshard.UsageError, match="add --layout detection"):
        convert(table("", "{path},{x0},{y0},{x1},{y1},{name}"))


def test_an_empty_row_is_an_image_without_objects_and_a_bad_one_rejects_its_image():
    write(
        "boxes.csv",
        "a.png,1,1,9,9,cat\nb.png,,,,,\nc.png,1,1,9,9,cat\n" + "a.png,1,1,9,9,cat\n" * 20 + "c.png,1,x,9,9,cat",
    )
    convert("boxes.csv", layout="detection")
    assert {name: len(boxes) for name, boxes in objects().items()} == {"a.png": 21, "b.png": 0}
    assert rejections() == {"c.png": "broken annotation"}


def test_a_comma_that_may_part_thousands_is_no_decimal_point():
    write("boxes.csv", 'path,label,x1,y1,x2,y2\na.png,cat,1,1,"1,040",9\nb.png,cat,1,1,"10,5",9')
    convert("boxes.csv", layout="detection")
    assert objects() == {"b.png": [("cat", [1, 1, 10.5, 9])]}
    write("boxes.csv", "path;label;x1;y1;x2;y2\na.png;cat;1;1;10,125;9\n./a.png;dog;1;1;2;2")
    convert("boxes.csv", "german", layout="detection")
    assert objects("german") == {"a.png": [("cat", [1, 1, 10.125, 9]), ("dog", [1, 1, 2, 2])]}


def test_shares_stay_shares_beside_a_stray_number_and_an_area_in_pixels():
    write("boxes.csv", "path,label,x1,y1,x2,y2,area\n" + "a.png,cat,.1,.25,.5,.75,400\n" * 4 + "b.png,cat,.5,0,1.6,1,")
    convert("boxes.csv", layout="detection")
    assert objects()["b.png"] == [("cat", [40, 0, 80, 40])]
    assert by_name()["a.png"]["image/object/area"] == [400] * 4


def test_a_box_that_fills_its_declared_size_fills_the_picture():
    convert(write("boxes.csv", "path,label,width,height,x1,y1,x2,y2\na.png,cat,40,20,0,0,40,20"), layout="detection")
    assert objects() == {"a.png": [("cat", [0, 0, 80, 40])]}


def test_ids_that_may_count_from_zero_or_from_one_are_doubted():
    rows = [{"path": "a.png", "boxes": [[1, 2, 3, 4]], "labels": [1]}]
    with pytest.raises(imgshard.UsageError, match=r"from 0 or from 1.*--label-type int.*a line background"):
        convert(rows, layout="detection", box_format="xyxy", classes=["cat", "dog"])
    convert(rows, layout="detection", box_format="xyxy", classes=["cat", "dog"], label_type="int")
    assert class_ids() == {"dog": 2}
    convert(rows, "from-one", layout="detection", box_format="xyxy", classes=["background", "cat", "dog"])
    assert class_ids("from-one") == {"cat": 1}


def test_columns_of_the_image_stay_and_those_of_a_box_go():
    source = table(
        "path,label,xmin,ymin,xmax,ymax,site,score,difficult", "{path},{name},{x0},{y0},{x1},{y1},7,{w},{id}"
    )
    summary = convert(source, layout="detection")
    assert by_name()["a.png"]["site"] == [7]
    assert by_name()["a.png"]["image/object/difficult"] == [0, 1]
    assert "score" not in by_name()["a.png"]
    assert "columns score differ" in str(summary)


def test_an_image_whose_boxes_are_in_two_splits_is_rejected():
    convert_with_losses(
        table("path,label,x1,y1,x2,y2,split", "{path},{name},{x0},{y0},{x1},{y1},{name}s"), layout="detection"
    )
    assert rejections() == {"a.png": "image in two splits"}


def test_roboflows_tables_are_found_in_their_split_folders():
    for split in ("train", "valid"):
        picture(f"in/{split}/a.png", 0, 40, 80)
        write(f"in/{split}/_annotations.csv", f"filename,class,xmin,ymin,xmax,ymax\na.png,{split},1,2,3,4\n")
    convert("in", layout="detection")
    assert objects(split="valid") == {"a.png": [("valid", [1, 2, 3, 4])]}
    assert class_ids() == {"train": 1, "valid": 2}


def lists(name):
    return [box for _, box in EXPECTED.get(name, ())], [label for label, _ in EXPECTED.get(name, ())]


@pytest.mark.parametrize(
    "row",
    [
        lambda boxes, names: {"boxes": boxes, "labels": names},
        lambda boxes, names: {"boxes": np.array(boxes, np.float32).reshape(-1, 4), "labels": np.array(names, str)},
        lambda boxes, names: {"label": "street", "objects": {"bbox": boxes, "category": names}},
        lambda boxes, names: {
            "objects": [{"bbox": box, "label": name} for box, name in zip(boxes, names, strict=True)]
        },
    ],
)
@pytest.mark.parametrize("container", [iter, pd.DataFrame])
def test_rows_from_python_have_lists_of_boxes(row, container):
    convert(container([{"path": name, **row(*lists(name))} for name in ("c.png", "a.png", "b.png")]), box_format="xyxy")
    assert objects() == EXPECTED | {"c.png": []}


def test_integer_labels_keep_their_ids_and_images_may_be_in_the_rows():
    with open("a.png", "rb") as file:
        rows = [{"image": file.read(), "boxes": [[1, 2, 3, 4]] * 2, "labels": np.array([3, 9])}] * 2
    convert(rows, layout="detection", box_format="xyxy")
    assert [example["label"].tolist() for example in loaded()] == [[3, 9]] * 2


def test_lists_of_different_lengths_are_rejected():
    rows = [
        {"path": name, "boxes": [[1, 2, 3, 4]] * count, "labels": ["cat"]}
        for name, count in (("a.png", 1), ("b.png", 2))
    ]
    convert(rows, layout="detection", box_format="xyxy")
    assert rejections() == {"b.png": "broken annotation"}


def test_a_column_called_objects_is_still_a_column_in_other_layouts():
    convert([{"path": "a.png", "label": 1, "objects": 3}])
    assert loaded()[0]["objects"] == 3


def test_a_users_own_pipeline_writes_objects_and_cannot_leave_them_behind():
    def crop_b(sample):
        return sample.replace(image=sample.image[:20]) if sample.filename == "b.png" else sample

    with beam.Pipeline("FnApiRunner") as pipeline:
        (
            pipeline
            | transforms.ReadManifest(table("", "{path},{x0},{y0},{x1},{y1},{name}"), objects=True)
            | transforms.DecodeImages()
            | beam.Map(crop_b)
            | transforms.SerializeExamples("detection")
            | transforms.WriteDataset("out")
        )
    assert objects() == {"a.png": EXPECTED["a.png"]}
    assert rejections() == {"b.png": "objects of another size"}
