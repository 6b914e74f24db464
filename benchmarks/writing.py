"""imgshard against the scripts and tools that it replaces, and against its own image kernels."""

import functools
import shutil
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import workloads
from measuring import OUT, RELEASED, ROOT, Run, alternate, checked, convert, header, measure, row

IN_MEMORY = Path("/dev/shm/imgshard-benchmark")


class Peer(NamedTuple):
    title: str
    script: str  # In peers/.
    environment: str = ".venv-peers"

    def command(self, *arguments: object) -> list[object]:
        return [ROOT / self.environment / "bin/python", ROOT / "benchmarks/peers" / self.script, *arguments]


POOL = Peer("Pillow in a pool", "pool.py")
PEERS = (
    POOL,
    Peer("WebDataset in a pool", "with_webdataset.py", ".venv-loaders"),
    Peer("litdata's `optimize`", "with_litdata.py", ".venv-loaders"),
    Peer("img2dataset", "with_img2dataset.py"),
    Peer("One process", "single.py"),
)


class Work(NamedTuple):
    title: str
    manifest: Callable[[int], Path]
    rows: int
    peers: tuple[Peer, ...]
    side: int = 0  # The shorter side, or 0 to keep the size.
    quality: int = 95
    out: Path = OUT
    against_release: bool = False


WORK = [
    Work("50,000 ImageNet rows, resized", workloads.imagenet, 50_000, (), side=256, quality=90),
    Work(
        "10,000 ImageNet rows, resized", workloads.imagenet, 10_000, PEERS, side=256, quality=90, against_release=True
    ),
    Work("500 12-megapixel JPEGs, resized", workloads.photos, 500, (POOL,), side=256),
    Work("20,000 ImageNet rows, not resized", workloads.imagenet, 20_000, (POOL,), out=IN_MEMORY),
    Work("200,000 32x32 PNGs, not resized", workloads.small, 200_000, (POOL,)),
]


def kernels(*arguments: object) -> Run:
    run = measure([ROOT / ".venv/bin/python", ROOT / "benchmarks/kernels.py", *arguments])
    return run._replace(seconds=float(run.output))


def race(work: Work, count: int) -> None:
    source = work.manifest(work.rows)
    options = ["--resize", work.side, "--quality", work.quality] if work.side else []
    commands = {"imgshard": convert(source, *options, out=work.out)}
    if work.against_release:
        commands["The last release"] = convert(source, *options, out=work.out, command=RELEASED)
    commands |= {peer.title: peer.command(source, work.out, work.side) for peer in work.peers}
    contenders = {name: functools.partial(checked, each, work.rows, out=work.out) for name, each in commands.items()}
    runs = alternate(contenders | {"kernels": functools.partial(kernels, source, work.side, work.quality)}, count)
    shutil.rmtree(IN_MEMORY, ignore_errors=True)

    ours, floor = runs["imgshard"].seconds, runs["kernels"].seconds
    row(work.title, "imgshard", f"{ours:.1f} s", "", f"{floor:.1f} s ({floor / ours:.0%})")
    for title in list(commands)[1:]:
        theirs = runs[title].seconds
        row("", title, f"{theirs:.1f} s", f"**{theirs / ours:.2f}x**", "")


def main(settings: Namespace) -> None:
    header(["Work", "By", "Time", "Against imgshard", "Kernels alone"])
    for work in WORK:
        if settings.only in work.title:
            race(work, settings.runs)
