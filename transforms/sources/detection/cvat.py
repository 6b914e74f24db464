"""CVAT for images: one XML file that lists images, each with its shapes."""

import collections
import posixpath
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import storage
from ...errors import BadRow, UsageError
from ...format.splits import split_kind
from ...image.geometry import Size
from ...image.signatures import IMAGE_EXTENSIONS, extension
from ...options import SourceOptions
from ...storage import Stores
from ...targets.annotation import Annotation, Drawn
from ...targets.cells import as_int, stored_name
from ..fetch import MISSING_FILE, fetch
from ..ignoring import SourceFiles
from ..pairing import pictures_called
from ..rows import Row
from ..sidecars import stem
from ..split_names import split_named_in
from .annotated import BROKEN, Annotated, class_name, declared_side, numbers, with_fault
from .image_files import Files
from .shapes import MASKS_WERE_LEFT, MOST_MASK_PIXELS, corners_of, ellipse, of_patch, of_polygons
from .xml_files import head_of, parse_xml

_START = re.compile(rb"<annotations[\s>].*<(version|meta|image\s)", re.DOTALL)
_WITH_AN_AREA = ("box", "polygon", "ellipse", "mask")


def is_cvat(stores: Stores, path: str) -> bool:
    """Whether an XML file starts as CVAT's do."""
    return _START.search(head_of(stores, path)) is not None


class Cvat(Annotated):
    """The files `names` below `folder`, and the `images` that they may speak of."""

    form = "CVAT for images"

    def __init__(
        self, folder: str, names: list[str], images: Files, files: SourceFiles, options: SourceOptions
    ) -> None:
        super().__init__(storage.join(folder, names[0]), options)
        self._folder, self._names, self._images, self._files = folder, names, images, files
        self._shapes = collections.Counter[str]()

    def annotated_rows(self) -> Iterator[Row]:
        for name in self._names:
            yield from self._rows_of(name)
        self.tell_of_shapes(self._shapes, _WITH_AN_AREA)
        if self._shapes.keys() & {"polygon", "ellipse", "mask"} and not self.options.object_masks:
            self.advice.append(MASKS_WERE_LEFT)

    def _rows_of(self, name: str) -> Iterator[Row]:
        path = storage.join(self._folder, name)
        try:
            root = parse_xml(
                fetch(self._files, self._folder, name, self.options.max_file_bytes)[0], self.options.encoding
            )
        except BadRow as fault:
            raise UsageError(f"{path}: {fault.detail}") from fault
        if root.find("track") is not None:
            raise UsageError(f"{path} is in CVAT's form for videos, which is not read. Export it as CVAT for images.")
        for label in root.iterfind("meta//labels/label/name"):
            self.class_ids.setdefault(class_name(label.text), len(self.class_ids) + 1)

        elements = root.findall("image")
        splits = [
            each.get("subset") if split_kind(each.get("subset", "")) else split_named_in(name) for each in elements
        ]
        keys = [
            _key(name, each.get("subset") or split or "", each.get("name", ""))
            for each, split in zip(elements, splits, strict=True)
        ]
        called = pictures_called(keys, self._images.paths)
        for element, split, key in zip(elements, splits, keys, strict=True):
            stated = posixpath.basename(element.get("name", "").replace("\\", "/"))
            images = [each for each in called[key] if each.endswith(stated)] or called[key]
            if not (images and self._files.is_ignored(self._images.folder, images[0])):
                yield self._row(element, images, split, path)

    def _row(self, element: Any, images: list[str], split: str | None, path: str) -> Row:
        image = images[0] if images else element.get("name", "")
        row = Row(stored_name(image), image, {}, split, {}, self._images.folder)
        try:
            if not images:
                raise BadRow(MISSING_FILE, f"no image in {self._images.folder} has this name. Add it, or set --root.")
            if images[1:]:
                raise BadRow("ambiguous id", f"it fits {' and '.join(images[:3])}. Rename or remove all but one.")
            height, width = (declared_side(element.get(side)) for side in ("height", "width"))
            self._shapes.update(shape.tag for shape in element)
            size = Size(int(height), int(width))
            objects = [self._drawn(shape, size) for shape in element if shape.tag in _WITH_AN_AREA]
        except BadRow as fault:
            return with_fault(row, fault, path)
        return self.with_objects(row, Annotation(objects, "xyxy", height, width, as_int(element.get("id"))))

    def _drawn(self, shape: Any, size: Size) -> Drawn:
        def read(*keys: str) -> list[float]:
            return numbers([shape.get(key) for key in keys], f"the {' '.join(keys)} of a {shape.tag}", len(keys))

        name, with_outline = class_name(shape.get("label")), self.options.object_masks
        if not name:
            raise BadRow(BROKEN, f"a {shape.tag} has no label. Give it one.")
        self.class_ids.setdefault(name, len(self.class_ids) + 1)
        (degrees,) = numbers([shape.get("rotation") or 0], "a rotation", 1)
        if shape.tag == "mask":
            left, top, width, height = map(int, read("left", "top", "width", "height"))
            return of_patch(name, _from_runs(shape.get("rle", ""), Size(height, width)), left, top, size, with_outline)
        if shape.tag == "box":
            points = corners_of(read("xtl", "ytl", "xbr", "ybr"), degrees=degrees)
        elif shape.tag == "ellipse":
            x, y, x_radius, y_radius = read("cx", "cy", "rx", "ry")
            points = ellipse(x, y, x_radius, y_radius, degrees)
        else:
            points = np.array([numbers(point.split(","), "a point", 2) for point in shape.get("points", "").split(";")])
        return of_polygons(name, [points], with_outline)


def _key(file: str, subset: str, image: str) -> str:
    path = image.replace("\\", "/")
    return posixpath.join(posixpath.dirname(file), subset, stem(path) if extension(path) in IMAGE_EXTENSIONS else path)


def _from_runs(text: str, size: Size) -> np.ndarray:
    """The runs go along the rows of a window, and the first is one of the background."""
    runs = np.array(numbers(text.split(","), "the rle of a mask"), np.int64)
    if min(size) < 1 or runs.min() < 0 or not runs.sum() == size.height * size.width <= MOST_MASK_PIXELS:
        raise BadRow(BROKEN, f"the runs of a mask do not add up to {size}. Draw it again.")
    return np.repeat(np.arange(len(runs), dtype=np.uint8) % 2, runs).reshape(size)
