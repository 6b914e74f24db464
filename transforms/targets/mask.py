"""Masks: a class index for each pixel."""

from typing import Any

import numpy as np

from ..errors import BadRow, DeclarationError
from ..format.schema import Feature, Schema
from ..format.tally import count_classes
from ..image import arrays, orientation
from ..image.doubts import Doubt
from ..image.geometry import Geometry, Size
from ..image.masks import MaskFile, as_plane, open_mask
from ..image.picture import Picture
from ..options import DecodeOptions, RecordOptions, ResizeOptions
from .base import Stored, Target
from .cells import file_and_name
from .mask_classes import class_indices


class Mask(Target):
    """A sample holds its file's bytes at first, and then an array of height x width x 1."""

    name = "mask"
    column_names = ("mask", "maskpath", "maskfile", "maskfilename")
    per_pixel = True
    is_file = True

    @staticmethod
    def tidy(cell: Any) -> Any:
        file, _ = file_and_name(cell)
        return file

    @classmethod
    def is_drawn_upright(cls, value: Any, turning: Geometry, options: DecodeOptions) -> bool:
        mask = _open(value, options) if isinstance(value, bytes) else MaskFile.of(np.asarray(value))
        return Size.of(class_indices(mask, options).shape) == turning.upright

    @staticmethod
    def check_size(size: Size, image_size: Size) -> None:
        """Raise BadRow unless a mask of `size` suits its image."""
        if size != image_size:
            raise BadRow("mask of another size", f"The mask is {size} and its image {image_size}. Make them the same.")

    @classmethod
    def decode(cls, value: Any, geometry: Geometry, options: DecodeOptions) -> np.ndarray:
        if isinstance(value, bytes):
            mask = _open(value, options)
            indices = _with_dtype(class_indices(mask, options), options.mask_dtype)
        else:
            mask = MaskFile.of(np.asarray(value))
            indices = class_indices(mask, options)
        if mask.turn != 1 and options.exif == "apply":
            turned = orientation.apply(indices, mask.turn)
            if Size.of(turned.shape) == geometry.canvas:  # Otherwise it may only have inherited its picture's EXIF.
                return turned
        if (
            Size.of(indices.shape) == geometry.source != geometry.canvas
        ):  # If both fit, it was drawn on the upright one.
            indices = geometry.move_nearest(indices)
        return _checked(indices, geometry.canvas)

    @classmethod
    def resize(cls, value: Any, geometry: Geometry, options: ResizeOptions) -> np.ndarray:
        if geometry.pads and options.mask_fill is None and not np.isin(value, (0, 1)).all():  # A DoFn has made it.
            raise DeclarationError("Its mask has several classes, of which 0 is one. Give ResizeImages a mask_fill.")
        return cls.follow(value, geometry, options.mask_fill or 0)

    @classmethod
    def follow(cls, value: Any, geometry: Geometry, fill: int = 0) -> np.ndarray:
        indices = _checked(as_plane(value), geometry.source)
        if geometry.pads and not holds(indices.dtype.name, fill):
            found = f"--mask-fill {fill} is no {indices.dtype}."
            raise BadRow("mask does not fit its type", f"{found} Choose another, or set a wider --mask-dtype.")
        return geometry.move_nearest(indices, fill)

    def add_to(self, schema: Schema, options: RecordOptions) -> Schema:
        return self._with_feature(schema, Feature("", (None, None, 1)))

    def store(self, value: Any, picture: Picture, schema: Schema) -> Stored:
        indices = _checked(as_plane(value), picture.geometry.canvas)
        if len(picture.shape) not in (2, 3):
            raise BadRow("mask of another size", f"The mask is {indices.shape} and its image {picture.shape}.")
        return super().store(indices, picture, schema)._replace(mask_pixels=count_classes(indices))


def holds(dtype: str, index: int) -> bool:
    """Whether a mask of `dtype` can hold the class `index`."""
    return arrays.cast(np.array(index), dtype) is not None


def _open(data: bytes, options: DecodeOptions) -> MaskFile:
    try:
        return open_mask(data, options.max_pixels, options.frame)
    except BadRow as fault:
        if "mask" in fault.reason or isinstance(fault, Doubt):
            raise
        raise fault.of(Mask.name) from None


def _with_dtype(indices: np.ndarray, dtype: str | None) -> np.ndarray:
    fitted = arrays.cast(indices, dtype or indices.dtype.name)
    if fitted is None:
        raise BadRow("mask does not fit its type", f"Its values exceed {dtype}. Set a wider --mask-dtype.")
    return fitted


def _checked(indices: np.ndarray, image_size: Size) -> np.ndarray:
    Mask.check_size(Size.of(indices.shape), image_size)
    return indices
