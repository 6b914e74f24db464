"""Masks: a class index for each pixel."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..errors import BadRow
from ..format.schema import Feature, Schema
from ..image import arrays, orientation
from ..image.decode import open_indices
from ..image.geometry import Geometry, Size
from ..image.picture import Picture
from ..options import DecodeOptions, RecordOptions
from .base import Stored, Target
from .cells import file_and_name


class Mask(Target):
    """A sample holds its file's bytes at first, and then an array of height x width x 1. Padding is class 0."""

    name = "mask"
    column_names = ("mask",)
    per_pixel = True
    is_file = True

    @staticmethod
    def tidy(cell: Any) -> Any:
        file, _ = file_and_name(cell)
        return file

    @classmethod
    def decode(cls, value: Any, geometry: Geometry, options: DecodeOptions) -> np.ndarray:
        if isinstance(value, bytes):
            indices, own_turn = _open(value, options.max_pixels)
            indices = _with_dtype(indices, options.mask_dtype)
        else:
            indices, own_turn = _as_plane(value), 1
        if own_turn != 1 and options.exif == "apply":
            indices = orientation.apply(indices, own_turn)
        elif Size.of(indices.shape) == geometry.source:  # Otherwise it may have been drawn on the upright picture.
            indices = geometry.move_nearest(indices)
        return _checked(indices, geometry.canvas)

    @classmethod
    def follow(cls, value: Any, geometry: Geometry) -> np.ndarray:
        return geometry.move_nearest(_checked(_as_plane(value), geometry.source))

    def add_to(self, schema: Schema, options: RecordOptions) -> Schema:
        return self._with_feature(schema, Feature("", (None, None, 1)))

    def store(self, value: Any, picture: Picture, schema: Schema) -> Stored:
        indices = _checked(_as_plane(value), picture.geometry.canvas)
        if len(picture.shape) not in (2, 3):
            raise BadRow("mask of another size", f"The mask is {indices.shape} and its image {picture.shape}.")
        return super().store(indices, picture, schema)


def widest_dtype(files: Iterable[Any], max_pixels: int) -> str:
    """Return the narrowest dtype that holds the indices of all `files`. Those that do not open are passed over."""
    dtypes = [np.dtype(np.uint8)]
    for data in files:
        if isinstance(data, bytes):
            with contextlib.suppress(BadRow):
                indices, _ = _open(data, max_pixels)
                dtypes.append(indices.dtype)
    return np.result_type(*dtypes).name


def _open(data: bytes, max_pixels: int) -> tuple[np.ndarray, int]:
    try:
        indices, turn = open_indices(data, max_pixels)
    except BadRow as fault:
        if "mask" in fault.reason:
            raise
        raise fault.of(Mask.name) from None
    return _as_plane(indices), turn


def _as_plane(value: Any) -> np.ndarray:
    """A user's DoFn may give any array of height x width, or a Pillow image."""
    indices = np.asarray(value)
    if indices.ndim == 2:
        indices = indices[..., None]
    if indices.shape[2:] != (1,):
        raise BadRow("mask is not a plane", f"Its shape is {indices.shape}. Save one class index for each pixel.")
    return indices.astype(np.uint8) if indices.dtype == bool else indices


def _with_dtype(indices: np.ndarray, dtype: str | None) -> np.ndarray:
    fitted = arrays.cast(indices, dtype or indices.dtype.name)
    if fitted is None:
        raise BadRow("mask does not fit its type", f"Its values exceed {dtype}. Set a wider --mask-dtype.")
    return fitted


def _checked(indices: np.ndarray, image_size: Size) -> np.ndarray:
    size = Size.of(indices.shape)
    if size != image_size:
        raise BadRow("mask of another size", f"The mask is {size} and its image {image_size}. Make them the same.")
    return indices
