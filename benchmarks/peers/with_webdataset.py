"""Pillow in a pool, each task writing its own WebDataset shard.  with_webdataset.py MANIFEST OUT SIDE"""

import multiprocessing
import os
import sys

sys.modules["torch"] = None  # Writing needs no PyTorch, so its import is not counted.

from webdataset import TarWriter  # noqa: E402
from with_pillow import prepared, read_rows  # noqa: E402


def write_shard(name: str, rows: list[tuple[str, int]], side: int) -> None:
    with TarWriter(name) as writer:
        for number, (path, label) in enumerate(rows):
            data, _, _ = prepared(path, side)
            writer.write({"__key__": str(number), "jpg": data, "cls": label})


if __name__ == "__main__":
    rows, out, side = read_rows(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    os.makedirs(out)
    cores = len(os.sched_getaffinity(0))
    shards = 10 * cores
    with multiprocessing.Pool(cores) as pool:
        pool.starmap(write_shard, [(f"{out}/{i}.tar", rows[i::shards], side) for i in range(shards)], 1)
