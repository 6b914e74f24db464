"""What is written holds no secret and no folder of this machine, and replaces nothing of the user's."""

import base64
import json
import os
import re
import shutil
import traceback
import zipfile
import zlib
from pathlib import Path

import pytest

import imgshard
from imgshard import cli
from imgshard.transforms.format.rejections import Rejection
from imgshard.transforms.messages import without_secrets
from imgshard.transforms.text import read_lines

from helpers import convert, encoded, manifest, picture, pixels, write

SECRET = "c2VjcmV0"
ADDRESSES = [
    f"https://ann:{SECRET}@127.0.0.1:9/a.png",
    f"https://127.0.0.1:9/a.png?Expires=1&Signature={SECRET}",
    f"s3://ann:{SECRET}/{SECRET}@bucket/a.png",
]


def holding(text, paths):
    """The files that have `text`, also where a checkpoint has packed it into a ledger."""
    found = []
    for path in filter(Path.is_file, paths):
        content = path.read_bytes()
        for ledger in re.findall(rb'"ledger":"([^"]+)"', content):
            content += zlib.decompress(base64.b64decode(ledger))
        if text.encode() in content:
            found.append(str(path))
    return found


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("http://ann:pw@host:80/a.png?Sig=x is gone", "http://***@host:80/a.png?*** is gone"),
        ("'https://token@host/a@2x.png',", "'https://***@host/a@2x.png',"),
        ("s3://key:se/cr+et@bucket/a.", "s3://***@bucket/a."),
        ("http://ann:p#s?w@host/a", "http://***@host/a"),
        ("/work/https:/ann:pw@host/a", "/work/https:/***@host/a"),
        ("'http://ann:cut-sho' is", "'http://***' is"),
        ("http://host/my cat.png?as=a; file=b&Sig=x. Mend it.", "http://host/my cat.png?***. Mend it."),
        ("https://host/a?token", "https://host/a?***"),
        ("gs://bucket/a.png?X-Goog-Signature=x: gone", "gs://bucket/a.png?***: gone"),
        ("There is no a.png?Expires=1&Signature=x. Mend it.", "There is no a.png?***. Mend it."),
        ("--flink_master=ann:pw@host:8081", "--flink_master=***@host:8081"),
    ],
)
def test_the_login_and_the_query_of_an_address_are_hidden(text, shown):
    assert without_secrets(text) == shown
    assert without_secrets(shown) == shown


@pytest.mark.parametrize(
    "text",
    ["http://host:80/a@2x.png", "http://[::1]:80/a@b", "s3://b/fold?/split=a/*.png", "a.jpg?w=1", "12:30@2x.png"],
)
def test_a_text_without_secrets_stays(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize("column", ["path", "mask"])
def test_no_file_holds_the_secret_of_a_cell(column, capsys):
    mask = str(write("mask.png", encoded(pixels(channels=1) // 128)))
    rows = [{"path": str(picture(f"{i}.png", i)), "mask": mask} for i in range(12)]
    for row, address in zip(rows, ADDRESSES, strict=False):
        row[column] = address
    summary = convert(rows, max_rejected=3, quiet=False)
    convert([*rows, {"path": str(picture("new.png", 20)), "mask": mask}], max_rejected=3, sync=True)
    imgshard.preview("out")
    assert summary.rejected == 3
    assert holding(SECRET, Path().rglob("*")) == []
    assert SECRET not in "".join(capsys.readouterr())
    assert Path("out/rejected.csv").read_text().count("a.png") >= 3


def test_a_signed_cell_is_the_same_row_in_the_next_update():
    rows = [{"path": str(picture(f"{i}.png", i)), "label": "cat"} for i in range(8)]
    rows += [{"path": address, "label": "cat"} for address in ADDRESSES]
    convert(rows[1:], max_rejected=3, split="train=0.5,val=0.5")
    assert convert(rows, max_rejected=3, sync=True).update["added"] == 1
    assert convert(rows, max_rejected=3, sync=True).unchanged
    assert holding(SECRET, Path().rglob("*")) == []


def test_a_column_keeps_an_address_as_typed():
    convert([{"path": picture("a.png"), "origin": ADDRESSES[1]}])
    imgshard.extract("out", "files")
    assert json.loads(Path("files/manifest.jsonl").read_text())["origin"] == ADDRESSES[1]


CALLS = {
    "source": lambda address: convert(address),
    "out": lambda address: convert(manifest(2), address),
    **{
        option: lambda address, option=option: convert(manifest(2), **{option: address})
        for option in ("root", "classes", "masks", "annotations", "mask_map")
    },
    "info": imgshard.info,
    "verify": imgshard.verify,
    "page": lambda address: imgshard.preview(convert(manifest(2)).out, address),
}


@pytest.mark.parametrize("call", CALLS)
def test_an_address_with_a_secret_is_refused_without_repeating_it(call):
    for address in [*ADDRESSES, Path(ADDRESSES[0])]:
        with pytest.raises(imgshard.UsageError) as refusal:
            CALLS[call](address)
        assert SECRET not in "".join(traceback.format_exception(refusal.value))
    assert [path for path in Path().rglob("*") if SECRET in str(path)] == []


def test_a_wrong_command_line_is_not_repeated_with_its_secret(capsys):
    assert cli.main(["verify", "out", f"--endpoint={ADDRESSES[0]}"]) == 2
    assert "--endpoint=https://***@127.0.0.1:9/a.png" in capsys.readouterr().err


def table_with_faults():
    path = manifest(6)
    write("in/twice.png", b""), write("in/twice.jpg", b""), os.mkdir("in/folder.png")
    write(path, path.read_text() + "gone.png,cat\n,cat\ntwice,cat\nfolder.png,cat\n0.png,cat,more,cells\n")
    return path.resolve(), {}


def folder_with_masks():
    for i in range(6):
        picture(f"in/{i}.png", i)
        write(f"masks/{i + 1}.png", encoded(pixels(i, channels=1) // 128))
    write("masks/2.bmp", b"")
    return Path("in").resolve(), {"masks": str(Path("masks").resolve())}


def glob_of_texts():
    for i in range(4):
        picture(f"in/{i}.png", i)
        write(f"in/{i + 1}.txt", "abc")
    return f"{Path.cwd()}/in/*.png", {"layout": "fsns", "size": "12x16"}


def archive_with_a_damaged_member():
    with zipfile.ZipFile("in.zip", "w") as archive:
        for i in range(6):
            archive.writestr(f"{i}.png", encoded(pixels(i)))
            archive.writestr(f"{i}.json", '{"age": 3}' if i else "{")
    write("in.zip", Path("in.zip").read_bytes().replace(encoded(pixels(1))[50:60], bytes(10)))
    return Path("in.zip").resolve(), {}


def coco_with_faults():
    images = [{"id": i, "file_name": f"{i}.png"} for i in range(5)]
    boxes = [{"image_id": i, "category_id": 1, "bbox": [1, 1, 4, 4]} for i in range(6)]
    boxes += [{"image_id": 0, "category_id": 1, "bbox": [1, 1, 0, 0]}, {"image_id": 1, "category_id": 7, "bbox": []}]
    for i in range(4):
        picture(f"in/{i}.png", i)
    write("coco.json", json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]}))
    return Path("in").resolve(), {"annotations": str(Path("coco.json").resolve())}


def yolo_with_faults():
    for i in range(5):
        picture(f"in/images/train/{i}.png", i)
        write(f"in/labels/train/{i + 1}.txt", "0 0.5 0.5 0.2 0.2" if i else "0 words")
    return write("in/data.yaml", "train: images/train\nnames: [cat]\n").resolve(), {}


def damaged_dataset():
    convert(manifest(6), "first", shards=2)
    os.remove("first/train-00001-of-00002.tfrecord")
    return [Path("first").resolve()], {}


@pytest.mark.parametrize(
    "source",
    [
        table_with_faults,
        folder_with_masks,
        glob_of_texts,
        archive_with_a_damaged_member,
        coco_with_faults,
        yolo_with_faults,
        damaged_dataset,
    ],
)
def test_nothing_that_travels_names_the_working_folder(source, monkeypatch):
    os.mkdir("Ann Smith's work")
    monkeypatch.chdir("Ann Smith's work")
    path, options = source()
    assert convert(path, max_rejected="90%", **options).rejected
    imgshard.preview(Path("out").resolve())
    imgshard.extract(Path("out").resolve(), Path("files").resolve())
    written = [path for path in Path("out").rglob("*") if ".imgshard" not in path.parts]
    assert holding("Smith", [*written, *Path("files").rglob("*"), Path("report.html")]) == []


@pytest.mark.parametrize(
    ("path", "detail", "shown"),
    [
        ("a.png", "It fits /home/Doe, Jo/a.png and /b/a.jpg. Keep one.", "It fits .../a.png and .../a.jpg. Keep one."),
        ("", "/home/jo/x.csv: it has 3 cells of a/b.", ".../x.csv: it has 3 cells of a/b."),
        ("/typed/a.png", "There is no /typed/a.png.", "There is no /typed/a.png."),
        ("a.png", "'/m/01g317' is no class.", "'/m/01g317' is no class."),
        ("a.png", "s3://bucket/x/a.png is missing.", "s3://bucket/x/a.png is missing."),
    ],
)
def test_only_the_machines_folders_are_cut_from_a_detail(path, detail, shown):
    assert Rejection(1, path, "reason", detail).for_others() == (1, path, "reason", shown)


def test_the_preview_of_an_old_dataset_repeats_neither_its_folders_nor_its_secrets():
    convert({picture("a.png"): "cat", "gone.png": "cat"}, max_rejected=1)
    lines = [
        "row,path,reason,detail",
        "2,gone.png,missing file,There is no /home/ann/gone.png. Mend the path.",
        f"3,{ADDRESSES[1]},missing file,{ADDRESSES[1]} is a web address.",
    ]
    write("out/rejected.csv", "\n".join(lines))
    page = Path(imgshard.preview("out").output).read_text()
    assert "There is no .../gone.png" in page
    assert "https://127.0.0.1:9/a.png?*** is a web address" in page
    assert SECRET not in page


@pytest.mark.parametrize("own", ["<!doctype html><title>Notes on the imgshard preview</title>", ""])
def test_preview_replaces_another_file_only_when_told(own, capsys):
    convert(manifest(2))
    page = write("index.html", own)
    assert cli.main(["preview", "out", "-o", "index.html"]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert page.read_text() == own
    assert cli.main(["preview", "out", "-o", "index.html", "--overwrite"]) == 0
    assert cli.main(["preview", "out", "-o", "index.html"]) == 0
    assert "<figure" in page.read_text()


def test_preview_replaces_the_page_of_the_first_release():
    convert(manifest(2))
    head = '<!doctype html>\n<html lang="en"><head><meta http-equiv="Content-Security-Policy" content="default-src">'
    write("report.html", f"{head}<title>out: imgshard preview</title>")
    assert "<figure" in Path(imgshard.preview("out").output).read_text()


def test_preview_follows_only_a_link_to_a_preview():
    convert(manifest(2))
    write("notes.html", "mine")
    os.mkdir("folder.html")
    for name in ("notes", "gone"):
        os.symlink(f"{name}.html", f"to-{name}.html")
    for name in ("to-notes.html", "to-gone.html", "folder.html"):
        with pytest.raises(imgshard.UsageError, match=name):
            imgshard.preview("out", name)
    imgshard.preview("out", "to-notes.html", overwrite=True)
    assert Path("notes.html").read_text() == "mine"

    os.symlink("to-notes.html", "latest.html")
    shutil.copytree("out", "other")
    imgshard.preview("other", "latest.html")
    assert "<h1>other</h1>" in Path("to-notes.html").read_text()


def test_convert_keeps_an_index_that_it_did_not_write():
    index = write("out/index/train-00000-of-00001.idx", "mine")
    with pytest.raises(imgshard.UsageError, match="is not imgshard's"):
        convert(manifest(2))
    assert index.read_text() == "mine"


def test_a_list_is_read_only_in_an_encoding_that_is_sure(capsys):
    assert read_lines(str(write("a.txt", "кошка\nсобака\n".encode("cp1251"))), "--classes") == ["кошка", "собака"]
    assert capsys.readouterr().err == ""
    with pytest.raises(imgshard.UsageError, match="iconv -f"):
        read_lines(str(write("b.txt", "γάτα\nσκύλος\n".encode("cp1253"))), "--classes")
