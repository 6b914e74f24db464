"""What a source is taken for where one reading is plainly meant."""

import itertools
import json
import re

import pyarrow as pa
import pyarrow.parquet
import pytest
from outcomes import ABC, command, dataset, make, ways_out

import imgshard

from helpers import convert, labels, picture, rejections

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
    "a wrapper above splits": (
        "set/train/cat/a.jpg set/test/dog/b.jpg", {}, "in",
        "test:set/test/dog/b.jpg:dog; train:set/train/cat/a.jpg:cat",
    ),
    "classes below images": (
        "images/cat/a.jpg images/dog/b.jpg", {}, "in", "train:images/cat/a.jpg:cat; train:images/dog/b.jpg:dog",
    ),
    "masks named like a split": (
        "train/a.jpg train_masks/a.png test/b.jpg", {}, "in", "test:test/b.jpg:; train:train/a.jpg:mask 2",
    ),
    "a row's number as the id": (
        "1.jpg 2.jpg", {"m.csv": "id,image_name,label\n1,2.jpg,x\n2,1.jpg,y\n"}, "in/m.csv",
        "train:1.jpg:y; train:2.jpg:x",
    ),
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
    "lists as Python prints them": (
        ABC, {"m.csv": "id,label\na,\"['p', 'q']\"\nb,['q']\n"}, "in/m.csv", "train:a:p+q; train:b:q",
    ),
    "a column of masks": (
        "a.jpg m.png", {"m.csv": "path,label,mask_path\na.jpg,p,m.png\n"}, "in/m.csv", "train:a.jpg:p+mask 2",
    ),
    "texts in a folder of their own": (
        "train/images/a.jpg val/images/b.jpg", {"train/labels/a.txt": "a cat"}, "in",
        "train:train/images/a.jpg:a cat; val:val/images/b.jpg:",
    ),
    "a mask beside its picture": (
        "a.jpg a_mask.png b.jpg b_mask.png", {}, "in", "train:a.jpg:mask 2; train:b.jpg:mask 4",
    ),
    "one picture and its mask": ("hall.jpg hall_mask.png", {}, "in", "train:hall.jpg:mask 2"),
    "words before the tags": (
        "hall_rgb.jpg hall_gt.png yard_rgb.jpg yard_gt.png", {}, "in",
        "train:hall_rgb.jpg:mask 2; train:yard_rgb.jpg:mask 4",
    ),
    "words after the tags": (
        "img_hall.jpg gt_hall.png img_yard.jpg gt_yard.png img_loft.jpg gt_loft.png", {}, "in",
        "train:img_hall.jpg:mask 2; train:img_loft.jpg:mask 6; train:img_yard.jpg:mask 4",
    ),
    "class folders that count from 1": (
        "cat/1.jpg cat/2.jpg dog/1.jpg dog/2.jpg", {}, "in",
        "train:cat/1.jpg:cat; train:cat/2.jpg:cat; train:dog/1.jpg:dog; train:dog/2.jpg:dog",
    ),
    "a folder beside the splits": (
        "train/x/a.jpg test/y/b.jpg extra/y/c.jpg", {}, "in",
        "extra:extra/y/c.jpg:y; test:test/y/b.jpg:y; train:train/x/a.jpg:x",
    ),
    "a lone split": ("val/x/a.jpg val/y/b.jpg", {}, "in", "val:val/x/a.jpg:x; val:val/y/b.jpg:y"),
    "splits that differ in case": (
        ABC, {"m.csv": "path,split\na.jpg,Train\nb.jpg,train\n"}, "in/m.csv", "train:a.jpg:; train:b.jpg:",
    ),
    "a column of paths with a split's word": (
        ABC, {"m.csv": "path,origin\na.jpg,old/test.mp4\nb.jpg,old/train.mp4\n"}, "in/m.csv",
        "train:a.jpg:; train:b.jpg:",
    ),
    "lists of splits": (
        "cat/a.jpg dog/b.jpg", {"train.txt": "cat/a.jpg\n", "test.txt": "dog/b.jpg\n"}, "in",
        "test:dog/b.jpg:dog; train:cat/a.jpg:cat",
    ),
    "a table that is called as a list of classes": (
        "a.jpg b.jpg", {"_classes.csv": "filename,label\na.jpg,p\nb.jpg,q\n"}, "in", "train:a.jpg:p; train:b.jpg:q",
    ),
    "a list of classes that are called as the pictures": (
        "x/lemon.jpg y/melon.jpg", {"classes.txt": "lemon\nmelon\n"}, "in",
        "train:x/lemon.jpg:x; train:y/melon.jpg:y",
    ),
    "a table of ids under an unusual name": (
        "scans/af3.jpg scans/9bc.jpg", {"m.csv": "id_code,label\naf3,p\n9bc,q\n"}, "in", "train:9bc:q; train:af3:p",
    ),
    "a numbered list beside class folders": (
        "cat/a.jpg dog/b.jpg", {"images.txt": "1 cat/a.jpg\n2 dog/b.jpg\n"}, "in",
        "train:cat/a.jpg:cat; train:dog/b.jpg:dog",
    ),
    "a name with a comma": (
        ABC, {"m.csv": 'path,label\na.jpg,"tench, Tinca"\nb.jpg,"hen, Gallus"\n'}, "in/m.csv",
        "train:a.jpg:tench, Tinca; train:b.jpg:hen, Gallus",
    ),
    "pictures in a column of any name": (ABC, {"m.csv": "foto,label\na.jpg,p\n"}, "in/m.csv", "train:a.jpg:p"),
    "an unpacked WebDataset": (
        "a.jpg b.jpg", {"a.cls": "1", "b.cls": "0"}, "in", "train:a.jpg:1; train:b.jpg:0",
    ),
}  # fmt: skip

# These are right without labels, and the summary says how to get some.
ADVISED = {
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


@pytest.mark.parametrize("name", ADVISED)
def test_the_summary_says_how_to_get_labels(name, capsys):
    images, texts, source, expected = ADVISED[name]
    make(images, texts)
    (options,) = ways_out(str(convert(source, "bare")))
    assert command(f"{source} {options}", capsys) == (0, "")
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


def test_files_that_a_pattern_does_not_match_are_counted():
    make("cat/a.jpg b.jpg c.jpg", {})
    assert "does not match 2 of the images" in str(convert("in", pattern="{label}/*"))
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


def test_a_dry_run_counts_the_files_of_each_role():
    others = {"README.md": "", "classes.txt": "road", "train.txt": "a\n", "val.txt": "b\n", "get.sh": ""}
    make("images/a.jpg masks/a.png images/b.jpg masks/b.png", others)
    summary = convert("in", dry_run=True)
    assert summary.files == {"picture": 2, "mask": 2, "split list": 2, "class list": 1, "clutter": 2}
    assert "split list (2)" in str(summary)


def test_class_folders_of_a_browsers_downloads_are_classes():
    names = ["download", "download (1)", "images", "images (1)", "images (2)"]
    for seed, (label, name) in enumerate(itertools.product(["fox", "owl"], names)):
        picture(f"in/{label}/{name}.jpg", seed)
    assert convert("in").classes == ["fox", "owl"]


def test_one_odd_cell_among_thousands_is_seen(capsys):
    rows = ["a.jpg,m.png"] * 3000
    rows[1234] = "a.jpg,1 3 20 4"
    make("a.jpg m.png", {"m.csv": "\n".join(["path,mask", *rows])})
    code, message = command("in/m.csv", capsys)
    assert code == 2
    assert "run lengths" in message
