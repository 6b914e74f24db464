import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import stat
import tarfile
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest

import imgshard
from imgshard.transforms import storage
from imgshard.transforms.errors import BadRow
from imgshard.transforms.manifest.build import Reading, read_manifest
from imgshard.transforms.options import SourceOptions
from imgshard.transforms.sources.fetch import fetch

from helpers import checksums, convert, encoded, loaded, pixels, python, rejections, write
from stores import S3, serving

NAMES = ["dog/b.png", "cat/2.png", "cat-x/1.png", "cat/10.png", "dog/deep/é.png", "dog/no extension"]
FILES = {name: encoded(pixels(seed)) for seed, name in enumerate(NAMES)}
A, B, C = (encoded(pixels(seed)) for seed in range(3))


def pairs(files):
    return files.items() if isinstance(files, dict) else files


def zipped(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in pairs(files):
            archive.writestr(name, data)
    return file.getvalue()


def tarred(files):
    """A member is its bytes, or the type and the target of a link."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in pairs(files):
            info = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                info.type, info.linkname = data
                data = b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def below(folder, files):
    return {folder + name: data for name, data in files.items()}


def of_class(label):
    return {name.removeprefix(f"{label}/"): data for name, data in FILES.items() if name.startswith(f"{label}/")}


def unpacked(files, folder="folder"):
    for name, data in files.items():
        write(f"{folder}/{name}", data)
    return folder


def scanned(source, **options):
    how = Reading(wants_text=False, out=None, spool=os.path.abspath("spool"))
    return read_manifest(source, SourceOptions(**options), how)


def rows(source, **options):
    return [each.row for each in scanned(source, **options).each_row()]


def only_row(source, **options):
    """The one row of a source, after the stores that its files lie in."""
    manifest = scanned(source, **options)
    (each,) = manifest.each_row()
    return manifest.loader.stores, each.row


def contents(source, limit=10**6, **options):
    """Each row's bytes, or the reason why it is rejected, by its filename."""
    found, manifest = {}, scanned(source, **options)
    for row in (each.row for each in manifest.each_row()):
        try:
            found[row.filename], _ = fetch(manifest.loader.stores, row.root, row.image, limit)
        except BadRow as fault:
            found[row.filename] = fault.reason
    return found


FORMS = {
    "stored.zip": zipped(FILES, zipfile.ZIP_STORED),
    "deflated.ZIP": zipped(FILES),
    "bzip2.zip": zipped(FILES, zipfile.ZIP_BZIP2),
    "lzma.zip": zipped(FILES, zipfile.ZIP_LZMA),
    "backslashes.zip": zipped({name.replace("/", "\\"): data for name, data in FILES.items()}),
    "wrapper.zip": zipped({**below("photos/", FILES), "__MACOSX/photos/._cat": b"", "photos/": b""}),
    "download": zipped(FILES),
    "plain.tar": tarred(FILES),
    "dots.tar": tarred(below("./", FILES)),
    "a.tar.gz": gzip.compress(tarred(FILES)),
    "a.tar.bz2": bz2.compress(tarred(FILES)),
    "a.txz": lzma.compress(tarred(FILES)),
    "a.tar.zst": pa.compress(tarred(FILES), "zstd", asbytes=True),
    "classes.tar": tarred({f"{label}.tar": tarred(of_class(label)) for label in ("dog", "cat", "cat-x")}),
    "mixed.zip": zipped(
        {
            "dog.zip": zipped(of_class("dog")),
            "cat.tgz": gzip.compress(tarred(of_class("cat"))),
            "cat-x.tar": tarred(of_class("cat-x")),
        }
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_an_archive_has_the_rows_and_the_bytes_of_its_folder(name):
    write(name, FORMS[name])
    assert scanned(name).name == scanned(unpacked(FILES)).name
    assert scanned(name).warnings == []
    assert contents(name) == FILES


@pytest.mark.parametrize("name", ["deflated.ZIP", "a.tar.gz", "classes.tar"])
def test_an_archive_gives_the_dataset_of_its_folder_and_a_rerun_changes_nothing(name):
    write(name, FORMS[name])
    convert(unpacked(FILES), "expected", shards=2)
    convert(name, shards=2, workers=2)
    assert checksums() == checksums("expected")
    assert not Path("out/.imgshard/spool").exists()

    before = {path: path.stat().st_mtime_ns for path in Path("out").glob("*.tfrecord")}
    convert(name, shards=2)
    assert {path: path.stat().st_mtime_ns for path in before} == before


def test_spawned_workers_read_an_archive():
    write("a.tar.gz", FORMS["a.tar.gz"])
    python(
        "import imgshard, threading, time; threading.Thread(target=time.sleep, args=(300,), daemon=True).start();"
        "from imgshard.machine import can_fork; assert not can_fork();"
        "imgshard.convert('a.tar.gz', 'out', workers=2, shards=2)"
    )
    convert(unpacked(FILES), "expected", shards=2)
    assert checksums() == checksums("expected")


def test_an_archive_in_a_bucket_converts_into_a_bucket():
    convert(unpacked(FILES), "expected")
    (shard,) = Path("expected").glob("*.tfrecord")
    with serving(S3) as store:
        store.put("mixed.zip", FORMS["mixed.zip"])
        store.put("plain.tar", FORMS["plain.tar"])
        convert(f"{store.url}/mixed.zip", f"{store.url}/out")
        assert store.get(f"out/{shard.name}") == shard.read_bytes()
        assert store.keys("out/.imgshard/spool") == []
        assert contents(f"{store.url}/*.tar") == FILES


@pytest.mark.parametrize(
    ("archives", "folder"),
    [
        ({"1": {"cat/a.png": A, "dog/b.png": B}, "2": {"cat/c.png": C}}, ["cat/a.png", "dog/b.png", "cat/c.png"]),
        ({"part1": {"a.png": A}, "part2": {"b.png": B}}, ["a.png", "b.png"]),
        ({"n01": {"a.png": A}, "n02": {"a.png": B}}, ["n01/a.png", "n02/a.png"]),
        ({"train": {"cat/a.png": A}, "test": {"cat/a.png": B}}, ["train/cat/a.png", "test/cat/a.png"]),
        ({"train": {"train/cat/a.png": A}, "test": {"a.png": B}}, ["train/cat/a.png", "test/a.png"]),
        ({"train/cat": {"a.png": A}, "train/dog": {"a.png": B}}, ["train/cat/a.png", "train/dog/a.png"]),
    ],
)
def test_a_glob_of_archives_keeps_the_classes_and_the_splits_that_their_names_tell(archives, folder):
    for name, files in archives.items():
        write(f"in/{name}.zip", zipped(files))
    assert contents("in/**/*.zip") == dict(zip(folder, (A, B, C), strict=False))


def test_two_archives_with_the_same_image_are_refused():
    write("1.zip", zipped({"cat/a.png": A}))
    write("2.zip", zipped({"cat/a.png": B}))
    with pytest.raises(imgshard.UsageError, match=r"2\.zip holds cat/a\.png"):
        scanned("*.zip")


def test_a_test_archive_is_not_mixed_into_others():
    write("images.zip", zipped({"cat/a.png": A}))
    write("test.zip", zipped({"dog/b.png": B}))
    with pytest.raises(imgshard.UsageError, match="named for splits"):
        scanned("*.zip")


@pytest.mark.parametrize("pattern", ["{label}.*.png", "photos/{label}.*.png"])
def test_a_pattern_may_start_above_the_wrapper_or_inside_it(pattern):
    write("a.zip", zipped({"photos/cat.1.png": A, "photos/dog.1.png": B}))
    assert [row.targets["label"] for row in rows("a.zip", pattern=pattern)] == ["cat", "dog"]


def test_masks_may_lie_in_an_archive():
    write("a.zip", zipped({"1.png": A}))
    write("masks.zip", zipped({"masks/1.png": B}))
    stores, row = only_row("a.zip", masks="masks.zip")
    assert fetch(stores, row.root, row.targets["mask"], 10**6)[0] == B


def test_an_archive_beside_images_is_no_class():
    write("a.zip", zipped({**FILES, "backup.zip": zipped(FILES)}))
    assert contents("a.zip") == FILES
    assert "backup.zip" in scanned("a.zip").advice[0]


@pytest.mark.parametrize("name", ["labels.zip", "masks.tar.gz", "annotations_2017.zip"])
def test_packed_annotations_beside_images_are_a_doubt(name):
    write("a.zip", zipped({**FILES, name: zipped({"1.txt": b"0"})}))
    with pytest.raises(imgshard.UsageError, match=f"add --ignore {name}"):
        scanned("a.zip")
    assert contents("a.zip", ignore=[name]) == FILES


def test_a_lone_split_folder_is_no_wrapper():
    write("a.zip", zipped({"test/cat/a.png": A}))
    assert scanned("a.zip").splits == {"test": 1}


@pytest.mark.parametrize("root", ["a.zip", "*.zip", "a.zip/images"])
def test_root_may_be_an_archive(root):
    write("a.zip", zipped({"images/1.png": A, "images/e\u0301/2.png": B}))
    write("m.csv", "id,label\n1,cat\n./é/2.png,dog\n3,dog\n")
    assert list(contents("m.csv", root=root).values()) == [A, B, "missing file"]


def test_a_manifest_a_glob_and_a_folder_may_lie_in_an_archive():
    table = io.BytesIO()
    pytest.importorskip("pyarrow.parquet").write_table(pa.table({"path": ["x/cat/a.png"], "label": [1]}), table)
    manifests = {"m.csv": "path,label\nx/cat/a.png,cat\n", "m.parquet": table.getvalue()}
    write("a.zip", zipped({**manifests, "x/cat/a.png": A, "x/cat/b.jpg": B}))
    assert contents("a.zip/m.csv") == {"x/cat/a.png": A}
    assert contents("a.zip/m.parquet") == {"x/cat/a.png": A}
    assert contents("a.zip/x/*/*.png") == {"cat/a.png": A}
    assert contents("a.zip/x") == {"cat/a.png": A, "cat/b.jpg": B}


def test_webdataset_shards_give_labels_texts_and_columns():
    for shard, split in enumerate(("train", "train", "val")):
        about = json.dumps({"score": shard + 0.5, "path": "elsewhere"}).encode()
        sample = {"0.png": A, "0.cls": b"%d\n" % shard, "0.txt": b"words", "0.json": about}
        write(f"{split}-{shard}.tar", tarred(sample))
    convert("*.tar", layout="tensor-example")
    (sample,) = loaded("out", "val")
    assert imgshard.info("out").splits["train"].records == 2
    assert sample["label"] == 2
    assert sample["text"] == b"words"
    assert sample["score"] == 2.5
    assert sample["json/path"] == b"elsewhere"


def test_a_broken_webdataset_sample_is_a_rejected_row():
    sound = {"0.png": A, "0.json": b'{"label": "cat"}', "1.png": B, "1.json": b"{", "2.png": C}
    write("a.tar", tarred(sound))
    convert("a.tar", max_rejected=2)
    assert rejections() == {"1.png": "malformed row", "2.png": "no label"}


def test_class_folders_with_json_files_keep_their_classes():
    write("a.zip", zipped({"cat/a.png": A, "cat/a.json": "{}", "dog/b.png": B, "dog/b.json": "{}"}))
    assert [row.targets["label"] for row in rows("a.zip")] == ["cat", "dog"]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_links_and_duplicates_are_as_unpacking_leaves_them(compress):
    write("outside.png", A)
    members = [
        ("cat/a.png", A),
        ("cat/hard.png", (tarfile.LNKTYPE, "./cat/a.png")),
        ("cat/a.png", B),
        ("cat/loop", (tarfile.SYMTYPE, ".")),
        ("dog", (tarfile.SYMTYPE, "cat")),
        ("owl/soft.png", (tarfile.SYMTYPE, "../dog/a.png")),
        ("owl/out.png", (tarfile.SYMTYPE, "../../outside.png")),
        ("owl/self.png", (tarfile.SYMTYPE, "self.png")),
    ]
    write("a.tar", compress(tarred(members)))
    assert contents("a.tar", pattern="{label}/*") == {
        **below("cat/", {"a.png": B, "hard.png": A}),
        **below("dog/", {"a.png": B, "hard.png": A}),
        **below("owl/", {"soft.png": B, "out.png": "broken link", "self.png": "broken link"}),
    }


def test_a_link_in_a_zip_is_followed():
    link = zipfile.ZipInfo("dog/b.png")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    write("a.zip", zipped([("cat/a.png", A), (link, "../cat/a.png")]))
    assert contents("a.zip") == {"cat/a.png": A, "dog/b.png": A}


def test_a_name_never_leads_a_write(tmp_path):
    write("a.tgz", gzip.compress(tarred({"../../../cat/a.png": A, f"{tmp_path}/b.png": B})))
    assert convert("a.tgz").rows == 2
    assert sorted(os.listdir()) == ["a.tgz", "out"]
    assert list(tmp_path.rglob("*.png")) == []


@pytest.mark.parametrize(
    ("name", "stored", "encoding"),
    [("é", "utf-8", None), ("éü", "cp437", "cp437"), ("表", "cp932", "cp932")],
)
def test_names_in_a_zip_that_does_not_state_their_encoding(name, stored, encoding):
    write("a.zip", zipped({"@@.png": A}).replace(b"@@.png", name.encode(stored) + b".png"))
    assert contents("a.zip", encoding=encoding) == {f"{name}.png": A}
    if encoding:
        with pytest.raises(imgshard.UsageError, match="add --encoding cp437"):
            scanned("a.zip")


def with_directory_field(data, offset, value):
    """Change a field of the first member in a zip's directory."""
    start = data.index(b"PK\1\2") + offset
    return data[:start] + value + data[start + len(value) :]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda data: data[:100] + b"damage" + data[106:], "damaged in its archive"),
        (lambda data: data.replace(b"a.png", b"x.png", 1), "damaged in its archive"),
        (lambda data: with_directory_field(data, 24, b"\x10\0\0\0"), "damaged in its archive"),
        (lambda data: with_directory_field(data, 8, b"\1"), "encrypted"),
        (lambda data: with_directory_field(data, 10, b"\x09"), "unknown compression"),
    ],
)
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_that_cannot_be_read_is_a_rejected_row(change, reason, method):
    write("a.zip", change(zipped({"a.png": A, "b.png": B}, method)))
    assert contents("a.zip") == {"a.png": reason, "b.png": B}


@pytest.mark.parametrize("pack", [zipped, lambda files: gzip.compress(tarred(files))])
def test_the_limit_holds_for_what_a_member_inflates_to(pack):
    write("archive", pack({"a.png": bytes(10**6), "b.png": B}))
    found = contents("archive", limit=10**4, max_file_bytes=10**4, max_row_bytes=10**4)
    assert found == {"a.png": "file too large", "b.png": B}
    assert sum(path.stat().st_size for path in Path("spool").iterdir()) < 10**5


TWO = tarred({"a.png": bytes(512), "b.png": bytes(512)})
CUT = {
    "in a file.tar": TWO[:700],
    "between files.tar": TWO[:1024],
    "in a header.tar": TWO[:1100],
    "bad header.tar": TWO[:1030] + b"x" + TWO[1031:],
    "blank header.tar": tarred({"a.png": bytes(512)})[:1536] + TWO,
    "unfilled.tar": TWO[:1024] + bytes(5 << 20),
    "inner.tar": tarred({"cat.tar": TWO[:1024]}),
    "empty.tar": b"",
    "before compression.tgz": gzip.compress(TWO[:1024]),
    "no checksum.tgz": gzip.compress(TWO)[:-4],
    "wrong checksum.tgz": gzip.compress(TWO)[:-8] + bytes(8),
    "a.tar.bz2": FORMS["a.tar.bz2"][:-4],
    "a.txz": FORMS["a.txz"][:-4],
    "a.tar.zst": FORMS["a.tar.zst"][:-4],
    "a.zip": zipped(FILES)[:-30],
    "after an inner.zip": zipped({"in.zip": zipped(FILES), "b.png": B}, zipfile.ZIP_STORED)[:-300],
}


@pytest.mark.parametrize("name", CUT)
def test_a_cut_archive_is_refused(name):
    write(name, CUT[name])
    with pytest.raises(imgshard.UsageError, match=f"{name}.* is cut or damaged"):
        scanned(name)


def test_an_archive_that_changes_during_the_run_ends_it():
    write("a.tar", tarred({"a.png": A}))
    stores, row = only_row("a.tar")
    write("a.tar", tarred({"x": bytes(10**5), "a.png": B}))
    with pytest.raises(imgshard.ConversionError, match="changed"):
        fetch(stores, row.root, row.image, 10**6)


def test_only_those_who_are_given_an_archive_see_into_it():
    write("a.zip", zipped({"a.png": A}))
    stores, row = only_row("a.zip")
    on_a_worker = pickle.loads(pickle.dumps(stores))
    assert fetch(on_a_worker, row.root, row.image, 10**6)[0] == A
    assert storage.store(row.root).read(row.root) == Path("a.zip").read_bytes()
    assert not storage.Stores().is_file(f"{row.root}/a.png")


def test_a_member_of_a_spooled_tar_has_one_version_until_the_tar_changes():
    def version():
        stores, row = only_row("a.tgz")
        return stores.of(row.root).stat(f"{row.root}/a.png").version

    write("a.tgz", gzip.compress(tarred({"a.png": A})))
    first = version()
    assert version() == first
    os.utime("a.tgz", (0, 0))
    assert version() != first


def test_the_room_for_a_compressed_tar_is_stated(capsys):
    write("a.tgz", FORMS["a.tar.gz"])
    scanned("a.tgz")
    assert "They need their full size there" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.xlsx", zipped({"[Content_Types].xml": "", "xl/media/1.png": A})), ("a.csv.gz", gzip.compress(b"path\n"))],
    ids=["xlsx", "gzip"],
)
def test_a_spreadsheet_or_a_compressed_manifest_is_no_archive(name, content):
    write(name, content)
    with pytest.raises(imgshard.UsageError, match="Save it as CSV"):
        scanned(name)
