"""The usual COCO script, json.load and Pillow, in a multiprocessing.Pool whose tasks each write their own shard.

coco_pool.py ANNOTATIONS IMAGES OUT SIDE. It imports no TensorFlow, and checks no box.
"""

import collections
import json
import multiprocessing
import os
import sys
from typing import Any

from pool import prepared
from tfrecord.writer import TFRecordWriter

Picture = tuple[dict[str, Any], list[dict[str, Any]]]


def write_shard(name: str, pictures: list[Picture], classes: dict[int, str], folder: str, side: int) -> None:
    writer = TFRecordWriter(name)
    for image, objects in pictures:
        data, height, width = prepared(f"{folder}/{image['file_name']}", side)
        boxes = [each["bbox"] for each in objects]
        features = {
            "image/encoded": (data, "byte"),
            "image/filename": (image["file_name"].encode(), "byte"),
            "image/source_id": (str(image["id"]).encode(), "byte"),
            "image/height": (height, "int"),
            "image/width": (width, "int"),
            "image/object/bbox/xmin": ([x / image["width"] for x, _, _, _ in boxes], "float"),
            "image/object/bbox/xmax": ([(x + w) / image["width"] for x, _, w, _ in boxes], "float"),
            "image/object/bbox/ymin": ([y / image["height"] for _, y, _, _ in boxes], "float"),
            "image/object/bbox/ymax": ([(y + h) / image["height"] for _, y, _, h in boxes], "float"),
            "image/object/class/label": ([each["category_id"] for each in objects], "int"),
            "image/object/class/text": ([classes[each["category_id"]].encode() for each in objects], "byte"),
            "image/object/area": ([each["area"] for each in objects], "float"),
            "image/object/is_crowd": ([each["iscrowd"] for each in objects], "int"),
        }
        writer.write(features)
    writer.close()


if __name__ == "__main__":
    source, folder, out, side = *sys.argv[1:4], int(sys.argv[4])
    with open(source) as file:
        coco = json.load(file)
    by_image = collections.defaultdict(list)
    for annotation in coco["annotations"]:
        by_image[annotation["image_id"]].append(annotation)
    pictures = [(image, by_image[image["id"]]) for image in coco["images"]]
    classes = {category["id"]: category["name"] for category in coco["categories"]}

    os.makedirs(out)
    cores = len(os.sched_getaffinity(0))
    shards = 10 * cores
    tasks = [(f"{out}/{i}.tfrecord", pictures[i::shards], classes, folder, side) for i in range(shards)]
    with multiprocessing.Pool(cores) as pool:
        pool.starmap(write_shard, tasks, 1)
