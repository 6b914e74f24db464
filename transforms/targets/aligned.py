"""Aligned pictures: more pictures, or maps of values, that show the frame of the first, perhaps at a finer grain."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from ..errors import BadRow
from ..format.schema import PICTURE, VALUES, Feature, Schema
from ..format.tally import Form
from ..image import orientation
from ..image.colour import WHITE, Colour
from ..image.decode import open_picture
from ..image.doubts import Doubt, stack
from ..image.geometry import Geometry, Size
from ..image.masks import png_indices
from ..image.origin import Bands, Origin
from ..image.picture import Picture
from ..options import DecodeOptions, RecordOptions, ResizeOptions
from .base import Stored, Target


class AlignedFile(NamedTuple):
    """One that is not opened yet."""

    data: Any  # Its bytes, or a `LargeTiff`.
    kind: str  # PICTURE or VALUES.


Opened = dict[str, Picture | np.ndarray]


class Aligned(Target):
    """A sample holds each by its name: as a file at first, and then as a picture or as an array of values."""

    name = "aligned"
    column_names = ()  # --with names their columns.
    is_one_feature = False

    def __init__(self, kinds: dict[str, str] | None = None) -> None:
        super().__init__()
        self.kinds = kinds or {}

    @classmethod
    def decode(cls, value: dict[str, AlignedFile], geometry: Geometry, options: DecodeOptions) -> Opened:
        opened = {}
        for name, file in value.items():
            try:
                opened[name] = _open(file, geometry, options)
            except Doubt:
                raise
            except BadRow as fault:
                raise fault.of(name) from None
            _scale_of(name, opened[name], geometry.canvas)
        return opened

    @staticmethod
    def weight(value: dict[str, AlignedFile] | Opened) -> int:
        """Estimate the bytes that they take in memory."""
        files = [each.data for each in value.values() if isinstance(each, AlignedFile)]
        opened = sum(math.prod(each.shape) for each in value.values() if not isinstance(each, AlignedFile))
        return opened + sum(len(data) for data in files if isinstance(data, bytes))

    @staticmethod
    def normalise(value: Opened, colour: Colour) -> Opened:
        """Give the pictures the channels and the dtype that the first gets."""
        return {name: each.normalised(colour) if isinstance(each, Picture) else each for name, each in value.items()}

    @classmethod
    def resize(cls, value: Opened, geometry: Geometry, options: ResizeOptions) -> Opened:
        resized: Opened = {}
        for name, each in value.items():
            own = geometry.magnified(_scale_of(name, each, geometry.source))
            if isinstance(each, Picture):
                resized[name] = each.resized(own, options.background or WHITE)
            else:
                resized[name] = own.move_nearest(each)
        return resized

    @classmethod
    def follow(cls, value: Opened, geometry: Geometry) -> Opened:
        moved: Opened = {}
        for name, each in value.items():
            own = geometry.magnified(_scale_of(name, each, geometry.source))
            if isinstance(each, Picture):
                moved[name] = Picture.of(own.move_nearest(each.pixels), like=each)
            else:
                moved[name] = own.move_nearest(each)
        return moved

    def add_to(self, schema: Schema, options: RecordOptions) -> Schema:
        holds_files = options.chosen_layout.dtypes is not None
        features = {
            name: Feature("", (None, None, None), array=not (holds_files and kind == PICTURE), aligned=kind)
            for name, kind in self.kinds.items()
        }
        return dataclasses.replace(schema, features=schema.features | features)

    def store(self, value: Opened, picture: Picture, schema: Schema) -> Stored:
        stored: Opened = {}
        for name, each in value.items():
            _scale_of(name, each, picture.geometry.canvas)
            is_file = not schema.features[name].array
            if isinstance(each, Picture) and is_file and (each.origin.is_array or each.dtype != picture.dtype):
                raise BadRow(f"{name} of another type", f"It is {each.dtype}. Add :values to its --with.")
            stored[name] = each.pixels if isinstance(each, Picture) and not is_file else each
        forms = (Form(name, np.dtype(each.dtype).name, each.shape) for name, each in stored.items())
        return Stored(stored, tuple(forms))


def usual_kind(origin: Origin) -> str:
    """Return what a file is taken for if --with does not say. To blend depths or ids would invent values."""
    return VALUES if origin.is_array or origin.dtype != "uint8" or isinstance(origin, Bands) else PICTURE


def _open(file: AlignedFile, turning: Geometry, options: DecodeOptions) -> Picture | np.ndarray:
    origin = open_picture(file.data, options.max_pixels, upright=False).origin
    if origin.frames > 1:
        if options.frame is None:
            raise stack(origin.frames)
        origin = open_picture(file.data, options.max_pixels, upright=False, frame=options.frame).origin
    if len(origin.shape) not in (2, 3):
        raise BadRow("array that is no plane", f"Its shape is {origin.shape}. Save height x width x channels.")
    size = Size.of(origin.shape)
    # As with a mask, the reading that fits counts: by its own EXIF, or as it is, or as the first picture is stored.
    turns = (origin.orientation if options.exif == "apply" else 1, 1, turning.turn)
    turn = next((turn for turn in turns if _multiple(size.turned(turn), turning.canvas)), 1)
    if file.kind == PICTURE:
        return Picture(origin, Geometry.turning(size, turn), max_pixels=options.max_pixels)
    origin.check()
    indices = png_indices(file.data, options.max_pixels)
    return orientation.apply(origin.load()[0] if indices is None else indices, turn)


def _multiple(size: Size, frame: Size) -> int:
    """Return how many times `frame` it is along both sides, or 0."""
    scale = size.height // frame.height
    return scale if size == (scale * frame.height, scale * frame.width) else 0


def _scale_of(name: str, value: Picture | np.ndarray, frame: Size) -> int:
    return scale_of(name, Size.of(value.shape), frame)


def scale_of(name: str, size: Size, frame: Size) -> int:
    """Return how many times `frame` the picture called `name` is. Raises BadRow if that is no whole number."""
    if scale := _multiple(size, frame):
        return scale
    raise BadRow(
        f"{name} of another size",
        f"It is {size} and its image {frame}. Make it the same, or a whole multiple. The smaller must come first.",
    )
