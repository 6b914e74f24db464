"""The four tools on detection datasets, ours and others'."""

import base64
import collections
import io
import json
import math
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import imgshard
from imgshard import cli
from imgshard.reader.datasets import open_dataset
from imgshard.reader.records import RecordReader
from imgshard.tools.verify.object_checks import ObjectRules, object_faults

from helpers import but_for_their_history, convert, encoded, examples, loaded, picture, pixels, write, write_records

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # pycocotools predates numpy 2.

CATEGORIES = {2: "cat", 5: 'a "猫"', 9: "never seen"}
OBJECTS = "image/object/"


def random_object(chance, image):
    sides = np.array([image["width"], image["height"]])
    start = chance.uniform(0, 0.5, 2) * sides
    (x, y), (width, height) = start, chance.uniform(0.2, 0.7, 2) * sides
    return {
        "image_id": image["id"],
        "category_id": int(chance.choice([2, 5])),
        "bbox": [x, y, width, height],
        "area": width * height / 2,
        "iscrowd": int(chance.integers(2)),
        "difficult": int(chance.integers(2)),
        "segmentation": [[x, y, x + width, y, x, y + height]],
        "keypoints": [x + 1, y + 2, 2, 0, 0, 0, x + 3, y, 1],
    }


def generated_coco():
    """Both splits use the same filenames and ids. The image `i` has `i` objects."""
    chance = np.random.default_rng(0)
    categories = [{"id": id, "name": name, "keypoints": ["nose", "eye", "ear"]} for id, name in CATEGORIES.items()]
    for split, count in (("train", 5), ("val", 3)):
        images, objects = [], []
        for i in range(count):
            height, width = chance.integers(30, 60, 2).tolist()
            picture(f"coco/{split}/{i}.jpg", 10 * count + i, height, width)
            columns = {"camera": f"00{i}", "weight": i / 2, "tags": ["a"] * i}
            images.append({"id": 10 * i, "file_name": f"{i}.jpg", "height": height, "width": width, **columns})
            objects += [random_object(chance, images[-1]) for _ in range(i)]
        document = {"images": images, "annotations": objects, "categories": categories}
        write(f"coco/annotations/instances_{split}.json", json.dumps(document))
    return "coco"


def convert_again(path="out"):
    command = shlex.split(imgshard.extract(path, "files").command)
    assert cli.main([*command[1:], "--no-shuffle", "--quiet", "--workers=1"]) == 0


def foreign_record(seed=0, **changes):
    """Two sound objects. A change names a key below image/object/, with _ for its first slash."""
    lists = {"bbox_xmin": [0.1, 0.5], "bbox_xmax": [0.4, 1.0], "bbox_ymin": [0.0, 0.25], "bbox_ymax": [0.5, 0.75]}
    lists |= {"class_label": [1, 3], "class_text": [b"cat", b"dog"]}
    source_id = changes.pop("source_id", str(seed).encode())
    objects = {OBJECTS + key.replace("_", "/", 1): items for key, items in (lists | changes).items()}
    objects = {key: items for key, items in objects.items() if items is not None}
    return {"image/encoded": encoded(pixels(seed, 20, 40)), "image/source_id": source_id, **objects}


@pytest.mark.parametrize(
    "options",
    [{"object_masks": True}, {"size": "37x53", "fit": "pad", "channels": 1, "label_offset": 3}],
    ids=["masks", "padded"],
)
def test_extract_and_convert_give_the_same_records(options):
    convert(generated_coco(), **options)
    assert imgshard.verify("out", strict=True).ok
    convert_again()
    for split in ("train", "val"):
        assert examples("OUT", split) == but_for_their_history(examples("out", split))
    assert imgshard.info("OUT").schema == imgshard.info("out").schema


def test_pycocotools_finds_the_sources_own_objects_in_the_extracted_file(data):
    source = data / "detection/coco/annotations/person_keypoints_val2017.json"
    convert(source, object_masks=True)
    imgshard.extract("out", "files")
    before, after = COCO(source), COCO("files/annotations/instances_val.json")
    assert after.imgs.keys() == before.imgs.keys()
    assert after.cats[1]["keypoints"] == before.cats[1]["keypoints"]
    for id in before.imgs:
        assert Path("files/images/val", after.imgs[id]["file_name"]).exists()
        for old, new in zip(before.imgToAnns[id], after.imgToAnns[id], strict=True):
            assert new["bbox"] == pytest.approx(old["bbox"], abs=0.02)
            assert new["area"] == pytest.approx(old["area"], rel=1e-3)
            assert [new[key] for key in ("keypoints", "iscrowd")] == [old[key] for key in ("keypoints", "iscrowd")]
            np.testing.assert_array_equal(after.annToMask(new), before.annToMask(old))


def test_the_real_foreign_file_is_sound_and_keeps_its_boxes_and_pixels(data):
    path = data / "tfrecords/detection_raccoon_test.record"
    assert imgshard.verify(path, strict=True).ok
    assert (imgshard.inspect(path).objects, imgshard.inspect(path).class_counts) == (44, {"raccoon": 44})
    convert_again(path)
    Path("in").mkdir()
    Path("in/test.tfrecord").symlink_to(path)
    for old, new in zip(examples("in"), examples("OUT"), strict=True):
        kept = [key for key in old if key.startswith(OBJECTS) or key == "image/filename"]
        assert {key: new[key] for key in kept} == {key: old[key] for key in kept}
        np.testing.assert_array_equal(*(Image.open(io.BytesIO(each["image/encoded"][0])) for each in (old, new)))


def test_foreign_names_masks_and_keypoints_are_extracted():
    masks = [np.eye(20, 40, shift, np.uint8) for shift in (0, 5)]
    points = {"keypoint_x": [0.25, math.nan], "keypoint_y": [0.5, math.nan]}
    record = foreign_record(class_label=None, class_text=[b"owl", b"cat"], mask=list(map(encoded, masks)), **points)
    write_records("file", [record | {OBJECTS + "truncated": [1, 0]}])
    convert_again("file")
    (example,) = loaded("OUT")
    assert [imgshard.info("OUT").classes[id] for id in example["label"]] == ["owl", "cat"]
    np.testing.assert_array_equal(example["masks"], masks)
    assert example["keypoints"].tolist() == [[[0.5, 0.25, 2]], [[0, 0, 0]]]
    assert json.loads(Path("files/manifest.jsonl").read_text())[OBJECTS + "truncated"] == [1, 0]


def test_inspect_counts_objects_and_its_code_gives_what_load_does():
    convert(generated_coco(), object_masks=True, shards=2)
    files = Path("coco/annotations").iterdir()
    objects = [each for file in files for each in json.loads(file.read_text())["annotations"]]
    report = imgshard.inspect("out")
    assert report.class_counts == collections.Counter(CATEGORIES[each["category_id"]] for each in objects)
    assert (report.objects, report.most_objects) == (13, 4)
    assert "val: 3, with at most 2 in one image" in str(report)
    one_shard = imgshard.inspect("out/train-00000*")
    assert one_shard.objects == sum(len(example["label"]) for example in loaded("out/train-00000*"))

    exec(report.snippet, scope := {})
    by_id = {example["source_id"]: example for example in loaded("out", "train")}
    np.testing.assert_equal({example["source_id"]: example for example in scope["dataset"].as_numpy_iterator()}, by_id)


FAULTS = {
    "its box 1 reaches outside 0 to 1": {"bbox_xmax": [0.4, 1.01]},
    "its box 0 reaches outside 0 to 1": {"bbox_ymin": [-0.01, 0.25]},
    "its box 0 is inverted": {"bbox_ymin": [0.6, 0.25]},
    "its box 1 has no area": {"bbox_xmax": [0.4, 0.5]},
    "its box 1 has a corner that is no number": {"bbox_xmin": [0.1, math.nan]},
    "bbox/xmin has 1": {"bbox_xmin": [0.1]},
    "bbox/ymax has 0": {"bbox_ymax": None},
    "the boxes have 2, and image/object/class/label has 1": {"class_label": [1]},
    "image/object/class/text has 3": {"class_text": [b"cat"] * 3},
    "image/object/mask has 1": {"mask": [encoded(pixels(channels=1))]},
    "nothing under image/object/class/label": {"class_label": None},
    "class id of an object is negative": {"class_label": [1, -1], "class_text": [b"cat", b"owl"]},
    "area of an object": {"area": [1.0, math.nan]},
    "there are 3 for 2": {"keypoint_x": [0.5] * 3, "keypoint_y": [0.5] * 3},
    "lists of keypoints differ": {"keypoint_x": [0.5] * 4, "keypoint_y": [0.5] * 2},
}


@pytest.mark.parametrize("words", FAULTS)
def test_verify_names_each_fault_of_a_foreign_record(words):
    empty = {"image/encoded": encoded(pixels(9)), "image/source_id": b"9"}
    write_records("file", [foreign_record(0), foreign_record(1, **FAULTS[words]), empty])
    faults = [fault for fault in imgshard.verify("file").faults if not fault.startswith("file, record 0")]
    assert len(faults) == 1
    assert faults[0].startswith("file, record 1: ")
    assert words in faults[0]


def test_lists_that_every_record_leaves_empty_and_a_trace_of_rounding_are_sound():
    write_records("file", [foreign_record(i, difficult=[], bbox_xmax=[0.4, 1.0000001]) for i in range(2)])
    verdict = imgshard.verify("file", strict=True)
    assert (verdict.ok, verdict.notes) == (True, [])


def test_foreign_ids_that_repeat_start_at_0_or_clash_are_warnings():
    write_records("file", [foreign_record(0), foreign_record(1, source_id=b"0", class_label=[0, 1])])
    verdict = imgshard.verify("file")
    repeated, background, clash = verdict.warnings
    assert verdict.ok
    assert repeated.startswith("file, record 1: its image/source_id is also that of file, record 0")
    assert "class id 0" in background
    assert "1 is 'cat' and 'dog'" in clash


LABEL_MAPS = {
    None: "item { id: 1 name: 'cat' } item { id: 3 name: 'dog' }",
    "its class 'dog' is not in pets_label_map.pbtxt": "item { id: 1 name: 'cat' }",
    "its class id 3 is not in": "item { id: 1 name: 'cat' } item { id: 2 name: 'dog' }",
    "gives to 'owl'": "item { id: 1 name: 'cat' } item { id: 2 name: 'dog' } item { id: 3 name: 'owl' }",
    "is no label map": "item { id: 1 name: ",
}


@pytest.mark.parametrize("words", LABEL_MAPS)
def test_foreign_classes_are_held_to_the_label_map_beside_them(words):
    write_records("set/train.record", [foreign_record()])
    write("set/pets_label_map.pbtxt", LABEL_MAPS[words])
    assert [words in fault for fault in imgshard.verify("set").faults] == ([True] if words else [])


def test_our_records_and_side_files_are_held_to_dataset_json():
    convert(generated_coco(), object_masks=True, shuffle=False)
    contents, sound = open_dataset("out").contents("train"), examples("out", "train")
    changes = {
        "the id 0": {OBJECTS + "class/label": [0]},
        "its id 3 is that of no class": {OBJECTS + "class/label": [3]},
        "is called 'owl'": {OBJECTS + "class/text": [b"owl"]},
        "difficult has 0": {OBJECTS + "difficult": []},
        "mask has 2": {OBJECTS + "mask": sound[1][OBJECTS + "mask"] * 2},
        "there are 6 for 1": {key: items * 2 for key, items in sound[1].items() if "keypoint" in key},
        "a keypoint is outside": {OBJECTS + "keypoint/x": [0.5, 0.0, 7.0]},
        "is not below 16,777,216": {"image/source_id": [b"16777216"]},
    }
    rows = [{key: items for key, items in (sound[1] | change).items() if items} for change in changes.values()]
    write_records("changed/file.tfrecord", rows)
    changed = RecordReader(contents.fields, all_keys=True).checked_records(*open_dataset("changed").shards)
    for words, record in zip(changes, changed, strict=True):
        (fault,) = object_faults(record.stored, record.values, ObjectRules.of(contents))
        assert words in fault

    write_records("out/train-00000-of-00001.tfrecord", [sound[1], sound[1], rows[0]])
    write("out/label_map.pbtxt", "item { id: 2 name: 'cat' }")
    faults = "\n".join(imgshard.verify("out").faults)
    assert "label_map.pbtxt is cut short or changed" in faults
    assert "record 1: its image/source_id is also that of" in faults
    assert "record 2: an object has the id 0" in faults


def test_preview_draws_the_box_the_mask_and_the_keypoint_where_they_are():
    write("coco/a.png", encoded(np.full((160, 320, 3), 128, np.uint8)))
    picture("coco/b.png")
    thing = {"image_id": 1, "category_id": 1, "bbox": [100, 40, 160, 100], "keypoints": [230, 60, 2]}
    thing["segmentation"] = [[110, 90, 150, 90, 150, 130, 110, 130]]
    images = [{"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "b.png"}]
    document = {"images": images, "annotations": [thing], "categories": [{"id": 1, "name": "<b>"}]}
    convert(write("coco/instances_train.json", json.dumps(document)), object_masks=True)
    assert imgshard.preview("out").samples == 2

    page = Path("report.html").read_text()
    assert "<b>&lt;b&gt;</b>" in page
    assert "No objects" in page
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(re.search(r"jpeg;base64,([^\"]+)", page)[1]))), int)
    is_coloured = np.ptp(shown, axis=2) > 40
    assert all(is_coloured[y, x] for y, x in [(40, 200), (139, 200), (70, 100), (70, 259)])
    assert is_coloured[110, 130]
    assert not any(is_coloured[y, x] for y, x in [(110, 200), (70, 130), (150, 200), (70, 280)])
    assert shown[60, 230].min() > 200
