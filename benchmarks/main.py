"""Runs the benchmarks that are named. Start it with run.sh."""

import argparse
import importlib
import os

NAMES = [
    "writing",
    "metadata",
    "preparing",
    "exporting",
    "memory",
    "scale",
    "scanning",
    "sources",
    "detection",
    "archives",
    "web",
    "updating",
    "object_stores",
    "committing",
    "layouts",
    "reading",
    "loaders",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="benchmarks/run.sh")
    parser.add_argument("names", nargs="*", help=", ".join(NAMES))
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--only", default="", help="only the workloads whose title has this text")
    settings = parser.parse_args()
    if unknown := set(settings.names) - set(NAMES):
        parser.error(f"there is no benchmark {min(unknown)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", NO_ALBUMENTATIONS_UPDATE="1", WANDB_MODE="disabled")
    os.environ.update(LITDATA_DISABLE_VERSION_CHECK="1")
    for name in settings.names or NAMES:
        print(f"\n## {name}\n", flush=True)
        importlib.import_module(name).main(settings)
