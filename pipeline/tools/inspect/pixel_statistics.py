"""The mean and the standard deviation of each channel, over all the pixels of many images."""

from dataclasses import dataclass

import numpy as np

from ...transforms.errors import UsageError

_PIXELS_AT_ONCE = 1 << 15  # Their floats fit the processor's cache, and a huge image needs no huge copy.


@dataclass
class PixelStatistics:
    """A figure for each channel, in the units of the stored values. It is None if the channel holds no number."""

    mean: list[float | None]
    std: list[float | None]

    def text(self, divisor: float = 1) -> str:
        """Spell out the figures as lists that can be pasted into Python."""
        return f"mean [{_spelt(self.mean, divisor)}], std [{_spelt(self.std, divisor)}]"


def _spelt(figures: list[float | None], divisor: float) -> str:
    return ", ".join("None" if figure is None else f"{figure / divisor:.5g}" for figure in figures)


class Moments:
    """What is needed for `PixelStatistics`. Two of them add up without loss of precision, by Chan's formula."""

    def __init__(self) -> None:
        self._count = np.zeros(0)
        self._mean = np.zeros(0)
        self._squares = np.zeros(0)  # The sum of the squared distances from the mean.

    def add_image(self, image: np.ndarray) -> None:
        """Add an array whose last axis is its channels. One of fewer than three axes is a single channel."""
        if not image.size:
            return
        if image.dtype.kind == "c":
            image = np.abs(image)
        pixels = image.reshape(-1, image.shape[-1] if image.ndim >= 3 else 1)
        for start in range(0, len(pixels), _PIXELS_AT_ONCE):
            self._add_planes(pixels[start : start + _PIXELS_AT_ONCE].T)

    def _add_planes(self, planes: np.ndarray) -> None:
        """Add a row of values for each channel. NaN and infinity are left out."""
        values = planes.astype(np.float64, order="C")
        unknown = ~np.isfinite(planes) if planes.dtype.kind == "f" else None
        count = np.full(len(values), float(values.shape[1]))
        if unknown is not None:
            values[unknown] = 0
            count -= unknown.sum(axis=1)
        mean = values.sum(axis=1) / np.maximum(count, 1)
        values -= mean[:, None]
        if unknown is not None:
            values[unknown] = 0
        self._join(count, mean, np.einsum("cp,cp->c", values, values))

    def add(self, other: "Moments") -> None:
        """Add the images that `other` has been given."""
        if len(other._count):
            self._join(other._count, other._mean, other._squares)

    def _join(self, count: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> None:
        if not len(self._count):
            self._count, self._mean, self._squares = count, mean, squares
            return
        if len(count) != len(self._count):
            raise UsageError(
                f"There are images whose last axis has {len(self._count)} and {len(count)} values, "
                "so they share no channels. Leave out --pixels."
            )
        share = count / np.maximum(self._count + count, 1)
        distance = mean - self._mean
        self._squares = self._squares + squares + distance**2 * self._count * share
        self._mean = self._mean + distance * share
        self._count = self._count + count

    def statistics(self) -> PixelStatistics:
        """Return the figures of all the pixels so far."""
        deviation = np.sqrt(self._squares / np.maximum(self._count, 1))
        return PixelStatistics(self._where_counted(self._mean), self._where_counted(deviation))

    def _where_counted(self, figures: np.ndarray) -> list[float | None]:
        return [figure if count else None for figure, count in zip(figures.tolist(), self._count, strict=True)]
