"""A source is converted as a known form, refused with the option that settles it, or converted with a warning."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import imgshard
from imgshard import cli

from helpers import by_name, convert, encoded, labels, picture, rejections, write

ABC = "a.jpg b.jpg c.jpg"


def make(images, texts):
    """`images` are paths parted by spaces. A PNG is a mask whose pixels all hold its place among them, from 1."""
    for number, path in enumerate(images.split(), 1):
        if path.endswith(".png"):
            write(f"in/{path}", encoded(np.full((12, 16, 1), number, np.uint8)))
        else:
            picture(f"in/{path}", number)
    for path, text in texts.items():
        write(f"in/{path}", text)


def command(arguments, capsys):
    code = cli.main(["convert", "--quiet", "--workers=1", *shlex.split(arguments), "out"])
    return code, capsys.readouterr().err


def dataset():
    """Each record as split:filename:target, where the target is a text, class names, or a mask's value."""
    import tensorflow as tf

    found = []
    for split in imgshard.info("out").counts:
        for name, example in by_name(split=f"{split}-").items():
            words = example.get("image/text") or example.get("image/class/text") or example.get("text") or []
            targets = [word.decode() for word in words]
            for mask in example.get("image/segmentation/class/encoded", ()):
                targets.append(f"mask {tf.io.decode_png(mask).numpy().max()}")
            found.append(f"{split}:{name}:{'+'.join(targets)}")
    return "; ".join(sorted(found))


def advice(message):
    """The first option with a value that a message prints after "add" or "as in"."""
    return re.search(r"(?:[Aa]dd|as in) (--[\w-]+ (?:'[^']*'|\S+?))(?=[.,]?(?:\s|$))", message)[1]


KNOWN = {
    "splits with an affix": (
        "seg_train/seg_train/cat/a.jpg seg_test/seg_test/dog/b.jpg seg_pred/seg_pred/c.jpg", {}, "in",
        "pred:seg_pred/seg_pred/c.jpg:; test:seg_test/seg_test/dog/b.jpg:dog; train:seg_train/seg_train/cat/a.jpg:cat",
    ),
    "splits with a year": ("train2017/a.jpg val2017/b.jpg", {}, "in", "train:train2017/a.jpg:; val:val2017/b.jpg:"),
    "an eval split": ("train/x/a.jpg eval/y/b.jpg", {}, "in", "eval:eval/y/b.jpg:y; train:train/x/a.jpg:x"),
    "classes with split words": (
        "bullet_train/a.jpg car/b.jpg test_tube/c.jpg", {}, "in",
        "train:bullet_train/a.jpg:bullet_train; train:car/b.jpg:car; train:test_tube/c.jpg:test_tube",
    ),
    "manifests named for splits": (
        ABC, {"trainLabels.csv": "id,label\na,x\nb,y\n", "testLabels.csv": "id,label\nc,x\n"}, "in/*Labels.csv",
        "test:c:x; train:a:x; train:b:y",
    ),
    "images beside masks": (
        "train/images/a.jpg train/masks/a.png val/images/a.jpg val/masks/a.png test/images/b.jpg", {}, "in",
        "test:test/images/b.jpg:; train:train/images/a.jpg:mask 2; val:val/images/a.jpg:mask 4",
    ),
    "splits below images and masks": (
        "images/train/a.jpg images/val/a.jpg masks/val/a.png masks/train/a.png", {}, "in",
        "train:images/train/a.jpg:mask 4; val:images/val/a.jpg:mask 3",
    ),
    "masks in another folder": (
        "rgb/a.jpg rgb/b.jpg truth/b.png truth/a.png", {}, "in/rgb --masks in/truth",
        "train:a.jpg:mask 4; train:b.jpg:mask 3",
    ),
    "masks among the images": (
        "a.jpg a_mask.png b.jpg b_mask.png", {}, "in --masks 'in/{stem}_mask.png'",
        "train:a.jpg:mask 2; train:b.jpg:mask 4",
    ),
    "masks named by the pattern's values": (
        "left/val/1_left.jpg fine/val/1_ids.png fine/val/1_colours.png", {},
        "in/left --pattern '{split}/{id}_left.jpg' --masks 'in/fine/{split}/{id}_ids.png'", "val:val/1_left.jpg:mask 2",
    ),
    "the label in the file's name": (
        "great_dane_1.jpg pug_2.JPG", {}, "in --pattern '{label}_*.jpg'",
        "train:great_dane_1.jpg:great_dane; train:pug_2.JPG:pug",
    ),
    "labels with spaces": (
        ABC, {"l.txt": "a.jpg sea lion\nb Glider 100\nc.jpg dog\n"}, "in/l.txt",
        "train:a.jpg:sea lion; train:b:Glider 100; train:c.jpg:dog",
    ),
    "leading slashes": (
        "x/a.jpg x/b.jpg", {"l.txt": "/a.jpg 0\n/b.jpg 1\n"}, "in/l.txt --root in/x", "train:/a.jpg:0; train:/b.jpg:1",
    ),
    "backslashes before quotes": (
        "a.jpg b.jpg", {"gt.txt": 'a.jpg, "Lamp"\nb.jpg, "Say \\"hi\\""\n'}, "in/gt.txt --layout fsns",
        'train:a.jpg:Lamp; train:b.jpg:Say "hi"',
    ),
    "stated columns": (
        "a.jpg b.jpg", {"l.txt": "1 a.jpg sea lion\n2  b.jpg cat\n"},
        "in/l.txt --delimiter space --columns number,path,label", "train:a.jpg:sea lion; train:b.jpg:cat",
    ),
    "valid beside invalid": ("valid/a.jpg invalid/b.jpg", {}, "in",
        "train:invalid/b.jpg:invalid; train:valid/a.jpg:valid"),
    "faces with and without a mask": (
        "mask/a.jpg no_mask/a.jpg", {}, "in", "train:mask/a.jpg:mask; train:no_mask/a.jpg:no_mask",
    ),
    "several attributes": (
        ABC + " 3.jpg",
        {"l.txt": "3\nRound Tall \na.jpg -1  1\nb.jpg  1  1\nc.jpg -1 -1\n"}, "in/l.txt --label-column Tall,Round",
        "train:a.jpg:Tall; train:b.jpg:Tall+Round; train:c.jpg:",
    ),
    "classes that list their files": (
        "pie/1.jpg soup/2.jpg", {"m.json": '{"pie": ["pie/1"], "soup": ["soup/2"]}'}, "in/m.json",
        "train:pie/1:pie; train:soup/2:soup",
    ),
    "metadata beside the images": (
        "train/a.jpg test/b.jpg",
        {"train/metadata.csv": "file_name,label\na.jpg,x\n",
         "test/metadata.jsonl": '{"file_name": "b.jpg", "label": "y"}'},
        "in", "test:b.jpg:y; train:a.jpg:x",
    ),
    "ground truth beside the images": ("a.jpg", {"a.gt.txt": "one line\n"}, "in --layout fsns", "train:a.jpg:one line"),
}  # fmt: skip

REFUSED = {
    "a wrapper above splits": (
        "set/train/cat/a.jpg set/test/dog/b.jpg", {}, "in",
        "test:set/test/dog/b.jpg:dog; train:set/train/cat/a.jpg:cat",
    ),
    "classes below images": (
        "images/cat/a.jpg images/dog/b.jpg", {}, "in", "train:images/cat/a.jpg:cat; train:images/dog/b.jpg:dog",
    ),
    "images beside notes": (
        "train/images/a.jpg val/images/b.jpg", {"train/labels/a.txt": "a cat"}, "in",
        "train:train/images/a.jpg:; val:val/images/b.jpg:",
    ),
    "masks named like a split": (
        "train/a.jpg train_masks/a.png test/b.jpg", {}, "in", "test:test/b.jpg:; train:train/a.jpg:mask 2",
    ),
    "paths as labels": ("a.jpg m.png", {"m.csv": "path,target\na.jpg,m.png\n"}, "in/m.csv", "train:a.jpg:mask 2"),
    "splits as labels": (
        ABC, {"m.csv": "path,category\na.jpg,train\nb.jpg,test\n"}, "in/m.csv", "test:b.jpg:; train:a.jpg:",
    ),
    "one-hot columns": (
        ABC, {"m.csv": "filename, cone, target, wall\na.jpg, 1, 0, 0\nb.jpg, 0, 1, 0\nc.jpg, 0, 0, 1\n"}, "in/m.csv",
        "train:a.jpg:cone; train:b.jpg:target; train:c.jpg:wall",
    ),
    "a row's number as the id": (
        "1.jpg 2.jpg", {"m.csv": "id,image_name,label\n1,2.jpg,x\n2,1.jpg,y\n"}, "in/m.csv",
        "train:1.jpg:y; train:2.jpg:x",
    ),
    "run lengths as masks": ("a.jpg", {"m.csv": "img,mask\na.jpg,1 3 20 4\n"}, "in/m.csv", "train:a.jpg:"),
}  # fmt: skip

WARNED = {
    "classes above splits": (
        "cat/Train/a.jpg cat/TEST/b.jpg dog/Train/c.jpg", {}, "in",
        "TEST:cat/TEST/b.jpg:cat; Train:cat/Train/a.jpg:cat; Train:dog/Train/c.jpg:dog",
    ),
    "a wrapper": ("set/cat/a.jpg set/dog/b.jpg", {}, "in", "train:set/cat/a.jpg:cat; train:set/dog/b.jpg:dog"),
    "a wrapper below splits": (
        "train/set/cat/a.jpg train/set/dog/b.jpg test/set/dog/c.jpg", {}, "in",
        "test:test/set/dog/c.jpg:dog; train:train/set/cat/a.jpg:cat; train:train/set/dog/b.jpg:dog",
    ),
    "masks beside another folder": ("rgb/a.jpg gt/a.png", {}, "in", "train:rgb/a.jpg:mask 2"),
    "splits in a manifest's paths": (
        "x/train/a.jpg x/test/b.jpg", {"m.csv": "path,label\nx/train/a.jpg,p\nx/test/b.jpg,q\n"}, "in/m.csv",
        "test:x/test/b.jpg:q; train:x/train/a.jpg:p",
    ),
    "splits in the files' names": ("train_1.jpg test_1.jpg", {}, "in", "test:test_1.jpg:; train:train_1.jpg:"),
    "splits in another column": (
        ABC, {"m.csv": "path,label,Usage\na.jpg,p,Training\nb.jpg,q,PublicTest\n"}, "in/m.csv",
        "PublicTest:b.jpg:q; Training:a.jpg:p",
    ),
    "a manifest named for testing": (ABC, {"testLabels.csv": "id,label\na,p\n"}, "in/testLabels.csv", "test:a:p"),
    "bars in labels": (
        ABC, {"m.csv": "path,label\na.jpg,Spot\nb.jpg,Spot|Haze\n"}, "in/m.csv",
        "train:a.jpg:Spot; train:b.jpg:Spot+Haze",
    ),
    "ids with spaces": (ABC, {"m.csv": "Id,Target\na,16 0\nb,5\n"}, "in/m.csv", "train:a:16+0; train:b:5"),
    "lists as Python prints them": (
        ABC, {"m.csv": "id,label\na,\"['p', 'q']\"\nb,['q']\n"}, "in/m.csv", "train:a:p+q; train:b:q",
    ),
    "a coordinate as the label": (
        ABC, {"m.csv": "a.jpg,4,1,9,8,cat\nb.jpg,2,3,9,8,dog\n"}, "in/m.csv", "train:a.jpg:cat; train:b.jpg:dog",
    ),
    "a row's number as the label": (ABC, {"m.csv": "1,a.jpg\n2,b.jpg\n"}, "in/m.csv", "train:a.jpg:; train:b.jpg:"),
    "a lexicon's index as the text": (
        "1/7_Lamp_41.jpg", {"l.txt": "./1/7_Lamp_41.jpg 41\n"}, "in/l.txt --layout fsns",
        "train:./1/7_Lamp_41.jpg:Lamp",
    ),
    "numbered captions": (
        ABC, {"l.txt": "a.jpg#0\tA red square , flat .\na.jpg#1\tSomething red\n"}, "in/l.txt",
        "train:a.jpg#0:A red square , flat .; train:a.jpg#1:Something red",
    ),
    "a column of masks": (
        "a.jpg m.png", {"m.csv": "path,label,mask_path\na.jpg,p,m.png\n"}, "in/m.csv", "train:a.jpg:p+mask 2",
    ),
    "classes in a list's paths": (
        "pie/1.jpg soup/2.jpg", {"l.txt": "pie/1\nsoup/2\n"}, "in/l.txt", "train:pie/1:pie; train:soup/2:soup",
    ),
    "classes in the files' names": ("cat.1.jpg dog.1.jpg", {}, "in", "train:cat.1.jpg:cat; train:dog.1.jpg:dog"),
    "0/1 columns": (ABC, {"m.csv": "id,p,q\na,1.0,0.0\nb,0.0,1.0\n"}, "in/m.csv", "train:a:p; train:b:q"),
}  # fmt: skip


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_or_stated_form_converts_without_a_warning(name, capsys):
    images, texts, arguments, expected = KNOWN[name]
    make(images, texts)
    assert command(arguments, capsys) == (0, "")
    assert dataset() == expected


@pytest.mark.parametrize("name", REFUSED)
def test_a_sure_misreading_is_refused_with_the_option_that_settles_it(name, capsys):
    images, texts, arguments, expected = REFUSED[name]
    make(images, texts)
    code, message = command(arguments, capsys)
    assert code == 2
    assert not Path("out").exists()
    assert command(f"{arguments} {advice(message)}", capsys)[0] == 0
    assert dataset() == expected


@pytest.mark.parametrize("name", WARNED)
def test_a_possible_misreading_is_a_warning_with_the_option_that_settles_it(name, capsys):
    images, texts, arguments, expected = WARNED[name]
    make(images, texts)
    code, message = command(f"{arguments} --dry-run", capsys)
    assert code == 0
    assert command(f"{arguments} {advice(message)}", capsys) == (0, "")
    assert dataset() == expected


@pytest.mark.parametrize(
    ("texts", "arguments", "message"),
    [
        ({"m.csv": "emotion,pixels\n0,7 7 7 7 7\n"}, "in/m.csv --image-column pixels", "hold pixels.*arrays in Python"),
        (
            {"m.csv": ",".join(f"pixel{i}" for i in range(784)) + "\n" + "0," * 783 + "0"},
            "in/m.csv",
            "754 more.*arrays",
        ),
        ({"x/1.dcm": "DICM"}, "in/x", "DICOM.*PNG or .npy"),
        ({"l.txt": "a.jpg\n"}, "in/l.txt --pattern '{label}/*'", "matches no path.*such as a.jpg"),
        ({}, "in --pattern '{label/*'", "brace without a name"),
        ({}, "in --masks nowhere", "finds no image file"),
        ({"m.csv": "path,p\na.jpg,1\n"}, "in/m.csv --label-column p,q", "no column 'q'"),
    ],
    ids=range(7),
)
def test_a_refusal_names_the_real_cause(texts, arguments, message, capsys):
    make("a.jpg", texts)
    code, found = command(arguments, capsys)
    assert code == 2
    assert re.search(message, found)


def test_files_that_a_pattern_does_not_match_are_counted(capsys):
    make("cat/a.jpg b.jpg c.jpg", {})
    assert "does not match 2 of the images" in command("in --pattern {label}/*", capsys)[1]
    assert dataset() == "train:cat/a.jpg:cat"


def test_an_image_or_a_mask_without_a_partner_is_a_rejected_row():
    make("images/a.jpg masks/a.png images/b.jpg masks/c.png", {})
    convert("in", max_rejected=2)
    assert rejections() == {"images/b.jpg": "no mask", "masks/c.png": "mask without an image"}


def test_one_mask_is_never_given_to_two_images():
    make("x/cat/a.jpg x/dog/a.jpg truth/a.png", {})
    with pytest.raises(imgshard.UsageError, match="would both get the mask"):
        convert("in/x", masks="in/truth")


def test_a_quote_that_is_not_doubled_rejects_its_row():
    make(ABC, {"m.csv": 'path,text\na.jpg,"Say "hi" now"\nb.jpg,5" disk\n'})
    assert convert("in/m.csv").reasons == {"malformed row": 1}
    assert labels(key="text") == {"b.jpg": [b'5" disk']}


def test_a_column_of_grouped_numbers_is_named(capsys):
    make(ABC, {"m.csv": 'path,label,price\na.jpg,p,"1,200"\nb.jpg,q,"3,400"\n'})
    assert "stored as text because of '1,200'" in command("in/m.csv", capsys)[1]


def test_hugging_face_parquet_keeps_its_class_names_and_their_order():
    metadata = {
        "huggingface": json.dumps({"info": {"features": {"label": {"names": ["2", "1", "0"], "_type": "ClassLabel"}}}})
    }
    for split, ids in {"train": [1, 0], "test": [-1]}.items():
        images = [{"bytes": picture("a.png", id + 1).read_bytes(), "path": f"{split}{id}.png"} for id in ids]
        pyarrow.parquet.write_table(pa.table({"image": images, "label": ids}, metadata=metadata), f"{split}-0.parquet")
    assert convert("*.parquet").classes == ["2", "1", "0"]
    assert labels() == {"train1.png": [1], "train0.png": [0], "test-1.png": None}


def test_the_summary_says_what_a_source_was_taken_for_and_that_it_has_no_labels():
    make("train/a.jpg test/b.jpg", {})
    assert "a folder of images, with split folders; it has no labels" in str(convert("in"))


def test_one_odd_cell_among_thousands_is_seen(capsys):
    rows = ["a.jpg,m.png"] * 3000
    rows[1234] = "a.jpg,1 3 20 4"
    make("a.jpg m.png", {"m.csv": "\n".join(["path,mask", *rows])})
    code, message = command("in/m.csv", capsys)
    assert code == 2
    assert "run lengths" in message
