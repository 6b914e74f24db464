"""verify --list, --exclude, --drop-copies and --min-size."""

import shutil
from pathlib import Path

import pytest
from syncing import NOTHING

import imgshard
from imgshard import cli

from helpers import by_name, checksums, convert, encoded, manifest, picture, pixels, rejections, write


def with_copies():
    """`train` has a copy and a smaller copy of held-out pictures, and two copies of one of its own."""
    for seed in range(24):
        picture(f"in/{'train' if seed < 20 else 'test'}/{('cat', 'owl')[seed % 2]}/{seed}.png", seed, 60, 80)
    shutil.copy("in/test/cat/20.png", "in/train/cat/leak.png")
    write("in/train/owl/near.jpg", encoded(pixels(21, 45, 60), "JPEG", quality=95))
    for name in ("x", "y"):
        shutil.copy("in/train/cat/0.png", f"in/train/cat/{name}.png")
    return {path.relative_to("in").as_posix() for path in Path("in").rglob("*.*")}


def test_the_list_of_verify_leaves_no_copy_or_leak_also_in_a_sync(capsys):
    names = with_copies()
    convert("in")
    assert cli.main(["verify", "out", "--list", "drop.txt"]) == 1
    dropped = ["train/cat/leak.png", "train/cat/x.png", "train/cat/y.png", "train/owl/near.jpg"]
    assert Path("drop.txt").read_text().splitlines() == dropped

    summary = convert("in", sync=True, exclude="drop.txt")
    assert (summary.update, summary.left_out) == (NOTHING | {"removed": 4}, {"listed by --exclude": 4})
    assert (set(by_name()), summary.rejected, rejections()) == (names - set(dropped), 0, {})
    assert imgshard.verify("out", similar=True, strict=True).ok
    assert convert("in", sync=True).unchanged  # The dataset remembers its list.

    assert cli.main(["verify", "out", "--list", "drop.txt"]) == 2  # The list is in use, and the new one is empty.
    assert "--overwrite" in capsys.readouterr().err
    assert Path("drop.txt").read_text().splitlines() == dropped


def test_the_list_keeps_a_group_in_its_held_out_split():
    rows = [f"{picture(f'{i}.png', i)},{'test' if i < 2 else 'train'},{i % 5}" for i in range(8)]
    convert(write("list.csv", "\n".join(["path,split,shoot", *rows])))
    assert imgshard.verify("out", group_by="shoot", list="drop.txt").to_drop == ["5.png", "6.png"]


@pytest.mark.parametrize(
    "text",
    [
        b"a b/1.png\na b/2.png",
        b'\xef\xbb\xbf"a b/1.png"\r\n\r\n./a b/2.png \r\n',
        "a b\\1.png\r\na b\\2.png".encode("utf-16"),
    ],
)
def test_a_list_may_be_saved_in_any_usual_way(text):
    for seed in range(6):
        picture(f"in/{'a b' if seed < 4 else 'c'}/{seed}.png", seed)
    summary = convert("in", exclude=write("drop.txt", text))
    assert (sorted(by_name()), summary.unmatched) == (["a b/0.png", "a b/3.png", "c/4.png", "c/5.png"], [])


def test_a_name_that_matches_nothing_is_reported(capsys):
    write("drop.txt", "1.png\nin/2.png\n")
    assert cli.main(["convert", str(manifest(6)), "out", "--exclude=drop.txt", "--workers=1"]) == 0
    said = capsys.readouterr()
    assert "1 of the 2 names of --exclude match no row: in/2.png" in said.err
    assert "listed by --exclude" in said.out


def test_an_edited_list_is_another_job_and_a_sync_takes_rows_back():
    convert(source := manifest(12), exclude=write("drop.txt", "1.png\n"))
    write("drop.txt", "2.png\n")
    with pytest.raises(imgshard.UsageError, match="--sync"):
        convert(source, exclude="drop.txt")
    assert convert(source, sync=True).update == NOTHING | {"added": 1, "removed": 1}
    assert set(by_name()) == {f"{row}.png" for row in range(12)} - {"2.png"}


def test_an_excluded_row_whose_file_is_missing_is_not_rejected():
    source = manifest(6)
    Path("in/1.png").unlink()
    summary = convert(source, exclude=write("drop.txt", "1.png"))
    assert (summary.written, summary.rejected) == (5, 0)


def test_drop_copies_keeps_the_held_out_one():
    names = with_copies()
    summary = convert("in", drop_copies=True)
    assert set(by_name()) == names - {"train/cat/leak.png", "train/cat/x.png", "train/cat/y.png"}
    assert (summary.left_out, summary.rejected) == ({"copy of another picture": 3}, 0)
    assert imgshard.verify("out", strict=True).ok
    assert convert("in", drop_copies=True).unchanged


def test_min_size_leaves_small_pictures_out_however_many_they_are():
    for seed in range(10):
        picture(f"in/{'ab'[seed % 2]}/{seed}.jpg", seed, 40, 27 + seed)
    summary = convert("in", min_size=34, resize=16)
    assert sorted(by_name()) == ["a/8.jpg", "b/7.jpg", "b/9.jpg"]
    assert (summary.left_out, summary.rejected, rejections()) == ({"below --min-size": 7}, 0, {})
    before = checksums()
    assert convert("in", min_size=34, resize=16).left_out == summary.left_out
    assert checksums() == before
