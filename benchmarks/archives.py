"""Time and memory for ImageNet files in a zip or a tar, against the same files in a folder."""

import csv
import functools
import shutil
import tarfile
import zipfile
from argparse import Namespace
from pathlib import Path

import workloads
from measuring import SCRATCH, alternate, checked, convert, header, row

ROWS = 10_000


def sources() -> dict[str, Path]:
    """Make the folder and its archives, once. The files are copies, so that no source gains from the page cache."""
    home = SCRATCH / "archives"
    folder = home / "folder"
    made = {
        "Folder": folder,
        "Zip, stored": home / "stored.zip",
        "Zip, deflated": home / "deflated.zip",
        "Tar": home / "plain.tar",
    }
    if (home / "ready").exists():
        return made
    home.mkdir(parents=True, exist_ok=True)
    with open(workloads.imagenet(ROWS)) as file:
        originals = {f"{line['label']}/{number}.jpg": line["path"] for number, line in enumerate(csv.DictReader(file))}
    with (
        zipfile.ZipFile(made["Zip, stored"], "w") as stored,
        zipfile.ZipFile(made["Zip, deflated"], "w", zipfile.ZIP_DEFLATED) as deflated,
        tarfile.open(made["Tar"], "w", format=tarfile.GNU_FORMAT) as tar,
    ):
        for name, original in sorted(originals.items()):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, folder / name)
            stored.write(folder / name, name)
            deflated.write(folder / name, name)
            tar.add(folder / name, name)
    (home / "ready").touch()
    return made


def main(settings: Namespace) -> None:
    header(["Source", "Options", "Time", "Against the folder", "Peak memory"])
    for options in ("", "--resize 256"):
        contenders = {
            name: functools.partial(checked, convert(path, *options.split()), ROWS, True)
            for name, path in sources().items()
        }
        runs = alternate(contenders, settings.runs)
        for name, run in runs.items():
            ratio = run.seconds / runs["Folder"].seconds
            row(name, options and f"`{options}`", f"{run.seconds:.1f} s", f"{ratio:.2f}x", f"{run.peak / 1e6:.0f} MB")
