"""Tiling with Pillow in a multiprocessing.Pool. Each task writes its own shard, and nothing is shuffled.

tile_pool.py MANIFEST OUT SIDE
"""

import io
import itertools
import multiprocessing
import os
import sys

from PIL import Image
from tfrecord.writer import TFRecordWriter
from with_pillow import read_rows


def write_shard(name: str, rows: list[tuple[str, int]], side: int) -> None:
    writer = TFRecordWriter(name)
    for path, label in rows:
        image = Image.open(path).convert("RGB")
        tops, lefts = ([*range(0, length - side, side), length - side] for length in (image.height, image.width))
        for top, left in itertools.product(tops, lefts):
            file = io.BytesIO()
            image.crop((left, top, left + side, top + side)).save(file, "JPEG", quality=90)
            numbers = {"image/class/label": label, "tile_y": top, "tile_x": left}
            features = {"image/encoded": (file.getvalue(), "byte"), "image/filename": (path.encode(), "byte")}
            writer.write(features | {key: (number, "int") for key, number in numbers.items()})
    writer.close()


if __name__ == "__main__":
    rows, out, side = read_rows(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    os.makedirs(out)
    cores = len(os.sched_getaffinity(0))
    shards = 10 * cores
    with multiprocessing.Pool(cores) as pool:
        pool.starmap(write_shard, [(f"{out}/{i}.tfrecord", rows[i::shards], side) for i in range(shards)], 1)
