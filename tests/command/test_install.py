"""The package as a user gets it, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from helpers import ROOT, manifest, write

UV = Path(sys.executable).with_name("uv")


def call(*command, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def clone():
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            Path("clone", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path("clone", name))
    git = ["git", "-C", "clone", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--message", "test"]):
        call(*git, *command)
    return Path("clone").resolve()


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_command_converts_and_reads_back_beside_a_users_own_modules(clone, route):
    package = f"git+{clone.as_uri()}"
    if route == "wheel":
        call(UV, "build", "--wheel", "--out-dir", "dist", clone)
        (package,) = Path("dist").glob("*.whl")
    call(UV, "venv", "--python", sys.executable, "env")
    call(UV, "pip", "install", "--python", "env", "--no-deps", package)
    (site,) = Path("env").glob("lib/*/site-packages")
    write(site / "dependencies.pth", sysconfig.get_path("purelib"))
    for name in ("pipeline.py", "transforms.py"):
        write(name, "raise SystemExit('This module is the user\\'s own.')")

    assert "12 records" in call("env/bin/imgshard", "convert", manifest(), "out", "--workers=2")
    assert "12 samples" in call("env/bin/imgshard", "preview", "out")
    reader = "load" if route == "wheel" else "open"
    code = f"import imgshard; print(imgshard.__file__, len(list(imgshard.{reader}('out'))))"
    assert call("env/bin/python", "-c", code).split() == [str(site.resolve() / "imgshard/__init__.py"), "12"]
    assert (site / "imgshard/runners/flink/job_server.pom").exists()


def test_run_local_installs_converts_and_reads_back(clone):
    output = call(clone / "run_local.sh", env=os.environ | {"PYTHON": sys.executable})
    assert "Rejected   0" in output and "uint8 (8, 64, 64, 3)" in output
    assert "12 records" in call(clone / "run_local.sh", manifest(), "out", "--resize", "8")
    assert call("git", "status", "--short", cwd=clone) == ""


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [
        path.parent.relative_to(ROOT).parts
        for top in ("pipeline", "transforms")
        for path in (ROOT / top).rglob("__init__.py")
    ]
    assert sorted(listed) == sorted(".".join(["imgshard", *parts[parts[0] == "pipeline" :]]) for parts in found)
