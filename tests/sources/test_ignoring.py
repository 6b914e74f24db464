"""--ignore: what matches is no part of the source, whatever its kind."""

import json
import os
import shutil

import pytest

import imgshard
from imgshard.transforms import ReadManifest
from imgshard.transforms.sources.ignoring import SourceFiles

from helpers import by_name, convert, encoded, picture, pixels, rejections, write

PETS = [f"{split}/{name}/1.png" for split in ("test", "train") for name in ("cat", "dog", "lynx")]
NO_LYNX = [path for path in PETS if "lynx" not in path]
VOC = """<annotation><object><name>{}</name>
<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object></annotation>"""
YOLO = "0 0.5 0.5 0.2 0.2\n"


def pictures(paths, folder="in"):
    for path in paths:
        picture(f"{folder}/{path}")
    return folder


def scanned(source, ignore, **options):
    """The names of the sound rows, the reason for each bad one, and the manifest."""
    found = ReadManifest(source, ignore=ignore, **options).manifest
    rows = [row for _, _, row in found.each_row()]
    bad = {row.filename: row.problem[0] for row in rows if row.problem}
    return sorted(row.filename for row in rows if not row.problem), bad, found


@pytest.mark.parametrize(
    ("glob", "left_out"),
    [
        ("lynx", ["test/lynx/1.png", "train/lynx/1.png"]),
        ("lynx/", ["test/lynx/1.png", "train/lynx/1.png"]),
        ("ly*", ["test/lynx/1.png", "train/lynx/1.png"]),
        ("*/lynx", ["test/lynx/1.png", "train/lynx/1.png"]),
        ("**/lynx/**", ["test/lynx/1.png", "train/lynx/1.png"]),
        ("test", PETS[:3]),
        ("/test", PETS[:3]),
        ("./test/", PETS[:3]),
        ("train/lynx/*", ["train/lynx/1.png"]),
        ("train\\lynx", ["train/lynx/1.png"]),
        ("train/lynx/*.PNG", ["train/lynx/1.png"]),
        ("in/train/lynx", ["train/lynx/1.png"]),
        ("{here}/in/train/lynx/1.png", ["train/lynx/1.png"]),
        ("*.bak", []),
        (".git", []),
    ],
)
@pytest.mark.parametrize("source", ["in", "in/**/*.png", "in/all.csv", "in.zip"])
def test_a_glob_matches_as_in_gitignore(source, glob, left_out):
    pictures(PETS)
    shutil.make_archive("in", "zip", base_dir="in")
    if source.endswith(".csv"):
        write(source, "path,label\n" + "".join(f"{path},{path.split('/')[1]}\n" for path in PETS))
    if source.endswith(".zip"):
        glob = glob.replace("{here}/", "{here}/in.zip/")
    names, bad, found = scanned(source, glob.format(here=os.getcwd()))
    assert names == [path for path in PETS if path not in left_out]
    assert bad == {}
    assert found.ignored == len(left_out)


def test_a_path_starts_at_the_source_and_a_name_above_it_does_not_count():
    pictures(["cat/old/1.png", "dog/cat/old/1.png", "dog/test/1.png", "cat/2.png"], "test")
    assert scanned("test", ["cat/old", "test"])[0] == ["cat/2.png", "dog/cat/old/1.png"]


def test_brackets_may_be_part_of_a_name():
    pictures(["a[1].png", "b.png"])
    assert scanned("in", "a[1].png")[0] == ["b.png"]


@pytest.mark.parametrize(("glob", "message"), [("lnyx", "lnyx matches no file"), ("*.png", "--ignore leaves out")])
def test_a_glob_that_names_nothing_or_everything_is_refused(glob, message):
    with pytest.raises(imgshard.UsageError, match=message):
        scanned(pictures(PETS), glob)


def test_a_class_that_is_given_up_has_no_id_and_sync_inherits_that(monkeypatch):
    convert(pictures(PETS), ignore=["in/test/lynx", "in/train/lynx"])
    assert imgshard.info("out").classes == ["cat", "dog"]
    assert rejections() == {}
    shutil.rmtree("in/test/lynx")
    pictures(["train/lynx/2.png", "train/cat/2.png"])
    monkeypatch.chdir("in")
    convert(".", "../out", sync=True)
    assert sorted(by_name("../out")) == sorted([*NO_LYNX, "train/cat/2.png"])


def test_records_are_refused():
    convert(pictures(["1.png"]))
    with pytest.raises(imgshard.UsageError, match="--ignore is for manifests"):
        convert("out", "again", ignore="1.png")


def test_a_split_with_an_affix_stays_one_without_its_sibling():
    _, _, found = scanned(pictures(f"seg_{path}" for path in PETS), "seg_test")
    assert found.splits == {"train": 3}
    assert found.targets["label"].classes == ("cat", "dog", "lynx")


def test_ids_and_rows_from_python_are_matched_by_their_files():
    pictures(["1.png", "2.jpg", "3.png"])
    assert scanned({"1": "cat", "2": "dog", "3": "owl"}, "*.jpg", root="in")[0] == ["1", "3"]


@pytest.mark.parametrize("options", [{}, {"masks": "in/masks"}])
def test_the_mask_of_an_ignored_picture_is_no_row(options):
    pictures(f"{folder}/{name}.png" for folder in ("images", "masks") for name in "abc")
    assert scanned("in", "images/b.png", **options)[:2] == (["images/a.png", "images/c.png"], {})


def test_a_row_whose_mask_is_ignored_has_none():
    pictures(["a.png", "b.png", "a_mask.png", "b_mask.png"])
    write("in/all.csv", "path,mask\na.png,a_mask.png\nb.png,b_mask.png\n")
    _, _, found = scanned("in/all.csv", "b_mask.png")
    assert [sample.filename for sample in found.trial_samples() if sample.rejection] == ["b.png"]


def test_texts_follow_their_pictures_and_may_be_ignored_themselves():
    for path in NO_LYNX:
        write(f"in/{path[:-3]}txt", "words")
    assert scanned(pictures(NO_LYNX), "test/cat/1.png")[:2] == (NO_LYNX[1:], {})
    _, _, found = scanned("in", "*.txt")
    assert list(found.targets) == ["label"]
    assert found.warnings == []


def test_webdataset_members_and_whole_shards():
    for shard in "abc":
        for key in (f"{shard}1", f"{shard}2"):
            write(f"{shard}/{key}.png", encoded(pixels()))
            write(f"{shard}/{key}.cls", "1")
            write(f"{shard}/{key}.json", "broken")
        shutil.make_archive(f"shards/{shard}", "tar", shard)
    names, bad, _ = scanned("shards/*.tar", ["*.json", "a1.png", "c.tar"])
    assert (names, bad) == (["a2.png", "b1.png", "b2.png"], {})


def test_an_archive_in_an_archive_and_a_file_beside_a_wrapper():
    for name in ("cat", "dog", "lynx"):
        shutil.make_archive(f"outer/pets/{name}", "tar", pictures(["1.png"], name))
    write("outer/notes.md", "words")
    shutil.make_archive("all", "tar", "outer")
    assert scanned("all.tar", ["lynx.tar", "notes.md"])[0] == ["cat/1.png", "dog/1.png"]


@pytest.mark.parametrize(("ending", "content"), [("xml", VOC.format("cat")), ("txt", YOLO)])
@pytest.mark.parametrize("glob", ["images/north", "labels/north", "north"])
def test_a_picture_and_its_annotation_are_left_out_together(ending, content, glob):
    for place in ("north", "south"):
        picture(f"in/images/{place}/1.png")
        write(f"in/labels/{place}/1.{ending}", content)
    assert scanned("in", glob, objects=True)[:2] == (["images/south/1.png"], {})


def test_a_listed_voc_picture_takes_its_class_with_it():
    for name in ("cat", "lynx"):
        picture(f"in/JPEGImages/{name}.png")
        write(f"in/Annotations/{name}.xml", VOC.format(name))
    write("in/ImageSets/Main/train.txt", "cat\nlynx\n")
    names, bad, found = scanned("in", "lynx.png")
    assert (names, bad) == (["cat.png"], {})
    assert found.targets["objects"].classes == ("background", "cat")


def test_a_split_of_a_yolo_yaml():
    for split in ("train", "test"):
        picture(f"in/{split}/images/1.png")
        write(f"in/{split}/labels/1.txt", YOLO)
    write("in/data.yaml", "train: train/images\ntest: test/images\nnames: [cat]\n")
    _, bad, found = scanned("in/data.yaml", "test")
    assert (found.splits, bad, found.warnings) == ({"train": 1}, {}, [])


def test_coco_and_a_table_of_boxes():
    pictures(["images/1.png", "images/2.png"])
    coco = {
        "images": [{"id": id, "file_name": f"{id}.png"} for id in (1, 2)],
        "annotations": [{"image_id": id, "category_id": 1, "bbox": [1, 1, 5, 5]} for id in (1, 2)],
        "categories": [{"id": 1, "name": "cat"}],
    }
    write("in/instances.json", json.dumps(coco))
    write("boxes.csv", "path,xmin,ymin,xmax,ymax,label\n1.png,1,1,5,5,cat\n2.png,1,1,5,5,lynx\n")
    assert scanned("in", "images/2.png")[:2] == (["1.png"], {})
    assert scanned("boxes.csv", "2.png", root="in/images", objects=True)[:2] == (["1.png"], {})


@pytest.mark.parametrize("glob", ["lynx", "train/lynx", "s3://bucket/pets/train/lynx/"])
def test_a_glob_matches_in_a_bucket(glob):
    files = SourceFiles((glob,))
    assert files.is_ignored("s3://bucket/pets", "train/lynx/1.png")
    assert not files.is_ignored("s3://bucket/pets", "train/cat/1.png")
