"""COCO files as tools export them, and the repairs that every format shares."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as judge

import imgshard

from annotating import class_ids, coco, edit_json, objects
from helpers import by_name, checksums, convert, convert_with_losses, loaded, rejections, write

BOX = [8, 10, 32, 20]
CAT, DOG = ("cat", [8, 10, 40, 30]), ("dog", [8, 10, 40, 30])


def source_ids(split=""):
    return {name: int(example["image/source_id"][0]) for name, example in by_name(split=split).items()}


def test_roboflows_export_loses_its_heading_and_keeps_its_splits():
    categories = {0: "cat", 1: "cat", 2: "dog"}
    coco("in/train/_annotations.coco.json", {"a.jpg": [(1, BOX)]}, categories)
    coco("in/valid/_annotations.coco.json", {"a.jpg": [(2, BOX)], "b.jpg": []}, categories)
    write("in/README.roboflow.txt", "Exported.")
    summary = convert("in")
    assert summary.classes == ["background", "cat", "dog"]
    assert objects(split="train") == {"a.jpg": [CAT]}
    assert objects(split="valid") == {"a.jpg": [DOG], "b.jpg": []}
    assert source_ids("valid") == {"a.jpg": 1, "b.jpg": 2}
    assert Path("out/label_map.pbtxt").read_text().split() == [
        "item",
        "{",
        "name:",
        '"cat"',
        "id:",
        "1",
        "}",
        "item",
        "{",
        "name:",
        '"dog"',
        "id:",
        "2",
        "}",
    ]


def test_a_zip_and_a_glob_give_what_the_folder_does():
    coco("in/annotations/instances_train2017.json", {"a.png": [(1, BOX)]}, folder="in/images/train2017")
    coco("in/annotations/instances_val2017.json", {"b.png": [], "a.png": [(2, BOX)]}, folder="in/images/val2017")
    write("in/annotations/captions_val2017.json", '{"images": [{"id": 1}], "annotations": [{"image_id": 1}]}')
    assert convert("in").splits == {"train": 1, "val": 2}
    assert by_name(split="train")["a.png"]["image/encoded"] == [Path("in/images/train2017/a.png").read_bytes()]
    assert by_name(split="val")["a.png"]["image/encoded"] == [Path("in/images/val2017/a.png").read_bytes()]
    for number, source in enumerate([shutil.make_archive("all", "zip", ".", "in"), "in/annotations/*.json"]):
        convert(source, f"out{number}")
        assert checksums(f"out{number}") == checksums()
    with pytest.raises(imgshard.UsageError, match="no boxes"):
        convert("in/annotations/captions_val2017.json", "other")


@pytest.mark.parametrize(
    ("categories", "used", "expected"),
    [
        ({1: "cat", 7: "dog"}, (1, 7), {"cat": 1, "dog": 7}),
        ({0: "cat", 3: "dog"}, (0, 3), {"cat": 1, "dog": 4}),
        ({0: "background", 1: "dog"}, (0, 1), {"background": 1, "dog": 2}),
        ({1: "cat", 2: "cat"}, (1, 2), {"cat": 1, "cat_2": 2}),
        ({"x": "dog", 10**12: "cat"}, ("x", 10**12), {"dog": 1, "cat": 2}),
    ],
)
def test_ids_are_kept_where_they_can_be(categories, used, expected):
    convert(coco("in/a.json", {"a.png": [(id, BOX) for id in used]}, categories))
    assert class_ids() == expected
    assert Path("out/label_map.pbtxt").read_text().count("id:") == 2


def test_a_file_without_a_split_word_never_joins_train_beside_other_splits():
    for name in ("train", "instances_val", "instances_holdout"):
        coco(f"in/{name}.json", {f"{name}.png": [(1, BOX)]})
    assert convert("in").splits == {"holdout": 1, "train": 1, "val": 1}
    for name in ("train", "val", "all"):
        coco(f"other/{name}.json", {f"{name}.png": [(1, BOX)]})
    with pytest.raises(imgshard.UsageError, match=r"named for splits, and .*all\.json"):
        convert("other", "refused")


def test_files_that_disagree_on_ids_are_matched_by_name(capsys):
    coco("in/train.json", {"a.png": [(1, BOX), (2, BOX)]}, ("cat", "dog"))
    coco("in/val.json", {"b.png": [(1, BOX), (2, BOX)]}, ("dog", "Cat"))
    with pytest.raises(imgshard.UsageError, match="add --rename Cat=cat"):
        convert("in")
    convert("in", rename="Cat=cat")
    assert class_ids() == {"cat": 1, "dog": 2}
    assert [name for name, _ in objects()["b.png"]] == ["dog", "cat"]
    assert "matched by name" in capsys.readouterr().err


def test_a_label_map_gives_the_ids_and_other_classes_are_rejected():
    write("map.pbtxt", "# Ours\nitem {\n id: 5\n name: 'it\\'s a \"cat\"'\n}\n")
    source = coco("in/a.json", {"a.png": [(1, BOX)], "b.png": [(2, BOX)]}, ('it\'s a "cat"', "dog"))
    convert(source, classes="map.pbtxt")
    assert class_ids() == {'it\'s a "cat"': 5}
    assert rejections() == {"b.png": "unknown class"}
    convert(source, "again", classes="out/label_map.pbtxt")
    assert class_ids("again") == class_ids()


@pytest.mark.parametrize(
    ("ids", "expected"), [((9, 2**24 - 1), (9, 2**24 - 1)), ((9, 2**24), (1, 2)), (("x", 9), (1, 2))]
)
def test_source_ids_are_cocos_only_if_all_are_small_numbers(ids, expected):
    source = coco("in/a.json", {"a.png": [], "b.png": []})
    edit_json(source, lambda document: [image.update(id=id) for image, id in zip(document["images"], ids, strict=True)])
    convert(source)
    assert source_ids() == dict(zip(("a.png", "b.png"), expected, strict=True))


def test_source_ids_that_recur_in_a_split_become_serial():
    coco("in/one.json", {"a.png": [(1, BOX)]})
    coco("in/two.json", {"b.png": [(2, BOX)]})
    convert("in/*.json")
    assert source_ids() == {"a.png": 1, "b.png": 2}
    assert objects() == {"a.png": [CAT], "b.png": [DOG]}


def test_boxes_are_repaired_and_counted():
    faulty = [(1, [70, -5, 20, 15]), (1, [30, 30, -10, -5]), (2, [5, 5, 0, 9], {"iscrowd": 1}), (2, [90, 0, 5, 5])]
    summary = convert(coco("in/a.json", {"a.png": [*faulty, *[(2, [0.5, 1.25, 3, 4])] * 4]}))
    assert objects()["a.png"][:3] == [
        ("cat", [70, 0, 80, 10]),
        ("cat", [20, 25, 30, 30]),
        ("dog", [0.5, 1.25, 3.5, 5.25]),
    ]
    assert by_name()["a.png"]["image/object/is_crowd"] == [0] * 6
    assert by_name()["a.png"]["image/object/area"] == [100, 50, 12, 12, 12, 12]
    assert summary.repairs == {"box clipped": 1, "inverted box sorted": 1, "box with no area dropped": 2}
    assert "dropped_boxes.csv" in str(summary)
    assert Path("out/dropped_boxes.csv").read_text().count("a.png") == 2


@pytest.mark.parametrize(
    ("height", "width", "expected"),
    [(0, 0, [8, 10, 40, 30]), (None, None, [8, 10, 40, 30]), (80, 160, [4, 5, 20, 15]), (40, 40, None), (80, 40, None)],
)
def test_the_declared_size_is_what_boxes_are_divided_by(height, width, expected):
    source = coco("in/a.json", {"a.png": [(1, BOX)], "b.png": []})
    convert_with_losses(edit_json(source, lambda document: document["images"][0].update(height=height, width=width)))
    assert objects().get("a.png") == (expected and [("cat", expected)])
    assert rejections() == ({} if expected else {"a.png": "annotation of another size"})


@pytest.mark.parametrize(
    ("box", "box_format", "expected"),
    [([50, 20, 70, 35], "xyxy", [50, 20, 70, 35]), ([0.5] * 4, "rel_xywh", [40, 20, 80, 40])],
)
def test_a_misread_format_is_refused_with_the_right_one(box, box_format, expected):
    source = coco("in/a.json", {"a.png": [(1, box)]})
    with pytest.raises(imgshard.UsageError, match=f"--box-format.* {box_format}"):
        convert(source)
    assert not Path("out").exists()
    convert(source, box_format=box_format)
    assert objects() == {"a.png": [("cat", expected)]}


def test_a_faulty_annotation_rejects_only_its_image():
    images = {"ok.png": [(1, BOX)], "gone.png": [], "class.png": [(9, BOX)], "short.png": [(1, [1, 2, 3])]}
    source = coco("in/a.json", images | {"nan.png": [(1, [float("nan"), 1, 1, float("inf")])]})
    Path("in/gone.png").unlink()
    edit_json(source, lambda document: document["annotations"].append({"image_id": 99, "category_id": 1, "bbox": BOX}))
    convert(source, max_rejected="100%")
    assert objects() == {"ok.png": [CAT]}
    assert rejections() == {
        "gone.png": "missing file",
        "class.png": "unknown class",
        "short.png": "broken annotation",
        "nan.png": "broken annotation",
        "": "missing file",
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_lists_may_come_in_any_order_and_any_unicode(encoding):
    source = coco("in/a.json", {f"{i}é😀.png": [(1, BOX)] * 300 for i in range(5)})
    document = json.loads(source.read_text())
    source.write_text(json.dumps(dict(reversed(document.items())), indent=2), encoding)
    convert(source)
    assert objects() == {f"{i}é😀.png": [CAT] * 300 for i in range(5)}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-30], "not valid JSON"),
        (lambda text: "", "not valid JSON"),
        (lambda text: text.replace("[8,", "[" * 10**6), "nested too deep"),
    ],
)
def test_a_broken_file_is_named_and_never_passed_over(spoil, message):
    coco("in/instances_train.json", {"a.png": [(1, BOX)]})
    source = coco("in/instances_val.json", {"b.png": [(1, BOX)]})
    source.write_text(spoil(source.read_text()))
    with pytest.raises(imgshard.UsageError, match=f"instances_val.json is {message}"):
        convert("in")


def test_both_kinds_of_run_lengths_are_drawn_and_broken_outlines_are_rejected():
    mask = np.zeros((40, 80), np.uint8)
    mask[10:30, 8] = 1
    packed = {"size": [40, 80], "counts": judge.encode(np.asfortranarray(mask))["counts"].decode()}
    outlines = {
        "packed": packed,
        "plain": {"size": [40, 80], "counts": [330, 20, 2850]},
        "beside a line": [[1, 1, 5, 5], [8, 10, 9, 10, 9, 30, 8, 30]],
        "too few": {"size": [40, 80], "counts": [330, 20]},
        "cut": packed | {"counts": "P"},
        "far": [[0, 0, 1e9, 0, 0, 1e9]],
        "none": [],
    }
    source = coco("in/a.json", {f"{name}.png": [(1, BOX, {"segmentation": each})] for name, each in outlines.items()})
    convert(source, object_masks=True, max_rejected=4)
    assert [np.array_equal(example["masks"], [mask]) for example in loaded()] == [True] * 3
    assert sorted(rejections().values()) == ["broken mask"] * 3 + ["object without a mask"]


def test_options_that_cannot_apply_are_refused():
    source = coco("in/a.json", {"a.png": [(1, BOX)]})
    with pytest.raises(imgshard.UsageError, match="Leave out --object-masks"):
        convert(source, object_masks=True)
    with pytest.raises(imgshard.UsageError, match="--layout detection"):
        convert(source, layout="raw")


def test_other_keys_of_an_image_are_columns():
    source = coco("in/a.json", {"a.png": [(1, BOX)]})
    convert(edit_json(source, lambda document: document["images"][0].update(site="north", area=3, license=1)))
    (example,) = loaded()
    assert (example["site"], example["column/area"], example["area"].tolist()) == (b"north", 3, [640])
    assert "license" not in example


def test_a_rerun_does_nothing_until_a_box_changes():
    source = coco("in/a.json", {"a.png": [(1, BOX)]})
    convert(source)
    assert convert(source).unchanged
    with pytest.raises(imgshard.UsageError, match="rows have changed"):
        convert(coco("in/a.json", {"a.png": [(1, [8, 10, 32, 21])]}))
