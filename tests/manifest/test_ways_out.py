"""A source that could mean two things is refused, and every command that the refusal prints gives what it says."""

from pathlib import Path

import pytest
from outcomes import ABC, command, dataset, make, ways_out

from annotating import voc

PAIRS = "blur/kite.jpg sharp/kite.jpg blur/boat.jpg sharp/boat.jpg"
BOX = ("cone", [1, 1, 5, 5])

# The pictures, the other files, the arguments, and the dataset that each way out gives, in the order of the message.
REFUSED = {
    "folders that pair by name": (
        PAIRS, {}, "in",
        [
            "train:blur/boat.jpg:with target; train:blur/kite.jpg:with target",
            None,  # They are no masks, which the next refusal says.
            "train:blur/boat.jpg:; train:blur/kite.jpg:",
            "train:blur/boat.jpg:blur; train:blur/kite.jpg:blur; "
            "train:sharp/boat.jpg:sharp; train:sharp/kite.jpg:sharp",
        ],
    ),
    "names that pair by their ends": (
        "1_left.jpg 1_right.jpg 2_left.jpg 2_right.jpg", {}, "in",
        [
            "train:1_left.jpg:with target; train:2_left.jpg:with target",
            None,
            "train:1_left.jpg:; train:2_left.jpg:",
            "train:1_left.jpg:; train:1_right.jpg:; train:2_left.jpg:; train:2_right.jpg:",
        ],
    ),
    "two masks for a picture": (
        "1.jpg 1_mask.png 1_gt.png 2.jpg 2_mask.png 2_gt.png", {}, "in",
        [
            "train:1.jpg:mask 3; train:2.jpg:mask 6",
            "train:1.jpg:mask 2; train:2.jpg:mask 5",
            "; ".join(f"train:{name}{end}:" for name in "12" for end in (".jpg", "_gt.png", "_mask.png")),
        ],
    ),
    "a class that may be held out": (
        "cat/a.jpg dog/b.jpg test/c.jpg", {}, "in",
        [
            "train:cat/a.jpg:cat; train:dog/b.jpg:dog; train:test/c.jpg:test",
            "train:cat/a.jpg:cat; train:dog/b.jpg:dog",
        ],
    ),
    "two levels of folders": (
        "day/cat/a.jpg day/dog/b.jpg night/cat/c.jpg night/dog/d.jpg", {}, "in",
        [
            "train:day/cat/a.jpg:day; train:day/dog/b.jpg:day; "
            "train:night/cat/c.jpg:night; train:night/dog/d.jpg:night",
            "train:day/cat/a.jpg:cat; train:day/dog/b.jpg:dog; train:night/cat/c.jpg:cat; train:night/dog/d.jpg:dog",
        ],
    ),
    "annotations that are not read": (
        ABC, {f"{name}.mat": "MATLAB" for name in "abc"}, "in", ["train:a.jpg:; train:b.jpg:; train:c.jpg:"],
    ),
    "boxes beside class folders": (
        "cat/a.jpg dog/b.jpg", {"cat/a.xml": voc([BOX], (12, 16)), "dog/b.xml": voc([BOX], (12, 16))}, "in",
        ["train:cat/a.jpg:cone; train:dog/b.jpg:cone", "train:cat/a.jpg:cat; train:dog/b.jpg:dog"],
    ),
    "a table that disagrees with the folders": (
        "cat/a.jpg cat/b.jpg dog/c.jpg", {"m.csv": "path,label\ncat/a.jpg,old\ncat/b.jpg,young\ndog/c.jpg,old\n"}, "in",
        [
            "train:cat/a.jpg:cat; train:cat/b.jpg:cat; train:dog/c.jpg:dog",
            "train:cat/a.jpg:old; train:cat/b.jpg:young; train:dog/c.jpg:old",
        ],
    ),
    "two tables of the same pictures": (
        "a.jpg b.jpg", {"x.csv": "path,label\na.jpg,p\nb.jpg,q\n", "y.csv": "path,label\na.jpg,p\nb.jpg,q\n"}, "in",
        ["train:a.jpg:p; train:b.jpg:q"] * 2,
    ),
    "a table of only some pictures": (
        ABC, {"m.csv": "path,label\na.jpg,p\nb.jpg,q\n"}, "in", ["train:a.jpg:; train:b.jpg:; train:c.jpg:"],
    ),
    "classes that differ in case": ("Cat/a.jpg cat/b.jpg", {}, "in", ["train:Cat/a.jpg:cat; train:cat/b.jpg:cat"]),
    "paths as labels": (
        "a.jpg m.png", {"m.csv": "path,target\na.jpg,m.png\n"}, "in/m.csv",
        ["train:a.jpg:mask 2", "train:a.jpg:with target"],
    ),
    "a second column of pictures": (
        "a.jpg m.png", {"m.csv": "path,label,next_path\na.jpg,p,m.png\n"}, "in/m.csv",
        ["train:a.jpg:p+mask 2", "train:a.jpg:p+with next_picture", "train:a.jpg:p"],
    ),
    "splits as labels": (
        ABC, {"m.csv": "path,category\na.jpg,train\nb.jpg,test\n"}, "in/m.csv", ["test:b.jpg:; train:a.jpg:"],
    ),
    "a column that may name splits": (
        ABC, {"m.csv": "path,is_test\na.jpg,0\nb.jpg,1\n"}, "in/m.csv",
        ["test:b.jpg:; train:a.jpg:", "train:a.jpg:; train:b.jpg:"],
    ),
    "one-hot columns": (
        ABC, {"m.csv": "filename, cone, target, wall\na.jpg, 1, 0, 0\nb.jpg, 0, 1, 0\nc.jpg, 0, 0, 1\n"}, "in/m.csv",
        ["train:a.jpg:cone; train:b.jpg:target; train:c.jpg:wall", "train:a.jpg:0; train:b.jpg:1; train:c.jpg:0"],
    ),
    "two columns of labels": (
        ABC, {"m.csv": "path,label,category\na.jpg,p,x\nb.jpg,q,x\n"}, "in/m.csv",
        ["train:a.jpg:p; train:b.jpg:q", "train:a.jpg:x; train:b.jpg:x"],
    ),
    "run lengths as masks": ("a.jpg", {"m.csv": "img,mask\na.jpg,1 3 20 4\n"}, "in/m.csv", ["train:a.jpg:"]),
    "a structure as the label": (
        "a.jpg", {"m.jsonl": '{"path": "a.jpg", "label": {"kind": "p"}}'}, "in/m.jsonl", ["train:a.jpg:"],
    ),
    "ids with spaces": (
        ABC, {"m.csv": "Id,Target\na,16 0\nb,5\n"}, "in/m.csv", ["train:a:16+0; train:b:5", "train:a:16 0; train:b:5"],
    ),
    "paths under several labels": (
        ABC, {"m.csv": "path,label\na.jpg,p\na.jpg,q\nb.jpg,q\n"}, "in/m.csv --no-shuffle",
        ["train:a.jpg:p+q; train:b.jpg:q", "train:a.jpg:q; train:b.jpg:q"],
    ),
    "a coordinate as the label": (
        ABC, {"m.csv": "a.jpg,4,1,9,8,cat\nb.jpg,2,3,9,8,dog\nc.jpg,1,3,9,8,dog\n"}, "in/m.csv",
        [
            "train:a.jpg:cat; train:b.jpg:dog; train:c.jpg:dog",
            "train:a.jpg:4; train:b.jpg:2; train:c.jpg:1",
            "train:a.jpg:cat; train:b.jpg:dog; train:c.jpg:dog",
        ],
    ),
    "a row's number as the label": (
        ABC, {"m.csv": "1,a.jpg\n2,b.jpg\n"}, "in/m.csv",
        ["train:a.jpg:; train:b.jpg:", "train:a.jpg:1; train:b.jpg:2"],
    ),
    "a lexicon's index as the text": (
        "1/7_Lamp_41.jpg", {"l.txt": "./1/7_Lamp_41.jpg 41\n"}, "in/l.txt --layout fsns",
        ["train:./1/7_Lamp_41.jpg:Lamp", "train:./1/7_Lamp_41.jpg:41"],
    ),
    "captions without a header": (
        ABC, {"l.txt": "a.jpg#0\tA red square , flat .\na.jpg#1\tSomething red\n"}, "in/l.txt",
        ["train:a.jpg#0:A red square , flat .; train:a.jpg#1:Something red"] * 2,
    ),
    "a split of held-out rows": (
        "test/a.jpg", {}, "in --split train=1,val=0", ["train:test/a.jpg:"],
    ),
    "a split that the source has too": (
        "train/a.jpg val/b.jpg", {}, "in --split train=0,validation=1",
        ["validation:train/a.jpg:; validation:val/b.jpg:"],
    ),
    "rows without a split": (
        ABC, {"m.jsonl": '{"path": "a.jpg"}\n{"path": "b.jpg"}\n{"path": "c.jpg", "split": "test"}'}, "in/m.jsonl",
        ["test:c.jpg:; train:a.jpg:; train:b.jpg:"],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", REFUSED)
def test_each_way_out_gives_its_dataset(name, capsys):
    images, texts, arguments, expected = REFUSED[name]
    make(images, texts)
    code, message = command(arguments, capsys)
    assert code == 2
    assert not Path("out").exists()
    found = []
    for number, options in enumerate(ways_out(message)):
        code, _ = command(f"{arguments} {options}", capsys, f"out{number}")
        assert code in (0, 2)
        found.append(None if code else dataset(f"out{number}"))
    assert found == expected, message


def test_all_doubts_are_reported_together(capsys):
    make("Cat/a.jpg cat/b.jpg", {"Cat/a.mat": "MATLAB", "cat/b.mat": "MATLAB"})
    _, message = command("in", capsys)
    assert len(ways_out(message)) == 2
    assert command(f"in {' '.join(ways_out(message))}", capsys) == (0, "")
    assert dataset() == "train:Cat/a.jpg:cat; train:cat/b.jpg:cat"
