"""The floor: imgshard's own image work on every core, with no start-up, Beam or writing. Prints its seconds.

kernels.py MANIFEST SIDE QUALITY
"""

import csv
import multiprocessing
import sys
import time
from pathlib import Path

from imgshard.machine import usable_cores
from imgshard.transforms.image.colour import Colour
from imgshard.transforms.image.decode import open_picture
from imgshard.transforms.image.geometry import Geometry

SIDE, QUALITY = map(int, sys.argv[2:])
RGB = Colour(3, "uint8")


def work(path: str) -> None:
    picture = open_picture(Path(path).read_bytes()).normalised(RGB)
    if SIDE:
        picture = picture.resized(Geometry.scaling(picture.geometry.canvas, SIDE))
    picture.encode("keep", QUALITY)


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        paths = [row["path"] for row in csv.DictReader(file)]
    work(paths[0])
    with multiprocessing.get_context("fork").Pool(usable_cores()) as pool:
        start = time.perf_counter()
        pool.map(work, paths, max(1, len(paths) // 200))
        print(time.perf_counter() - start)
