"""Pascal VOC: an XML file for each image."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import storage
from ...errors import BadRow
from ...storage import Stores
from ...targets.annotation import Annotation, Drawn
from ..fetch import fetch
from ..rows import Row
from .annotated import BROKEN, as_flag, class_name, declared_side, numbers
from .file_for_each import FileForEach
from .shapes import MASKS_WERE_LEFT, box_around, corners_of, upright
from .xml_files import head_of, parse_xml

_ROOT_ELEMENT = re.compile(rb"<annotation[\s>/]")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def is_voc(stores: Stores, path: str) -> bool:
    """Whether an XML file starts as VOC's do."""
    return _ROOT_ELEMENT.search(head_of(stores, path)) is not None


class Voc(FileForEach):
    """The devkit's folders, or files beside their images."""

    form = "Pascal VOC"
    outcome_without_file = "They are left out. To store one as a picture with no objects, give it a file with none."

    def annotated_rows(self) -> Iterator[Row]:
        self._has_polygons = False
        yield from super().annotated_rows()
        if self._has_polygons and not self.options.object_masks:
            self.advice.append(MASKS_WERE_LEFT)

    def stated_name(self, path: str) -> str:
        return _text(self._parse(path), "filename")

    def is_annotation(self, path: str) -> bool:
        return is_voc(self._files, storage.join(self.annotations.folder, path))

    def without_file(self, is_listed: bool) -> None:
        if is_listed:
            raise BadRow("no annotation", "it is in a split's list, and has no XML file. Add one, or remove the line.")

    def read(self, path: str) -> Annotation:
        root, box_format = self._parse(path), self.options.box_format or "xyxy"
        elements = [each for each in root.findall("object") if not as_flag(_text(each, "deleted"))]
        self._has_polygons |= root.find("object/polygon") is not None
        return Annotation(
            objects=[_drawn(element, box_format, self.options.object_masks) for element in elements],
            box_format=box_format,
            height=declared_side(_text(root, "size/height")),
            width=declared_side(_text(root, "size/width")),
        )

    def _parse(self, path: str) -> Any:
        data, _ = fetch(self._files, self.annotations.folder, path, self.options.max_row_bytes, "--max-row-bytes")
        root = parse_xml(data, self.options.encoding)
        if root.tag != "annotation":
            raise BadRow(BROKEN, f"it starts with <{root.tag}>, and VOC's files with <annotation>. Export it as VOC.")
        return root


def _text(element: Any, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _drawn(element: Any, box_format: str, with_outline: bool) -> Drawn:
    """The parts of an object, such as a person's hands, are not objects."""
    name = class_name(_text(element, "name"))
    if not name:
        raise BadRow(BROKEN, "an object has no <name>. Give it one.")

    def read(shape: str, keys: tuple[str, ...]) -> list[float]:
        return numbers([_text(element, f"{shape}/{key}") for key in keys], f"the <{shape}> of a {name!r}", len(keys))

    points = _polygon(element.find("polygon"))
    if element.find("robndbox") is not None:
        *centred, radians = read("robndbox", ("cx", "cy", "w", "h", "angle"))
        box = box_around(corners_of(centred, "center_xywh", math.degrees(radians)), box_format)
    elif points is not None and element.find("bndbox") is None:
        box = box_around(points, box_format)
    else:
        box = upright(read("bndbox", _CORNERS), box_format, _rotation(element))
    outline = [points.ravel().tolist()] if with_outline and points is not None else None
    return Drawn(box, name, difficult=as_flag(_text(element, "difficult")), outline=outline)


def _polygon(element: Any) -> np.ndarray | None:
    """Its points are <x1> and <y1> and so on, or each a <pt> with an <x> and a <y>."""
    sides = [] if element is None else [each for each in element.iter() if re.fullmatch(r"[xy]\d*", each.tag)]
    x, y = (numbers([each.text for each in sides if each.tag[0] == axis], "a <polygon>") for axis in "xy")
    return np.column_stack([x, y]) if len(x) == len(y) > 0 else None


def _rotation(element: Any) -> float:
    """CVAT writes it among an object's attributes, in degrees."""
    stated = [
        _text(each, "value") for each in element.iterfind("attributes/attribute") if _text(each, "name") == "rotation"
    ]
    return numbers([(stated and stated[0]) or _text(element, "rotation") or 0], "a rotation", 1)[0]
