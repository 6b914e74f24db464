"""What is done to an image's frame, as a value that its pixels and each of its targets can follow."""

from typing import NamedTuple

import numpy as np

from . import orientation

AT_THE_CORNER = "corner"  # A tile is padded below and to the right, so that its coordinates stay.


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
    """A frame of the size `source` is turned, cropped to a `window`, `scaled`, padded to `canvas`, and flipped."""

    source: Size
    turn: int  # An EXIF orientation, from 1 to 8.
    window: tuple[float, float]  # Its height and width, which need not be whole pixels.
    scaled: Size
    canvas: Size
    align: str | None = None  # Where padding leaves the picture: "left", AT_THE_CORNER, or else in the centre.
    # The top and left of a window that is cut out at whole pixels, in the turned frame. Any other window is centred.
    corner: tuple[float, float] | None = None
    flip: bool = False  # Whether left and right change places at the very end. Only readers do that.
    grain: int = 1  # Padding comes in steps of this many pixels.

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

    @classmethod
    def cutting(cls, source: Size, corner: tuple[int, int], window: tuple[int, int], size: Size) -> "Geometry":
        """Make the geometry that cuts out a `window` at `corner`, and stretches it to `size`."""
        return cls(source, 1, window, size, size, None, corner)

    def after(self, turning: "Geometry") -> "Geometry":
        """Return one geometry that first does `turning`, which only turns, and then this one, which does not."""
        return self._replace(source=turning.source, turn=turning.turn)

    def for_source(self, source: Size) -> "Geometry":
        """Return the geometry that does the same to this frame at another resolution, such as a smaller mask."""
        if source == self.source:
            return self
        upright = source.turned(self.turn)
        down, across = upright.height / self.upright.height, upright.width / self.upright.width
        window = (self.window[0] * down, self.window[1] * across)
        corner = self.corner and (self.corner[0] * down, self.corner[1] * across)
        return self._replace(source=source, window=window, corner=corner)

    def magnified(self, scale: int) -> "Geometry":
        """Return the geometry that does the same to this frame at a finer grain, which the result keeps."""
        source, scaled, canvas = (
            Size(scale * each[0], scale * each[1]) for each in (self.source, self.scaled, self.canvas)
        )
        return self.for_source(source)._replace(scaled=scaled, canvas=canvas, grain=scale)

    @property
    def upright(self) -> Size:
        """The size of the frame once it is turned."""
        return self.source.turned(self.turn)

    @property
    def resizes(self) -> bool:
        """Whether it does more than turn and flip."""
        return not self.window == self.scaled == self.canvas == self.source.turned(self.turn)

    @property
    def pads(self) -> bool:
        """Whether some of the canvas stays empty."""
        return self.scaled != self.canvas

    @property
    def window_corner(self) -> tuple[float, float]:
        """The top and left of the window, in the turned frame."""
        if self.corner:
            return self.corner
        height, width = self.window
        return (self.upright.height - height) / 2, (self.upright.width - width) / 2

    @property
    def source_corner(self) -> tuple[float, float]:
        """The top and left of the window, in the frame before it is turned."""
        top, left = self.window_corner
        if self.corner and self.turn != 1:
            ends = np.array([(top, left), (top + self.window[0], left + self.window[1])])
            top, left = orientation.apply_to_points(ends, orientation.opposite(self.turn), self.upright).min(0)
        elif orientation.swaps_sides(self.turn):
            top, left = left, top
        return top, left

    @property
    def source_slices(self) -> tuple[slice, slice]:
        """The rows and columns of a window that is cut out at whole pixels, in the frame before it is turned."""
        top, left = map(int, self.source_corner)
        height, width = Size(*map(int, self.window)).turned(self.turn)
        return slice(top, top + height), slice(left, left + width)

    @property
    def picture_corner(self) -> tuple[int, int]:
        """The top and left of the scaled picture, on the canvas before any flip."""
        if self.align == AT_THE_CORNER:
            return 0, 0
        top, left = (
            (whole - own) // (2 * self.grain) * self.grain for whole, own in zip(self.canvas, self.scaled, strict=True)
        )
        return top, 0 if self.align == "left" else left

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
        if self.corner and self.window == self.scaled and not any(each % 1 for each in self.corner):  # It only cuts.
            row, column = map(int, self.corner)
            plane = self.pad(plane[row : row + self.scaled.height, column : column + self.scaled.width], fill)
        elif self.resizes:
            top, left = self.window_corner
            rows = _nearest(top, self.window[0], self.scaled.height)
            columns = _nearest(left, self.window[1], self.scaled.width)
            plane = self.pad(plane[rows][:, columns], fill)
        return plane[:, ::-1] if self.flip else plane

    def move_points(self, points: np.ndarray) -> np.ndarray:
        """Take points through every step. Their last axis is y and x, in pixels from the frame's outer corner."""
        turned = orientation.apply_to_points(points, self.turn, self.source)
        moved = (turned - self.window_corner) * np.divide(self.scaled, self.window) + self.picture_corner
        if self.flip:
            moved[..., 1] = self.canvas.width - moved[..., 1]
        return moved


def _nearest(start: float, window: float, count: int) -> np.ndarray:
    """Along one side, find the old pixel under the centre of each of `count` new ones."""
    return (start + (np.arange(count) + 0.5) * window / count).astype(int)
