"""A cell is stored as what it says, or is refused. It never becomes another value."""

import math

import numpy as np
import pandas as pd
import pytest

import imgshard

from helpers import by_name, convert, examples, labels, picture, rejections, write


@pytest.fixture(autouse=True)
def _pictures(_in_an_empty_folder):
    for name in "abc":
        picture(f"{name}.png")


def rows(column, *cells):
    return [{"path": f"{name}.png", "label": 0, column: cell} for name, cell in zip("abc", cells, strict=False)]


@pytest.mark.parametrize(
    ("whole", "with_gap", "separator"),
    [
        ([0.5, 1, 0.25], [0.5, None, 0.25], None),
        ([0.5, 1, 0.25], [0.5, 0.25, math.nan], None),
        ([1, 0, 1], [1, None, 0], None),
        ("0.5|1|0.25", "0.5|0.25|", "|"),
        ("1|0|1", "1||0", "|"),
    ],
)
def test_a_gap_never_shifts_the_numbers_of_a_label(whole, with_gap, separator):
    convert(rows("label", whole, with_gap), label_separator=separator)
    assert rejections() == {"b.png": "label has a gap"}
    assert len(labels()["a.png"]) == 3


def test_a_list_of_ids_may_end_in_its_separator():
    convert(rows("label", "1|2|", "0"), label_separator="|")
    assert labels() == {"a.png": [1, 2], "b.png": [0]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (([1.5, None], [2, 3]), [1.5, math.nan]),
        (([1, None], [2, 3]), [1.0, math.nan]),
        (([2**40 + 1, None], [2]), [b"1099511627777", b""]),
        (([b"\xff", b"x"], [b"y"]), [b"\xff", b"x"]),
    ],
)
def test_the_items_of_a_list_keep_their_places_and_values(cells, expected):
    convert(rows("extra", *cells))
    np.testing.assert_equal(by_name()["a.png"]["extra"], expected)


@pytest.mark.parametrize("cells", [(np.array([1, 2]), [3, 4]), ("word", b"\xff"), (7, np.zeros(2))])
def test_arrays_and_bytes_among_other_values_are_refused(cells):
    with pytest.raises(imgshard.UsageError, match="arrays or bytes in the column 'extra'"):
        convert(rows("extra", *cells))


@pytest.mark.parametrize("kind", ["int", "float"])
def test_a_comma_that_may_part_thousands_is_not_taken_for_a_point(kind):
    convert(write("rows.csv", 'path,label\na.png,"1,000"\nb.png,"7,0"\n'), label_type=kind)
    assert (rejections(), labels()) == ({"a.png": "label is ambiguous"}, {"b.png": [7]})


def test_beside_semicolons_a_comma_is_a_point():
    convert(write("rows.csv", "path;label\na.png;1,125\nb.png;2\n"))
    assert labels() == {"a.png": [1.125], "b.png": [2]}


def test_a_forgotten_separator_is_named():
    with pytest.raises(imgshard.UsageError, match=r"'1,0' could be several labels or one.*--label-separator"):
        convert(write("rows.csv", 'path,label\na.png,0\nb.png,1\nc.png,"1,0"\n'))


@pytest.mark.parametrize("stray", ["1,234.5", "12 kg", "?"])
@pytest.mark.parametrize("place", [0, 299])
def test_a_cell_that_turns_numbers_into_text_is_named(stray, place, capsys):
    cells = ["2.5"] * 300
    cells[place] = stray
    pd.DataFrame({"path": "a.png", "weight": cells}).to_csv("rows.csv", index=False)
    convert("rows.csv", shuffle=False)
    assert [example["weight"] for example in examples()] == [[cell.encode()] for cell in cells]
    assert f"'weight' is mostly numbers, but is stored as text because of {stray!r}" in capsys.readouterr().err


@pytest.mark.parametrize(("column", "cells"), [("zip", "10115 01067 80331"), ("note", "1 fog sun"), ("text", "1 2 b")])
def test_text_that_is_meant_as_text_draws_no_warning(column, cells, capsys):
    pd.DataFrame(rows(column, *cells.split())).to_csv("rows.csv", index=False)
    assert convert("rows.csv").splits == {"train": 3}
    assert "mostly numbers" not in capsys.readouterr().err


def test_rows_that_lack_the_split_of_others_are_not_trained_on_unasked():
    rows = [{"path": "a.png"}, {"path": "b.png", "split": "test"}, {"path": "c.png"}]
    with pytest.raises(imgshard.UsageError, match=r"no split to 2 rows.*add --split train"):
        convert(rows)
    assert convert(rows, split="train").splits == {"test": 1, "train": 2}


@pytest.mark.parametrize("value", [0, "ab"])
def test_one_value_for_a_whole_column_is_refused(value):
    with pytest.raises(imgshard.UsageError, match="'label' of the dict is one value"):
        convert({"path": ["a.png", "b.png"], "label": value})


def test_a_frames_columns_can_be_named_by_number():
    convert(pd.DataFrame([["a.png", 4]]), image_column=0, label_column=1)
    assert labels() == {"a.png": [4]}


def test_an_empty_source_is_not_the_working_folder():
    with pytest.raises(imgshard.UsageError, match="SOURCE is empty"):
        convert("")


def test_a_folder_can_go_without_labels_and_has_no_other_columns():
    picture("photos/cat/a.png")
    with pytest.raises(imgshard.UsageError, match="--mask-column is for tables"):
        convert("photos", mask_column="outline")
    convert("photos", label_column="none")
    assert "image/class/label" not in examples()[0]
