"""What happens to one sample between reading and serializing, as plain functions that know nothing of Beam."""

import abc
import math
from collections.abc import Callable, Iterator, Sequence

from .errors import BadRow, failure_at
from .format.fields import WAY_BACK
from .image import doubts
from .image.colour import WHITE, Colour
from .image.decode import open_picture
from .image.geometry import Geometry
from .image.kept import KeptPicture
from .image.large_tiff import LargeTiff
from .image.origin import TENSORFLOW_LIMIT, Origin
from .image.picture import Picture
from .image.way_back import to_upright
from .options import DecodeOptions, ResizeOptions
from .sample import Sample
from .targets import KINDS, Aligned

Step = Callable[[Sample], Sample]  # It raises BadRow to reject the sample.

DEFAULT_MAX_PIXELS = DecodeOptions().max_pixels
_LONGEST_USUAL_RATIO = 4  # Of a picture's sides.


class FanOut(abc.ABC):
    """A step that makes any number of samples of one."""

    @abc.abstractmethod
    def samples_of(self, sample: Sample) -> Iterator[Sample]:
        """Yield them, as they are asked for."""


AnyStep = Step | FanOut


def through(steps: Sequence[AnyStep], sample: Sample) -> Iterator[Sample]:
    """Yield what all the steps make of a sample."""
    for number, step in enumerate(steps, 1):
        if isinstance(step, FanOut):
            for each in step.samples_of(sample):
                yield from through(steps[number:], each)
            return
        sample = attempt(step, sample)
    yield sample


def attempt(step: Step, sample: Sample) -> Sample:
    """Return what `step` makes of the sample, which may be a rejected one.

    A rejected sample passes through. Any failure that is not the row's fault, such as a lack of memory, ends the job
    with an error that names the file.
    """
    if sample.rejection:
        return sample
    try:
        return step(sample)
    except BadRow as fault:
        return sample.reject(fault.reason, fault.detail)
    except Exception as error:
        raise failure_at(sample.filename, error)  # noqa: B904  # It may be the same error.


def decode(sample: Sample, options: DecodeOptions, verify: bool) -> Sample:
    """Open the image and turn it upright, with its targets. With `verify`, all of its data is checked now."""
    picture: Picture
    if isinstance(sample.content, bytes):
        upright = options.exif == "apply"
        picture = open_picture(sample.content, options.max_pixels, upright=upright, frame=options.frame or 0)
        if found := doubts_on_opening(picture.origin, options):
            raise found[0]
    elif isinstance(sample.content, KeptPicture):  # Its targets are new.
        picture = sample.content
    else:
        return sample
    if verify:
        picture.origin.check()
    turning, values = picture.geometry, sample.targets.items()
    if WAY_BACK in sample.targets:
        picture.way_back = sample.targets[WAY_BACK] or picture.way_back
        values = {name: value for name, value in values if name != WAY_BACK}.items()
    if turning.turn != 1 and any(KINDS[name].is_drawn_upright(value, turning, options) for name, value in values):
        picture.way_back = to_upright(turning)
    targets = {name: KINDS[name].decode(value, turning, options) for name, value in values}
    return sample.with_content(picture, targets)


def doubts_on_opening(origin: Origin, options: DecodeOptions) -> list[doubts.Doubt]:
    """List what taking `origin` for its whole file would lose unasked."""
    if origin.frames > 1 and options.frame is None:
        return [doubts.stack(origin.frames)]
    return []


def normalise(sample: Sample, colour: Colour) -> Sample:
    """Give the image the channels and the dtype that are asked for."""
    if isinstance(sample.content, LargeTiff):  # Its tiles get them.
        return sample
    picture, targets = sample.picture.normalised(colour), sample.targets
    if Aligned.name in targets:
        targets = {**targets, Aligned.name: Aligned.normalise(targets[Aligned.name], colour)}
    elif picture is sample.content:
        return sample
    if picture.dtype != picture.origin.dtype:
        _ = picture.pixels  # Values may not fit the new type. Find out here, and not inside a user's DoFn.
    return sample.with_content(picture, targets)


def resize(sample: Sample, options: ResizeOptions) -> Sample:
    """Scale, crop or pad the image, and let its targets follow."""
    if options.resize:
        geometry = Geometry.scaling(sample.picture.geometry.canvas, options.resize)
    elif options.size and options.size[1] is None:
        geometry = Geometry.to_height(sample.picture.geometry.canvas, options.size[0])
    elif options.size:
        geometry = Geometry.fitting(sample.picture.geometry.canvas, options.size, options.fit, options.align)
    else:
        return sample
    return moved(sample, geometry, options)


def moved(sample: Sample, geometry: Geometry, options: ResizeOptions) -> Sample:
    """Apply `geometry` to the image and its targets. `options` say what pads them."""
    picture = sample.picture.resized(geometry, options.background or WHITE)
    _check_resized_size(geometry, options, picture.max_pixels)
    targets = {name: KINDS[name].resize(value, geometry, options) for name, value in sample.targets.items()}
    return sample.with_content(picture, targets)


def _check_resized_size(geometry: Geometry, options: ResizeOptions, max_pixels: int) -> None:
    """Judge what resizing will allocate. A sliver that is small in its file can become huge."""
    pixels = math.prod(geometry.canvas)
    if pixels >= TENSORFLOW_LIMIT:
        raise BadRow("too many pixels", f"Resized, it would be {geometry.canvas}. Use a smaller --size.")
    limit = max_pixels
    if max_pixels == DEFAULT_MAX_PIXELS:  # A size that the user asks for outranks a limit that they did not set.
        height, width = options.size or (min(geometry.canvas), None)
        asked = height * (width or _LONGEST_USUAL_RATIO * height)
        limit = max(max_pixels, asked)
    if pixels > limit:
        found = f"Resized, it would be {geometry.canvas}, which is over the limit of {max_pixels:,}."
        raise BadRow("too many pixels", f"{found} Use a smaller --size, or raise --max-pixels.")
    if geometry.halfway_pixels > max(limit, TENSORFLOW_LIMIT):
        found = f"Stretching {geometry.source} to {geometry.scaled} takes {geometry.halfway_pixels:,} on the way."
        raise BadRow("too many pixels", f"{found} Use --fit crop, or raise --max-pixels.")
