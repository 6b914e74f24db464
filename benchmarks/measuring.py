"""Timing whole processes, side by side."""

import contextlib
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[1]
SCRATCH = ROOT / ".cache/benchmarks"
OUT = SCRATCH / "out"
COMMAND = ROOT / ".venv/bin/imgshard"
RELEASED = ROOT / ".cache/released/.venv/bin/imgshard"
CORES = len(os.sched_getaffinity(0))


class Run(NamedTuple):
    seconds: float
    busy: float  # The share of all cores' time that it used.
    peak: int  # Bytes resident, summed over all its processes. Shared pages count once for each.
    output: str


def convert(source: Any, *options: Any, out: Path = OUT, command: Path = COMMAND) -> list[Any]:
    return [command, "convert", source, out, *options]


def measure(command: list[Any], watch_memory: bool = False, out: Path = OUT) -> Run:
    shutil.rmtree(out, ignore_errors=True)
    os.sync()  # So that no run pays for the writes of the one before.
    peaks, before, start = [0], resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=log, text=True)
        if watch_memory:
            threading.Thread(target=_watch, args=(process, peaks), daemon=True).start()
        output = process.communicate()[0]
        seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()[-3000:]}")
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Run(seconds, used / seconds / CORES, max(peaks), output)


def _watch(process: psutil.Popen, peaks: list[int]) -> None:
    while process.returncode is None:
        with contextlib.suppress(psutil.Error):
            peaks.append(sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.05)


def checked(command: list[Any], rows: int, watch_memory: bool = False, out: Path = OUT) -> Run:
    """Measures a command that must leave `rows` records in `out`."""
    run = measure(command, watch_memory, out)
    found = sum(map(_records_in, out.iterdir()))
    if found != rows:
        sys.exit(f"{command} wrote {found} records for {rows} rows.")
    return run


def _records_in(path: Path) -> int:
    """Count the records of a TFRecord file, of a WebDataset shard, or of all the chunks that litdata's index lists."""
    if path.suffix == ".tar":
        with tarfile.open(path) as shard:
            return sum(name.endswith(".jpg") for name in shard.getnames())
    if path.name == "index.json":
        return sum(chunk["chunk_size"] for chunk in json.loads(path.read_text())["chunks"])
    count = 0
    if path.suffix == ".tfrecord":
        with path.open("rb") as file:
            while header := file.read(12):
                file.seek(int.from_bytes(header[:8], "little") + 4, os.SEEK_CUR)
                count += 1
    return count


def alternate(contenders: dict[Any, Callable[[], Run]], runs: int) -> dict[Any, Run]:
    """Medians of `runs` rounds, in each of which every contender runs once. The peak is the highest."""
    rounds = [{name: contender() for name, contender in contenders.items()} for _ in range(runs)]
    results = {}
    for name in contenders:
        seconds, busy, peak, output = zip(*(each[name] for each in rounds), strict=True)
        results[name] = Run(statistics.median(seconds), statistics.median(busy), max(peak), output[-1])
    return results


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(names: Iterable[str]) -> None:
    names = list(names)
    row(*names)
    print("|---" * len(names) + "|")
