"""Beam wiring for the image stages."""

import dataclasses
import functools
from typing import Any

import apache_beam as beam

from ..wiring import apply_step, upstream
from . import steps
from .options import Colour, Decoding, Frame


class DecodeImages(beam.PTransform):
    """Opens each sample's image and mask, and turns them upright. Takes `exif`, `max_pixels` and `mask_dtype`.

    With `verify`, damage is found here, so that `sample.image` cannot fail in a later DoFn. Without it, a JPEG is
    decoded once, by the stage that needs its pixels, and is rejected there.
    """

    def __init__(self, *, verify: bool = True, **options: Any) -> None:
        super().__init__()
        self.options = Decoding(**options)
        self.verify = verify

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        options, survey = self.options, upstream(samples).survey
        if survey and survey.has_masks and not options.mask_dtype:
            options = dataclasses.replace(options, mask_dtype=steps.widest_mask_type(survey.samples(), options))
        return apply_step(samples, functools.partial(steps.decode, options=options, verify=self.verify))


class NormaliseChannels(beam.PTransform):
    """Gives every image the same channels and dtype. Takes `channels`, `dtype`, `background` and `to_srgb`."""

    def __init__(self, channels: int | str | None = None, **options: Any) -> None:
        super().__init__()
        self.options = Colour(channels, **options)

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        return apply_step(samples, functools.partial(steps.normalise, colour=self.options))


class ResizeImages(beam.PTransform):
    """Scales images and their masks. Takes `resize`, or `size` with `fit`, `background` and `align`."""

    def __init__(self, resize: int | None = None, **options: Any) -> None:
        super().__init__()
        self.options = Frame(resize, **options)

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        return apply_step(samples, functools.partial(steps.resize, frame=self.options))
