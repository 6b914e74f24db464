"""This package as a wheel for workers, made from the installed files, so that it needs no source tree."""

import base64
import hashlib
import importlib.metadata
import importlib.util
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import imgshard

_LAUNCHER_ONLY = {"jinja2", "tensorflow", "tqdm"}
# Beam's worker images come with these, in versions that suit one another.
_PRESENT = {"apache-beam", "numpy", "protobuf", "pyarrow"}
_EXTRAS = {"boto3": "boto3", "pillow_heif": "pillow-heif"}


def worker_requirements() -> Iterator[str]:
    """Yield what workers must install. Image libraries are held at the launcher's versions, to write the same bytes."""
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


def build_worker_wheel(folder: str) -> str:
    """Write the wheel into `folder`, and return its path."""
    stem = f"imgshard-{imgshard.__version__}"
    files = {}
    for package in (imgshard, imgshard.transforms):
        root = Path(package.__path__[0])
        for path in sorted(root.rglob("*.py")):
            files[f"{package.__name__.replace('.', '/')}/{path.relative_to(root).as_posix()}"] = path.read_bytes()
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
