"""`batches` and `load` against the loaders that people train with, and how soon `open` gives a first batch."""

import shutil
import statistics
import subprocess
import sys
from argparse import Namespace
from typing import NamedTuple

import workloads
from measuring import CORES, OUT, ROOT, SCRATCH, checked, convert, header, row

ROWS = 8_192
FOLDER = SCRATCH / "loaders"
WITH_TORCH, WITH_TENSORFLOW = ROOT / ".venv-loaders/bin/python", ROOT / ".venv/bin/python"

FIRST_BATCH = """
import sys, time
start = time.perf_counter()
import imgshard
data = imgshard.open(sys.argv[1])
batch = next(data.batches(64, size=224, fit="random-crop", flip=True, shuffle=True))
seconds = time.perf_counter() - start
peak_kilobytes = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(len(data), seconds, peak_kilobytes)
"""


class Setting(NamedTuple):
    """One way to run one of the loaders in peers/loaders.py."""

    name: str
    workers: int

    def rate(self) -> float:
        """Return the images a second of one epoch, in a fresh process."""
        python = WITH_TENSORFLOW if self.name in ("load", "tf.data") else WITH_TORCH
        images, rate = _output(python, ROOT / "benchmarks/peers/loaders.py", self.name, FOLDER, self.workers)
        if int(images) != ROWS:
            sys.exit(f"{self.name} gave {images} images of {ROWS}.")
        return float(rate)


def settings_of(*names: str) -> list[Setting]:
    return [Setting(name, workers) for name in names for workers in (CORES, 2 * CORES)]


# By the title of its rows: ours, and each rival with the settings from which its best is chosen.
RACES = {
    "`batches`, random crop and flip": (
        Setting("batches", CORES),
        {
            "torchvision on loose files": settings_of("torchvision-pillow", "torchvision-tensors"),
            "DALI on the CPU": settings_of("dali"),
            "Grain": settings_of("grain-threads", "grain-processes"),
            "litdata": settings_of("litdata"),
            "WebDataset": settings_of("webdataset"),
        },
    ),
    "`batches`, a later epoch with `cache=True`": (
        Setting("batches-cached", CORES),
        {"torchvision on loose files": settings_of("torchvision-pillow", "torchvision-tensors")},
    ),
    "`batches`, centre crop": (Setting("batches-centre", CORES), {"Decoding alone": [Setting("decoding", CORES)]}),
    "`load`, random crop and flip": (
        Setting("load", CORES),
        {"`tf.data` by hand": [Setting("tf.data", workers) for workers in (0, CORES, 8)]},
    ),
}


def _output(*command: object) -> list[str]:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return done.stdout.splitlines()[-1].split()


def prepare() -> None:
    if (FOLDER / "ready").exists():
        return
    checked(convert(workloads.imagenet(ROWS), "--resize", 256, "--quality", 90, "--shards", 8), ROWS)
    shutil.rmtree(FOLDER, ignore_errors=True)
    shutil.copytree(OUT, FOLDER / "shards")
    subprocess.run([WITH_TORCH, ROOT / "benchmarks/peers/loaders.py", "prepare", FOLDER, "1"], check=True)
    (FOLDER / "ready").touch()


def race(title: str, runs: int) -> None:
    ours, rivals = RACES[title]
    # Choosing and measuring use different runs, or the luckiest setting would pass for the best.
    best = {name: max(each, key=Setting.rate) if each[1:] else each[0] for name, each in rivals.items()}
    rounds = [{setting: setting.rate() for setting in (ours, *best.values())} for _ in range(runs)]
    for name, rival in best.items():
        their_rate, our_rate = (statistics.median(each[setting] for each in rounds) for setting in (rival, ours))
        ratio = statistics.median(each[ours] / each[rival] for each in rounds)
        setting = f"{rival.name}, {rival.workers}"
        row(title, name, setting, f"{their_rate:,.0f}", f"{our_rate:,.0f}", f"**{ratio:.2f}x**")


def first_batch(runs: int) -> None:
    records, dataset = 1_000_000, SCRATCH / "million"
    if not dataset.exists():
        checked(convert(workloads.small(records)), records)
        OUT.rename(dataset)
    counts, seconds, peaks = zip(*(_output(WITH_TORCH, "-c", FIRST_BATCH, dataset) for _ in range(runs)), strict=True)
    print()
    header(["Records", "From `import imgshard` to the first batch", "Peak memory"])
    row(
        f"{int(counts[0]):,}",
        f"{statistics.median(map(float, seconds)):.2f} s",
        f"{max(map(int, peaks)) * 1024e-6:.0f} MB",
    )


def main(settings: Namespace) -> None:
    prepare()
    header(["Work", "Against", "Its best setting and workers", "Its rate", "imgshard", "Ratio"])
    for title in RACES:
        if settings.only in title:
            race(title, settings.runs)
    if settings.only in "first batch":
        first_batch(settings.runs)
