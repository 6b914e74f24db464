"""What a source says about the objects in one picture, before the picture has been seen."""

import json
from typing import Any, NamedTuple

import numpy as np

from ..format.boxes import BoxFormat


class Drawn(NamedTuple):
    """One object. Its coordinates are all in the unit of the annotation's box format."""

    box: list[float]
    name: str  # Of its class.
    area: float = 0  # 0 stands for the area of its box.
    is_crowd: int = 0
    difficult: int = 0
    keypoints: list[float] | None = None  # The x, y and visibility of one point after another.
    outline: Any = None  # Polygons or run lengths, as COCO's "segmentation" has them.


class Annotation(NamedTuple):
    """The objects in one picture."""

    objects: list[Drawn]
    box_format: str
    height: float = 0  # These are the sides of the picture that the objects were drawn on. 0 stands for the real one.
    width: float = 0
    source_id: int | None = None

    def to_cell(self, with_outlines: bool) -> str | bytes:
        """Return what a row holds. Outlines are bulky, and bytes go to the spool and not through the shuffle."""
        text = json.dumps(self, separators=(",", ":"))
        return text.encode() if with_outlines else text

    @classmethod
    def from_cell(cls, cell: str | bytes) -> "Annotation":
        """Read what `to_cell` returned."""
        objects, *rest = json.loads(cell)
        return cls([Drawn._make(drawn) for drawn in objects], *rest)

    def corners(self) -> np.ndarray:
        """Return the top, left, bottom and right of each box, in its own unit. They may be inverted."""
        numbers = np.array([drawn.box for drawn in self.objects], float).reshape(-1, 4)
        return np.stack(BoxFormat.named(self.box_format).to_corners(tuple(numbers.T)), axis=-1)
