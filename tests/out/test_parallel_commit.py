"""The commit as steps of many workers: the same dataset as in one step, whichever step has a late second attempt."""

import contextlib
import itertools
import os
import shutil
import threading
from pathlib import Path

import pytest

import imgshard
from imgshard.conversion import progress
from imgshard.transforms.out import commit, journal
from imgshard.transforms.out.journal import close_swap
from imgshard.transforms.stages import commit as commit_stage
from imgshard.transforms.stages import write as writing
from imgshard.transforms.storage.local import LocalStore

from helpers import checksums, convert, convert_with_losses, manifest, picture, write

SERIAL_STEPS = ("check", "begin", "close_swap")
REQUESTS = ("stat", "read", "names", "open", "write", "move", "delete", "delete_tree")
OPTIONS = {"layout": "raw", "shuffle": False}


@pytest.fixture(autouse=True)
def _in_small_batches(monkeypatch):
    monkeypatch.setattr(commit, "_SHARDS_IN_A_BATCH", 2)
    monkeypatch.setattr(journal, "_FILES_IN_A_BATCH", 6)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@contextlib.contextmanager
def in_parallel():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "_FEW_SHARDS", 0)
        yield


@contextlib.contextmanager
def before_each_request(action):
    def watched(method):
        def call(*arguments):
            action()
            return method(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in REQUESTS:
            patch.setattr(LocalStore, name, watched(getattr(LocalStore, name)))
        yield


def held_commit(source, **options):
    """Convert up to the commit, and return the commit's arguments."""
    held = []
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(imgshard.ConversionError):
        patch.setattr(commit_stage, "commit", lambda *arguments: held.append(arguments))
        convert(source, **OPTIONS, **options)
    return held[0]


def prepare(before):
    """Leave a job that waits for its commit in `out`, and what a conversion into an empty folder gives in `fresh`."""
    source = manifest(4)
    if before == "another dataset":
        convert(source, shards=5, resize=4, **OPTIONS)
    elif before == "shards that take each other's names":
        write("in/0.png", "broken")
        convert(source, shards=4, **OPTIONS)
        picture("in/0.png")
        write("in/3.png", "broken")
    convert_with_losses(source, "fresh", shards=4, **OPTIONS)
    return held_commit(source, shards=4, overwrite=before == "another dataset")


def run_steps(contents, swap, job, call):
    """Take the steps in the graph's order, each through `call`."""
    draft, to_stage = call(commit.check, contents, swap, job)
    staged = [call(commit.stage, some, job) for some in to_stage]
    batches = call(commit.begin, draft, staged, job)
    call(close_swap, [call(journal.move, batch, job.out) for batch in batches], job.out)


class Backup(threading.Thread):
    """A second attempt at one step, which stands still before its nth request. What it returns or raises is dropped."""

    def __init__(self, step, arguments, held_at):
        super().__init__(daemon=True)
        self.step, self.arguments, self.held_at = step, arguments, held_at
        self.requests = itertools.count()
        self.has_stopped, self.may_go_on = threading.Event(), threading.Event()
        self.start()
        assert self.has_stopped.wait(60)

    def run(self):
        with contextlib.suppress(imgshard.ConversionError):
            self.step(*self.arguments)
        self.may_go_on.set()
        self.has_stopped.set()

    @staticmethod
    def maybe_wait():
        backup = threading.current_thread()
        if isinstance(backup, Backup) and next(backup.requests) == backup.held_at:
            backup.has_stopped.set()
            backup.may_go_on.wait()

    def finish(self):
        self.may_go_on.set()
        self.join()


def commit_with_backup(arguments, late_step, held_at, steps_overtaking):
    """Start a backup of the first call of `late_step`, and let it go on so many calls later. Say if it was held."""
    backups, calls_since = [], itertools.count()

    def call(step, *its_arguments):
        if step.__name__ == late_step and not backups:
            backups.append(Backup(step, its_arguments, held_at))
            call.was_held = not backups[0].may_go_on.is_set()
        result = step(*its_arguments)
        if backups and next(calls_since) == steps_overtaking:
            backups[0].finish()
        return result

    with before_each_request(Backup.maybe_wait):
        run_steps(*arguments, call)
        backups[0].finish()
    return call.was_held


@pytest.mark.parametrize("before", ["another dataset", "shards that take each other's names"])
def test_a_backup_of_any_step_that_stands_still_anywhere_leaves_the_whole_dataset(before):
    arguments = prepare(before)
    shutil.copytree("out", "waiting")
    expected = checksums("fresh")
    for late_step in ("check", "stage", "begin", "move", "close_swap"):
        for held_at in itertools.count():
            for steps_overtaking in (3, 99) if late_step in ("stage", "begin") else (99,):
                shutil.rmtree("out")
                shutil.copytree("waiting", "out")
                was_held = commit_with_backup(arguments, late_step, held_at, steps_overtaking)
                assert checksums() == expected, (late_step, held_at, steps_overtaking)
                assert not os.path.exists("out/.imgshard/journal.json")
            if not was_held:
                break
    assert convert_with_losses("in/manifest.csv", shards=4, **OPTIONS).unchanged


def test_a_backup_that_starts_after_a_later_job_touches_nothing():
    calls = []
    run_steps(*prepare("nothing"), lambda step, *arguments: calls.append((step, arguments)) or step(*arguments))
    convert("in/manifest.csv", shards=2, resize=4, overwrite=True)
    later = checksums()
    for step, arguments in calls:
        with contextlib.suppress(imgshard.ConversionError):
            step(*arguments)
        assert checksums() == later, step


def test_a_late_backup_never_withdraws_a_dataset_that_replaced_none():
    arguments = prepare("nothing")
    shutil.copytree("out", "waiting")
    deleted, delete = [], LocalStore.delete
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalStore, "delete", lambda store, path: deleted.append(Path(path).name) or delete(store, path))
        for held_at in itertools.count():
            shutil.rmtree("out")
            shutil.copytree("waiting", "out")
            if not commit_with_backup(arguments, "begin", held_at, 99):
                break
    assert "dataset.json" not in deleted


def test_the_graph_converts_overwrites_repairs_and_updates_as_one_step_does():
    source = manifest(12)
    write("in/5.png", "broken")

    def convert_both(**options):
        in_one_step = convert(source, "one", **options)
        with in_parallel():
            assert convert(source, **options).unchanged == in_one_step.unchanged
        assert checksums() == checksums("one")
        assert os.listdir("out/.imgshard") == ["done"]

    convert_both(shards=7, workers=2)
    convert_both(shards=5, overwrite=True, direct_runner_bundle_repeat=1)
    for out in ("one", "out"):
        os.remove(f"{out}/train-00002-of-00005.tfrecord")
    convert_both(shards=5)
    write(source, source.read_text() + "".join(f"{picture(f'in/new{i}.png', i).name},ant\n" for i in range(4)))
    convert_both(sync=True)
    convert_both(sync=True)


def requests_of_serial_steps(shards, **options):
    """Convert, and count the requests of those steps that one worker takes, and the files that they find to clear."""
    made, is_serial, delete_tree = [], [], LocalStore.delete_tree

    def counted(step):
        def call(*arguments):
            is_serial.append(step)
            result = step(*arguments)
            is_serial.clear()
            return result

        return call

    def clearing(store, folder):
        made.extend(Path(folder).rglob("*") if is_serial else ())
        delete_tree(store, folder)

    with pytest.MonkeyPatch.context() as patch, in_parallel():
        patch.setattr(LocalStore, "delete_tree", clearing)
        for name in SERIAL_STEPS:
            patch.setattr(commit_stage, name, counted(getattr(commit_stage, name)))
        with before_each_request(lambda: made.extend(is_serial)):
            convert("in/manifest.csv", f"out{shards}", shards=shards, **options)
    return len(made)


def test_the_steps_of_one_worker_make_no_request_for_each_shard():
    manifest(24)
    for options in ({}, {"overwrite": True, "resize": 4}):
        assert 0 < requests_of_serial_steps(24, **options) == requests_of_serial_steps(2, **options)


def test_the_progress_of_a_large_job_is_estimated_without_a_listing(monkeypatch):
    _, _, job = held_commit(manifest(32), shards=32)
    monkeypatch.setattr(progress, "_MOST_PARTS_WATCHED", 12)
    monkeypatch.delattr(LocalStore, "walk")
    monkeypatch.delattr(LocalStore, "names")
    finished = progress.FinishedRows(job)
    counts = [finished.count()]
    for half in (range(16), range(16, 32)):
        for shard in half:
            write(f"out/{job.work}/train-{shard:05d}-00000.part.json", "{}")
        counts.append(finished.count())
    assert counts == [0, pytest.approx(16, abs=6), 32]
