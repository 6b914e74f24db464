"""The way from a point of a record's picture back to that point of the source's picture."""

import functools
import math
from typing import NamedTuple

import numpy as np

from .geometry import Geometry, Size

_THREE_POINTS = np.array([(0, 0), (1, 0), (0, 1)], float)


class WayBack(NamedTuple):
    """The source's y is `yy * y + yx * x + y0`, and its x likewise. Records store these eight numbers in this order."""

    yy: float
    yx: float
    y0: float
    xy: float
    xx: float
    x0: float
    height: float  # Of the source's picture.
    width: float

    @classmethod
    def of(cls, matrix: np.ndarray, source: tuple[float, float]) -> "WayBack":
        """Make it from a matrix that takes y, x and 1."""
        return cls._make([*matrix[:2].ravel().tolist(), *source])

    @property
    def matrix(self) -> np.ndarray:
        return np.array([self[0:3], self[3:6], (0, 0, 1)], float)


UNKNOWN = WayBack._make([math.nan] * len(WayBack._fields))  # A user's function has made a picture of another size.


def forward_matrix(geometry: Geometry) -> np.ndarray:
    """Return the matrix that takes y, x and 1 from the source of `geometry` to its canvas."""
    origin, down, across = geometry.move_points(_THREE_POINTS)
    return np.vstack([np.column_stack([down - origin, across - origin, origin]), (0, 0, 1)])


@functools.lru_cache(1024)
def back_through(geometry: Geometry, earlier: WayBack | None) -> WayBack | None:
    """Return the way back from the canvas of `geometry`, whose source has the way `earlier`. None is no change."""
    if geometry.turn == 1 and not (geometry.resizes or geometry.flip):
        return earlier
    matrix = np.linalg.inv(forward_matrix(geometry))
    if earlier is None:
        return WayBack.of(matrix, geometry.source)
    return WayBack.of(earlier.matrix @ matrix, (earlier.height, earlier.width))


def to_upright(turning: Geometry) -> WayBack:
    """Return the way for a file whose targets were drawn on it after `turning`, which then counts as the source."""
    return WayBack.of(forward_matrix(turning), turning.upright)


def from_row(top: int, source: Size) -> WayBack:
    """Return the way for the rows of a picture from `top` on."""
    return WayBack(1, 0, top, 0, 1, 0, *source)
