"""COCO files: the time against the usual script, and how time and memory grow with the objects."""

import functools
import json
import random
import sys
from argparse import Namespace
from pathlib import Path

from PIL import Image

from measuring import OUT, ROOT, SCRATCH, alternate, checked, convert, header, row

COCO = ROOT.parent / "shared/data/detection/coco"
HOME = SCRATCH / "detection"
LISTED_IMAGES = 12_000
GENERATED_IMAGES = 120_000
POINTS_IN_A_POLYGON = 24  # About as many as COCO's have.


def listed_often() -> Path:
    """Make a file that lists the real pictures and their objects again and again, under new ids."""
    path = HOME / "listed.json"
    if path.exists():
        return path
    pictures = []
    for split in ("train2017", "val2017"):
        real = json.loads((COCO / f"annotations/instances_{split}.json").read_text())
        for image in real["images"]:
            objects = [each for each in real["annotations"] if each["image_id"] == image["id"]]
            pictures.append((image | {"file_name": f"{split}/{image['file_name']}"}, objects))
    images, annotations = [], []
    for id in range(LISTED_IMAGES):
        image, objects = pictures[id % len(pictures)]
        images.append(image | {"id": id})
        annotations += [each | {"image_id": id} for each in objects]
    random.Random(0).shuffle(annotations)
    HOME.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": real["categories"]}))
    return path


def generated(images: int, objects: int) -> Path:
    """Make a file whose objects come in no order. All its images are one small picture, so that they cost little."""
    path = HOME / f"{images}-{objects}.json"
    if path.exists():
        return path
    HOME.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (64, 48), "grey").save(HOME / "grey.jpg")
    chance = random.Random(0)
    listed = [{"id": id, "file_name": "grey.jpg", "width": 640, "height": 480} for id in range(images)]
    with open(path, "w") as file:
        file.write(f'{{"images": {json.dumps(listed)}, "annotations": [')
        for id in range(objects):
            x, y = (round(chance.uniform(0, 300), 2) for _ in "xy")
            polygon = [round(start + chance.uniform(0, 99), 2) for start in (x, y) * POINTS_IN_A_POLYGON]
            each = {"id": id, "image_id": chance.randrange(images), "category_id": chance.randint(1, 80), "iscrowd": 0}
            each |= {"bbox": [x, y, 99, 99], "area": round(chance.uniform(99, 9000), 4), "segmentation": [polygon]}
            file.write(("," if id else "") + json.dumps(each))
        file.write(f'], "categories": {json.dumps([{"id": id, "name": f"class {id}"} for id in range(1, 81)])}}}')
    return path


def against_the_script(settings: Namespace) -> None:
    source = listed_often()
    commands = {
        "imgshard": convert(source, "--root", COCO, "--resize", 256, "--quality", 90),
        "The usual script, in a pool": [sys.executable, ROOT / "benchmarks/peers/coco_pool.py", source, COCO, OUT, 256],
    }
    contenders = {name: functools.partial(checked, command, LISTED_IMAGES) for name, command in commands.items()}
    runs = alternate(contenders, settings.runs)
    header([f"{LISTED_IMAGES:,} COCO pictures, resized to 256", "Time", "Against imgshard"])
    for name, run in runs.items():
        row(name, f"{run.seconds:.1f} s", f"{run.seconds / runs['imgshard'].seconds:.2f}x")


def growth(settings: Namespace) -> None:
    work = [(12_000, 90_000, ""), (GENERATED_IMAGES, 900_000, ""), (GENERATED_IMAGES, 900_000, "--object-masks")]
    contenders = {
        (images, objects, options): functools.partial(
            checked, convert(generated(images, objects), *options.split()), images, True
        )
        for images, objects, options in work
    }
    header(["Images", "Objects", "Options", "Time", "Peak memory"])
    for (images, objects, options), run in alternate(contenders, settings.runs).items():
        row(
            f"{images:,}",
            f"{objects:,}",
            options and f"`{options}`",
            f"{run.seconds:.1f} s",
            f"{run.peak / 1e6:.0f} MB",
        )


def main(settings: Namespace) -> None:
    for part in (against_the_script, growth):
        if settings.only in part.__name__:
            part(settings)
            print()
