"""Whatever a kill leaves, and however two attempts interleave, the dataset is the right one or none."""

import contextlib
import itertools
import os
import random
import shutil
import threading
from pathlib import Path

import pytest

import imgshard
from imgshard.transforms.out.commit import commit
from imgshard.transforms.stages import commit as commit_stage
from imgshard.transforms.storage.local import LocalStore

from helpers import checksums, convert, manifest, write

OPTIONS = {"shards": 2, "layout": "raw"}
STEPS = ("stat", "read", "names", "open", "write", "move", "delete", "delete_tree")


class Killed(BaseException):
    pass


@contextlib.contextmanager
def before_each_step(action, steps=STEPS):
    """Call `action` whenever the store is about to touch the disk."""

    def watched(method):
        return lambda *arguments: action() or method(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        for name in steps:
            patch.setattr(LocalStore, name, watched(getattr(LocalStore, name)))
        yield


def held_commit(source, **options):
    """Convert up to the commit, and return a function that makes one attempt at it."""
    held = []
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(imgshard.ConversionError):
        patch.setattr(commit_stage, "commit", lambda *arguments: held.append(arguments))
        convert(source, **OPTIONS, **options)
    return lambda: commit(*held[0])


def restore(folder):
    shutil.rmtree("out")
    shutil.copytree(folder, "out")


@pytest.fixture
def jobs():
    """Two jobs whose shards have the same names and sizes and other labels, each converted into its own folder."""
    first = manifest(32, classes=("cat", "dog"))
    header, *rows = first.read_text().splitlines()
    swapped = [row.replace("cat", "was").replace("dog", "cat").replace("was", "dog") for row in rows]
    sources = {"first": first, "second": write("in/second.csv", "\n".join([header, *swapped]))}
    for name, source in sources.items():
        convert(source, name, **OPTIONS)
    return sources


@pytest.mark.parametrize("before", ["nothing", "another dataset", "the same, with a shard gone"])
def test_two_attempts_at_a_commit_leave_the_whole_dataset(jobs, before):
    if before != "nothing":
        shutil.copytree("first" if before == "another dataset" else "second", "out")
    if before.endswith("gone"):
        os.remove("out/train-00001-of-00002.tfrecord")
    attempt = held_commit(jobs["second"], overwrite=before == "another dataset")
    shutil.copytree("out", "waiting")
    steps = itertools.count()
    with before_each_step(lambda: next(steps) * 0):
        attempt()
    length = next(steps)

    held_at_every_step = [[step, 10**6] for step in range(length)]
    chance = random.Random(0)
    taking_turns = [[chance.randrange(length // scale) for _ in range(40)] for scale in (1, 3, 10) * 40]
    for turns in held_at_every_step + taking_turns:
        restore("waiting")
        assert interleave(attempt, turns) == [], turns
        assert checksums() == checksums("second"), turns
    assert convert(jobs["second"], **OPTIONS).unchanged


def interleave(attempt, turns):
    """Run `attempt` on two threads, which take as many steps in turn as `turns` says. Return their errors."""
    schedule = itertools.chain(*(itertools.repeat(i % 2, count) for i, count in enumerate(turns)), itertools.repeat(0))
    may_go, has_stopped = [threading.Semaphore(0) for _ in "ab"], threading.Semaphore(0)
    running, errors = {0, 1}, []

    def wait_for_turn():
        has_stopped.release()
        may_go[int(threading.current_thread().name)].acquire()

    def run(number):
        try:
            wait_for_turn()
            attempt()
        except Exception as error:
            errors.append(error)
        running.remove(number)
        has_stopped.release()

    with before_each_step(wait_for_turn):
        for number in (0, 1):
            threading.Thread(target=run, args=(number,), name=str(number), daemon=True).start()
            has_stopped.acquire()
        while running:
            wanted = next(schedule)
            may_go[wanted if wanted in running else 1 - wanted].release()
            assert has_stopped.acquire(timeout=60)
    return errors


def test_whatever_is_missing_of_a_killed_overwrite_the_next_run_is_right_or_refuses(jobs):
    shutil.copytree("first", "out")
    attempt = held_commit(jobs["second"], overwrite=True)
    shutil.copytree("out", "waiting")
    chance, outcomes = random.Random(0), set()
    for fatal in range(0, 48, 2):
        restore("waiting")
        steps = itertools.count()

        def maybe_die(steps=steps, fatal=fatal):
            if next(steps) == fatal:
                raise Killed

        with before_each_step(maybe_die, ("move", "delete", "delete_tree")), contextlib.suppress(Killed):
            attempt()
        for path in sorted(Path("out/.imgshard").rglob("*")):
            if path.is_file() and chance.random() < 0.3:
                path.unlink()
        name = chance.choice(list(jobs))
        try:
            convert(jobs[name], overwrite=chance.random() < 0.5, **OPTIONS)
        except imgshard.UsageError:
            outcomes.add("refused")
        else:
            outcomes.add(name)
            assert checksums() == checksums(name), fatal
    assert outcomes == {"first", "second", "refused"}


def test_the_parts_of_another_job_are_never_committed(jobs):
    shutil.copytree("first", "out")
    held_commit(jobs["second"], overwrite=True)
    os.remove("out/.imgshard/work/job.json")  # As if the first job's rerun was interrupted while it cleared the folder.
    assert convert(jobs["first"], **OPTIONS).unchanged
    assert checksums() == checksums("first")


def test_a_shard_that_is_lost_during_the_swap_is_not_taken_for_the_old_one(jobs):
    shutil.copytree("first", "out")
    attempt = held_commit(jobs["second"], overwrite=True)

    def lose_a_shard():
        if not os.path.exists("out/dataset.json"):
            for path in Path("out/.imgshard/work").glob("*/train-00001*.shard"):
                path.unlink()

    with before_each_step(lose_a_shard), pytest.raises(imgshard.ConversionError, match="was lost"):
        attempt()
    assert not os.path.exists("out/dataset.json")
    convert(jobs["second"], **OPTIONS)
    assert checksums() == checksums("second")


@pytest.mark.parametrize("rows", [6, 90], ids=["whole shards", "joined shards"])
def test_every_file_and_its_folder_reach_the_disk_before_dataset_json_appears(rows, monkeypatch):
    source, fsync, flushed = manifest(rows), os.fsync, {}

    def recording(descriptor):
        fsync(descriptor)
        if not os.path.exists("out/dataset.json"):
            is_folder = os.path.isdir(descriptor)
            flushed[os.fstat(descriptor).st_ino] = set(os.listdir(descriptor)) if is_folder else None

    monkeypatch.setattr(os, "fsync", recording)
    convert(source, shards=3)
    for path in map(Path("out").joinpath, checksums()):
        assert path.stat().st_ino in flushed, path
        assert path.name in flushed[path.parent.stat().st_ino] or path.name == "dataset.json", path


@pytest.mark.parametrize("keep", [0, 0.5], ids=["emptied", "cut"])
def test_a_rerun_mends_side_files_and_indexes(keep):
    source = manifest(40)
    write("in/3.png", "broken")
    convert(source, shards=2)
    whole = checksums()
    for name in whole:
        if not name.endswith((".tfrecord", "dataset.json")):
            os.truncate(f"out/{name}", int(keep * os.path.getsize(f"out/{name}")))
            assert not convert(source, shards=2).unchanged, name
            assert checksums() == whole, name
