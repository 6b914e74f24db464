"""A run stands still before any one of its requests, while another takes over and finishes. Then it wakes."""

import itertools
import json
import struct

import pytest

import imgshard
from imgshard import runners
from imgshard.transforms import DecodeImages, NormaliseChannels, ReadManifest, SerializeExamples, WriteDataset, storage
from imgshard.transforms.out import lock
from imgshard.transforms.storage.buckets import store as buckets

from helpers import checksums, convert, picture, write
from in_memory import Bucket, WithoutBeam

OUT = "s3://bucket/out"
TAKEN_OVER = "Another imgshard run has taken over"
TWO_SHARDS = {"shard_size": 1600}
# The shards of "old" and "renamed" have the same names and sizes, and each label has another id.
LABELS = {
    "old": ["cat", "dog", "cat", "dog"],
    "renamed": ["tom", "dog", "tom", "dog"],
    "longer": ["cat", "dog", "dog", "dog", "ant", "cat"],
}


@pytest.fixture(autouse=True)
def _sources():
    for name, labels in LABELS.items():
        rows = [f"{picture(f'in/{number}.png', number).name},{label}\n" for number, label in enumerate(labels)]
        write(f"in/{name}.csv", "path,label\n" + "".join(rows))


@pytest.fixture
def bucket(monkeypatch):
    """Requests come one at a time. No claim is renewed, and each has lapsed when it is found."""
    bucket = Bucket()
    monkeypatch.setattr(buckets, "client_for", lambda scheme: bucket)
    monkeypatch.setattr(storage.threads, "_REQUESTS_AT_ONCE", 1)
    monkeypatch.setattr(lock, "RENEW_SECONDS", 3600)
    monkeypatch.setattr(lock, "LAPSE_SECONDS", 0)
    monkeypatch.setattr(lock, "_has_died", lambda run: None)
    monkeypatch.setattr(runners, "choose", lambda settings: WithoutBeam(settings, None))
    return bucket


def command(source, **options):
    return lambda: convert(f"in/{source}.csv", OUT, **options)


def overwrite(source, **options):
    """Four rows make two shards, and a sync to six adds one, for which it renames the others."""
    return command(source, overwrite=True, **(options or TWO_SHARDS))


def own_pipeline(source, out=OUT, **options):
    pipeline = imgshard.local_pipeline(1)
    samples = pipeline | ReadManifest(f"in/{source}.csv") | DecodeImages() | NormaliseChannels()
    samples | SerializeExamples() | WriteDataset(out, **options)
    return pipeline


def labels_in(files):
    """Return each row's class name, by TensorFlow's Example and the dataset's own lists."""
    from tensorflow.core.example.example_pb2 import Example

    classes = [line.partition(":")[2] for line in files["out/labels.txt"].decode().splitlines()]
    labels = {}
    for shard in json.loads(files["out/dataset.json"])["splits"]["train"]["shards"]:
        data = files.get(f"out/{shard['file']}", b"")
        while data:
            (length,) = struct.unpack_from("<Q", data)
            values = Example.FromString(data[12 : 12 + length]).features.feature
            labels[values["image/filename"].bytes_list.value[0]] = values["image/class/label"].int64_list.value[0]
            data = data[16 + length :]
    return [classes[id] for _, id in sorted(labels.items())]


def without_work(files):
    return {name: data for name, data in files.items() if not name.startswith("out/.imgshard/work/")}


def stall(bucket, stale, later, request):
    """Run `later` before one request of `stale`. Return the files that it left, if any, and the error of `stale`."""
    requests, left = itertools.count(), {}

    def maybe_stand_still(kind):
        if next(requests) == request:
            later()
            left.update(bucket.files)

    bucket.before_request = maybe_stand_still
    try:
        stale()
    except imgshard.ConversionError as error:
        return left, str(error)
    finally:
        bucket.before_request = lambda kind: None
    return left, None


def stalls(bucket, stale, later, only=None):
    """Yield what `stall` gives for each request that `stale` makes under its claim, or `only` for those of one kind."""
    before, kinds = dict(bucket.files), []
    bucket.before_request = kinds.append
    stale()
    for request in range(kinds.index("put_if") + 1, len(kinds)):
        if only in (None, kinds[request]):
            bucket.files = dict(before)
            yield request, *stall(bucket, stale, later, request)


@pytest.mark.parametrize(
    ("stale", "later", "labels"),
    [
        (command("longer", sync=True), overwrite("renamed"), "renamed"),
        (overwrite("renamed", shards=1), overwrite("old"), "old"),
    ],
    ids=["a sync, and another dataset", "an overwrite, and the old bytes again"],
)
def test_a_run_that_has_lost_its_claim_never_changes_the_dataset(bucket, stale, later, labels):
    overwrite("old")()
    errors = []
    for request, left, error in stalls(bucket, stale, later):
        assert labels_in(bucket.files) == LABELS[labels], request
        assert without_work(bucket.files) == without_work(left), request
        errors.append(error)
    assert len(errors) > 100
    assert all(TAKEN_OVER in str(error) for error in errors[:-2])  # The last two requests release the claim.


def test_without_conditions_a_stale_run_deletes_one_file_at_most_and_a_rerun_mends_that(bucket):
    bucket.takes_conditions = False
    overwrite("old")()
    lost = set()
    for request, left, _ in stalls(bucket, overwrite("renamed", shards=1), overwrite("old"), only="delete_if"):
        now, left = without_work(bucket.files), without_work(left)
        assert now.items() <= left.items(), request
        assert len(left) - len(now) <= 1, request
        if now != left:
            lost |= left.keys() - now.keys()
            command("old", **TWO_SHARDS)()
            assert labels_in(bucket.files) == LABELS["old"], request
    assert {"out/dataset.json", "out/train-00000-of-00002.tfrecord"} <= lost


def test_a_run_that_is_killed_before_any_request_is_finished_by_the_same_command(bucket):
    overwrite("old")()
    sync, states = command("longer", sync=True), {}
    bucket.before_request = lambda kind: states.setdefault(hash(frozenset(bucket.files.items())), dict(bucket.files))
    sync()
    bucket.before_request = lambda kind: None
    names = set(bucket.files)
    for number, state in enumerate(states.values()):
        bucket.files = state
        sync()
        assert labels_in(bucket.files) == LABELS["longer"], number
        assert set(bucket.files) == names, number


def test_an_own_pipeline_that_stands_still_in_its_commit_leaves_a_later_dataset(bucket):
    def stand_still_at_the_journal(kind):
        if "out/.imgshard/journal.json" in bucket.files:
            bucket.before_request = lambda kind: None
            overwrite("renamed")()
            left.update(bucket.files)

    pipeline, left = own_pipeline("old", shards=2), {}
    bucket.before_request = stand_still_at_the_journal
    with pytest.raises(imgshard.ConversionError, match=TAKEN_OVER):
        pipeline.run()
    assert bucket.files == left
    assert labels_in(left) == LABELS["renamed"]


@pytest.mark.parametrize("overwrites", [False, True])
def test_an_own_pipeline_replaces_no_dataset_that_came_after_it_was_built(overwrites):
    pipeline = own_pipeline("old", "out", overwrite=overwrites)
    convert("in/renamed.csv")
    later = checksums()
    with pytest.raises(imgshard.ConversionError, match=TAKEN_OVER):
        pipeline.run()
    assert checksums() == later


def test_an_own_pipeline_runs_again_as_a_template_does_and_leaves_no_permit(bucket):
    pipeline = own_pipeline("old")
    pipeline.run()
    pipeline.run()
    assert labels_in(bucket.files) == LABELS["old"]
    assert {name.split("/")[2] for name in bucket.files if ".imgshard" in name} == {"done"}


def test_an_own_pipeline_that_overwrites_names_the_classes_that_get_other_ids(capfd):
    convert("in/old.csv")
    own_pipeline("renamed", "out", overwrite=True)
    assert "'dog' from 1 to 0" in capfd.readouterr().err
