"""imgshard against the scripts and tools that it replaces."""

import functools
from argparse import Namespace

import workloads
from measuring import OUT, ROOT, Run, alternate, checked, convert, header, measure, row

PEERS = {"pool": "Pillow in a pool", "single": "One process", "with_img2dataset": "img2dataset"}
# A title, the input, its rows, the shorter side, the JPEG quality, and the ratio that is wanted against each peer.
WORK = [
    (
        "10,000 ImageNet rows, resized",
        workloads.imagenet,
        10_000,
        256,
        90,
        {"pool": 2, "single": 4, "with_img2dataset": 3},
    ),
    ("500 12-megapixel JPEGs, resized", workloads.photos, 500, 256, None, {"pool": 3.5}),
    ("20,000 ImageNet rows, not resized", workloads.imagenet, 20_000, 0, None, {"pool": 1.3}),
    ("200,000 32x32 PNGs, not resized", workloads.small, 200_000, 0, None, {"pool": 0.7}),
]


def kernels(*arguments: object) -> Run:
    run = measure([ROOT / ".venv/bin/python", ROOT / "benchmarks/kernels.py", *arguments])
    return run._replace(seconds=float(run.output))


def main(settings: Namespace) -> None:
    header(["Work", "Against", "Its time", "imgshard", "Ratio", "Target", "Kernels alone", "Cores busy"])
    for title, make, rows, side, quality, targets in WORK:
        if settings.only not in title:
            continue
        source = make(rows)
        options = ["--resize", side] * bool(side) + ["--quality", quality] * bool(quality)
        commands = {"imgshard": convert(source, *options)}
        for name in targets:
            commands[name] = [ROOT / ".venv-peers/bin/python", ROOT / f"benchmarks/peers/{name}.py", source, OUT, side]
        contenders = {name: functools.partial(checked, command, rows) for name, command in commands.items()}
        runs = alternate(
            contenders | {"kernels": functools.partial(kernels, source, side, quality or 95)}, settings.runs
        )
        ours, floor = runs["imgshard"], runs["kernels"].seconds
        for name, target in targets.items():
            theirs = runs[name].seconds
            times = (f"{theirs:.1f} s", f"{ours.seconds:.1f} s", f"**{theirs / ours.seconds:.2f}x**", f"{target}x")
            row(title, PEERS[name], *times, f"{floor:.1f} s ({floor / ours.seconds:.0%})", f"{ours.busy:.0%}")
