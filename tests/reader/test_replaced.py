"""A reader gives the dataset that it opened, or says that it has been replaced."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import imgshard
from imgshard.reader import versions
from imgshard.reader.tf import streams
from imgshard.transforms.storage.local import LocalStore

from helpers import convert, pixels, shards, write_records
from stores import S3, serving

OLD, NEW = ["cat", "dog"] * 6, ["dog", "ant"] * 6  # The shards have the same names and sizes, and every id differs.
OLD_IDS = [0, 1] * 6
ERRORS = (imgshard.DatasetError, tf.errors.OpError)


def make(labels, out, **options):
    rows = [(pixels(number), label) for number, label in enumerate(labels)]
    convert(rows, out, **{"layout": "raw", "shards": 3, "shuffle": False, "overwrite": True, **options})


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    make(OLD, folder / "old")
    make(NEW, folder / "new")
    assert list(map(os.path.getsize, shards(folder / "old"))) == list(map(os.path.getsize, shards(folder / "new")))
    return folder


@pytest.fixture(scope="module")
def s3():
    with serving(S3) as store:
        yield store


@pytest.fixture(params=["disk", "bucket"])
def place(request, made):
    """The path of the old dataset, and a function that puts the files of the old or the new one there."""
    store = request.getfixturevalue("s3") if request.param == "bucket" else None

    def put(version):
        if not store:
            shutil.rmtree("out", ignore_errors=True)
            shutil.copytree(made / version, "out", copy_function=shutil.copyfile)
            return
        for path in (made / version).rglob("*.*"):
            if path.is_file() and ".imgshard" not in path.parts:
                store.put(f"out/{path.relative_to(made / version)}", path.read_bytes())

    put("old")
    return (f"{S3.url}/out" if store else "out"), put


def passes(path):
    """Each way to read, as a function that starts a pass."""
    data = imgshard.open(path)
    pickled = pickle.dumps(data)
    loaded, shuffled = imgshard.load(path), imgshard.load(path, shuffle=True, batch_size=2)
    return {
        "loop": lambda: iter(data),
        "index": lambda: (data[number] for number in range(len(data))),
        "batches": lambda: iter(data.batches(2, workers=1)),
        "pickle": lambda: (sample for _ in [0] for sample in pickle.loads(pickled)),
        "load": loaded.as_numpy_iterator,
        "shuffled load": shuffled.as_numpy_iterator,
    }


def assert_old(batch):
    assert np.ravel(batch["label"]).tolist() == [OLD_IDS[int(name) - 1] for name in np.ravel(batch["filename"])]


def assert_old_until_refused(batches):
    with pytest.raises(ERRORS, match="has been replaced or updated"):
        for batch in batches:
            assert_old(batch)


def test_every_reader_says_that_its_dataset_has_been_replaced(place):
    path, put = place
    readers = passes(path)
    put("new")
    for start in readers.values():
        assert_old_until_refused(start())


def test_the_same_files_put_there_again_break_no_reader(place):
    path, put = place
    readers = passes(path)
    begun = [start() for start in readers.values()]
    counts = [np.size(next(batches)["label"]) for batches in begun]
    put("old")
    for count, batches in zip(counts, begun, strict=True):
        assert count + sum(np.size(batch["label"]) for batch in batches) == 12


def test_the_classes_are_those_that_it_was_opened_with(place):
    path, put = place
    data = imgshard.open(path)
    put("new")
    assert data.classes == ["cat", "dog"]
    assert pickle.loads(pickle.dumps(data[:3])).classes == ["cat", "dog"]


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"shards": 2}], ids=str)
@pytest.mark.parametrize("large_record", [1, 1 << 15])
def test_load_stops_at_an_overwrite_in_the_middle_of_a_repeat(options, large_record, monkeypatch):
    monkeypatch.setattr(streams, "LARGE_RECORD", large_record)
    make(OLD, "out", compression=options.get("compression"))
    epochs = imgshard.load("out").repeat().as_numpy_iterator()
    assert_old(next(epochs))
    make(NEW, "out", **options)
    assert_old_until_refused(epochs)


def test_no_new_record_comes_at_any_step_of_a_commit(made, monkeypatch):
    shutil.copytree(made / "old", "out")
    readers, move, steps = passes("out"), LocalStore.move, []

    def move_then_read(store, source, target):
        move(store, source, target)
        if Path(target).parent.name == "out" and target.endswith(".tfrecord"):
            steps.append(target)
            for start in readers.values():
                assert_old_until_refused(start())

    monkeypatch.setattr(LocalStore, "move", move_then_read)
    make(NEW, "out")
    assert len(steps) == 3


@pytest.mark.parametrize("read", [imgshard.open, imgshard.load])
def test_a_commit_while_it_is_being_opened_is_noticed(made, read, monkeypatch):
    shutil.copytree(made / "old", "out")
    stats_of = versions.stats_of
    monkeypatch.setattr(versions, "stats_of", lambda files: make(NEW, "out") or stats_of(files))
    with pytest.raises(imgshard.DatasetError, match="has been replaced"):
        read("out")


def test_a_rerun_and_a_touch_break_no_reader():
    make(OLD, "out", overwrite=False)
    readers = passes("out")
    make(OLD, "out", overwrite=False)
    for path in Path("out").iterdir():
        os.utime(path, (1, 1))
    for start in readers.values():
        assert sum(np.size(batch["label"]) for batch in start()) == 12


def test_open_notices_a_shard_that_is_written_over_in_place(made):
    shutil.copytree(made / "old", "out")
    data = imgshard.open("out")
    assert_old(data[0])
    shutil.copyfile(shards(made / "new")[0], shards()[0])
    with pytest.raises(imgshard.DatasetError, match=r"00000-of-00003\.tfrecord has been replaced or damaged"):
        data[0]


def test_open_notices_another_tools_file_that_is_written_again():
    write_records("theirs", [{"label": 1}])
    data = imgshard.open("theirs")
    write_records("theirs", [{"label": 2}])
    os.utime("theirs", (1, 1))
    with pytest.raises(imgshard.DatasetError, match="theirs has been replaced"):
        data[0]


def test_an_iterator_of_load_can_be_checkpointed(made):
    samples = iter(imgshard.load(made / "old"))
    next(samples)
    checkpoint = tf.train.Checkpoint(samples=samples)
    saved = checkpoint.write("checkpoint")
    expected = next(samples)["filename"]
    checkpoint.read(saved)
    assert next(samples)["filename"] == expected


@pytest.fixture
def two_datasets(made):
    for day in ("monday", "tuesday"):
        shutil.copytree(made / "old", f"sets/{day}")
    os.mkdir("links")
    for number, shard in enumerate(shards("sets/tuesday")):
        os.symlink(f"../{shard}", f"links/{number}.tfrecord")
    write_records("sets/extra.tfrecord", [next(iter(tf.data.TFRecordDataset(shards("sets/monday")))).numpy()])


NAMINGS = [
    "sets/*/train*",
    "sets",
    "links",
    [f"sets/{day}/train-00001-of-00003.tfrecord" for day in ("monday", "tuesday")],
]


@pytest.mark.parametrize("path", NAMINGS, ids=str)
def test_a_shard_is_checked_against_its_dataset_however_it_is_named(two_datasets, made, path):
    split = "train" if path == "sets" else None
    readers = [imgshard.open(path, split), imgshard.load(path, split)]
    assert len(list(readers[0])) == len(list(readers[1])) > 0
    shutil.copytree(made / "new", "sets/tuesday", dirs_exist_ok=True)
    for reader in readers:
        with pytest.raises(ERRORS, match="tuesday has been replaced"):
            list(reader)

    shutil.copytree(made / "old", "sets/tuesday", dirs_exist_ok=True)
    first_record = int(Path("sets/tuesday/index/train-00001-of-00003.idx").read_text().split()[1])
    os.truncate(shards("sets/tuesday")[1], first_record)
    for read in (imgshard.open, imgshard.load):
        with pytest.raises(imgshard.DatasetError, match=r"dataset\.json lists"):
            read(path, split)


def test_load_reads_our_shards_along_with_other_files(two_datasets):
    assert len(list(imgshard.load(["sets/monday", "sets/extra.tfrecord"]))) == 13


@pytest.mark.parametrize("path", ["sets/*/train*", "sets"])
def test_a_dataset_whose_shards_are_all_gone_is_missed(two_datasets, path):
    for shard in shards("sets/tuesday"):
        os.remove(shard)
    with pytest.raises(imgshard.DatasetError, match=r"tuesday/train-00000-of-00003\.tfrecord is missing"):
        imgshard.open(path, "train")


def test_a_glob_that_finds_a_stray_shard_is_refused(made):
    shutil.copytree(made / "old", "out")
    shutil.copyfile(shards(made / "new")[0], "out/train-00000-of-00009.tfrecord")
    with pytest.raises(imgshard.DatasetError, match=r"00009\.tfrecord is a stray"):
        imgshard.open("out/train*")


def test_a_folder_above_one_dataset_is_that_dataset(made):
    shutil.copytree(made / "old", "above/out")
    Path("above/README").write_text("Pets")
    assert imgshard.info("above").classes == ["cat", "dog"]
