"""export, judged by the libraries that read each format, and by the source."""

import io
import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import yaml
from PIL import Image
from syncing import listed, some_rows, sync

import imgshard
from imgshard import cli

from annotating import coco
from helpers import (
    LAYOUTS,
    but_for_their_history,
    checksums,
    convert,
    encoded,
    examples,
    manifest,
    picture,
    pixels,
    records,
    write,
    write_records,
)
from stores import S3, serving

FORMATS = ["parquet", "webdataset", "arrayrecord"]
MASK = np.arange(12 * 16, dtype=np.uint8).reshape(12, 16) % 5


def hub(path="export", **options):
    import datasets

    datasets.disable_progress_bars()
    return datasets.load_dataset(path, cache_dir=f"cache-{os.urandom(4).hex()}", **options)


def from_tars(split="train"):
    import webdataset

    tars = sorted(map(str, Path("export").glob(f"{split}-*.tar")))
    samples = list(
        webdataset.WebDataset(tars, shardshuffle=False).decode("pil", only=["jpg", "png", "json", "cls", "txt"])
    )
    assert len({sample["__key__"] for sample in samples}) == len(samples)
    return {sample["json"]["filename"]: sample for sample in samples}


def by_filename(rows):
    return {row["filename"]: row for row in rows}


def classes_source():
    """JPEG and PNG mixed, with columns of each type, and a test split that has no labels."""
    lines = ["path,label,split,age,note"]
    for i in range(12):
        name = picture(f"in/v1.{i}.{('png', 'jpg')[i % 2]}", i).name
        lines.append(f"{name},{('cat', 'owl', '')[i // 4]},{'test' if i >= 8 else 'train'},{i / 3},nö {i}")
    return write("in/list.csv", "\n".join(lines))


def masks_source():
    for i in range(3):
        picture(f"in/{i}.jpg", i)
        write(f"in/m{i}.png", encoded(np.roll(MASK, i)))
        write(f"in/s{i}.png", encoded(pixels(i, 24, 32)))
        np.save(f"in/d{i}.npy", np.full((12, 16), i / 7, np.float32))
    rows = [f"{i}.jpg,m{i}.png,s{i}.png,d{i}.npy" for i in range(3)]
    return write("in/list.csv", "\n".join(["path,mask,hr,far", *rows]))


def objects_source():
    more = {"segmentation": [[30, 10, 50, 10, 50, 20, 30, 20]], "keypoints": [32, 12, 2, 45.5, 15, 1]}
    images = {"a.jpg": [(7, [30, 10, 20, 10], more), (3, [1.25, 2, 3, 4.5], more | {"iscrowd": 1})], "b.png": []}
    return coco("in/a.json", images, {3: "cat", 7: "dog"})


def lines_source():
    for i, text in enumerate(["ein Weg", "né"]):
        picture(f"in/{i}.png", i, 20, 30 + 20 * i)
        write(f"in/{i}.txt", text)
    return "in"


def arrays_source():
    random = np.random.default_rng(0)
    return [
        {"image": random.random((2 + i, 3, 5), np.float32), "label": [i, 0.5], "points": np.ones((i, 2), np.int16),
         "raw": b"\xff\0%d" % i, "time": 1.7e9 + i / 8, "gap": (float("nan"), 0.5, float("inf"))[i]}
        for i in range(3)
    ]  # fmt: skip


SOURCES = {
    "classes": (classes_source, {"shards": 2}),
    "masks": (masks_source, {"aligned": ["target=hr", "depth=far"]}),
    "raw masks": (masks_source, {"aligned": ["target=hr", "depth=far"], "layout": "raw"}),
    "objects": (objects_source, {"object_masks": True}),
    "lines": (lines_source, {"layout": "fsns", "size": "16x64", "fit": "pad"}),
    "arrays": (arrays_source, {"layout": "tensor-example"}),
    **{layout: (manifest, {"layout": layout, "compression": "gzip"}) for layout in LAYOUTS[1:4]},
}


def exported(kind, to):
    make, options = SOURCES[kind]
    convert(make(), **options)
    return imgshard.export("out", "export", to)


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("kind", SOURCES)
def test_convert_reads_an_export_back_to_the_records_that_the_dataset_itself_gives(kind, to):
    exported(kind, to)
    assert convert("export", "back").splits == convert("out", "again").splits
    if kind == "tensor":  # Its records are no Examples.
        assert sorted(records("back")) == sorted(records("again"))
    else:
        np.testing.assert_equal(but_for_their_history(examples("back")), but_for_their_history(examples("again")))
    assert imgshard.info("back").classes == imgshard.info("out").classes


def test_datasets_loads_pictures_classes_columns_and_splits():
    exported("classes", "parquet")
    loaded = hub()
    assert {split: len(rows) for split, rows in loaded.items()} == {"train": 8, "test": 4}
    assert loaded["train"].features["label"].names == ["cat", "owl"]
    for name, row in by_filename([*loaded["train"], *loaded["test"]]).items():
        i = int(name.split(".")[1])
        np.testing.assert_array_equal(row["image"], Image.open(f"in/{name}"))
        assert (row["label"], row["age"], row["note"]) == ((0, 1, -1)[i // 4], pytest.approx(i / 3), f"nö {i}")
    stored = by_filename(pyarrow.parquet.read_table("export/test-00000.parquet").to_pylist())
    assert all(row["image"]["bytes"] == Path("in", name).read_bytes() for name, row in stored.items())


@pytest.mark.parametrize("to", FORMATS[:2])
def test_datasets_keeps_folds_and_odd_splits_apart(to):
    convert(manifest(12), split="fold0=0.25,fold1=0.25,all=0.25,hold-out=0.25", stratify=True)
    imgshard.export("out", "export", to)
    counts = imgshard.info("out").counts
    assert {split: len(rows) for split, rows in hub().items()} == {
        {"all": "all_", "hold-out": "hold_out"}.get(split, split): count for split, count in counts.items()
    }


@pytest.mark.parametrize("kind", ["masks", "raw masks"])
def test_masks_and_aligned_pictures_are_images_and_maps_of_values_are_arrays(kind):
    exported(kind, "parquet")
    rows = by_filename(hub()["train"])
    shutil.rmtree("export")
    imgshard.export("out", "export", "webdataset")
    for name, sample in from_tars().items():
        i, row = int(name[0]), rows[name]
        for mask, target, depth in (
            (row["mask"], row["target"], row["depth"]),
            (
                *(Image.open(io.BytesIO(sample[key])) for key in ("mask.png", "target.png")),
                np.load(io.BytesIO(sample["depth.npy"])),
            ),
        ):
            np.testing.assert_array_equal(mask, np.roll(MASK, i))
            np.testing.assert_array_equal(target, pixels(i, 24, 32))
            np.testing.assert_array_equal(np.squeeze(depth), np.load(f"in/d{i}.npy"))


def test_objects_have_the_form_of_the_hubs_detection_sets():
    exported("objects", "parquet")
    loaded = hub()["train"]
    rows, names = by_filename(loaded), loaded.features["objects"]["category"].feature.names
    shutil.rmtree("export")
    imgshard.export("out", "export", "webdataset")
    for found in (rows, {name: sample["json"] for name, sample in from_tars().items()}):
        row, objects = found["a.jpg"], found["a.jpg"]["objects"]
        assert (row["image_id"], row["height"], row["width"], found["b.png"]["objects"]["bbox"]) == (1, 40, 80, [])
        assert (objects["bbox"], objects["iscrowd"]) == ([[30, 10, 20, 10], [1.25, 2, 3, 4.5]], [0, 1])
        assert (objects["category"], objects["keypoints"][0]) == ([7, 3], [32, 12, 2, 45.5, 15, 1])
    assert (names[7], names[3]) == ("dog", "cat")
    assert np.array(rows["a.jpg"]["objects"]["mask"][0])[10:20, 30:50].sum() == 200


def test_texts_arrays_and_bytes_keep_their_values():
    exported("arrays", "parquet")
    rows = sorted(hub()["train"], key=lambda row: row["time"])
    for row, source in zip(rows, arrays_source(), strict=True):
        np.testing.assert_equal({name: row[name] for name in source}, source | {"points": source["points"].tolist()})
    convert(lines_source(), "lines", layout="fsns")
    imgshard.export("lines", "texts", "parquet")
    assert sorted(hub("texts")["train"]["text"]) == ["ein Weg", "né"]
    shutil.rmtree("export")
    imgshard.export("lines", "export", "webdataset")
    assert {name: sample["txt"] for name, sample in from_tars().items()} == {"0.png": "ein Weg", "1.png": "né"}


def test_webdataset_and_datasets_read_the_tars():
    result = exported("classes", "webdataset")
    samples = from_tars()
    assert len(samples) == 8
    for name, sample in samples.items():
        np.testing.assert_array_equal(sample["jpg"], Image.open(f"in/{name}"))
        assert sample["cls"] == int(name.split(".")[1]) // 4
    loaded = hub("webdataset", data_dir="export")
    assert (sorted(loaded["train"]["cls"]), len(loaded["test"]), loaded["test"][0]["jpg"].size) == (
        [0] * 4 + [1] * 4,
        4,
        (16, 12),
    )
    assert json.loads(Path("export/sizes.json").read_text()) == {
        name: 2 if "test" in name else 4 for name in result.files
    }
    assert result.code.endswith('/export/train-{00000..00001}.tar").decode("pil")')


@pytest.mark.parametrize("kind", ["objects", "raw masks", "tensor-example"])
def test_array_records_hold_the_same_examples_and_the_decoder_gives_what_open_does(kind):
    from array_record.python.array_record_data_source import ArrayRecordDataSource

    source = ArrayRecordDataSource([f"export/{name}" for name in exported(kind, "arrayrecord").files])
    found = [source[number] for number in range(len(source))]
    assert found == records()
    convert("out", "plain", shuffle=False)
    decode = pickle.loads(pickle.dumps(imgshard.decoder("export", size=8)))
    np.testing.assert_equal(list(map(decode, found)), list(imgshard.open("plain", size=8)))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "array_record.python", None)
    with pytest.raises(imgshard.UsageError, match=r'pip install "\.\[arrayrecord\]"'):
        imgshard.export("out", "export", "arrayrecord")


def test_open_gives_the_stored_bytes_when_asked():
    convert(masks_source(), aligned="target=hr")
    for sample in imgshard.open("out", decode=False):
        i = int(sample["filename"][:1])
        assert (sample["image"], sample["target"]) == (
            Path(f"in/{i}.jpg").read_bytes(),
            Path(f"in/s{i}.png").read_bytes(),
        )
        np.testing.assert_array_equal(Image.open(io.BytesIO(sample["mask"])), np.roll(MASK, i))
    with pytest.raises(imgshard.UsageError, match="Leave out size="):
        imgshard.open("out", decode=False, size=8)


@pytest.mark.parametrize("to", FORMATS[:2])
def test_another_tools_records_get_their_class_names_and_come_back(to):
    rows = [
        {"image/encoded": encoded(pixels(i)), "image/height": 12, "image/class/label": 1 + i % 2,
         "image/class/text": (b"cat", b"owl")[i % 2], "image/filename": b"%d.png" % i, "weight": i / 2}
        for i in range(6)
    ]  # fmt: skip
    write_records("theirs/data.tfrecord", rows, "GZIP")
    assert imgshard.export("theirs", "export", to).splits == {"train": 6}
    if to == "parquet":
        loaded = hub()["train"]
        assert [loaded.features["label"].names[id] for id in loaded["label"]] == ["cat", "owl"] * 3
    convert("export", "back")
    found = {
        each["filename"]: (each["label"], each["weight"], each["image"]) for each in imgshard.open("back", decode=False)
    }
    assert found == {
        row["image/filename"]: (row["image/class/label"], row["weight"], row["image/encoded"]) for row in rows
    }


@pytest.mark.parametrize("to", FORMATS)
def test_after_a_sync_only_changed_shards_are_written_and_the_bytes_are_those_of_a_fresh_export(to):
    rows = [*some_rows(24, split="train"), *some_rows(4, 24, split="test"), *some_rows(2, 28, split="val")]
    convert(listed(rows), shards=3)
    first = imgshard.export("out", "export", to)
    write("export/notes.txt", "mine")
    stamps = {path: path.stat().st_mtime_ns for path in Path("export").iterdir()}
    assert imgshard.export("out", "export", to).written == []
    assert stamps == {path: path.stat().st_mtime_ns for path in Path("export").iterdir()}

    rows[0]["label"] = "owl"
    sync(rows[:28], overwrite=True)
    result = imgshard.export("out", "export", to)
    assert (len(result.written), result.removed) == (1, [name for name in first.files if name.startswith("val")])
    imgshard.export("out", "fresh", to)
    assert checksums("export") == checksums("fresh") | {"notes.txt": checksums("export")["notes.txt"]}


@pytest.mark.parametrize("moves", range(3))
def test_an_interrupted_export_is_plainly_unfinished_and_is_finished_by_the_same_command(moves, monkeypatch):
    from imgshard.transforms.storage.local import LocalStore

    convert(manifest(), shards=3)
    move, left = LocalStore.move, [moves]

    def failing(store, source, target):
        left[0] -= target.endswith(".parquet")
        if left[0] < 0:
            raise OSError(28, "No space left on device", target)
        move(store, source, target)

    with monkeypatch.context() as patch, pytest.raises(imgshard.ConversionError, match="No space left"):
        patch.setattr(LocalStore, "move", failing)
        imgshard.export("out", "export", "parquet")
    with pytest.raises(FileNotFoundError):
        hub()
    with pytest.raises(imgshard.DatasetError, match="unfinished"):
        convert("export", "back")
    for folder in ("export", "fresh"):
        imgshard.export("out", folder, "parquet")
    assert checksums("export") == checksums("fresh")


def test_a_damaged_shard_leaves_the_old_export_whole():
    exported("classes", "webdataset")
    before = checksums("export")
    convert("in/list.csv", resize=8, overwrite=True)
    shard = next(Path("out").glob("train-*"))
    shard.write_bytes(shard.read_bytes()[:-9] + bytes(9))
    with pytest.raises(imgshard.DatasetError, match=r"train-00000.*CRC"):
        imgshard.export("out", "export", "webdataset")
    assert before.items() <= checksums("export").items()


@pytest.mark.parametrize("to", FORMATS[:2])
def test_the_rows_of_a_cut_file_are_rejected_on_the_way_back(to):
    os.truncate(f"export/{exported('classes', to).files[0]}", 600)
    with pytest.raises(imgshard.TooManyRejected):
        convert("export", "back")


@pytest.mark.parametrize("name", ["README.md", "train-00007.parquet"])
def test_files_that_it_did_not_write_are_never_replaced(name, capsys):
    convert(manifest())
    write(f"export/{name}", "mine")
    for folder in ("export", "out"):
        assert cli.main(["export", "out", folder, "--to", "parquet"]) == 2
    assert f"export/{name} is not as an export wrote it" in capsys.readouterr().err
    assert [path.read_text() for path in Path("export").iterdir()] == ["mine"]


def test_an_edited_card_is_kept():
    convert(listed(some_rows(6)))
    imgshard.export("out", "export", "parquet")
    card = write("export/README.md", Path("export/README.md").read_text() + "Licence: mine")
    imgshard.export("out", "export", "parquet")
    sync(some_rows(7))
    with pytest.raises(imgshard.UsageError, match=r"README\.md is not as an export wrote it"):
        imgshard.export("out", "export", "parquet")
    assert card.read_text().endswith("Licence: mine")


def test_a_listing_cannot_lead_a_delete_out_of_its_folder():
    exported("classes", "parquet")
    listing = Path("export/imgshard_export.json")
    listing.write_text(listing.read_text().replace('"test-00000.parquet"', '"../mine-00000.parquet"'))
    with pytest.raises(imgshard.DatasetError, match="is damaged"):
        imgshard.export("out", "export", "parquet")


def test_the_card_counts_the_classes_and_keeps_their_names_as_text():
    from markdown_it import MarkdownIt

    names = ["<script>x</script>", "a|b", "[x](http://e.invalid)", "---"]
    convert([{"image": encoded(pixels(i)), "label": name} for i, name in enumerate(names * 2)])
    imgshard.export("out", "export", "parquet")
    _, front, body = Path("export/README.md").read_text().split("---\n", 2)
    assert list(yaml.safe_load(front)) == ["configs"]
    cells = [token.children for token in MarkdownIt("js-default").parse(body) if token.type == "inline"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert [cell[0].content for cell in cells[-12:]] == [
        each for id, name in enumerate(sorted(names)) for each in (str(id), name, "2")
    ]
    assert hub()["train"].features["label"].names == sorted(names)


@pytest.mark.parametrize("to", FORMATS)
def test_it_exports_from_a_bucket_to_a_bucket(to, capsys):
    convert(manifest(), "local", shards=2)
    imgshard.export("local", "export", to)
    with serving(S3) as store:
        convert("in/manifest.csv", "s3://bucket/out", shards=2)
        assert cli.main(["export", "s3://bucket/out", "s3://bucket/export", "--to", to, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["records"] == 12
        assert len(store.keys("export")) == len(checksums("export"))
        assert convert("s3://bucket/export", "back").written == 12


@pytest.mark.parametrize("paths", [["0.png", "1.png", "2.png"], ["train/a/0.png", "train/b/1.png", "test/a/2.png"]])
def test_what_extract_writes_loads_as_an_imagefolder_with_its_labels(paths):
    labels = dict(zip(paths, ["owl", "cat", "owl"], strict=True))
    convert({picture(path, i).as_posix(): labels[path] for i, path in enumerate(paths)})
    imgshard.extract("out", "files")
    rows = [row for split in hub("imagefolder", data_dir="files").values() for row in split]
    assert {os.path.relpath(row["image"].filename, "files"): row["label"] for row in rows} == labels
    assert convert("files", "back").written == 3


def test_a_name_that_seems_to_tell_a_split_loses_no_picture_with_the_manuals_call():
    convert({picture(name, i).as_posix(): name[0] for i, name in enumerate(["bullet_train.png", "owl.png"])})
    imgshard.extract("out", "files")
    assert sorted(hub("imagefolder", data_files="files/**")["train"]["label"]) == ["b", "o"]
