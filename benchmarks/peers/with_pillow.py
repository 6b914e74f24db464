"""What the peers that use Pillow share. With a side of 0, a file's bytes are kept after a full decode."""

import csv
import io

from PIL import Image


def read_rows(manifest: str) -> list[tuple[str, int]]:
    with open(manifest) as file:
        rows = list(csv.reader(file))[1:]
    ids = {name: id for id, name in enumerate(sorted({label for _, label in rows}))}
    return [(path, ids[label]) for path, label in rows]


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
