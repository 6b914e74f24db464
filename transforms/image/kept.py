"""A picture that a record holds already, so that new targets can be stored with it and its file is not read."""

from dataclasses import dataclass, field, replace

import numpy as np

from . import png
from .colour import WHITE, Colour
from .geometry import Geometry, Size
from .origin import Origin
from .picture import Picture


@dataclass(eq=False)
class KeptPicture(Picture):
    """The steps note their geometry on it as on any picture, which the targets follow. Its result is settled."""

    stored: bytes | np.ndarray = b""  # A file or pixels, as the layout has it.
    past_changes: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def from_record(
        cls,
        stored: bytes | np.ndarray,
        shape: tuple[int, ...],
        dtype: str,
        frame: tuple[int, ...],
        changes: frozenset[str],
    ) -> "KeptPicture":
        """`shape` and `dtype` are those of the result, and `frame` has the height, width and turn of the file."""
        height, width, turn = frame
        turning = Geometry.turning(Size(height, width), turn)
        return cls(Origin(shape, dtype), turning, stored=stored, past_changes=changes)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shape = self.origin.shape

    def normalised(self, colour: Colour) -> Picture:
        return self

    def resized(self, geometry: Geometry, background: tuple[int, ...] = WHITE) -> Picture:
        return replace(self, geometry=geometry.after(self.geometry), has_chosen_size=True)

    @property
    def pixels(self) -> np.ndarray:
        assert isinstance(self.stored, np.ndarray)
        return self.stored

    def changes(self) -> set[str]:
        return set(self.past_changes)

    def encode(self, format: str, quality: int | None, keep_metadata: bool = False) -> tuple[bytes, str]:
        assert isinstance(self.stored, bytes)
        return self.stored, "png" if self.stored.startswith(png.MAGIC) else "jpg"
