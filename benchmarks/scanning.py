"""The scan of a large manifest on one core and on all, and the launcher's memory for a job on a cluster."""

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
from measuring import CORES, OUT, ROOT, SCRATCH, alternate, convert, header, measure, row

ROWS = 5_000_000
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


def manifest(rows: int) -> Path:
    """Rows with paths that all differ, in 1,000 classes. Links give the 20,000 small pictures that many names."""
    path = SCRATCH / "scanning" / f"{rows}.csv"
    if path.exists():
        return path
    pictures = workloads.small(1).parent
    names = sorted(picture.name for picture in pictures.glob("*.png"))
    path.parent.mkdir(exist_ok=True)
    with open(path.with_suffix(".draft"), "w") as file:
        file.write("path,label\n")
        for number, name in zip(range(rows), itertools.cycle(names)):
            link = f"train-folder-{number // len(names):05}"
            if name == names[0] and not (path.parent / link).exists():
                (path.parent / link).symlink_to(pictures)
            file.write(f"{link}/{name},n{number % 1000:08}\n")
    return path.with_suffix(".draft").rename(path)


def as_parquet(source: Path) -> Path:
    path = source.with_suffix(".parquet")
    if not path.exists():
        pyarrow.parquet.write_table(pyarrow.csv.read_csv(source), path)
    return path


def on_cores(title: str, source: Path, runs: int) -> None:
    command = convert(source, "--dry-run", "--json")
    one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0)), *command]
    timed = alternate({1: functools.partial(measure, one_core), CORES: functools.partial(measure, command)}, runs)
    results = [{**json.loads(run.output), "seconds": None} for run in timed.values()]
    if results[0] != results[-1]:
        sys.exit(f"The results differ: {results}")
    one, every = timed[1].seconds, timed[CORES].seconds
    row(title, f"{one:.1f} s", f"{every:.1f} s", f"{one / every:.2f}x", f"{timed[CORES].busy:.0%}")


def main(settings: Namespace) -> None:
    header([f"{ROWS:,} rows", "1 core", f"{CORES} cores", "Ratio", "Cores busy"])
    if settings.only in "One CSV file":
        on_cores("One CSV file", manifest(ROWS), settings.runs)
    if settings.only in "One Parquet file":
        on_cores("One Parquet file", as_parquet(manifest(ROWS)), settings.runs)

    print()
    header(["Rows", "Launcher's peak memory"])
    for rows in (1_000_000, ROWS, 10_000_000) if settings.only in "Memory" else ():
        run = measure([_PYTHON_WITH_DATAFLOW, "-c", _LAUNCHER, manifest(rows), OUT])
        row(f"{rows:,}", f"{int(run.output) / 1e6:.0f} MB")
