"""Dry runs of large tables, and the launcher's memory for a job on a cluster."""

import functools
import itertools
import json
import os
import sys
from argparse import Namespace
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

import workloads
from measuring import CORES, OUT, RELEASED, ROOT, SCRATCH, alternate, convert, header, measure, row

ROWS = 5_000_000
ROWS_IN_FOLDS = 2_000_000
_PYTHON_WITH_DATAFLOW = ROOT / ".venv-test/bin/python"

# It builds a Dataflow job, which connects to nothing, and prints the most memory that its own process has held.
_LAUNCHER = """
import os, resource, sys, imgshard
os.environ.update(NO_GCE_CHECK="true", STORAGE_EMULATOR_HOST="http://127.0.0.1:9")
imgshard.convert(
    *sys.argv[1:], runner="DataflowRunner", project="project", region="region", temp_location="gs://bucket/temp",
    beam_options=["--dry_run=true", "--no_auth"], shared_filesystem=True, quiet=True,
)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""
_ONE_PASS = "import csv, sys; all(csv.DictReader(open(sys.argv[1], newline='')))"


def manifest(rows: int, with_patients: bool = False) -> Path:
    """Rows with paths that all differ, in 1,000 classes. Links give the 20,000 small pictures that many names."""
    path = SCRATCH / "scanning" / f"{rows}{'-patients' * with_patients}.csv"
    if path.exists():
        return path
    pictures = workloads.small(1).parent
    names = sorted(picture.name for picture in pictures.glob("*.png"))
    path.parent.mkdir(exist_ok=True)
    with open(path.with_suffix(".draft"), "w") as file:
        file.write("path,label,patient\n" if with_patients else "path,label\n")
        for number, name in zip(range(rows), itertools.cycle(names)):
            link = f"train-folder-{number // len(names):05}"
            if name == names[0] and not (path.parent / link).exists():
                (path.parent / link).symlink_to(pictures)
            patient = f",P{number // 10:07}" if with_patients else ""
            file.write(f"{link}/{name},n{number % 1000:08}{patient}\n")
    return path.with_suffix(".draft").rename(path)


def as_parquet(source: Path) -> Path:
    path = source.with_suffix(".parquet")
    if not path.exists():
        pyarrow.parquet.write_table(pyarrow.csv.read_csv(source), path)
    return path


def on_cores(title: str, source: Path, runs: int) -> None:
    one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    command = convert(source, "--dry-run", "--json")
    commands = {
        "one": [*one_core, *command],
        "every": command,
        "released": [*one_core, *convert(source, "--dry-run", command=RELEASED)],
    }
    timed = alternate({name: functools.partial(measure, each) for name, each in commands.items()}, runs)
    results = [{**json.loads(timed[name].output), "seconds": None} for name in ("one", "every")]
    if results[0] != results[1]:
        sys.exit(f"The results differ: {results}")
    one, every, released = (run.seconds for run in timed.values())
    row(title, f"{one:.1f} s", f"{every:.1f} s", f"{released:.1f} s", f"**{released / one:.1f}x**")


def in_folds(runs: int) -> None:
    source = manifest(ROWS_IN_FOLDS, with_patients=True)
    command = convert(source, "--dry-run", "--folds", 5, "--stratify", "--group-by", "patient")
    contenders = {
        "folds": functools.partial(measure, command, watch_memory=True),
        "pass": functools.partial(measure, [sys.executable, "-c", _ONE_PASS, source]),
    }
    folds, one_pass = alternate(contenders, runs).values()
    header([f"{ROWS_IN_FOLDS:,} rows", "Time", "In passes of `csv.DictReader`", "Peak memory"])
    passes = f"**{folds.seconds / one_pass.seconds:.1f}**"
    row("`--folds 5 --stratify --group-by`", f"{folds.seconds:.1f} s", passes, f"{folds.peak / 1e6:.0f} MB")


def main(settings: Namespace) -> None:
    header([f"{ROWS:,} rows", "1 core", f"{CORES} cores", "The last release, 1 core", "Ratio on 1 core"])
    if settings.only in "One CSV file":
        on_cores("One CSV file", manifest(ROWS), settings.runs)
    if settings.only in "One Parquet file":
        on_cores("One Parquet file", as_parquet(manifest(ROWS)), settings.runs)
    print()
    if settings.only in "Folds":
        in_folds(settings.runs)

    print()
    header(["Rows", "Launcher's peak memory"])
    for rows in (1_000_000, ROWS) if settings.only in "Memory" else ():
        run = measure([_PYTHON_WITH_DATAFLOW, "-c", _LAUNCHER, manifest(rows), OUT])
        row(f"{rows:,}", f"{int(run.output) / 1e6:.0f} MB")
