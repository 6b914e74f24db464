"""On a real cluster: a JobManager and two TaskManagers."""

import contextlib
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from sectioning import make_large
from syncing import NOTHING

import imgshard
from imgshard.runners.flink.runner import rest

import cluster
from helpers import COMMAND, ROOT, checksums, convert, manifest, need, picture, run, write
from serving import Site, status


@pytest.fixture(autouse=True, scope="module")
def _java():
    need(shutil.which("java"), "Java")
    with pytest.MonkeyPatch.context() as patch:  # Each job starts a job server, which then gets ready sooner.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        yield


def java_processes():
    return {process.pid for process in psutil.process_iter(["name"]) if process.info["name"] == "java"}


def test_the_script_stops_its_cluster_when_the_job_fails():
    before = java_processes()
    done = subprocess.run(
        [sys.executable, ROOT / "deploy/flink/cluster.py", "no.csv", "out"], capture_output=True, text=True
    )
    assert (done.returncode, "Flink is running" in done.stderr, "no.csv does not exist" in done.stderr) == (
        2,
        True,
        True,
    )
    assert java_processes() <= before


@pytest.fixture(scope="module")
def flink():
    with cluster.started() as running:
        yield running


def test_the_cluster_writes_what_a_local_run_does_and_both_task_managers_work(flink, data):
    source = data / "imagenet/manifest.csv"
    done = run("convert", source, "out", "--resize=64", "--shards=3", "--quiet", *flink.options)
    assert done.returncode == 0, done.stderr
    assert all(line.startswith("Building") for line in done.stderr.splitlines())
    convert(source, "local", resize=64, shards=3)
    assert checksums() == checksums("local")

    (job,) = rest(flink.master, "jobs/overview")["jobs"]
    vertices = rest(flink.master, f"jobs/{job['jid']}")["vertices"]
    converting = next(vertex for vertex in vertices if "ResizeImages" in vertex["name"])
    subtasks = rest(flink.master, f"jobs/{job['jid']}/vertices/{converting['id']}")["subtasks"]
    assert len({task["taskmanager-id"] for task in subtasks if task["metrics"]["write-records"]}) == 2
    shuffled = sum(vertex["metrics"]["write-bytes"] for vertex in vertices)
    assert shuffled < 500 * 1000  # Rows. The images are 55 MB, and still 2 MB once resized.


def test_the_cluster_writes_the_same_objects_and_masks(flink, data):
    source = data / "detection/coco"
    done = run("convert", source, "out", "--resize=64", "--object-masks", "--quiet", *flink.options)
    assert done.returncode == 0, done.stderr
    convert(source, "local", resize=64, object_masks=True)
    assert checksums() == checksums("local")


def test_the_cluster_downloads_tiles_and_transforms_with_a_file_that_only_the_launcher_has(flink):
    code = """if True:
        import pathlib
        pathlib.Path(__file__).unlink(missing_ok=True)
        def both(sample):
            return sample, sample.flip()"""
    options = {"transform": "mine.py:both", "tile": 8, "shards": 2, "allow_host": "127.0.0.1"}
    with contextlib.closing(Site()) as site:
        site.answers["/3.png"] = status(404)
        source = write("links.txt", "\n".join(site.links(range(13))))
        for out, runner in (("out", {"beam_options": flink.options}), ("local", {})):
            Path("mine.py").write_text(code)
            assert imgshard.convert(source, out, **options, **runner).written == 12 * 4 * 2
    assert checksums() == checksums("local")


def test_the_cluster_scans_a_large_source_and_updates_its_dataset_as_a_local_run_does(flink, monkeypatch):
    make_large(monkeypatch, 2)
    source = manifest(40)
    for out in ("out", "local"):
        convert(source, out, shards=3)
    picture("in/new.png", 40)
    source.write_text(source.read_text().replace("\n0.png,cat", "\n0.png,ant") + "new.png,owl\n")
    summary = imgshard.convert(source, "out", sync=True, beam_options=flink.options)
    assert summary.update == NOTHING | {"added": 1, "relabelled": 1}
    assert sum("-read-" in job["name"] for job in rest(flink.master, "jobs/overview")["jobs"]) == 1
    convert(source, "local", sync=True)
    assert checksums() == checksums("local")


def test_a_killed_task_manager_loses_and_doubles_nothing(flink):
    lines = manifest(4, ending="jpg", height=600, width=800).read_text().splitlines()
    Path("in/many.csv").write_text("\n".join([lines[0], *lines[1:] * 150]))
    arguments = ["convert", "in/many.csv", "out", "--resize=400", *flink.options]
    with psutil.Popen([COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as job:
        while not list(Path("out").glob(".imgshard/work/*/*.part.json")):
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.02)
        listening = [each.laddr.ip for each in job.net_connections() if each.status == "LISTEN"]
        flink.task_managers[0].kill()
        errors = job.communicate(timeout=200)[1]
    assert [address.removeprefix("::ffff:") for address in listening] == ["127.0.0.1"]  # The pool of workers.
    assert "Traceback" not in errors
    if job.returncode:
        assert "resume" in errors
        assert "Resuming" in run(*arguments).stderr
    convert("in/many.csv", "local", resize=400)
    assert checksums() == checksums("local")


def test_local_paths_are_refused_for_a_cluster_elsewhere():
    with pytest.raises(imgshard.UsageError, match=r"manifest\.csv is on this machine.*--shared-filesystem"):
        imgshard.convert(manifest(), "s3://bucket/out", runner="FlinkRunner", flink_master="flink.invalid:8081")


def test_a_master_that_does_not_answer_is_named():
    master = f"127.0.0.1:{cluster.free_port()}"
    with pytest.raises(imgshard.UsageError, match=f"No Flink answers at {master}"):
        imgshard.convert(manifest(), "out", runner="FlinkRunner", flink_master=master)
