"""This package as a wheel for workers, made from the installed files, so that it needs no source tree.

`python -m imgshard.runners.wheel FOLDER` writes it, for a pool of workers or for their image.
"""

import argparse
import base64
import hashlib
import importlib.metadata
import importlib.util
import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import imgshard

_LAUNCHER_ONLY = {"jinja2", "psutil", "tensorflow", "tqdm"}
# Beam's worker images come with these, in versions that suit one another.
_PRESENT = {"numpy", "protobuf", "pyarrow"}
_EXTRAS = {"boto3": "boto3", "pillow_heif": "pillow-heif"}


def worker_requirements() -> Iterator[str]:
    """Yield what workers must install. Beam and the image libraries are held at the launcher's versions."""
    required = [line for line in importlib.metadata.requires("imgshard") or () if "extra ==" not in line]
    extras = [name for module, name in _EXTRAS.items() if importlib.util.find_spec(module)]
    for line in [*required, *extras]:
        name = re.split(r"[^\w.-]", line)[0]
        if name in _PRESENT:
            yield line
        elif name not in _LAUNCHER_ONLY:
            yield from _pinned(name, marker=line.partition(";")[2].strip())


def _pinned(name: str, marker: str) -> Iterator[str]:
    """Yield a requirement for the launcher's version. It keeps its marker, as workers may be of another platform."""
    try:
        requirement = f"{name}=={importlib.metadata.version(name)}"
    except importlib.metadata.PackageNotFoundError:
        if marker:  # The launcher's platform does without it, so the workers must too.
            return
        raise
    yield f"{requirement}; {marker}" if marker else requirement


def source_files() -> dict[str, bytes]:
    """Return the package's Python files, by their names in a wheel."""
    files = {}
    for package in (imgshard, imgshard.transforms):
        root = package.__path__[0]
        prefix = package.__name__.replace(".", "/")
        for folder, subfolders, names in os.walk(root, followlinks=True):
            subfolders[:] = sorted(name for name in subfolders if name.isidentifier())  # Not an editor's copies.
            for path in sorted(Path(folder, name) for name in names):
                if path.suffix == ".py" and path.stem.isidentifier():
                    files[f"{prefix}/{path.relative_to(root).as_posix()}"] = path.read_bytes()
    return files


def build_worker_wheel(folder: str) -> str:
    """Write the wheel into `folder`, and return its path."""
    stem = f"imgshard-{imgshard.__version__}"
    files = source_files()
    metadata = ["Metadata-Version: 2.1", "Name: imgshard", f"Version: {imgshard.__version__}"]
    metadata += (f"Requires-Dist: {requirement}" for requirement in worker_requirements())
    files[f"{stem}.dist-info/METADATA"] = "\n".join([*metadata, ""]).encode()
    files[f"{stem}.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{stem}.dist-info/RECORD"] = "".join([*record, f"{stem}.dist-info/RECORD,,\n"]).encode()

    wheel = f"{folder}/{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return wheel


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def main() -> None:
    """Write the wheel into the folder that the command line names, and print its path."""
    parser = argparse.ArgumentParser("python -m imgshard.runners.wheel", description="Write the workers' wheel.")
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    os.makedirs(folder, exist_ok=True)
    print(build_worker_wheel(folder))


if __name__ == "__main__":
    main()
