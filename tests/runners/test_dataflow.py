"""The Dataflow job is built, with no connection to Google. It is never run."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import apache_beam
import pytest

import imgshard
from imgshard.runners.dataflow import runner as dataflow

from helpers import ROOT, checksums, convert, manifest
from stores import Gcs, serving, upload

OPTIONS = {
    "runner": "DataflowRunner",
    "project": "my-project",
    "region": "us-central1",
    "temp_location": "gs://bucket/temp",
}
BUILD_ONLY = ["--dry_run=true", "--no_auth"]
UV = Path(sys.executable).with_name("uv")


@pytest.fixture(scope="module", autouse=True)
def store():
    with serving(Gcs) as running:
        yield running


def test_the_job_stages_a_package_that_runs_the_workers_code_without_tensorflow(store, monkeypatch):
    manifest(6)
    upload(store, "in")
    jobs = []

    def keep(runner, result):
        jobs.append(result.job.proto_pipeline)
        (package,) = runner.value("extra_packages")
        shutil.copy(package, ".")

    monkeypatch.setattr(dataflow.DataflowRunner, "wait", keep)
    assert imgshard.convert(
        "gs://bucket/in/manifest.csv", "gs://bucket/out", beam_options=BUILD_ONLY, **OPTIONS
    ).dry_run
    assert store.keys("out") == []

    (wheel,), components = Path().glob("*.whl"), jobs[0].components
    staged = [dependency.role_payload for env in components.environments.values() for dependency in env.dependencies]
    assert any(wheel.name.encode() in role for role in staged)
    stages = {transform.unique_name.split("/")[0] for transform in components.transforms.values()}
    assert stages >= set(imgshard.transforms.__all__)
    metadata = zipfile.ZipFile(wheel).read(f"imgshard-{imgshard.__version__}.dist-info/METADATA").decode()
    assert "simplejpeg==" in metadata and "tensorflow" not in metadata

    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, "worker"], check=True)
    install = [UV, "pip", "install", "--quiet", "--python", "worker", "--constraint", ROOT / "requirements.lock", wheel]
    subprocess.run(install, check=True)
    code = """
import importlib.util, imgshard
assert not importlib.util.find_spec("tensorflow") and "worker" in imgshard.__file__
imgshard.convert("in/manifest.csv", "out", resize=4, quiet=True)
"""
    subprocess.run(["worker/bin/python", "-c", code], check=True)
    convert("in/manifest.csv", "here", resize=4)
    assert checksums() == checksums("here")


@pytest.mark.parametrize(
    ("source", "out", "changes", "message"),
    [
        ("in/manifest.csv", "gs://bucket/out", {}, "manifest.csv is on this machine"),
        ("gs://bucket/in/manifest.csv", "out", {}, "out is on this machine"),
        ({"in/0.png": 0}, "gs://bucket/out", {}, "0.png is on this machine"),
        ("gs://bucket/in/manifest.csv", "gs://bucket/out", {"region": None}, "Add --region REGION"),
        ("gs://bucket/in/manifest.csv", "gs://bucket/out", {"workers": 3}, "--workers is for local runs"),
    ],
)
def test_what_would_fail_later_is_refused_now(source, out, changes, message):
    manifest(2)
    with pytest.raises(imgshard.UsageError, match=message):
        imgshard.convert(source, out, beam_options=BUILD_ONLY, **OPTIONS | changes)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.cloud.dataflow", None)
    with pytest.raises(imgshard.UsageError, match=r"pip install \"\.\[dataflow\]\""):
        imgshard.convert("gs://bucket/in", "gs://bucket/out", beam_options=BUILD_ONLY, **OPTIONS)


def test_the_documented_image_takes_the_launchers_versions():
    """A shell function stands in for Docker, and prints its arguments."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/scaling-out.md").read_text(), re.DOTALL)
    (command,) = [block for block in blocks if "docker build" in block]
    script = f'PATH="{Path(sys.executable).parent}:$PATH"\ndocker() {{ printf "%s\\n" "$@"; }}\n{command}'

    arguments = subprocess.run(["bash", "-ec", script], check=True, capture_output=True, text=True).stdout.splitlines()

    assert f"PYTHON={sys.version_info.major}.{sys.version_info.minor}" in arguments
    assert f"BEAM={apache_beam.__version__}" in arguments
    assert re.findall(r"^ARG (.*)", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE) == ["PYTHON", "BEAM"]
    assert arguments[arguments.index("--platform") + 1] == "linux/amd64"
    assert arguments[-2:] == ["push", arguments[arguments.index("--tag") + 1]]
    (wheel,) = Path(arguments[-3]).glob("imgshard-*.whl")
    metadata = zipfile.ZipFile(wheel).read(f"imgshard-{imgshard.__version__}.dist-info/METADATA").decode()
    assert f"Requires-Dist: apache-beam=={apache_beam.__version__}\n" in metadata
