"""Lines of --classes that start with a number and a space."""

import pytest

import imgshard

from helpers import convert, labels, picture, write

# The lines, the labels, the classes, the ids of those labels, and what a warning says.
CASES = {
    "ids and names": ("1 fern\n2\tsea moss\n", ["sea moss", "fern"], ["background", "fern", "sea moss"], [2, 1], ""),
    "ids as labels": ("1 fern\n2 moss\n", [2, 1], ["background", "fern", "moss"], [2, 1], ""),
    "whole names": ("7 up\n5 alive\n", ["5 alive", "7 up"], ["7 up", "5 alive"], [1, 0], ""),
    "places as labels": ("7 up\n5 alive\n", [1, 0], ["7 up", "5 alive"], [1, 0], ""),
    "the same ids": ("0 fern\n1 moss\n", [1, 0], ["0 fern", "1 moss"], [1, 0], "whole line"),
    "stated": ("0:1 euro\n1:2 euros\n", [1], ["1 euro", "2 euros"], [1], ""),
}


@pytest.mark.parametrize("case", CASES)
def test_the_labels_tell_which_form_is_meant(case, capsys):
    lines, given, classes, ids, warning = CASES[case]
    convert({str(picture(f"{i}.png")): label for i, label in enumerate(given)}, classes=write("classes.txt", lines))
    said = capsys.readouterr().err
    assert imgshard.info("out").classes == classes
    assert labels() == {f"{i}.png": [id] for i, id in enumerate(ids)}
    assert warning in said
    assert bool(said) == bool(warning)


def test_lines_that_fit_both_ways_are_refused():
    with pytest.raises(imgshard.UsageError, match=r"write '1:fern'.*write '0:1 fern'"):
        convert({str(picture("a.png")): 1}, classes=write("classes.txt", "1 fern\n2 moss\n"))
