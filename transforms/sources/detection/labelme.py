"""LabelMe: a JSON file of shapes for each image."""

import base64
import collections
import io
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from ... import storage
from ...errors import BadRow
from ...image.geometry import Size
from ...json_text import parse_json
from ...storage import Stores
from ...targets.annotation import Annotation, Drawn
from ...text import stated_encoding
from ..fetch import fetch
from ..rows import Row
from .annotated import BROKEN, as_flag, class_name, declared_side, numbers
from .file_for_each import FileForEach
from .shapes import MASKS_WERE_LEFT, corners_of, ellipse, of_patch, of_polygons
from .xml_files import head_of

_SHAPES = re.compile(rb'"shapes"\s*:\s*\[')
_WITH_AN_AREA = ("polygon", "rectangle", "rotation", "oriented_rectangle", "circle", "mask")


def is_labelme(stores: Stores, path: str) -> bool:
    """Whether a JSON file starts as LabelMe's do."""
    return _SHAPES.search(head_of(stores, path)) is not None


class LabelMe(FileForEach):
    """Shapes that have one label and one group_id are one object."""

    form = "LabelMe"
    outcome_without_file = "They are left out. To store one as a picture with no objects, give it a file with none."

    def annotated_rows(self) -> Iterator[Row]:
        self._shapes = collections.Counter[str]()
        yield from super().annotated_rows()
        self.tell_of_shapes(self._shapes, _WITH_AN_AREA)
        if self._shapes.keys() & {"polygon", "circle", "mask"} and not self.options.object_masks:
            self.advice.append(MASKS_WERE_LEFT)

    def is_annotation(self, path: str) -> bool:
        return is_labelme(self._files, storage.join(self.annotations.folder, path))

    def without_file(self, is_listed: bool) -> None:
        if is_listed:
            raise BadRow("no annotation", "it is in a split's list, and has no JSON file. Add one, or remove the line.")

    def stated_name(self, path: str) -> str:
        return str(self._parse(path).get("imagePath") or "")

    def read(self, path: str) -> Annotation:
        document = self._parse(path)
        height, width = (declared_side(document.get(side)) for side in ("imageHeight", "imageWidth"))
        if isinstance(flags := document.get("flags"), dict) and any(map(as_flag, flags.values())):
            self._shapes["flag"] += 1
        try:
            return Annotation(
                list(self._objects(document["shapes"], Size(int(height), int(width)))), "xyxy", height, width
            )
        except (KeyError, TypeError, ValueError, AttributeError, OSError) as error:
            raise BadRow(BROKEN, f"its shapes are not as LabelMe writes them ({error!r}). Save it again.") from error

    def _objects(self, shapes: list[dict[str, Any]], size: Size) -> Iterator[Drawn]:
        polygons: dict[tuple[str, object], list[np.ndarray]] = collections.defaultdict(list)
        for number, shape in enumerate(shapes):
            kind, name = shape.get("shape_type") or "polygon", class_name(shape["label"])
            self._shapes[kind] += 1
            points = np.array([numbers(point, "a point", 2) for point in shape["points"]])
            if not name:
                raise BadRow(BROKEN, "a shape has no label. Give it one.")
            if kind == "mask":
                patch = np.asarray(Image.open(io.BytesIO(base64.b64decode(shape["mask"]))).convert("L"))
                yield of_patch(name, patch, int(points[0, 0]), int(points[0, 1]), size, self.options.object_masks)
            elif kind in _WITH_AN_AREA:
                group = shape.get("group_id")
                is_part = group is not None and kind == "polygon"
                polygons[name, group if is_part else f"shape {number}"].append(_outline(kind, points))
        for (name, _), parts in polygons.items():
            yield of_polygons(name, parts, self.options.object_masks)

    def _parse(self, path: str) -> dict[str, Any]:
        limit = self.options.max_file_bytes  # It may hold the image too.
        data, _ = fetch(self._files, self.annotations.folder, path, limit)
        encoding = stated_encoding(data, self.options.encoding) or json.detect_encoding(data)
        try:
            document = parse_json(data.decode(encoding))
        except ValueError as error:
            raise BadRow(BROKEN, f"it is not JSON ({error}). Mend it, or name its encoding with --encoding.") from error
        return document if isinstance(document, dict) else {}


def _outline(kind: str, points: np.ndarray) -> np.ndarray:
    if kind == "circle":
        radius = math.dist(*points)
        return ellipse(points[0, 0], points[0, 1], radius, radius)
    if kind == "rectangle" and len(points) == 2:
        return corners_of(points.ravel().tolist())
    if len(points) < 3:
        raise BadRow(BROKEN, f"a {kind} has only {len(points)} points. Draw it again.")
    return points
