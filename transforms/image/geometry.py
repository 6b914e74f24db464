"""What is done to an image's frame, as a value that its pixels and each of its targets can follow."""

from typing import NamedTuple

import numpy as np

from . import orientation


class Size(NamedTuple):
    """The sides of an image, in pixels."""

    height: int
    width: int

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Size":
        """Take the first two sides of an array's shape. One that is missing counts as 1."""
        return cls(*(*shape, 1, 1)[:2])

    def turned(self, turn: int) -> "Size":
        """Return the size after the EXIF orientation `turn` is applied, or undone."""
        return Size(self.width, self.height) if orientation.swaps_sides(turn) else self

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"


def shorter_side(size: Size, target: int) -> Size:
    """Scale `size` so that its shorter side is `target`."""
    short = min(size)
    # Rounds down. Stored sizes are part of the format, so the rounding must not change.
    return Size(size.height * target // short, size.width * target // short)


class Geometry(NamedTuple):
    """A frame of the size `source` is turned, cropped to a centred `window`, `scaled`, and padded to `canvas`."""

    source: Size
    turn: int  # An EXIF orientation, from 1 to 8. These cover every flip too.
    window: tuple[float, float]  # Its height and width, which need not be whole pixels.
    scaled: Size
    canvas: Size
    align: str | None = None  # Where padding leaves the picture: "left", or else in the centre.

    @classmethod
    def turning(cls, source: Size, turn: int = 1) -> "Geometry":
        """Make the geometry that only applies an EXIF orientation."""
        upright = source.turned(turn)
        return cls(source, turn, upright, upright, upright)

    @classmethod
    def scaling(cls, source: Size, side: int) -> "Geometry":
        """Make the geometry that scales the shorter side to `side`, and keeps the aspect ratio."""
        scaled = shorter_side(source, side)
        return cls(source, 1, source, scaled, scaled)

    @classmethod
    def to_height(cls, source: Size, height: int) -> "Geometry":
        """Make the geometry that scales the height to `height`, and keeps the aspect ratio to the nearest pixel."""
        scaled = Size(height, max(1, round(source.width * height / source.height)))
        return cls(source, 1, source, scaled, scaled)

    @classmethod
    def fitting(cls, source: Size, size: tuple[int, int], fit: str = "stretch", align: str | None = None) -> "Geometry":
        """Make the geometry that gives exactly `size`. `fit` is stretch, crop or pad."""
        canvas = Size(*size)
        scales = (canvas.height / source.height, canvas.width / source.width)
        if fit == "crop":
            scale = max(scales)
            window = (min(source.height, canvas.height / scale), min(source.width, canvas.width / scale))
            return cls(source, 1, window, canvas, canvas)
        if fit == "pad":
            scale = min(scales)
            scaled = Size(max(1, round(source.height * scale)), max(1, round(source.width * scale)))
            return cls(source, 1, source, scaled, canvas, align)
        return cls(source, 1, source, canvas, canvas)

    def after(self, turning: "Geometry") -> "Geometry":
        """Return one geometry that first does `turning`, which only turns, and then this one, which does not."""
        return Geometry(turning.source, turning.turn, self.window, self.scaled, self.canvas, self.align)

    @property
    def upright(self) -> Size:
        """The size of the frame once it is turned."""
        return self.source.turned(self.turn)

    @property
    def resizes(self) -> bool:
        """Whether it does more than turn."""
        return not self.window == self.scaled == self.canvas == self.source.turned(self.turn)

    @property
    def pads(self) -> bool:
        """Whether some of the canvas stays empty."""
        return self.scaled != self.canvas

    @property
    def window_corner(self) -> tuple[float, float]:
        """The top and left of the window, in the turned frame."""
        height, width = self.window
        return (self.upright.height - height) / 2, (self.upright.width - width) / 2

    @property
    def picture_corner(self) -> tuple[int, int]:
        """The top and left of the scaled picture, on the canvas."""
        top = (self.canvas.height - self.scaled.height) // 2
        left = 0 if self.align == "left" else (self.canvas.width - self.scaled.width) // 2
        return top, left

    @property
    def halfway_pixels(self) -> int:
        """The most pixels that there may be when one side is scaled and the other is not yet."""
        window_height, window_width = self.window
        return int(max(window_height * self.scaled.width, self.scaled.height * window_width))

    def pad(self, scaled: np.ndarray, fill: np.ndarray | int) -> np.ndarray:
        """Lay an array of the size `scaled` on the canvas."""
        if not self.pads:
            return scaled
        height, width = self.scaled
        top, left = self.picture_corner
        padded = np.full((*self.canvas, *scaled.shape[2:]), fill, scaled.dtype)
        padded[top : top + height, left : left + width] = scaled
        return padded

    def move_nearest(self, plane: np.ndarray, fill: int = 0) -> np.ndarray:
        """Take an array of the size `source` through every step by nearest neighbour, which invents no value."""
        plane = orientation.apply(plane, self.turn)
        if not self.resizes:
            return plane
        top, left = self.window_corner
        rows = _nearest(top, self.window[0], self.scaled.height)
        columns = _nearest(left, self.window[1], self.scaled.width)
        return self.pad(plane[rows][:, columns], fill)

    def move_points(self, points: np.ndarray) -> np.ndarray:
        """Take points through every step. Their last axis is y and x, in pixels from the frame's outer corner."""
        turned = orientation.apply_to_points(points, self.turn, self.source)
        return (turned - self.window_corner) * np.divide(self.scaled, self.window) + self.picture_corner


def _nearest(start: float, window: float, count: int) -> np.ndarray:
    """Along one side, find the old pixel under the centre of each of `count` new ones."""
    return (start + (np.arange(count) + 0.5) * window / count).astype(int)
