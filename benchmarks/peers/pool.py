"""The quickest simple script: Pillow in a multiprocessing.Pool, each task writing its own shard, no TensorFlow.

pool.py MANIFEST OUT SIDE
"""

import multiprocessing
import os
import sys

from tfrecord.writer import TFRecordWriter
from with_pillow import prepared, read_rows


def write_shard(name: str, rows: list[tuple[str, int]], side: int) -> None:
    writer = TFRecordWriter(name)
    for path, label in rows:
        data, height, width = prepared(path, side)
        numbers = {"image/height": height, "image/width": width, "image/class/label": label}
        features = {"image/encoded": (data, "byte"), "image/filename": (path.encode(), "byte")}
        writer.write(features | {key: (number, "int") for key, number in numbers.items()})
    writer.close()


if __name__ == "__main__":
    rows, out, side = read_rows(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    os.makedirs(out)
    cores = len(os.sched_getaffinity(0))
    shards = 10 * cores
    with multiprocessing.Pool(cores) as pool:
        pool.starmap(write_shard, [(f"{out}/{i}.tfrecord", rows[i::shards], side) for i in range(shards)], 1)
