"""Sources with a file of annotations for each image."""

from pathlib import Path

import numpy as np
import pytest

import imgshard

from annotating import class_ids, objects, voc
from helpers import convert, labels, loaded, picture, rejections, write

BOX = [8, 10, 40, 30]
CAT, DOG = ("cat", BOX), ("dog", BOX)
YOLO_CAT, YOLO_DOG = "0 0.3 0.5 0.4 0.5\n", "1 0.3 0.5 0.4 0.5\n"


def make(pictures, texts):
    for path in pictures.split():
        picture(f"in/{path}", 0, 40, 80)
    for path, text in texts.items():
        write(f"in/{path}", text)


def test_the_devkit_is_split_by_its_main_lists():
    texts = {f"Annotations/{name}.xml": voc([CAT]) for name in "abc"}
    lists = {"train": "a\r\n", "val": "b\n\n", "trainval": "a\nb\n", "cat_train": "a  1\n", "cat_val": "b -1\n"}
    texts |= {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()}
    texts["ImageSets/Segmentation/train.txt"] = "c\n"
    make("JPEGImages/a.jpg JPEGImages/b.jpg JPEGImages/c.jpg SegmentationClass/a.png SegmentationObject/a.png", texts)
    summary = convert("in")
    assert summary.splits == {"train": 1, "val": 1}
    assert objects(split="val") == {"b.jpg": [CAT]}
    assert "1 of the images are in no split's list" in str(summary)
    assert convert("in", "all", split="train", split_from="all").written == 3


def test_two_years_of_the_devkit_keep_their_own_lists():
    texts = {"VOC2007/Annotations/a.xml": voc([CAT]), "VOC2007/ImageSets/Main/test.txt": "a"}
    texts |= {"VOC2012/Annotations/a.xml": voc([DOG]), "VOC2012/ImageSets/Main/trainval.txt": "a"}
    make("VOC2007/JPEGImages/a.jpg VOC2012/JPEGImages/a.jpg", texts)
    convert("in")
    assert objects(split="test") == {"VOC2007/JPEGImages/a.jpg": [CAT]}
    assert objects(split="trainval") == {"VOC2012/JPEGImages/a.jpg": [DOG]}


def test_files_beside_their_images_are_paired_by_their_own_stem_first():
    texts = {
        "train/a.xml": voc([CAT], filename="b.jpg"),
        "train/b.xml": voc([DOG]),
        "train/old.xml": voc([CAT], filename=r"C:\photos\new.jpg"),
        "train/gone.xml": voc([CAT], filename="a.jpg"),
        "valid/a.xml": voc([], size=(0, 0)),
    }
    make("train/a.jpg train/b.jpg train/new.jpg train/unlabelled.jpg valid/a.jpg", texts)
    summary = convert("in")
    assert summary.splits == {"train": 3, "valid": 1}
    assert objects() == {"train/a.jpg": [CAT], "train/b.jpg": [DOG], "train/new.jpg": [CAT], "valid/a.jpg": []}
    assert rejections() == {"train/gone.xml": "missing file"}
    assert "no annotation file, such as train/unlabelled.jpg" in str(summary)


def test_parts_are_no_objects_and_difficult_is_kept():
    hand = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    make(
        "a.jpg",
        {
            "a.xml": voc([(" cat\n", [8.5, "10,5", 40, 30])]).replace(
                "<bndbox>", f"{hand}<difficult>1</difficult><bndbox>"
            )
        },
    )
    convert("in")
    assert objects() == {"a.jpg": [("cat", [8.5, 10.5, 40, 30])]}
    assert loaded()[0]["difficult"].tolist() == [1]


@pytest.mark.parametrize(
    ("head", "encoding"), [("", "utf-16"), ("", "utf-8-sig"), ("<?xml version='1.0' encoding='GBK'?>", "gbk")]
)
def test_xml_is_read_in_its_own_encoding(head, encoding):
    make("a.jpg", {"a.xml": (head + voc([("猫", BOX)])).encode(encoding)})
    convert("in")
    assert class_ids() == {"猫": 1}


def test_broken_files_and_entities_are_rejected():
    write("secret.txt", "secret")
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    texts = {
        "a.xml": voc([("cat &amp; dog", BOX)]),
        "b.xml": voc([CAT])[:-20],
        "c.xml": f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{laughs}]>' + voc([("&e9;", BOX)]),
        "d.xml": f'<!DOCTYPE annotation [<!ENTITY e SYSTEM "{Path("secret.txt").resolve()}">]>' + voc([("x&e;", BOX)]),
        "e.xml": voc([("cat", [8, "", 40, 30])]),
    }
    make("a.jpg b.jpg c.jpg d.jpg e.jpg", texts)
    assert convert("in", max_rejected=4).classes == ["background", "cat & dog"]
    assert rejections() == {f"{name}.jpg": "broken annotation" for name in "bcde"}


def test_class_folders_with_boxes_could_be_either():
    make("cat/a.jpg dog/a.jpg", {"cat/a.xml": voc([CAT]), "dog/a.xml": voc([DOG])})
    with pytest.raises(imgshard.UsageError, match=r"add --layout detection.*add --layout encoded"):
        convert("in")
    convert("in", layout="encoded")
    assert labels() == {"cat/a.jpg": [0], "dog/a.jpg": [1]}
    convert("in", "boxes", layout="detection")
    assert objects("boxes") == {"cat/a.jpg": [CAT], "dog/a.jpg": [DOG]}


def test_class_folders_convert_once_the_broken_files_beside_them_are_ignored():
    make(
        "cat/a.jpg dog/a.jpg", {"a.json": '{"images": [{"id', "cat/a.txt": YOLO_CAT, "a.yaml": "names: [", "a.xml": "<"}
    )
    convert("in", layout="encoded", ignore=["a.xml", "a.json", "a.yaml"])
    assert labels() == {"cat/a.jpg": [0], "dog/a.jpg": [1]}


def test_annotations_elsewhere_are_paired_by_their_folders():
    make("train/a.jpg val/a.jpg", {})
    write("xml/v2/train/a.xml", voc([CAT]))
    write("xml/v2/val/a.xml", voc([DOG]))
    convert("in", annotations="xml")
    assert objects() == {"train/a.jpg": [CAT], "val/a.jpg": [DOG]}


@pytest.mark.parametrize(
    "paths",
    [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
        "path: /content/data\ntrain: train/images\nval: [valid/images]\ntest:",
        "train: C:\\data\\train\\images\nval: /home/me/set/valid/images/",
        "train: train.txt\nval: valid",
    ],
)
@pytest.mark.parametrize("source", ["in", "in/data.yaml"])
def test_the_yaml_finds_its_images_wherever_it_was_written(paths, source):
    texts = {"train/labels/a.txt": YOLO_CAT, "valid/labels/a.txt": YOLO_DOG, "train.txt": "./train/images/a.jpg"}
    make("train/images/a.jpg valid/images/a.jpg", texts | {"data.yaml": f"{paths}\nnc: 2\nnames: [no, 007]"})
    convert(source)
    assert objects(split="train") == {"train/images/a.jpg": [("no", BOX)]}
    assert objects(split="val") == {"valid/images/a.jpg": [("007", BOX)]}
    assert class_ids() == {"no": 1, "007": 2}


def test_darknet_has_a_names_file_and_lists():
    texts = {"obj/a.txt": YOLO_DOG, "obj/b.txt": "", "obj.names": "cat\ndog\n"}
    make("obj/a.jpg obj/b.jpg", texts | {"train.txt": "data/obj/a.jpg\n", "test.txt": "data/obj/b.jpg\n"})
    convert("in")
    assert objects(split="train") == {"obj/a.jpg": [DOG]}
    assert objects(split="test") == {"obj/b.jpg": []}
    assert class_ids() == {"dog": 2}


def test_lists_tell_namesakes_apart_by_their_folders():
    texts = {"Annotations/cam1/a.xml": voc([CAT]), "Annotations/cam2/a.xml": voc([DOG])}
    lists = {"ImageSets/Main/train.txt": "cam1/a 1 1 1", "ImageSets/Main/val.txt": "cam2/a"}
    make("JPEGImages/cam1/a.jpg JPEGImages/cam2/a.jpg", texts | lists)
    convert("in")
    assert objects(split="train") == {"cam1/a.jpg": [CAT]}
    assert objects(split="val") == {"cam2/a.jpg": [DOG]}


@pytest.mark.parametrize(("images", "files"), [("{}/data", "{}/xmls"), ("{}_images", "{}_labels")])
def test_a_file_stays_in_its_split_whatever_its_folder_is_called(images, files):
    texts = {f"{files.format('train')}/{name}.xml": voc([CAT]) for name in "ab"}
    texts[f"{files.format('test')}/a.xml"] = voc([DOG])
    make(f"{images.format('train')}/a.jpg {images.format('test')}/a.jpg {images.format('test')}/b.jpg", texts)
    convert("in")
    assert list(objects(split="train").values()) == [[CAT]]
    assert list(objects(split="test").values()) == [[DOG]]
    assert list(rejections().values()) == ["missing file"]


def test_label_studios_export_has_its_names_as_they_are_and_no_stray_picture():
    texts = {f"labels/{number}.txt": "" for number in range(60)} | {"labels/a.txt": YOLO_DOG}
    texts |= {"classes.txt": "1 euro\n2 euros\n", "notes.json": '{"categories": [{"id": 0, "name": "1 euro"}]}'}
    make("images/a.jpg docs/images/logo.png", texts)
    summary = convert("in")
    assert objects() == {"images/a.jpg": [("2 euros", BOX)]}
    assert "such as docs/images/logo.png" in str(summary)


def test_labels_without_names_are_called_by_number_or_by_classes():
    make("images/a.jpg", {"labels/a.txt": YOLO_DOG})
    summary = convert("in")
    assert class_ids() == {"1": 2}
    assert "--classes" in str(summary)
    convert("in", "named", classes=["cat", "dog"])
    assert class_ids("named") == {"dog": 2}


def test_a_label_without_its_image_is_not_given_to_a_namesake_in_another_split():
    texts = {"labels/train/a.txt": YOLO_CAT, "labels/train/b.txt": YOLO_CAT, "classes.txt": "cat"}
    make("images/train/a.jpg images/val/b.jpg", texts)
    convert("in")
    assert objects() == {"images/train/a.jpg": [CAT], "images/val/b.jpg": []}
    assert rejections() == {"labels/train/b.txt": "missing file"}


def test_a_polygon_gives_its_box_its_area_and_its_mask():
    make("a.jpg", {"a.txt": "0 0.1 0.25 0.5 0.25 0.5 0.75", "classes.txt": "cat"})
    convert("in", object_masks=True)
    (example,) = loaded()
    assert objects() == {"a.jpg": [CAT]}
    assert example["area"] == pytest.approx([32 * 20 / 2])
    assert example["masks"].sum() == pytest.approx(32 * 20 / 2, abs=15)
    assert (example["masks"][0, 11, 38], example["masks"][0, 28, 10]) == (1, 0)


def test_a_pose_is_not_taken_for_a_polygon():
    yaml = "train: images\nkpt_shape: [2, 3]\nnames:\n  0: cat"
    make("images/a.jpg", {"labels/a.txt": "0 0.3 0.5 0.4 0.5 0.25 0.5 1 0 0 0", "data.yaml": yaml})
    convert("in/images", "apart", annotations="in/labels")
    assert objects("apart") == {"a.jpg": [CAT]}
    convert("in/data.yaml")
    assert objects() == {"images/a.jpg": [CAT]}
    np.testing.assert_allclose(loaded(box_format="xyxy")[0]["keypoints"], [[[20, 20, 1], [0, 0, 0]]])


def test_faulty_lines_reject_their_image():
    texts = {"a.txt": YOLO_CAT, "b.txt": "2 .3 .5 .4 .5", "c.txt": "0 .3 .5 .4 .5 .99", "d.txt": "0 .3 .5 nan .5"}
    make("a.jpg b.jpg c.jpg d.jpg", texts | {"classes.txt": "cat\ndog"})
    convert("in", max_rejected=3)
    assert rejections() == {"b.jpg": "unknown class", "c.jpg": "broken annotation", "d.jpg": "broken annotation"}


def test_labels_in_pixels_are_refused():
    make("a.jpg", {"a.txt": "0 24.0 20.0 32.0 20.0", "classes.txt": "cat"})
    with pytest.raises(imgshard.UsageError, match=r"--box-format .*center_xywh"):
        convert("in")
    convert("in", box_format="center_xywh")
    assert objects() == {"a.jpg": [CAT]}


def test_a_source_with_no_usable_row_names_the_first_fault():
    make("a.jpg", {"a.xml": voc([("", BOX)])})
    with pytest.raises(imgshard.UsageError, match=r"a\.xml: an object has no <name>"):
        convert("in")


def test_images_without_annotations_are_refused():
    make("a.jpg", {})
    with pytest.raises(imgshard.UsageError, match="--annotations"):
        convert("in", layout="detection")
