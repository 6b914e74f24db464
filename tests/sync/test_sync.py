"""--sync gives the records of a fresh conversion, and costs only what has changed."""

import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from syncing import NOTHING, assert_as_fresh, file_versions, listed, some_rows, sync

import imgshard
from imgshard.transforms.sync import reuse

from helpers import by_name, checksums, convert, encoded, labels, picture, rejections, run, shards, write


@pytest.mark.parametrize(
    "options",
    [
        {"shards": 3, "resize": 8},
        {"shard_size": "6KB", "compression": "gzip", "split": "train=0.7,test=0.3"},
        {"layout": "tensor", "shards": 2, "size": "8x8", "fit": "pad"},
        {"layout": "raw", "shard_size": "20KB", "label_offset": 1},
    ],
    ids=["encoded", "gzip", "tensor", "raw"],
)
def test_a_series_of_updates_gives_the_records_of_fresh_conversions(options, opened):
    chance, rows, made = random.Random(str(options)), some_rows(40), 40
    convert(listed(rows), **options)
    for week in range(4):
        classes = imgshard.info("out").classes
        chance.shuffle(rows)
        removed, relabelled, changed, added = (chance.choice([0, 1, 5]) for _ in range(4))
        del rows[:removed]
        for row in rows[:relabelled]:
            row["label"] = chance.choice(sorted({"cat", "owl", f"ant{week}"} - {row["label"]}))
        new_files = [row["path"] for row in rows[relabelled : relabelled + changed]]
        for path in new_files:
            if chance.random() < 0.3:
                write(f"in/{path}", f"broken in week {week}")
            else:
                picture(f"in/{path}", chance.randrange(10**6), width=20 + week)
        rows += some_rows(added, made)
        new_files += [row["path"] for row in rows[len(rows) - added :]]
        made += added
        was_rejected = rejections().keys()
        opened.clear()

        summary = sync(rows, max_rejected="100%")
        counts = {"added": added, "removed": removed, "relabelled": relabelled, "changed": changed}
        assert summary.update == NOTHING | counts
        assert set(opened) - was_rejected == set(new_files) - was_rejected
        assert summary.classes[: len(classes)] == classes
        assert_as_fresh(**options)


def test_untouched_shards_keep_their_bytes_and_new_rows_fill_the_small_last_one():
    rows = some_rows(60)
    convert(listed(rows), layout="raw", size="8x8", shard_size="3KB")
    before = [Path(shard).read_bytes() for shard in shards()]
    for week in range(3):
        rows += some_rows(2, 60 + 2 * week)
        sync(rows)
    after = [Path(shard).read_bytes() for shard in shards()]
    assert after[:-1] == before
    assert imgshard.info("out").shards[-1].records == 6
    rows[0]["label"] = "emu"
    sync(rows)
    assert sum(Path(shard).read_bytes() not in after for shard in shards()) == 1


def test_a_worker_reads_an_old_shards_checkpoint_once_for_all_its_parts(monkeypatch):
    rows = some_rows(60)
    convert(listed(rows), shards=1)
    read, read_checkpoint = [], reuse.read_checkpoint
    monkeypatch.setattr(reuse, "read_checkpoint", lambda out, key: read.append(key) or read_checkpoint(out, key))
    sync([row | {"label": "emu"} for row in rows])
    assert read == ["train-00000"]


def test_new_rows_are_shuffled_and_poor_mixing_is_told(capsys):
    convert(listed(some_rows(30)))
    sync(some_rows(33))
    assert "mixed" not in capsys.readouterr().err
    sync(some_rows(60))
    assert "imgshard convert " + os.path.abspath("out") + " NEW" in capsys.readouterr().err
    newest = list(by_name())[33:]
    assert newest != sorted(newest) == [f"{i}.png" for i in range(33, 60)]


def test_a_second_sync_and_a_plain_rerun_do_nothing(opened):
    rows = some_rows(20)
    write("in/3.png", "broken")
    assert sync(rows, shards=2).update == NOTHING | {"added": 20}
    for is_updated in (False, True):
        if is_updated:
            rows = [{"path": "50.png", "label": "ant"}, *rows[1:]]
            sync(rows)
        before = file_versions()
        opened.clear()
        assert sync(rows).update == NOTHING
        assert sync(rows).unchanged
        assert convert("in/list.csv", shards=2).unchanged
        assert file_versions() == before
        assert opened == []


@pytest.mark.parametrize("lost", ["train-00000-of-00002.tfrecord", "index", "dataset.json", "labels.txt", ".imgshard"])
def test_a_plain_rerun_repairs_an_updated_dataset(lost):
    convert(listed(some_rows(20)), shards=2)
    sync([{"path": "0.png", "label": "ant"}, *some_rows(19, 1)])
    before = checksums()
    shutil.rmtree(f"out/{lost}") if Path("out", lost).is_dir() else os.remove(f"out/{lost}")
    convert("in/list.csv", shards=2)
    assert checksums() == before


def test_a_damaged_record_is_made_anew_and_not_copied():
    convert(listed(some_rows(10)))
    with open(shards()[0], "r+b") as shard:
        shard.seek(60)
        shard.write(b"damage")
    sync([row | {"label": "cat"} for row in some_rows(10)])
    assert_as_fresh()


def test_the_command_prints_the_counts_and_a_dry_run_only_that():
    convert(listed(some_rows(12)), resize=8)
    listed([{"path": "2.png", "label": "emu"}, *some_rows(12, 3)])
    before = file_versions()
    refusal = run("convert", "in/list.csv", "out", "--resize=8")
    assert (refusal.returncode, "--sync" in refusal.stderr) == (2, True)
    assert (
        "3 added, 2 removed, 1 relabelled, 0 changed"
        in run("convert", "in/list.csv", "out", "--sync", "--dry-run").stdout
    )
    assert file_versions() == before
    assert "3 added, 2 removed, 1 relabelled, 0 changed" in run("convert", "in/list.csv", "out", "--sync").stdout
    assert_as_fresh(resize=8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resize": 9}, "--resize was 8 and is now 9"),
        ({"size": "8x8"}, "--size was not set"),
        ({"shards": 2}, "--shards was not set"),
        ({"layout": "raw"}, "--layout was encoded"),
        ({"classes": ["owl", "cat"]}, "'cat' has the id 0"),
    ],
)
def test_an_option_that_conflicts_is_refused(options, message):
    convert(listed(some_rows(4)), resize=8)
    before = file_versions()
    with pytest.raises(imgshard.UsageError, match=message):
        sync(some_rows(5), **options)
    assert file_versions() == before


@pytest.mark.parametrize(("rows", "options", "would_do"), [(5, {}, True), (5, {"resize": 4}, False), (4, {}, False)])
def test_a_refusal_names_sync_where_that_would_do(rows, options, would_do):
    convert(listed(some_rows(4)), resize=8)
    with pytest.raises(imgshard.UsageError, match="made differently") as refusal:
        convert(listed(some_rows(rows)), **options)
    assert ("--sync" in str(refusal.value)) == would_do


def test_removing_over_half_needs_overwrite():
    convert(listed(some_rows(10)))
    with pytest.raises(imgshard.UsageError, match=r"6 of the 10 rows.*--overwrite"):
        sync(some_rows(4))
    assert sync(some_rows(5)).written == 5
    assert sync(some_rows(1, 1), overwrite=True).classes == ["cat", "owl"]


def test_the_dataset_is_kept_when_its_images_have_gone():
    source = listed(some_rows(6))
    convert(source)
    before = checksums()
    for i in range(1, 6):
        os.remove(f"in/{i}.png")
    with pytest.raises(imgshard.ConversionError, match="old dataset is kept"):
        convert(source, sync=True)
    assert checksums() == before


def test_new_classes_go_at_the_end_and_overwrite_warns_that_it_renumbers(capsys):
    convert(listed(some_rows(4)))
    sync([{"path": f"{i}.png", "label": label} for i, label in enumerate(["ant", "owl", "bee", "owl"])])
    assert labels() == {"0.png": [2], "1.png": [1], "2.png": [3], "3.png": [1]}
    assert imgshard.info("out").classes == ["cat", "owl", "ant", "bee"]
    convert("in/list.csv", overwrite=True)
    assert "renumbers the classes" in capsys.readouterr().err
    convert("in/list.csv", overwrite=True)
    assert "renumbers" not in capsys.readouterr().err


def test_names_stay_names_and_numbers_never_become_names():
    convert(listed([{"path": f"{i}.png", "label": label} for i, label in enumerate(["7", "9", "x"])]))
    sync([{"path": "0.png", "label": "7"}, {"path": "1.png", "label": "9"}])
    assert labels() == {"0.png": [0], "1.png": [1]}
    convert("in/list.csv", overwrite=True)
    with pytest.raises(imgshard.UsageError, match="are numbers"):
        sync([{"path": "0.png", "label": "7"}, {"path": "1.png", "label": "x"}])


def test_a_list_of_classes_stays_in_force_and_may_grow():
    rows = [*some_rows(4), {"path": "4.png", "label": "ant"}]
    convert(listed(rows[:4]), classes=["owl", "cat"], label_offset=1)
    assert sync(rows).reasons == {"unknown class": 1}
    assert sync(rows, classes=["owl", "cat", "ant"]).rejected == 0
    assert labels()["4.png"] == [3]
    assert sync(rows).unchanged


def test_an_unlabelled_set_keeps_the_classes_that_it_is_given():
    convert(listed(some_rows(4)), "first")
    convert(listed([{"path": "0.png"}]), classes="first")
    assert imgshard.info("out").classes == ["cat", "owl"]
    assert sync([{"path": "0.png"}, {"path": "1.png"}]).classes == ["cat", "owl"]
    assert imgshard.verify("out").ok


def test_a_charset_keeps_its_ids_and_an_edited_sidecar_is_a_relabelling(opened):
    for i, text in enumerate(["bc", "cd", "db"]):
        picture(f"in/{i}.png", i)
        write(f"in/{i}.txt", text)
    convert("in", layout="fsns", size="8x32")
    write("in/1.txt", "ab")
    opened.clear()
    assert convert("in", sync=True).update == NOTHING | {"relabelled": 1}
    assert opened == []
    assert labels(key="image/unpadded_class") == {"0.png": [0, 1], "1.png": [4, 0], "2.png": [2, 0]}
    assert_as_fresh("in", layout="fsns", size="8x32")


@pytest.mark.parametrize("layout", ["encoded", "tensor", "tensor-example"])
def test_a_changed_mask_follows_its_picture_which_is_not_read(layout, opened):
    def draw(name, seed):
        write(f"in/{name}", encoded(np.random.default_rng(seed).integers(0, 4, (17, 16, 1), np.uint8)))

    rows = [{"path": f"{i}.png", "mask": f"m{i}.png"} for i in range(5)]
    for i in range(5):
        draw(f"m{i}.png", i)
    options = {"layout": layout, "size": "10x6", "fit": "crop", "mask_map": "1=2,2=1,3=1"}
    convert(listed(rows), **options)
    draw("m2.png", 99)
    opened.clear()
    assert sync(rows).update == NOTHING | {"relabelled": 1}
    assert opened == ["m2.png"]
    assert_as_fresh(**options)
    assert sync(rows).unchanged


def test_a_file_that_moves_to_another_class_folder_is_not_read(opened):
    for i in range(6):
        picture(f"in/{'ab'[i % 2]}/{i}.png", i)
        os.utime(f"in/{'ab'[i % 2]}/{i}.png", (i, i))
    convert("in")
    os.rename("in/a/0.png", "in/b/0.png")
    opened.clear()
    assert convert("in", sync=True).update == NOTHING | {"relabelled": 1}
    assert opened == []
    assert_as_fresh("in")


def test_files_of_one_name_size_and_time_are_not_taken_for_each_other():
    def add(path, seed):
        np.save(write(path, ""), np.full((2, 2), seed))
        os.utime(path, (0, 0))

    for seed, path in enumerate(["in/a/1.npy", "in/a/2.npy", "in/b/3.npy"]):
        add(path, seed)
    convert("in", layout="raw")
    os.remove("in/a/1.npy")
    add("in/b/1.npy", 9)
    convert("in", sync=True)
    assert_as_fresh("in", layout="raw")


def test_a_source_that_was_moved_is_not_read_again():
    convert(listed(some_rows(4)), repeats="keep")
    os.rename("in", "elsewhere")
    for added in ("0.png,owl\n", "1.png,cat\n"):
        write("elsewhere/list.csv", Path("elsewhere/list.csv").read_text() + added)
        assert convert("elsewhere/list.csv", sync=True).update == NOTHING | {"added": 1}


def test_the_files_of_two_manifests_are_not_taken_for_each_other():
    for number, folder in enumerate("ab"):
        np.save(write(f"in/{folder}/0.npy", ""), np.full((2, 2), number))
        os.utime(f"in/{folder}/0.npy", (0, 0))
        write(f"in/{folder}/list.csv", "path,label\n0.npy,cat\n")
    convert("in/*/list.csv", layout="raw", shuffle=False)
    shutil.rmtree("in/a")
    convert("in/*/list.csv", sync=True)
    assert_as_fresh("in/*/list.csv", layout="raw")


def test_repeated_paths_are_counted_one_by_one():
    twice = [{"path": "0.png", "label": "cat"}, {"path": "0.png", "label": "owl"}] * 2
    convert(listed(twice), repeats="keep")
    assert sync(twice[1:]).update == NOTHING | {"removed": 1}
    assert sync([twice[0]] * 5).update == NOTHING | {"added": 2, "relabelled": 2}
    assert_as_fresh(repeats="keep")


def test_columns_may_come_and_change_their_type_without_a_picture_being_read(opened):
    convert(listed(some_rows(12)), shards=3)
    rows = some_rows(12, age=7)
    for rows[0]["age"] in (7, 7.5, "unknown"):
        opened.clear()
        sync(rows)
        assert opened == []
        assert_as_fresh()


def test_splits_may_come_and_go_as_the_source_moves_rows(opened):
    convert(listed(some_rows(8, split="train") + some_rows(2, 8, split="test")))
    opened.clear()
    rows = some_rows(7, split="train") + some_rows(3, 7, split="val")
    with pytest.raises(imgshard.UsageError, match=r"would empty the split test.*add --overwrite"):
        sync(rows)
    assert sync(rows, overwrite=True).update == NOTHING | {"moved": 3}
    assert opened == []
    assert shards(split="test") == []
    assert_as_fresh()


def test_a_shard_that_empties_while_another_is_added_leaves_a_sound_dataset():
    convert(listed(some_rows(12)), shards=3, shuffle=False)
    sync(some_rows(12, 4))
    assert len(shards()) == 3
    assert_as_fresh()


def test_old_rows_keep_their_split_and_new_ones_fill_up_the_shares():
    def splits():
        return {name: split for split in ("train", "test") for name in by_name(split=split)}

    convert(listed(some_rows(20)), split="train=0.8,test=0.2", stratify=True)
    before = splits()
    staying = [row for row in some_rows(20) if before[row["path"]] == "train"]
    sync(staying + some_rows(14, 20))
    assert {row["path"]: "train" for row in staying}.items() <= splits().items()
    assert imgshard.info("out").splits["test"].class_counts == {"cat": 3, "owl": 3}
    assert convert("in/list.csv", split="train=0.8,test=0.2", stratify=True).unchanged


def test_new_rows_join_the_split_of_their_group():
    rows = [row | {"patient": i % 10} for i, row in enumerate(some_rows(60))]
    convert(listed(rows[:20]), folds=3, group_by="patient")
    before = {name: fold for fold in range(3) for name in by_name(split=f"fold{fold}")}
    sync(rows)
    for fold in range(3):
        assert {before[f"{int(name[:-4]) % 10}.png"] for name in by_name(split=f"fold{fold}")} == {fold}


def test_a_dataset_can_follow_another():
    convert(listed(some_rows(6)), "large")
    convert("large", resize=4)
    convert(listed([{"path": "9.png", "label": "ant"}, *some_rows(5)]), "large", overwrite=True)
    assert convert("large", sync=True).update == NOTHING | {"added": 1, "removed": 1}
    assert imgshard.info("out").classes == ["cat", "owl", "ant"]
    assert_as_fresh("large", resize=4)
