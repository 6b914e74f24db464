"""The image stages as plain functions of one sample."""

import contextlib
from collections.abc import Iterable

import numpy as np

from ..errors import BadRow
from ..sample import Sample
from . import geometry
from .decode import mask_indices, open_mask, open_picture
from .options import Colour, Decoding, Frame
from .origin import TENSORFLOW_LIMIT


def decode(sample: Sample, options: Decoding, verify: bool = False) -> Sample:
    if not isinstance(sample.content, bytes):
        return sample
    picture = open_picture(sample.content, options)
    if verify:
        picture.origin.check()
    mask = open_mask(sample.mask, picture, options) if isinstance(sample.mask, bytes) else sample.mask
    return sample.replace(content=picture, mask=mask)


def normalise(sample: Sample, colour: Colour) -> Sample:
    picture = sample.picture.normalised(colour)
    if picture.dtype != picture.origin.dtype:
        _ = picture.pixels  # Values may not fit the new type. Find out here, and not inside a user's DoFn.
    return sample.replace(content=picture)


def resize(sample: Sample, frame: Frame) -> Sample:
    if not (frame.resize or frame.size):
        return sample
    picture = sample.picture.framed(frame)
    if picture.shape[0] * picture.shape[1] >= TENSORFLOW_LIMIT:  # A sliver, blown up by --resize.
        raise BadRow("too many pixels", f"Resized, it would be {picture.shape[0]}x{picture.shape[1]}. Use --size.")
    mask = None if sample.mask is None else geometry.fit_mask(sample.mask, frame)
    return sample.replace(content=picture, mask=mask)


def widest_mask_type(samples: Iterable[Sample], options: Decoding) -> str:
    dtypes = [np.dtype(np.uint8)]
    for sample in samples:
        if isinstance(sample.mask, bytes):
            with contextlib.suppress(BadRow):
                dtypes.append(mask_indices(sample.mask, options.max_pixels)[0].dtype)
    return np.result_type(*dtypes).name
