"""A conversion and then an export, against writing WebDataset directly."""

import functools
import shutil
from argparse import Namespace

import workloads
from measuring import COMMAND, OUT, SCRATCH, alternate, checked, convert, header, measure, row
from writing import PEERS

ROWS = 20_000
EXPORT = SCRATCH / "export"


def export(to: str) -> list[object]:
    return [COMMAND, "export", OUT, EXPORT, "--to", to]


def main(settings: Namespace) -> None:
    source, peer = workloads.imagenet(ROWS), PEERS[1]
    conversion = convert(source, "--resize=256", "--quality=90")
    contenders = {
        "`convert --resize 256`": functools.partial(checked, conversion, ROWS),
        "`--to webdataset`": functools.partial(checked, export("webdataset"), ROWS, True, EXPORT),
        **{f"`--to {to}`": functools.partial(measure, export(to), True, EXPORT) for to in ("parquet", "arrayrecord")},
        peer.title: functools.partial(checked, peer.command(source, EXPORT, 256), ROWS, out=EXPORT),
    }
    runs = alternate(contenders, settings.runs)
    converting, to_tars, *_, directly = runs.values()
    header([f"{ROWS:,} ImageNet rows", "Time", "Against the conversion", "Peak memory"])
    for title, run in runs.items():
        peak = f"{run.peak / 1e6:.0f} MB" if run.peak else ""
        row(title, f"{run.seconds:.1f} s", f"{run.seconds / converting.seconds:.0%}", peak)
    print(f"\nConverting and exporting is {directly.seconds / (converting.seconds + to_tars.seconds):.2f}x as fast.\n")

    checked([*conversion, "--shards=1"], ROWS)
    header(["All in one shard", "Peak memory"])
    for to in ("webdataset", "parquet", "arrayrecord"):
        row(f"`--to {to}`", f"{measure(export(to), True, EXPORT).peak / 1e6:.0f} MB")
    shutil.rmtree(EXPORT)
