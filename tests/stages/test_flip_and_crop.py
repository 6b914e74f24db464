"""`Sample.flip` and `Sample.crop` take every target along, or refuse."""

import apache_beam as beam
import numpy as np
import pytest

import imgshard
from imgshard.transforms import DecodeImages, NormaliseChannels, ReadManifest, SerializeExamples, WriteDataset

from annotating import coco, edit_json, objects
from helpers import by_name, convert, image_of, loaded, picture, pixels, rejections, write

POINTS = [10, 5, 2, 30, 8, 2, 4, 8, 1]  # The x, y and visibility of a nose, a left hand and a right one.


def through(step, source, layout="encoded", **options):
    with imgshard.local_pipeline(workers=1) as pipeline:
        samples = pipeline | ReadManifest(source, **options) | DecodeImages() | NormaliseChannels()
        samples | beam.Map(step) | SerializeExamples(layout) | WriteDataset("out")


def person(names):
    source = coco("in/a.json", {"a.png": [(1, [2, 2, 36, 20], {"keypoints": POINTS})]}, ["person"])
    return edit_json(source, lambda document: document["categories"][0].update(keypoints=names))


def stored_points():
    example = by_name()["a.png"]
    x, y = (np.array(example[f"image/object/keypoint/{axis}"]) for axis in "xy")
    return np.stack([x * 80, y * 40], axis=1).round(3).tolist()


def test_a_mask_and_an_array_of_the_same_size_follow_a_crop_and_a_flip():
    mask = np.arange(12 * 16, dtype=np.uint8).reshape(12, 16) % 37
    depth, embedding = mask / np.float32(7), np.arange(16.0)
    rows = [{"image": pixels(), "mask": mask, "depth": depth, "embedding": embedding}]
    through(lambda sample: sample.crop(2, 3, 6, 9).flip(), rows, "tensor-example")
    (sample,) = loaded()
    np.testing.assert_array_equal(sample["image"], np.fliplr(pixels()[2:8, 3:12]))
    np.testing.assert_array_equal(sample["mask"][..., 0], np.fliplr(mask[2:8, 3:12]))
    np.testing.assert_array_equal(sample["depth"], np.fliplr(depth[2:8, 3:12]))
    np.testing.assert_array_equal(sample["embedding"], embedding)


def test_boxes_are_cut_to_a_crop_and_dropped_outside_it():
    source = coco("in/a.json", {"a.png": [(1, [10, 10, 30, 10]), (2, [70, 0, 5, 5])]})
    through(lambda sample: sample.crop(top=5, left=20, height=30, width=40).flip(), source, "detection")
    assert objects() == {"a.png": [("cat", [20, 5, 40, 15])]}
    np.testing.assert_array_equal(image_of(by_name()["a.png"]), np.fliplr(pixels(1, 40, 80)[5:35, 20:60]))


def test_left_and_right_keypoints_change_places():
    through(lambda sample: sample.flip(), person(["Nose", "LHand", "RHand"]), "detection")
    assert stored_points() == [[70, 5], [76, 8], [50, 8]]


def test_keypoints_of_unknown_sides_are_not_flipped():
    with pytest.raises(imgshard.UsageError, match=r"a\.png.*flip_idx"):
        through(lambda sample: sample.flip(), person(["p1", "p2", "p3"]), "detection")


def pose(flip_idx):
    picture("pose/images/train/a.png", 1, 40, 80)
    write("pose/labels/train/a.txt", "0 0.5 0.5 1 1 0.125 0.125 2 0.375 0.2 2 0.05 0.2 1\n")
    return write("pose/data.yaml", f"train: images/train\nnames: [person]\nkpt_shape: [3, 3]\nflip_idx: {flip_idx}\n")


def test_flip_idx_says_which_keypoints_change_places():
    through(lambda sample: sample.flip().replace(filename="a.png"), pose([0, 2, 1]), "detection")
    assert stored_points() == [[70, 5], [76, 8], [50, 8]]
    assert imgshard.info("out").schema.flip_order == (0, 2, 1)


@pytest.mark.parametrize("flip_idx", ["[0, 1]", "[1, 2, 0]", "[0, 3, 1]", "[0, left, 1]"])
def test_a_flip_idx_that_pairs_nothing_up_is_refused(flip_idx):
    with pytest.raises(imgshard.UsageError, match=r"data\.yaml: flip_idx"):
        convert(pose(flip_idx))


def test_a_line_of_text_is_not_flipped_but_a_picture_with_a_caption_is():
    rows = [{"image": picture("a.png"), "text": "bed"}]
    with pytest.raises(imgshard.UsageError, match="flip"):
        through(lambda sample: sample.flip(), rows, "fsns", text=True)
    through(lambda sample: sample.flip(), rows)
    assert loaded()[0]["text"] == b"bed"
    assert not rejections()


@pytest.mark.parametrize("window", [(-1, 0, 4, 4), (0, 13, 4, 4), (0, 0, 13, 4), (0, 0, 0, 4)])
def test_a_crop_beyond_the_picture_is_refused(window):
    sample = imgshard.Sample("a.png").replace(image=pixels())
    with pytest.raises(imgshard.UsageError, match=r"a\.png is 12x16"):
        sample.crop(*window)


@pytest.mark.parametrize("columns", [{"landmarks": [1.0, 2.0]}, {"nose_x": 3, "nose_y": 4}])
def test_a_column_of_coordinates_is_not_left_behind(columns):
    sample = imgshard.Sample("a.png", columns=columns).replace(image=pixels())
    with pytest.raises(imgshard.UsageError, match="has coordinates"):
        sample.flip()
