"""geometry=True. What is mapped back is judged by pycocotools, and by the source's own masks."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import imgshard

from annotating import coco, edit_json
from helpers import convert, encoded, loaded, manifest, picture, write

IDS = [7, 2**24, 2**24 + 1, 2**40 + 3]


def with_large_ids():
    images = {f"{i}.jpg": [(1, [22 + i, 12, 10, 9]), (2, [44, 14 + i, 11, 8])] for i in range(4)}

    def renumber(document):
        for image in document["images"]:
            image["id"] = IDS[image["id"] - 1]
        for id, each in enumerate(document["annotations"], 1):
            each.update(id=id, image_id=IDS[each["image_id"] - 1], iscrowd=0, area=each["bbox"][2] * each["bbox"][3])

    return edit_json(coco("in/a.json", images), renumber)


def mean_average_precision(source, samples, box_format="rel_yxyx"):
    """Score the samples' own boxes, as a perfect detector would find them."""
    truth, found = COCO(str(source)), []
    names = imgshard.info("out").classes
    ids = {category["name"]: id for id, category in truth.cats.items()}
    for sample in samples:
        boxes = imgshard.boxes_to_source(sample["boxes"], sample["geometry"], box_format)
        for box, label in zip(boxes.tolist(), sample["label"], strict=True):
            if label >= 0:
                found.append({"image_id": int(sample["source_id"]), "category_id": ids[names[label]], "bbox": box})
    truth.dataset.setdefault("info", {})
    scoring = COCOeval(truth, truth.loadRes([each | {"score": 1} for each in found]), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[0]


def unbatched(batches):
    return [{key: value[i] for key, value in batch.items()} for batch in batches for i in range(len(batch["image"]))]


@pytest.mark.parametrize(
    ("writing", "reading"),
    [
        ({}, {}),
        ({"resize": 25}, {"size": 64, "fit": "pad", "flip": True}),
        ({"size": "30x45", "fit": "crop"}, {"size": (50, 70), "box_format": "xyxy"}),
        ({"size": 50, "fit": "pad"}, {"size": (30, 40), "fit": "crop", "box_format": "rel_center_xywh"}),
        ({"tile": "48x40", "resize": 30}, {"size": 32, "flip": True}),
        ({"transform": lambda sample: sample.crop(3, 5, 30, 60).flip(), "resize": 20}, {"size": 33, "fit": "pad"}),
    ],
)
def test_boxes_that_are_mapped_back_score_one_against_the_source(writing, reading):
    convert(source := with_large_ids(), **writing)
    options = {"geometry": True, "seed": 1, **reading}
    readers = [loaded(**options), unbatched(imgshard.open("out").batches(3, **options))]
    if not reading.get("flip"):
        readers.append(list(imgshard.open("out", geometry=True, **reading)))
    for samples in readers:
        assert mean_average_precision(source, samples, reading.get("box_format", "rel_yxyx")) == pytest.approx(1)


def test_the_way_back_survives_further_conversions():
    convert(source := with_large_ids(), "first", size=50, fit="pad")
    convert("first", "second", shards=2)
    convert("second", resize=30)
    assert mean_average_precision(source, loaded(geometry=True)) == pytest.approx(1)


def test_real_boxes_come_back_through_batches_that_are_padded(data):
    source = next((data / "detection/coco").rglob("instances*.json"))
    convert(source, resize=100)
    truth = COCO(str(source))
    for batches in (loaded(batch_size=4, geometry=True), imgshard.open("out").batches(4, geometry=True)):
        for batch in batches:
            boxes = imgshard.boxes_to_source(batch["boxes"], batch["geometry"])
            for id, own in zip(batch["source_id"].tolist(), boxes, strict=True):
                expected = np.reshape([each["bbox"] for each in truth.imgToAnns[id]], (-1, 4))
                np.testing.assert_allclose(own[: len(expected)], expected, atol=0.05)
                assert (own[len(expected) :] == -1).all()


def test_a_random_crop_is_mapped_back():
    ramp = np.dstack([*np.mgrid[:200, :240], np.zeros((200, 240))]).astype(np.uint8)  # Each pixel holds its y and x.
    for name in range(8):
        write(f"in/{name}.png", encoded(ramp))
    convert("in")
    options = {"size": 40, "fit": "random-crop", "flip": True, "geometry": True, "seed": 0}
    for sample in [*loaded(**options), *unbatched(imgshard.open("out").batches(1, **options))]:
        ((top, left, bottom, right),) = imgshard.boxes_to_source([[9, 29, 10, 30]], sample["geometry"], "yxyx", "yxyx")
        np.testing.assert_allclose(sample["image"][9, 29, :2] + 0.5, [(top + bottom) / 2, (left + right) / 2], atol=1)


@pytest.mark.parametrize("turn", [2, 3, 5, 6, 8])
def test_a_mask_comes_back_onto_the_frame_that_it_was_drawn_on(turn):
    exif = Image.Exif()
    exif[0x0112] = turn
    stored = np.kron(np.arange(6, dtype=np.uint8).reshape(2, 3), np.ones((10, 10), np.uint8))
    write("in/a.png", encoded(np.dstack([stored * 40] * 3), exif=exif))
    upright = np.array(ImageOps.exif_transpose(Image.open("in/a.png")))[..., 0] // 40
    for mask in [upright] if upright.shape == stored.shape else [upright, stored]:
        write("in/m.png", encoded(mask))
        convert(write("in/list.csv", "path,mask\na.png,m.png\n"), resize=10, overwrite=True)
        (sample,) = imgshard.open("out", size=60, fit="pad", mask_fill=9, geometry=True)
        np.testing.assert_array_equal(imgshard.mask_to_source(sample["mask"][..., 0], sample["geometry"]), mask)


def test_what_a_crop_has_cut_off_is_filled():
    picture("in/a.png", 0, 10, 30)
    convert("in", size=10, fit="crop")
    (sample,) = loaded(geometry=True)
    whole = imgshard.mask_to_source(np.ones((5, 5), np.uint8), sample["geometry"], fill=255)
    assert whole.tolist() == [[255] * 10 + [1] * 10 + [255] * 10] * 10


def test_cocos_own_ids_come_back_from_extract_and_from_another_conversion():
    convert(with_large_ids())
    convert("out", "again", resize=20)
    assert sorted(int(sample["source_id"]) for sample in loaded("again")) == IDS
    imgshard.extract("out", "files")
    (file,) = Path("files").rglob("*.json")
    assert sorted(image["id"] for image in json.loads(file.read_text())["images"]) == IDS
    assert imgshard.verify("out").ok


def test_where_the_way_back_is_unknown_that_is_said():
    convert(source := manifest(3), "tensor", layout="tensor", size=8)
    with pytest.raises(imgshard.UsageError, match="any layout but tensor"):
        imgshard.load("tensor", geometry=True)
    convert(source, transform=lambda sample: sample.replace(image=sample.image[2:]))
    with pytest.raises(imgshard.UsageError, match=r"no way back.*sample\.crop"):
        imgshard.boxes_to_source([[0, 0, 1, 1]], loaded(geometry=True)[0]["geometry"])
