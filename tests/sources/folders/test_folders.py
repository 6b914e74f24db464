import os

import pytest

import imgshard

from helpers import convert, labels, picture, rejections, write


def names(split=""):
    return {name: label and label[0].decode() for name, label in labels(split=split, key="image/class/text").items()}


def test_class_folders_without_the_clutter():
    picture("in/cat/a.JPG")
    picture("in/dog/more/b.Png")
    for clutter in (".DS_Store", "cat/._a.JPG", "__MACOSX/cat/a.JPG", "dog/Thumbs.db", ".ipynb_checkpoints/c.png"):
        write(f"in/{clutter}", "clutter")
    os.mkdir("in/empty")
    convert("in")
    assert (names(), rejections()) == ({"cat/a.JPG": "cat", "dog/more/b.Png": "dog"}, {})
    assert imgshard.info("out").classes == ["cat", "dog"]


def test_split_folders_keep_their_names_and_share_class_ids():
    for path in ("train/cat/a.png", "train/dog/b.png", "valid/dog/c.png", "test/d.png"):
        picture(f"in/{path}")
    convert("in")
    assert imgshard.info("out").counts == {"test": 1, "train": 2, "valid": 1}
    assert (labels(split="valid"), labels(split="test")) == ({"valid/dog/c.png": [1]}, {"test/d.png": None})


def test_train_beside_other_vehicles_is_a_class():
    for name in ("car", "plane", "train"):
        picture(f"in/{name}/a.png")
    assert convert("in").classes == ["car", "plane", "train"]


def test_integer_folders_are_their_own_ids():
    for name in ("2", "10"):
        picture(f"in/{name}/a.png")
    convert("in")
    assert (labels(), imgshard.info("out").num_classes) == ({"2/a.png": [2], "10/a.png": [10]}, 11)


@pytest.mark.parametrize(("source", "expected"), [("in [1]", ["a.png", "b.JPG"]), ("in [1]/*.jpg", ["b.JPG"])])
def test_flat_folders_and_globs_have_no_labels(source, expected):
    picture("in [1]/a.png")
    picture("in [1]/b.JPG")
    convert(source, "br[1]")
    assert labels("br[1]") == dict.fromkeys(expected)


def test_links_are_followed_loops_end_and_out_is_not_input():
    picture("elsewhere/a.png")
    picture("in/dog/b.png")
    picture("in/out/stray.png")
    os.symlink("../elsewhere", "in/cat")
    os.symlink("..", "in/dog/loop")
    convert("in", "in/out")
    assert labels("in/out") == {"cat/a.png": [0], "dog/b.png": [1]}
    assert convert("in", "in/out").unchanged


def test_a_folder_without_images_is_refused():
    write("in/labels.csv", "path,label")
    with pytest.raises(imgshard.UsageError, match=r"holds no images.*labels\.csv"):
        convert("in")


def test_a_doubled_split_folder_or_a_wrapper_is_no_class():
    for path in ("train/train/cat", "train/train/dog", "test/test/dog"):
        picture(f"in/{path}/a.png")
    assert convert("in").classes == ["cat", "dog"]
    for name in ("cat", "dog"):
        picture(f"zip/Pets/{name}/a.png")
    assert convert("zip", "other").classes == ["cat", "dog"]


def beside_a_table(listed, name="labels.csv"):
    for number in range(4):
        picture(f"in/{number}.png", number)
    write(f"in/{name}", "path,label\n" + "".join(f"./{number}.png,{'ab'[number % 2]}\n" for number in range(listed)))
    return "in"


def test_a_flat_folder_gets_its_labels_from_the_table_that_lists_it(capsys):
    assert convert(beside_a_table(4)).classes == ["a", "b"]
    assert capsys.readouterr().err == ""


def test_a_table_that_lacks_some_of_the_pictures_beside_it_is_refused():
    with pytest.raises(imgshard.UsageError, match=r"but not 3\.png.*--ignore labels\.csv"):
        convert(beside_a_table(3))
    summary = convert("in", ignore="labels.csv")
    assert (summary.written, summary.classes) == (4, None)


def test_a_sample_submission_gives_no_labels():
    assert convert(beside_a_table(4, "sample_submission.csv")).classes is None
