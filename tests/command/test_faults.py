"""Real runs, killed or starved at chosen points."""

import contextlib
import errno
import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import imgshard
from imgshard.transforms.storage.local import LocalStore

from helpers import COMMAND, checksums, convert, manifest, picture, python, run, write

# Every file appears, and most go, through one of these calls. The run kills its whole group at the nth.
KILLER = """
import logging, multiprocessing, os, shutil, signal
logging.disable()
import imgshard.conversion.graph, imgshard.runners.local.runner
from imgshard import cli
from imgshard.transforms.write.parts import OpenPart

def dying(action):
    def call(*arguments, **keywords):
        with steps.get_lock():
            steps.value += 1
            if steps.value == fatal:
                os.killpg(0, signal.SIGKILL)
        return action(*arguments, **keywords)
    return call

for fatal in {points}:
    steps = multiprocessing.Value("i", 0, lock=True)
    if os.path.exists("old"):
        shutil.copytree("old", f"out{{fatal}}")
    if not (child := os.fork()):
        os.setpgid(0, 0)
        os.replace, os.remove, os.unlink = map(dying, (os.replace, os.remove, os.unlink))
        OpenPart.finish = dying(OpenPart.finish)
        os._exit(cli.main(["convert", "in/manifest.csv", f"out{{fatal}}", "--quiet", *{options!r}]))
    print(steps.get_obj().value if os.waitpid(child, 0)[1] == 0 else "killed")
"""


def killed_runs(options, every=1):
    """The folders of runs that were killed at seeded points all through the job, most of them in its commit."""
    steps = int(python(KILLER.format(points=[0], options=options)))
    chance = random.Random(0)
    points = sorted({*chance.sample(range(2, steps - 30), 6), *range(steps, steps - 30, -3)})[::every]
    assert python(KILLER.format(points=points, options=options)).split() == ["killed"] * len(points)
    return [f"out{point}" for point in points]


def test_a_killed_run_resumes_to_the_same_bytes():
    source = manifest(72)
    write("in/5.png", "broken")
    unfinished = 0
    for out in killed_runs(["--shards=3", "--workers=2"]):
        if not Path(out, "dataset.json").exists():
            unfinished += 1
            with pytest.raises(imgshard.DatasetError, match="unfinished"):
                imgshard.load(out)
        convert(source, out, shards=3)
        assert checksums(out) == checksums("out0"), out
        assert os.listdir(f"{out}/.imgshard") == ["done"]
    assert unfinished > 8


def test_a_killed_run_of_boxes_resumes_to_the_same_bytes_and_reports():
    manifest(48)
    rows = [f"{i % 48}.png,{i % 7},2,{i % 5 + 6},9,class {i % 3}" for i in range(100)]  # Some have no area.
    source = write("in/manifest.csv", "\n".join(["path,xmin,ymin,xmax,ymax,label", *rows]))
    for out in killed_runs(["--shards=3", "--workers=2", "--layout=detection"], every=2):
        convert(source, out, shards=3, layout="detection")
        assert checksums(out) == checksums("out0"), out
    assert "dropped_boxes.csv" in checksums("out0")


def test_a_killed_update_leaves_the_old_dataset_the_new_one_or_an_unfinished_one():
    source = manifest(48)
    convert(source, "old", shards=3, shuffle=False, resize=4)
    added = "".join(f"{picture(f'in/new{i}.png', i).name},ant\n" for i in range(20))
    write(source, source.read_text().replace("\n0.png,cat", "").replace("\n1.png,cat", "\n1.png,owl") + added)
    seen = set()
    for out in killed_runs(["--sync", "--workers=2"]):
        states = {"old": checksums("old"), "new": checksums("out0")}
        if Path(out, "dataset.json").exists():
            seen.add(next(name for name, files in states.items() if files == checksums(out)))
        else:
            seen.add("unfinished")
            with pytest.raises(imgshard.DatasetError, match="unfinished"):
                imgshard.info(out)
        convert(source, out, sync=True)
        assert checksums(out) == states["new"], out
        assert os.listdir(f"{out}/.imgshard") == ["done"]
    assert seen == {"old", "new", "unfinished"}
    assert imgshard.verify("out0").ok


def test_a_killed_overwrite_leaves_the_old_dataset_the_new_one_or_an_unfinished_one():
    source = manifest(48)
    convert(source, "old", shards=3, resize=4)
    seen = set()
    for out in killed_runs(["--shards=2", "--workers=2", "--overwrite"]):
        states = {"old": checksums("old"), "new": checksums("out0")}
        if Path(out, "dataset.json").exists():
            seen.add(next(name for name, files in states.items() if files == checksums(out)))
        else:
            seen.add("unfinished")
        convert(source, out, shards=2, overwrite=True)
        assert checksums(out) == states["new"], out
    assert seen == {"old", "new", "unfinished"}


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    """A job of a few seconds, and the checksums of an unbroken run."""
    folder = tmp_path_factory.mktemp("long")
    lines = manifest(4, folder=folder, ending="jpg", height=600, width=800).read_text().splitlines()
    source = write(folder / "many.csv", "\n".join([lines[0], *lines[1:] * 200]))
    assert run("convert", source, folder / "out", "--resize=400").returncode == 0
    return ["convert", str(source), "out", "--resize=400", "--workers=2"], checksums(folder / "out")


@contextlib.contextmanager
def under_way(arguments):
    process = psutil.Popen([COMMAND, *arguments], stderr=subprocess.PIPE, text=True, start_new_session=True)
    workers = []
    try:
        while not list(Path("out").glob(".imgshard/work/*/*.part.json")):
            assert process.poll() is None
            time.sleep(0.01)
        workers = process.children(recursive=True)
        yield process, workers
    finally:
        for each in [process, *workers]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return any(process.status() == psutil.STATUS_ZOMBIE or time.sleep(0.1) for _ in range(50))
    return True


@pytest.mark.parametrize("fault", ["ctrl-c", "driver killed", "worker killed"])
def test_an_interrupted_run_ends_cleanly_and_goes_on_from_its_finished_parts(long_job, fault):
    arguments, expected = long_job
    with under_way(arguments) as (process, workers):
        assert len(workers) == 2
        if fault == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        else:
            (process if fault == "driver killed" else workers[0]).kill()
        errors = process.communicate(timeout=20)[1]
        assert all(map(has_ended, workers))
    code, words = {"ctrl-c": (130, "Interrupted"), "worker killed": (1, "killed by SIGKILL")}.get(fault, (-9, ""))
    assert (process.returncode, words in errors, "Traceback" in errors) == (code, True, False), errors
    assert not Path("out/dataset.json").exists()
    with pytest.raises(imgshard.UsageError, match="unfinished dataset made differently: --resize was 400"):
        convert(arguments[1], resize=3)
    assert "Resuming: " in (again := run(*arguments).stderr) and "Resuming: 0" not in again
    assert checksums() == expected


def test_a_run_has_no_network_socket_and_locks_out_a_second(long_job):
    arguments, expected = long_job
    with under_way(arguments) as (process, workers):
        os.killpg(process.pid, signal.SIGSTOP)
        assert [each.net_connections("inet") for each in (process, *workers)] == [[], [], []]
        with pytest.raises(imgshard.UsageError, match="in use by another"):
            convert(arguments[1], resize=400)
        os.killpg(process.pid, signal.SIGCONT)
        process.communicate(timeout=120)
    assert (process.returncode, checksums()) == (0, expected)


def test_a_full_disk_ends_in_a_clear_error_and_can_be_resumed():
    source = manifest(72, height=64, width=64)
    convert(source, "whole", layout="raw")
    for limit in (50_000, 500_000):  # Too small for a part, and too small for the shard.
        done = run(
            "convert", source, "out", "--layout=raw",
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )  # fmt: skip
        assert (done.returncode, "Cannot write" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    convert(source, layout="raw")
    assert checksums() == checksums("whole")


def test_a_read_only_out_ends_in_a_clear_error():
    source = manifest()
    os.mkdir("out", 0o555)
    as_anyone = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)  # Root may write anywhere.
    done = subprocess.run([*as_anyone, COMMAND, "convert", source, "out"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "Permission denied" in done.stderr) == (1, 1, True)
    os.chmod("out", 0o755)
    assert convert(source).written == 12


@pytest.mark.parametrize("failures", [2, 10**6], ids=["passing", "lasting"])
def test_a_read_error_is_retried_and_never_rejects_a_row(failures, monkeypatch, no_pauses):
    source, read, tries = manifest(72), LocalStore.read_with_stat, itertools.count()
    convert(source, "whole", shuffle=False)

    def unreliable(store, path, limit):
        if path.endswith("/70.png") and os.path.exists("out/.imgshard/work") and next(tries) < failures:
            raise OSError(errno.EIO, "Input/output error")
        return read(store, path, limit)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "read_with_stat", unreliable)
        expectation = pytest.raises(imgshard.ConversionError, match=r"^Cannot read .*70\.png: Input/output.*resume\.$")
        with expectation if failures > 3 else contextlib.nullcontext():
            convert(source, shuffle=False)
    assert next(tries) > 2
    convert(source, shuffle=False)
    assert checksums() == checksums("whole")


def test_a_resumed_run_reads_only_the_unfinished_rows_and_notices_changed_files(monkeypatch):
    source, read, names = manifest(72), LocalStore.read_with_stat, []

    def recording(store, path, limit):
        if path.endswith(".png") and os.path.exists("out/.imgshard/work"):
            names.append(int(Path(path).stem))
            if names[-1] == 70 and len(names) == 71:
                raise KeyboardInterrupt
        return read(store, path, limit)

    monkeypatch.setattr(LocalStore, "read_with_stat", recording)
    with pytest.raises(KeyboardInterrupt):
        convert(source, shuffle=False)
    names.clear()
    shutil.copy("in/40.png", "in/3.png")
    convert(source, shuffle=False)
    assert names == [*range(8), *range(64, 72)]
    convert(source, "fresh", shuffle=False)
    assert checksums() == checksums("fresh")


@pytest.mark.parametrize("shards", [1, 9])
def test_bundles_that_beam_runs_again_double_nothing(shards):
    source = manifest(72)
    write("in/5.png", "broken")
    convert(source, "once", shards=shards)
    convert(source, shards=shards, direct_runner_bundle_repeat=1)
    assert checksums() == checksums("once")
