"""--transform: a user's function, with resume, --sync and the same bytes."""

import functools
import json
import random
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from syncing import NOTHING, assert_as_fresh, listed, some_rows

import imgshard
from imgshard import cli

from annotating import coco, edit_json, objects
from helpers import (
    COMMAND,
    by_name,
    checksums,
    convert,
    examples,
    image_of,
    loaded,
    manifest,
    picture,
    pixels,
    python,
    records,
    rejections,
    run,
    write,
)

UP_TO_THREE = """
import os, random, time

def some(sample):
    number = int(sample.filename.split(".")[0])
    while os.path.exists("slow") and len(os.listdir("seen")) > 150:
        time.sleep(0.05)
    open(f"seen/{number}", "w").close()
    return [sample.crop(random.randrange(4), left, 8, 8) for left in range(number % 4)]
"""


def test_a_function_changes_the_picture_the_label_and_the_columns():
    def inverted(sample):
        columns = {"mean": sample.image.mean(), "tags": [sample.label, "inverted"]}
        return sample.replace(
            image=255 - sample.image, label="owl" if sample.label == "dog" else "cat", columns=columns
        )

    convert(manifest(6), transform=inverted)
    for name, example in by_name().items():
        original = pixels(row := int(name[0]))
        np.testing.assert_array_equal(image_of(example), 255 - original)
        assert example["image/class/text"] == [b"owl" if row in (2, 3) else b"cat"]
        assert example["tags"] == [(b"cat", b"dog", b"owl")[row // 2], b"inverted"]
    assert {each["filename"]: each["mean"] for each in loaded()}[b"4.png"] == pytest.approx(pixels(4).mean())
    assert imgshard.verify("out").ok


def test_a_function_that_returns_its_sample_changes_no_record():
    source = manifest(9, ending="jpg", height=60, width=80)
    for number, options in enumerate([{}, {"resize": 20}, {"layout": "raw", "size": 8}]):
        convert(source, f"with{number}", transform=lambda sample: sample, **options)
        convert(source, f"without{number}", **options)
        assert sorted(records(f"with{number}")) == sorted(records(f"without{number}"))


def test_flip_and_crop_move_the_boxes():
    source = coco("in/a.json", {"a.png": [(1, [10, 5, 20, 10])]})
    convert(source, transform=lambda sample: sample.flip().crop(0, 40, 20, 40))
    assert objects() == {"a.png": [("cat", [10, 5, 30, 15])]}


def test_dropped_rows_are_counted_apart_from_rejected_ones():
    def choosy(sample):
        number = int(sample.filename.split(".")[0])
        if number == 4:
            yield sample.reject("blurred", "by 3 pixels")
        elif number % 2:
            yield from (sample, sample.flip())

    summary = convert(manifest(12, ["cat"]), transform=choosy)
    assert (summary.rows, summary.written, summary.rejected) == (12, 12, 1)
    assert (summary.left_out, rejections()) == ({"dropped by --transform": 5}, {"4.png": "blurred"})
    assert imgshard.verify("out").ok


def test_a_function_that_drops_every_row_is_an_error():
    with pytest.raises(imgshard.ImgshardError, match="dropped by --transform"):
        convert(manifest(4), transform=lambda sample: None)
    assert not Path("out/dataset.json").exists()


@pytest.mark.parametrize("workers", [1, 2])
def test_an_exception_ends_the_job_with_the_users_traceback(workers):
    write("mine.py", "def risky(sample):\n    assert sample.filename != '77.png', 'no face'\n    return sample\n")
    done = run("convert", manifest(200), "out", "--transform=mine.py:risky", f"--workers={workers}")
    assert done.returncode == 1
    for part in (
        "failed on 77.png",
        'mine.py", line 2, in risky\n',
        "assert sample.filename",
        "AssertionError: no face",
    ):
        assert part in done.stderr
    assert "apache_beam" not in done.stderr
    assert not {"dataset.json", "rejected.csv"} & {path.name for path in Path().glob("out/*")}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda sample: sample.image, r"gave a ndarray\. Return sample\.replace"),
        (lambda sample: sample.replace(split="test"), "another split"),
        (lambda sample: sample.replace(label="eel"), "class 'eel'.*--classes"),
        (lambda sample: sample.replace(columns={sample.filename: 1}), "the same columns"),
        (lambda sample: sample.replace(columns={"a": {}}), "type is unclear"),
    ],
)
def test_what_no_dataset_can_hold_is_named(function, message):
    with pytest.raises(imgshard.ImgshardError, match=message):
        convert(manifest(4), transform=function)


@pytest.mark.parametrize(
    ("given", "message"),
    [("mine.py", "such as crop.py:to_face"), ("no.py:f", "cannot be read"), ("mine.py:g", "has no function g")],
)
def test_a_function_that_is_not_there_is_named(given, message, capsys):
    write("mine.py", "def f(sample): return sample")
    assert cli.main(["convert", str(manifest(2)), "out", "--transform", given]) == 2
    assert message in capsys.readouterr().err


def test_a_killed_run_resumes_to_the_same_bytes_and_a_sync_equals_a_fresh_conversion():
    write("mine.py", UP_TO_THREE)
    write("seen/first", "")
    rows, options = some_rows(300), {"transform": "mine.py:some", "shards": 3}
    arguments = ["convert", str(listed(rows)), "out", "--transform=mine.py:some", "--shards=3", "--workers=2"]
    write("slow", "")
    with psutil.Popen([COMMAND, *arguments], stderr=subprocess.DEVNULL) as job:
        while not list(Path("out").glob(".imgshard/work/*/*.part.json")):
            assert job.poll() is None
            time.sleep(0.02)
        for process in [job, *job.children(recursive=True)]:
            process.kill()
    Path("slow").unlink()
    assert "Resuming" in run(*arguments).stderr
    assert convert("in/list.csv", "whole", **options).written == sum(number % 4 for number in range(300))
    assert checksums() == checksums("whole")

    rows = [*rows[3:], *some_rows(5, first=300)]
    rows[0]["label"] = "cat"
    picture("in/6.png", 999)
    summary = convert(listed(rows), sync=True, **options)
    assert summary.update == NOTHING | {"added": 5, "removed": 3, "relabelled": 1, "changed": 1}
    assert_as_fresh(**options)
    assert records() == records("fresh")


def test_an_edited_function_is_a_changed_option():
    write("mine.py", "def f(sample):\n    return sample.crop(0, 0, 8, 8)\n")
    convert(source := manifest(4), transform="mine.py:f")
    write("moved/mine.py", Path("mine.py").read_text())
    assert convert(source, transform="moved/mine.py:f").unchanged
    write("mine.py", "def f(sample):\n    return sample.crop(0, 0, 8, 9)\n")
    for options in ({}, {"sync": True}):
        with pytest.raises(imgshard.UsageError, match=r"--transform was f, sha256 \w+ and is now f, .*--overwrite"):
            convert(source, transform="mine.py:f", **options)


def cropped(sample, width):
    return sample.crop(0, 0, 8, width)


class Cropping:
    def __init__(self, width):
        self.width = width

    def __call__(self, sample):
        return cropped(sample, self.width)


@pytest.mark.parametrize(
    "make", [Cropping, lambda width: functools.partial(cropped, width=width), lambda w: lambda s: cropped(s, w)]
)
def test_the_values_that_a_callable_holds_are_part_of_it(make):
    convert(source := manifest(4), transform=make(8))
    assert convert(source, transform=make(8)).unchanged
    with pytest.raises(imgshard.UsageError, match="--transform was"):
        convert(source, transform=make(9))


def test_a_function_of_a_notebook_runs_on_workers_and_is_known_again_in_another_process():
    manifest(80)
    code = """if True:
        import imgshard
        SIDES = {"height": 8, "width": 6}
        def small(sample):
            return sample.crop(0, 0, **SIDES) if sample.label in {"cat", "dog", "owl"} else None
        print(imgshard.convert("in/manifest.csv", "out", transform=small, workers=2, quiet=True).unchanged)"""
    assert (python(code), python("\n\n" + code)) == ("False\n", "True\n")
    assert {image_of(example).shape for example in examples()} == {(8, 6, 3)}


def test_nothing_is_run_because_a_dataset_names_it():
    write("mine.py", "open('ran', 'w').close()\ndef f(sample): return sample\n")
    convert(source := manifest(4), transform="mine.py:f")
    Path("ran").unlink()
    document = json.loads(Path("out/dataset.json").read_text())
    for named in (document["options"]["transform"], f"{Path('mine.py').absolute()}:f"):
        document["options"]["transform"] = named
        write("out/dataset.json", json.dumps(document))
        with pytest.raises(imgshard.UsageError, match=r"--transform.*Give that option again"):
            convert(source, sync=True)
        assert len(loaded()) == 4
    assert not Path("ran").exists()


def test_the_callers_random_numbers_go_on_as_they_would_have():
    source = manifest(4)
    random.seed(1)
    convert(source, transform=lambda sample: sample)
    assert random.random() == random.Random(1).random()


def test_what_a_function_prints_stays_out_of_the_json():
    write("mine.py", "def f(sample):\n    print('seen')\n    return sample\n")
    done = run("convert", manifest(80), "out", "--transform=mine.py:f", "--json", "--workers=2")
    assert (json.loads(done.stdout)["written"], "seen" in done.stderr) == (80, True)


def test_each_of_many_records_of_a_row_has_an_id_of_its_own_and_gives_that_of_its_picture():
    source = coco("in/a.json", {"a.png": [(1, [10, 5, 20, 10])]})
    convert(edit_json(source, renumber_to_half_a_million), transform=lambda sample: [sample] * 40)
    assert len({example["image/source_id"][0] for example in examples()}) == 40
    assert {int(sample["source_id"]) for sample in loaded()} == {500_000}
    assert imgshard.verify("out").ok


def renumber_to_half_a_million(document):
    document["images"][0]["id"] = document["annotations"][0]["image_id"] = 500_000
