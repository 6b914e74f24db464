"""Real detection sets, judged by globox, pycocotools, Model Garden and TFDS."""

import importlib.util
import json
import sys
import types
from pathlib import Path

import globox
import numpy as np
import pytest
import tensorflow as tf
from pycocotools.coco import COCO

import imgshard

from annotating import SIDES, objects, pixel_boxes
from helpers import by_name, convert, loaded, records, rejections


@pytest.fixture(scope="module")
def real(data):
    return data / "detection"


@pytest.fixture(scope="module")
def coco_out(real, tmp_path_factory):
    out = tmp_path_factory.mktemp("coco")
    convert(real / "coco", out, object_masks=True)
    return out


def assert_equals_globox(judged):
    found = {Path(name).name: sorted(boxes) for name, boxes in objects().items()}
    expected = {each.image_id: sorted((box.label, list(box.ltrb)) for box in each.boxes) for each in judged}
    assert found.keys() == expected.keys()
    for name, boxes in expected.items():
        assert [label for label, _ in found[name]] == [label for label, _ in boxes]
        for label, box in boxes:
            assert min(np.abs(np.subtract(box, ours)).max() for own, ours in found[name] if own == label) < 0.01


@pytest.mark.parametrize("source", ["coco/instances_default.json", "coco/instances_v2.json", "voc", "yolo"])
def test_three_formats_give_the_boxes_that_globox_reads(real, source):
    summary = convert(real / "three-formats" / source)
    assert (summary.layout, summary.written) == ("detection", 100)
    assert_equals_globox(globox.AnnotationSet.from_pascal_voc(real / "three-formats/voc"))


def test_a_folder_of_three_formats_asks_which_is_meant(real):
    with pytest.raises(imgshard.UsageError, match=r"COCO .* VOC .* YOLO .* --annotations"):
        convert(real / "three-formats")
    convert(real / "three-formats/images", annotations=real / "three-formats/yolo/labels")
    assert_equals_globox(globox.AnnotationSet.from_coco(real / "three-formats/coco/instances_default.json"))


def test_the_raccoon_table_gives_the_record_that_was_made_from_it(real, data):
    convert(real / "csv/test_labels.csv", layout="detection", root=real / "csv/images", keep_metadata=True)
    ours = by_name()
    assert len(ours) == 40
    for record in tf.data.TFRecordDataset(str(data / "tfrecords/detection_raccoon_test.record")):
        theirs = tf.train.Example.FromString(record.numpy()).features.feature
        example = ours[theirs["image/filename"].bytes_list.value[0].decode()]
        assert example["image/encoded"] == theirs["image/encoded"].bytes_list.value
        assert example["image/object/class/label"] == theirs["image/object/class/label"].int64_list.value
        for key in (f"image/object/bbox/{side}" for side in SIDES):
            assert example[key] == theirs[key].float_list.value


def test_the_blood_cells_are_the_same_from_the_devkit_and_from_its_table(real):
    summary = convert(real / "voc")
    assert summary.splits == {"test": 72, "train": 205, "val": 87}
    assert summary.repairs == {"box with no area dropped": 2}
    assert Path("out/dropped_boxes.csv").read_text().count("BloodImage_003") == 2
    assert sum(map(len, objects().values())) == 4886
    convert(real / "voc/boxes.csv", "table", layout="detection", root=real / "voc/JPEGImages")
    assert objects("table") == objects()


def test_ultralytics_keeps_pictures_without_labels_and_rejects_labels_without_pictures(real):
    summary = convert(real / "yolo/config.yaml", max_rejected=2)
    assert summary.splits == {"train": 16, "val": 14}
    assert summary.classes[:3] == ["background", "person", "bicycle"]
    assert list(rejections().values()) == ["missing file"] * 2
    assert list(objects().values()).count([]) == 2
    assert "2 of the images" in str(summary)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_coco_keeps_its_ids_areas_and_crowds_and_its_masks_are_those_of_pycocotools(real, coco_out):
    judge = COCO(real / "coco/annotations/instances_val2017.json")
    examples = loaded(coco_out, "val", box_format="xywh")
    assert sorted(example["source_id"] for example in examples) == sorted(judge.imgs)
    assert any(each["iscrowd"] for each in judge.anns.values())
    for example in examples:
        theirs = judge.imgToAnns[example["source_id"]]
        assert example["label"].tolist() == [each["category_id"] for each in theirs]
        assert example["is_crowd"].tolist() == [each["iscrowd"] for each in theirs]
        np.testing.assert_allclose(example["area"], [each["area"] for each in theirs], rtol=1e-3)
        np.testing.assert_allclose(example["boxes"].ravel(), np.ravel([each["bbox"] for each in theirs]), atol=0.02)
        for mask, each in zip(example["masks"], theirs, strict=True):
            assert np.array_equal(mask, judge.annToMask(each))


def test_keypoints_are_cocos(real):
    source = real / "coco/annotations/person_keypoints_val2017.json"
    convert(source)
    judge = COCO(source)
    assert imgshard.info("out").schema.keypoint_names == tuple(judge.cats[1]["keypoints"])
    for example in loaded(box_format="xyxy"):
        expected = np.reshape([each["keypoints"] for each in judge.imgToAnns[example["source_id"]]], (-1, 17, 3))
        np.testing.assert_allclose(example["keypoints"], expected, atol=1e-3)


@pytest.fixture
def model_garden(monkeypatch):
    """Its decoder, without the packages' __init__ files, which import every model."""
    (home,) = importlib.util.find_spec("official").submodule_search_locations
    for name in ("vision", "vision.configs"):
        package = types.ModuleType(f"official.{name}")
        package.__path__ = [str(Path(home, *name.split(".")))]
        monkeypatch.setitem(sys.modules, package.__name__, package)
    return importlib.import_module("official.vision.dataloaders.tf_example_decoder")


def test_model_garden_decodes_the_values_of_the_source(real, coco_out, model_garden):
    source = json.loads((real / "coco/annotations/instances_train2017.json").read_text())
    decoder = model_garden.TfExampleDecoder(include_mask=True)
    decoded = tf.data.Dataset.from_tensor_slices(records(coco_out, "train")).map(decoder.decode)
    count = 0
    for example, ours in zip(decoded.as_numpy_iterator(), loaded(coco_out, "train"), strict=True):
        theirs = [each for each in source["annotations"] if each["image_id"] == int(example["source_id"])]
        height, width = example["image"].shape[:2]
        boxes = [
            (y / height, x / width, (y + h) / height, (x + w) / width) for x, y, w, h in (e["bbox"] for e in theirs)
        ]
        np.testing.assert_allclose(example["groundtruth_boxes"].ravel(), np.ravel(boxes), atol=1e-4)
        np.testing.assert_allclose(example["groundtruth_area"], [each["area"] for each in theirs], rtol=1e-3)
        assert example["groundtruth_classes"].tolist() == [each["category_id"] for each in theirs]
        assert example["groundtruth_is_crowd"].tolist() == [bool(each["iscrowd"]) for each in theirs]
        assert np.array_equal(example["groundtruth_instance_masks"], ours["masks"])
        count += len(theirs)
    assert count == 470


def test_tfds_reads_the_same_values(coco_out, monkeypatch):
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    builder = tfds.builder_from_directory(coco_out)
    assert builder.info.features["image/object/class/label"].names[90] == "toothbrush"
    stored = by_name(coco_out, "val")
    for example in builder.as_dataset("val").as_numpy_iterator():
        expected = stored.pop(example["image/filename"].decode())
        for key in (key for key in expected if key.startswith("image/object/")):
            assert example[key].tolist() == expected[key]
        assert example["image/encoded"].shape[:2] == (*expected["image/height"], *expected["image/width"])
    assert not stored


def test_another_tools_records_gain_boxes_and_keep_their_pair(data):
    path = data / "tfrecords/detection_raccoon_test.record"
    for example in loaded(path, box_format="xyxy"):
        stored = {key: np.atleast_1d(value).tolist() for key, value in example.items() if key.startswith("image/")}
        np.testing.assert_allclose(example["boxes"], pixel_boxes(stored), atol=1e-3)
    assert loaded(path, as_supervised=True)[0][1].tolist() == [1]
    assert loaded(path, as_supervised=True, box_format="yxyx")[0][1].keys() == {"boxes", "labels"}
