"""What names say of sides and of coordinates."""

import pytest

from imgshard.transforms.format.keypoints import coordinate_columns, flip_order_of


@pytest.mark.parametrize(
    ("names", "order"),
    [
        ("nose left_eye right_eye", (0, 2, 1)),
        ("Neck REar LEar", (0, 2, 1)),
        ("rsho lsho head", (1, 0, 2)),
        ("wrist.R wrist.L", (1, 0)),
        ("FL_wheel FR_wheel RL_wheel RR_wheel left_mirror right_mirror", (1, 0, 3, 2, 5, 4)),
        ("leftEar rightEar spine1 spine2 spine3", (1, 0, 2, 3, 4)),
        ("head thorax tail", (0, 1, 2)),
        ("nose left_eye", None),
        ("left_eye right_eye ear1 ear2", None),
        ("nase augelinks augerechts", None),
        ("linkes_auge rechtes_auge", None),
        ("p0 p1 p2", None),
        ("a b c", None),
    ],
)
def test_a_mirror_swaps_the_sides_or_they_are_unknown(names, order):
    assert flip_order_of(names.split(), len(names.split())) == order


@pytest.mark.parametrize("names", ["left_eye_center_x left_eye_center_y", "x1 y1", "cx cy", "bbox_left bbox_top"])
def test_columns_along_both_axes_are_coordinates(names):
    assert coordinate_columns([*names.split(), "age"], []) == names.split()


def test_other_numbers_are_no_coordinates():
    assert coordinate_columns(["x", "left", "spacing_x", "spacing_y", "year"], ["scores"]) == []
