"""What happens to one sample between reading and serializing, as plain functions that know nothing of Beam."""

from collections.abc import Callable

from .errors import BadRow
from .image.colour import Colour
from .image.decode import open_picture
from .image.geometry import Geometry
from .image.origin import TENSORFLOW_LIMIT
from .options import DecodeOptions, ResizeOptions
from .sample import Sample
from .source.scan import Scan
from .targets import KINDS
from .targets.mask import Mask, widest_dtype

Step = Callable[[Sample], Sample]  # It raises BadRow to reject the sample.


def attempt(step: Step, sample: Sample) -> Sample:
    """Return what `step` makes of the sample, which may be a rejected one. A rejected sample passes through."""
    if sample.rejection:
        return sample
    try:
        return step(sample)
    except BadRow as fault:
        return sample.reject(fault.reason, fault.detail)


def decode(sample: Sample, options: DecodeOptions, verify: bool) -> Sample:
    """Open the image and turn it upright, with its targets. With `verify`, all of its data is checked now."""
    if not isinstance(sample.content, bytes):
        return sample
    picture = open_picture(sample.content, options.max_pixels, upright=options.exif == "apply")
    if verify:
        picture.origin.check()
    targets = {name: KINDS[name].decode(value, picture.geometry, options) for name, value in sample.targets.items()}
    return sample.with_content(picture, targets)


def normalise(sample: Sample, colour: Colour) -> Sample:
    """Give the image the channels and the dtype that are asked for."""
    picture = sample.picture.normalised(colour)
    if picture is sample.content:
        return sample
    if picture.dtype != picture.origin.dtype:
        _ = picture.pixels  # Values may not fit the new type. Find out here, and not inside a user's DoFn.
    return sample.with_content(picture, sample.targets)


def resize(sample: Sample, options: ResizeOptions) -> Sample:
    """Scale, crop or pad the image, and let its targets follow."""
    if options.resize:
        geometry = Geometry.scaling(sample.picture.geometry.canvas, options.resize)
    elif options.size:
        geometry = Geometry.fitting(sample.picture.geometry.canvas, options.size, options.fit, options.align)
    else:
        return sample
    picture = sample.picture.resized(geometry, options.background)
    height, width = geometry.canvas
    if height * width >= TENSORFLOW_LIMIT:  # A sliver, blown up by --resize.
        raise BadRow("too many pixels", f"Resized, it would be {height}x{width}. Use --size.")
    targets = {name: KINDS[name].follow(value, geometry) for name, value in sample.targets.items()}
    return sample.with_content(picture, targets)


def mask_dtype_for(scan: Scan, options: DecodeOptions) -> str | None:
    """Return the one dtype that all masks get: the one that was asked for, or else the widest among the trial rows."""
    if options.mask_dtype or Mask.name not in scan.targets:
        return options.mask_dtype
    return widest_dtype((sample.mask for sample in scan.trial_samples()), options.max_pixels)
