"""The quickest simple script: Pillow in a multiprocessing.Pool, each task writing its own shard, no TensorFlow.

pool.py MANIFEST OUT SIDE. With a side of 0, the file's bytes are stored after a full decode has checked them.
"""

import csv
import io
import multiprocessing
import os
import sys

from PIL import Image
from tfrecord.writer import TFRecordWriter


def prepared(path: str, side: int) -> tuple[bytes, int, int]:
    with open(path, "rb") as file:
        data = file.read()
    image = Image.open(io.BytesIO(data))
    image.load()
    if side:
        size = (image.width * side // min(image.size), image.height * side // min(image.size))
        image, file = image.convert("RGB").resize(size, Image.LANCZOS), io.BytesIO()
        image.save(file, "JPEG", quality=90)
        data = file.getvalue()
    return data, image.height, image.width


def write_shard(name: str, rows: list[tuple[str, int]], side: int) -> None:
    writer = TFRecordWriter(name)
    for path, label in rows:
        data, height, width = prepared(path, side)
        numbers = {"image/height": height, "image/width": width, "image/class/label": label}
        features = {"image/encoded": (data, "byte"), "image/filename": (path.encode(), "byte")}
        writer.write(features | {key: (number, "int") for key, number in numbers.items()})
    writer.close()


def read_rows(manifest: str) -> list[tuple[str, int]]:
    with open(manifest) as file:
        rows = list(csv.reader(file))[1:]
    ids = {name: id for id, name in enumerate(sorted({label for _, label in rows}))}
    return [(path, ids[label]) for path, label in rows]


if __name__ == "__main__":
    rows, out, side = read_rows(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    os.makedirs(out)
    cores = len(os.sched_getaffinity(0))
    shards = 10 * cores
    with multiprocessing.Pool(cores) as pool:
        pool.starmap(write_shard, [(f"{out}/{i}.tfrecord", rows[i::shards], side) for i in range(shards)], 1)
