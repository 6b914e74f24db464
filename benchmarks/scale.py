"""Ten times the rows."""

import functools
import shutil
from argparse import Namespace

import workloads
from measuring import OUT, ROOT, alternate, checked, convert, header, measure, row


def main(settings: Namespace) -> None:
    sizes = (100_000, 1_000_000)
    contenders = {rows: functools.partial(checked, convert(workloads.small(rows)), rows, True) for rows in sizes}
    runs = alternate(contenders, settings.runs)
    header(["32x32 PNGs", "Time", "Against the first", "Peak memory"])
    for rows, run in runs.items():
        row(
            f"{rows:,}",
            f"{run.seconds:.1f} s",
            f"{run.seconds / runs[sizes[0]].seconds:.1f}x",
            f"{run.peak / 1e6:.0f} MB",
        )

    print()
    header(["On the million", "Time", "Peak memory", "Page"])
    dataset, page = OUT.with_name("million"), OUT.with_name("report.html")
    shutil.rmtree(dataset, ignore_errors=True)
    OUT.rename(dataset)
    for name, *options in (["inspect"], ["verify"], ["preview", "-o", page]):
        run = measure([ROOT / ".venv/bin/imgshard", name, dataset, *options], watch_memory=True)
        size = f"{page.stat().st_size / 1e6:.1f} MB" if options else ""
        row(f"`{name}`", f"{run.seconds:.1f} s", f"{run.peak / 1e6:.0f} MB", size)
    shutil.rmtree(dataset)
