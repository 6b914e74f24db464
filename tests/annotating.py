"""Writing small detection sources, and reading their records with TensorFlow alone."""

import json

import numpy as np

from helpers import by_name, examples, picture, write

SIDES = ("xmin", "ymin", "xmax", "ymax")


def coco(path, images, categories=("cat", "dog"), folder=None):
    """`images` maps a name to its objects, each a category id, an xywh box and any other keys. Pictures are 40x80."""
    listed, annotations = [], []
    for id, (name, objects) in enumerate(images.items(), 1):
        picture(f"{folder or str(path).rpartition('/')[0]}/{name}", id, 40, 80)
        listed.append({"id": id, "file_name": name, "height": 40, "width": 80})
        for category, box, *more in objects:
            annotations.append({"image_id": id, "category_id": category, "bbox": box, **dict(*more)})
    by_id = categories if isinstance(categories, dict) else dict(enumerate(categories, 1))
    document = {"images": listed, "annotations": annotations}
    document["categories"] = [{"id": id, "name": name} for id, name in by_id.items()]
    return write(path, json.dumps(document))


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    return write(path, json.dumps(document))


def voc(objects, size=(40, 80), filename=""):
    """Return the text of a file. Each object is a name and an xyxy box."""
    elements = ""
    for name, box in objects:
        corners = "".join(f"<{side}>{number}</{side}>" for side, number in zip(SIDES, box, strict=True))
        elements += f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>"
    declared = f"<size><width>{size[1]}</width><height>{size[0]}</height></size>"
    return f"<annotation><filename>{filename}</filename>{declared}{elements}</annotation>"


def pixel_boxes(example):
    """Return a record's boxes as xyxy."""
    sides = (example["image/width"] + example["image/height"]) * 2
    return np.array([example[f"image/object/bbox/{side}"] for side in SIDES]).T.reshape(-1, 4) * sides


def objects(out="out", split=""):
    """Return each picture's objects by its filename, each as its class's name and its xyxy box to three decimals."""
    return {
        name: [
            (text.decode(), box)
            for text, box in zip(
                example["image/object/class/text"], pixel_boxes(example).round(3).tolist(), strict=True
            )
        ]
        for name, example in by_name(out, split).items()
    }


def class_ids(out="out"):
    """Return the id that the records give to each name."""
    pairs = set()
    for example in examples(out):
        pairs |= set(zip(example["image/object/class/text"], example["image/object/class/label"], strict=True))
    assert len(dict(pairs)) == len(pairs)
    return {name.decode(): id for name, id in pairs}
