"""Peak memory as the job grows, and whether a single shard keeps every core busy."""

import functools
from argparse import Namespace

import workloads
from measuring import alternate, checked, convert, header, row

WORK = [(2_000, ""), (20_000, ""), (20_000, "--shards 1"), (10_000, "--shards 1 --resize 256 --quality 90")]


def main(settings: Namespace) -> None:
    contenders = {
        (rows, options): functools.partial(checked, convert(workloads.imagenet(rows), *options.split()), rows, True)
        for rows, options in WORK
    }
    header(["ImageNet rows", "Options", "Time", "Peak memory", "Cores busy"])
    for (rows, options), run in alternate(contenders, settings.runs).items():
        row(
            f"{rows:,}",
            options and f"`{options}`",
            f"{run.seconds:.1f} s",
            f"{run.peak / 1e6:.0f} MB",
            f"{run.busy:.0%}",
        )
