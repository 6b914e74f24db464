"""The element that flows between the stages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .image.picture import Picture


class Piece(NamedTuple):
    """A run of consecutive rows of one shard: the unit of parallel work, retry and resume."""

    split: str
    shard: int
    number: int
    rows: int

    @property
    def name(self) -> str:
        return f"{self.split}-{self.shard:05d}-{self.number:05d}"


class Place(NamedTuple):
    """Where a sample comes from and where it belongs."""

    row: int
    piece: Piece
    position: int
    stamp: str  # Sizes and modification times of the row's files, to notice when they change.


class Rejection(NamedTuple):
    """One line of rejected.csv."""

    row: int | None
    path: str
    reason: str
    detail: str


@dataclass(frozen=True, eq=False)
class Sample:
    """One image with its label. Samples never change: `replace` and `reject` return new ones.

    `label` is the value in the source: a class name, a number, a list of either, an array, or None.
    Names become ids in `SerializeExamples`.
    """

    filename: str
    split: str = "train"
    label: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    mask: Any = field(default=None, repr=False)
    content: bytes | Picture | None = field(default=None, repr=False)  # File bytes until `DecodeImages`.
    place: Place | None = field(default=None, repr=False)
    rejection: Rejection | None = None

    @property
    def picture(self) -> Picture:
        """The image with its pending steps. Its `shape` is known without decoding."""
        if not isinstance(self.content, Picture):
            raise TypeError(f"{self.filename} is not decoded yet. Put DecodeImages ahead of this step.")
        return self.content

    @property
    def image(self) -> np.ndarray:
        """Read-only pixels, as height x width x channels. They are computed when first asked for."""
        return self.picture.pixels

    def replace(self, **changes: Any) -> "Sample":
        """A copy with other values. `image` may be a numpy array or a Pillow image."""
        if "image" in changes:
            before = self.content if isinstance(self.content, Picture) else None
            changes["content"] = Picture.of(changes.pop("image"), like=before)
        copy = object.__new__(Sample)  # Several times as quick as dataclasses.replace, which shows on small images.
        vars(copy).update(vars(self), **changes)
        if len(vars(copy)) != len(vars(self)):
            raise TypeError(f"A Sample has no field {', '.join(changes.keys() - vars(self).keys())}.")
        return copy

    def reject(self, reason: str, detail: str = "") -> "Sample":
        """A sample that the next stage sends to rejected.csv."""
        rejection = Rejection(self.place.row if self.place else None, self.filename, reason, detail)
        return Sample(self.filename, self.split, place=self.place, rejection=rejection)
