"""Draws a small folder of shapes to try imgshard on, and reads a dataset back.

python scripts/sample.py make FOLDER
python scripts/sample.py read DATASET
"""

import os
import random
import sys
from pathlib import Path

from PIL import Image, ImageColor, ImageDraw

CORNERS = {"circle": 64, "hexagon": 6, "square": 4, "triangle": 3}


def make(folder: str) -> None:
    """Pictures as mixed as real ones: of all sizes, and some grey, transparent or CMYK."""
    chance = random.Random(0)
    for shape, corners in CORNERS.items():
        Path(folder, shape).mkdir(parents=True, exist_ok=True)
        for number in range(chance.randint(25, 60)):
            width, height, hue = chance.randint(120, 260), chance.randint(120, 260), chance.randrange(360)
            image = Image.new("RGB", (width, height), ImageColor.getrgb(f"hsl({hue},60%,88%)"))
            circle = (width / 2, height / 2, min(width, height) * chance.uniform(0.25, 0.45))
            ImageDraw.Draw(image).regular_polygon(circle, corners, chance.randrange(360), f"hsl({hue},65%,45%)")
            mode, ending = chance.choice([("RGB", "jpg")] * 5 + [("L", "jpg"), ("CMYK", "jpg"), ("RGBA", "png")])
            image.convert(mode).save(Path(folder, shape, f"{number:03d}.{ending}"))


def read(dataset: str) -> None:
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")  # TensorFlow's start-up notes.
    import imgshard

    classes = imgshard.info(dataset).classes or []
    batches = imgshard.load(dataset, split="train", size=(64, 64), batch_size=8, as_supervised=True)
    images, labels = next(iter(batches))
    print(f"Read back {len(batches)} batches. The first is {images.dtype.name} {images.shape}, and shows:")
    print(" ", ", ".join(classes[label] for label in labels))


if __name__ == "__main__":
    {"make": make, "read": read}[sys.argv[1]](sys.argv[2])
