import os
import shutil
import struct
import zlib
from pathlib import Path

import google_crc32c
import pytest

import imgshard
from imgshard import cli

from helpers import convert, encoded, examples, manifest, picture, pixels, python, records, run, write, write_records

NAME = "train-00001-of-00003.tfrecord"
SHARD = Path("out", NAME)


def offset(record):
    return sum(len(data) + 16 for data in records(split=NAME)[:record])


def overwrite(at, new):
    content = SHARD.read_bytes()
    SHARD.write_bytes(content[:at] + new + content[at + len(new) :])


def header(length):
    crc = google_crc32c.value(struct.pack("<Q", length))
    return struct.pack("<QI", length, ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def rewrite(changes):
    rows = examples(split=NAME)
    rows[2] = {key: value for key, value in (rows[2] | changes).items() if value is not None}
    write_records(SHARD, rows)


DAMAGE = {
    "flipped byte": (lambda: overwrite(offset(2) + 99, b"\xff\0\xff"), "record 2: it fails the CRC"),
    "broken length": (lambda: overwrite(offset(2), b"\xff"), "record 2: its length fails"),
    "absurd length": (lambda: overwrite(offset(2), header(2**62)), "record 2: its length of 4,611"),
    "length past the end": (lambda: overwrite(offset(2), header(2**31 - 1)), "record 2: the file ends inside"),
    "cut in a record": (lambda: os.truncate(SHARD, offset(2) + 30), "record 2: the file ends inside"),
    "cut between records": (lambda: os.truncate(SHARD, offset(2)), "has 2 records, but dataset.json lists 4"),
    "empty": (lambda: os.truncate(SHARD, 0), "is empty"),
    "missing": (lambda: os.remove(SHARD), "is missing"),
    "stray": (lambda: shutil.copy(SHARD, f"{SHARD}.bak"), "is a stray"),
    "reordered": (lambda: write_records(SHARD, records(split=NAME)[::-1]), "checksum"),
    "no Example": (lambda: write_records(SHARD, [b"words"] * 4), "record 2: it is not an Example"),
    "no image": (lambda: rewrite({"image/encoded": encoded(pixels())[:90]}), "record 2: its image does not decode"),
    "TIFF": (lambda: rewrite({"image/encoded": encoded(pixels(), "TIFF")}), "record 2: TensorFlow cannot decode"),
    "wrong shape": (lambda: rewrite({"image/height": 99}), "record 2: its image decodes to (12, 16, 3)"),
    "wrong label": (lambda: rewrite({"image/class/label": 3}), "record 2: its label 3 is outside 0 to 2"),
    "no label": (lambda: rewrite({"image/class/label": None}), "record 2: it has nothing under 'image/class/label'"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_gets_exit_1_the_shard_and_a_way_out(kind, capsys):
    convert(manifest(12), shards=3)
    damage, words = DAMAGE[kind]
    damage()
    assert cli.main(["verify", "out"]) == 1
    *faults, last = capsys.readouterr().out.splitlines()
    assert last.startswith("FAILED") and any(words in fault for fault in faults), faults
    assert all(fault.startswith(NAME) and fault.endswith(("rebuild it.", "Move it away.")) for fault in faults)


def test_every_fault_is_found_on_every_core():
    convert(manifest(12), shards=3)
    starts = [offset(record) for record in range(4)]
    overwrite(starts[0], b"\xff")
    overwrite(starts[2] + 99, b"\xff\0\xff")
    os.truncate("out/train-00002-of-00003.tfrecord", 0)
    done = run("verify", "out")
    places = [line.split(":")[0].split(" is ")[0] for line in done.stdout.splitlines()]
    assert (done.returncode, places) == (
        1,
        [f"{NAME}, record 0", f"{NAME}, record 2", NAME.replace("1", "2"), "FAILED"],
    )


def test_one_large_shard_is_shared_out_and_each_fault_named_once():
    rows = [{"image": pixels(i, 500, 500).tobytes(), "shape": [500, 500 + (i in (4, 9)), 3]} for i in range(14)]
    write_records("large", rows)
    verdict = imgshard.verify("large")
    assert (verdict.records, [fault.split(":")[0] for fault in verdict.faults]) == (
        14,
        ["large, record 4", "large, record 9"],
    )


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: os.remove(path), "a-1-of-3 is missing"),
        (lambda path: write(path, b""), "a-1-of-3 is empty"),
        (lambda path: write(path, path.read_bytes()[:-9]), "zlib stream is damaged"),
        (lambda path: write(path, path.read_bytes() + zlib.compress(b"")), "silently skip"),
        (lambda path: shutil.copy(path, "set/a-0-of-1"), "of different runs"),
    ],
    ids=range(5),
)
def test_another_tools_shards_are_checked_too(damage, words):
    for i in range(3):
        write_records(f"set/a-{i}-of-3", [{"image": encoded(pixels(i))}], "ZLIB")
    assert imgshard.verify("set").ok
    damage(Path("set/a-1-of-3"))
    assert words in imgshard.verify("set").faults[0]


def test_load_refuses_an_absurd_length_without_allocating_it():
    write_records("file", [{"image": encoded(pixels())}])
    write("file", Path("file").read_bytes() + header(2**62))
    with pytest.raises(imgshard.DatasetError, match="record 1: its length"):
        imgshard.load("file")


@pytest.mark.parametrize("layout", ["encoded", "raw"])
@pytest.mark.parametrize(("copy", "words"), [({}, "stored twice"), ({"label": "dog"}, "under two labels")])
def test_duplicates_are_warnings_that_fail_only_strict(layout, copy, words, capsys):
    rows = [{"path": picture(f"{name}.png", seed), "label": "cat", "split": "train"} for seed, name in enumerate("ab")]
    convert([*rows, {**rows[0], "path": picture("copy.png"), **copy}], layout=layout)
    assert (cli.main(["verify", "out", "--strict"]), cli.main(["verify", "out"])) == (1, 0)
    (warning,) = imgshard.verify("out").warnings
    assert words in warning and "a.png" in warning and "copy.png" in warning and "b.png" not in warning


@pytest.mark.parametrize("layout", ["encoded", "raw"])
def test_an_image_in_two_splits_fails_unless_leaks_are_allowed(layout, capsys):
    convert([{"path": picture(f"{split}.png"), "split": split} for split in ("train", "test")], layout=layout)
    assert cli.main(["verify", "out"]) == 1
    fault, example, _ = capsys.readouterr().out.splitlines()
    assert "in two splits" in fault and "--allow-leaks" in fault
    assert "train.png" in example and "test.png" in example
    assert cli.main(["verify", "out", "--allow-leaks", "--strict"]) == 0
    assert capsys.readouterr().out.startswith("Warning: 1 image is stored in two splits.")


def test_inspect_reads_no_record_and_imports_neither_tensorflow_nor_beam():
    convert({picture("a.png"): "猫\x1b[2J", picture("b.png", 1, 20, 8): "dog"})
    write("out/train-00000-of-00001.tfrecord", "never opened")
    code = "import sys; from imgshard import cli; cli.main(['inspect', 'out']); "
    code += "print({'tensorflow', 'apache_beam'} & set(sys.modules))"
    shown = python(code)
    for words in ("2 records in 1 shard", "image: uint8 [?, ?, 3]", "12 to 20, mean 16", "猫\\x1b[2J (1)", "set()"):
        assert words in shown
