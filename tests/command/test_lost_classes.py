"""A class or a split whose every row is rejected is exit 3, whatever --max-rejected allows."""

import re
import shlex

import pytest

import imgshard
from imgshard import cli

from annotating import coco
from helpers import convert, picture, write


def pets(folder="in"):
    return [picture(f"{folder}/{pet}/{number}.png", number) for pet in ("cat", "dog") for number in range(4)]


def assert_lost_and_given_up(source, what):
    """The message names what is lost, and its options give it up."""
    with pytest.raises(imgshard.TooManyRejected, match=f"Every row of {what} was rejected") as raised:
        convert(source, max_rejected="100%")
    assert imgshard.verify("out").records == raised.value.summary.written
    options = shlex.split(re.search(r"add (--ignore .*)\.$", str(raised.value))[1])
    assert cli.main(["convert", str(source), "out", "--workers", "1", "--quiet", *options]) == 0
    return imgshard.info("out")


def test_a_class_folder():
    pets()
    write("in/snow [owl]/0.png", "")
    write("in/snow [owl]/1.png", "")
    assert assert_lost_and_given_up("in", r"the class 'snow \[owl\]'").classes == ["cat", "dog"]


@pytest.mark.parametrize(("labels", "lost"), [(("a", "b", "c"), "c"), ((0, 1, 2), "2")])
def test_a_class_of_a_manifest(labels, lost):
    lines = [f"{path},{labels[number % 2]}\n" for number, path in enumerate(pets())]
    source = write("rows.csv", "".join(["path,label\n", *lines, f"in/gone.png,{labels[2]}\n"]))
    assert assert_lost_and_given_up(source, f"the class '{lost}'").num_classes == 2


def test_a_class_of_objects():
    source = coco("in/a.json", {"a.png": [(1, [1, 1, 5, 5])], "b.png": [(1, [1, 1, 5, 5]), (2, [1, 1, 5, 5])]})
    write("in/b.png", "")
    assert assert_lost_and_given_up(source, "the class 'dog'").records == 1


def test_a_split():
    pets("in/train")
    write("in/test/cat/late.png", "")
    assert assert_lost_and_given_up("in", "the split 'test'").counts == {"train": 8}


def test_a_rerun_says_so_again():
    pets()
    write("in/owl/0.png", "")
    for _ in range(2):
        with pytest.raises(imgshard.TooManyRejected, match="'owl'"):
            convert("in")


def test_a_listed_class_that_never_had_a_row_is_not_lost():
    pets()
    write("in/cat/broken.png", "")
    assert convert("in", classes=["cat", "dog", "owl"]).rejected == 1


def test_a_number_that_is_no_class_is_not_lost():
    ages = {str(path): 20 + 3 * number for number, path in enumerate(pets())}
    assert convert({**ages, "in/gone.png": 90}).rejected == 1
