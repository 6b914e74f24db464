"""Small files that state huge sizes, nest deeply or repeat themselves, and texts that could be taken for more."""

import csv
import gzip
import io
import json
import lzma
import os
import re
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from pycocotools import mask as coco_mask

import imgshard
from imgshard import ConversionError, DatasetError, UsageError, cli
from imgshard.transforms.messages import as_typed

from annotating import coco, edit_json
from helpers import (
    by_name,
    convert,
    encoded,
    loaded,
    manifest,
    picture,
    pixels,
    rejections,
    shards,
    write,
    write_records,
)

PNG = encoded(pixels())


def nested(depth):
    return "[" * depth + "]" * depth


def header(name, size, kind=tarfile.REGTYPE, link=""):
    info = tarfile.TarInfo(name)
    info.size, info.type, info.linkname = size, kind, link
    return info.tobuf(tarfile.GNU_FORMAT)


def member(name, data=PNG, kind=tarfile.REGTYPE):
    return header(name, len(data), kind) + data + bytes(-len(data) % 512)


TAR = member("cat/a.png") + member("dog/b.png") + bytes(1024)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "start",
    [
        header("a.png", -512),
        header("a.png", 2**49),
        header("a.png", 2**80),
        header("././@LongLink", 2**29, tarfile.GNUTYPE_LONGNAME),
        member("././@LongLink", b"name", tarfile.GNUTYPE_LONGNAME) * 2000,
        member("pax", b"1" * 900_000, tarfile.XHDTYPE),
        member("pax", b"13 size=-512\n", tarfile.XHDTYPE),
    ],
    ids=["negative", "huge", "beyond 64 bits", "long name", "names of names", "digits", "negative in pax"],
)
def test_a_tar_whose_header_cannot_be_true_is_refused(start, pack):
    with pytest.raises(UsageError, match="is cut or damaged"):
        convert(write("a.tar", pack(member("cat/0.png") + start + TAR)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tar.zst", b"\x50\x2a\x4d\x18\x04\0\0\0skip" + pa.compress(TAR, "zstd", asbytes=True)),
        ("a.tar.lzma", lzma.compress(TAR, lzma.FORMAT_ALONE)),
        ("a.tar.xz", lzma.compress(TAR[:700]) + bytes(16) + lzma.compress(TAR[700:]) + bytes(4)),
        ("a.tar", TAR.ljust(16384 * 512, b"\0")),
    ],
    ids=["pzstd", "lzma", "padded xz", "tar -b 16384"],
)
def test_what_gnu_tar_reads_is_read(name, content):
    assert convert(write(name, content)).splits == {"train": 2}


def test_a_tar_that_ends_in_room_for_the_rest_of_its_download_is_refused():
    with pytest.raises(UsageError, match="ends in 10,2"):
        convert(write("a.tar", TAR.ljust(1000 * 10240, b"\0")))


@pytest.mark.parametrize("is_packed", [False, True])
def test_links_that_multiply_the_paths_to_a_folder_are_refused(is_packed):
    picture("in/cat/a.png")
    picture("in/d30/b.png")
    for level in range(30):
        os.mkdir(f"in/d{level}")
        for name in "xy":
            os.symlink(f"../d{level + 1}", f"in/d{level}/{name}")
    with tarfile.open("a.tar", "w") as archive:
        archive.add("in")
    with pytest.raises(UsageError, match="lead to one folder by over 100 paths"):
        convert("a.tar" if is_packed else "in")


def with_outline(outline, **options):
    objects = {"a.png": [(1, [1, 1, 5, 5], {"segmentation": outline})]}
    return convert(coco("in/a.json", objects), object_masks=True, **options)


def test_a_polygon_that_is_too_long_to_draw_is_rejected():
    with pytest.raises(ConversionError, match=r"broken mask.*pixels long"):
        with_outline([[0, 0, 79, 39] * 50_000])


def test_many_polygons_of_one_object_are_drawn_as_pycocotools_draws_them():
    polygons = [[x, y, x + 3, y, x, y + 3] for x in range(0, 76, 4) for y in range(0, 36, 2)]
    with_outline(polygons)
    stored = tf.io.decode_png(by_name()["a.png"]["image/object/mask"][0]).numpy()[..., 0]
    np.testing.assert_array_equal(stored, coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, 40, 80))))


def test_run_lengths_are_held_to_max_pixels():
    with pytest.raises(ConversionError, match=r"too many pixels.*Raise --max-pixels"):
        with_outline({"size": [400, 800], "counts": [0, 320_000]}, max_pixels=10_000)


def test_an_image_that_coco_lists_again_and_again_is_refused():
    source = coco("in/a.json", {"a.png": [(1, [1, 1, 5, 5])]})
    with pytest.raises(UsageError, match=r"lists a\.png 200 times"):
        convert(edit_json(source, lambda document: document.update(images=document["images"] * 200)))


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.json", '{"images": [], "annotations": [{"area": DEEP}], "categories": []}', {}),
        ("rows.json", '[{"path": "in/images/a.png", "more": DEEP}]', {}),
        ("rows.jsonl", '{"path": "in/images/a.png", "more": DEEP}', {}),
        ("map.json", '{"0": DEEP}', {"source": "in", "mask_map": "map.json"}),
    ],
)
def test_json_has_one_limit_of_depth(name, text, options):
    picture("in/images/a.png")
    write("in/masks/a.png", encoded(np.zeros((12, 16, 1), np.uint8)))
    write(name, text.replace("DEEP", nested(101)))
    with pytest.raises(imgshard.ImgshardError, match="nested too deep, by over 100 levels"):
        convert(**{"source": name} | options)


def test_brackets_in_a_text_are_no_depth():
    caption = '\\"' + "[" * 500
    convert(write("rows.jsonl", json.dumps({"path": str(picture("a.png")), "caption": caption})))
    assert loaded()[0]["caption"].decode() == caption


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda document: document.update(files=1), r"Expected array, got int - at \$\.files"),
        (lambda document: document.update(layout="other"), "'other' is no layout"),
        (lambda document: document["features"]["image"].update(shape=[3]), "do not suit the encoded layout"),
        (lambda document: document.update(more=json.loads(nested(101))), "nested too deep"),
    ],
)
def test_a_dataset_json_that_cannot_be_ours_is_called_damaged(change, cause):
    convert(manifest(3))
    edit_json(Path("out/dataset.json"), change)
    with pytest.raises(DatasetError, match=f"is damaged.*{cause}.*Move it away"):
        imgshard.verify("out")


def test_damaged_state_is_made_again():
    source = manifest(3)
    convert(source)
    edit_json(Path("out/.imgshard/done/train-00000.shard.json"), lambda document: document.update(pieces=[1]))
    assert convert(source).written == 3
    assert imgshard.verify("out").ok


def test_a_tensor_of_another_type_is_a_malformed_record():
    convert(manifest(2, classes=["cat"]), layout="tensor-example")
    rows = list(by_name().values())
    rows[0]["label"] = [tf.io.serialize_tensor(np.float64(0)).numpy()]
    write_records(shards()[0], rows)
    convert("out", "again")
    assert list(rejections("again").values()) == ["malformed record"]


@pytest.mark.parametrize("delimiter", ",;|\t :")
def test_no_cell_of_rejected_csv_is_a_formula_under_any_delimiter(delimiter):
    names = [f"x{mark}{quote}=1+1{mark}.png" for mark in ",;|\t :" for quote in ("", '"')]
    convert({str(picture("a.png")): 0} | dict.fromkeys(names, 0), max_rejected="100%")
    rows = list(csv.reader(io.StringIO(Path("out/rejected.csv").read_text()), delimiter=delimiter))
    assert len(rows) == 1 + len(names)
    assert not [cell for row in rows for cell in row if cell.startswith("=")]


def test_a_line_break_in_a_class_shifts_no_other_and_survives_extract():
    for seed, name in enumerate(["a\nb", "cat", "d\u2028e"]):
        picture(f"in/{name}/{seed}.png", seed)
    convert("in")
    assert Path("out/labels.txt").read_text().splitlines() == ["0:a\\nb", "1:cat", "2:d\\u2028e"]
    assert Path("out/image.class.label.labels.txt").read_text().splitlines() == ["a\\nb", "cat", "d\\u2028e"]
    words = words_in_a_shell(imgshard.extract("out", "files").command)
    assert cli.main(words[1:]) == 0
    assert sorted(example["label"] for example in loaded("OUT")) == [0, 1, 2]


def words_in_a_shell(text):
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {text}"], capture_output=True, check=True).stdout
    return [os.fsdecode(word) for word in printed.split(b"\0")[:-1]]


@pytest.mark.parametrize("value", ["a b", "it's $(true) `x`", "a\nb\\n'", "\x1b[2J", "\udce9", "é\u202e"])
def test_a_suggested_option_gives_a_shell_the_very_text(value):
    assert as_typed("--ignore", value).isprintable()
    assert words_in_a_shell(as_typed("--ignore", value)) == ["--ignore", value]


def test_a_suggested_value_that_starts_with_a_dash_is_no_option(capsys):
    for seed, name in enumerate(["cat/a.png", "dog/b.png"]):
        picture(f"in/{name}", seed)
    write("in/-labels.mat", "MATLAB")
    assert cli.main(["convert", "in", "out"]) == 2
    way_out = re.search(r"add (--ignore\S+)\.$", capsys.readouterr().err)[1]
    assert cli.main(["convert", "in", "out", *words_in_a_shell(way_out), "--workers=1"]) == 0


def test_extract_makes_names_that_steer_no_terminal_or_command():
    names = ["-rf.png", "a/--help.png", "x\u202egnp.png", "a\x85b.png", "語" * 200 + ".png"]
    write_records("a.tfrecord", [{"image/encoded": PNG, "image/filename": name.encode()} for name in names])
    imgshard.extract("a.tfrecord", "files")
    made = [path.name for path in Path("files").rglob("*.png")]
    assert len(made) == len(names)
    assert all(name.isprintable() and not name.startswith("-") for name in made)


YOLO_LINE = {"in/labels/a.txt": "0 .5 .5 .2 .2"}
WIDE = ",".join(["path", *map("c{}".format, range(5000))]) + "\nimages/a.png" + ",5" * 5000


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ({"in/rows.csv": WIDE}, {"source": "in/rows.csv"}, "over 4,096 columns"),
        (YOLO_LINE | {"in/data.yaml": "train: images\nnc: 99999999999"}, {}, "nc is the number of classes"),
        ({"in/images/a.txt": "a", "ids": "999999999\ta"}, {"layout": "fsns", "charset": "ids"}, "over the limit"),
    ],
    ids=["columns", "classes", "characters"],
)
def test_a_count_that_is_past_its_limit_is_refused(files, options, cause):
    picture("in/images/a.png")
    for name, text in files.items():
        write(name, text)
    with pytest.raises(UsageError, match=cause):
        convert(**{"source": "in"} | options)


def test_an_object_with_too_many_keypoints_is_refused():
    with pytest.raises(UsageError, match="over 1,000 keypoints"):
        convert(coco("in/a.json", {"a.png": [(1, [1, 1, 5, 5], {"keypoints": [1, 1, 2] * 1001})]}))
