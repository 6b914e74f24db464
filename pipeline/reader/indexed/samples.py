"""One record's bytes to the sample that the user gets."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...transforms.errors import UsageError
from ...transforms.format.fields import WAY_BACK, Values
from ...transforms.format.image_fields import ImageFile
from ...transforms.image.geometry import Geometry, Size
from ...transforms.image.way_back import WayBack, back_through, from_row
from .. import following
from ..contents import Contents, undecoded
from ..decoding import as_numpy, image_files
from ..flip_order import FOREIGN_POINT_KEYS
from ..foreign.hints import parse_dtype
from ..records import RecordReader
from ..request import Request, SampleOptions, with_geometry
from .arrays import as_users_own, cast, channels_to_front, normalised
from .cache import Entry
from .pictures import METHODS, ArrayFitting, PlannedJpeg, fit_image, in_own_array


class Parsed(NamedTuple):
    """A record whose image is still to be decoded."""

    values: Values
    draws: Sequence[float]  # Its random numbers.
    jpeg: PlannedJpeg | None
    cached: Entry | None


class Transformed(NamedTuple):
    """What the user's transform has made of a sample."""

    sample: Any
    has_same_shares: bool  # Whether any relative boxes in it are known to be shares of its image's first two sides.


class SampleMaker:
    """A sample takes four steps: `read`, `plan`, `decode` and `finish`. It holds no state, so threads may share it."""

    def __init__(self, contents: Contents, options: SampleOptions, is_batched: bool = False) -> None:
        if not options.antialias:
            raise UsageError('open and batches always antialias. Leave out antialias=, or give method="nearest".')
        if options.transform is not None and not callable(options.transform):
            raise UsageError(f"transform must be a function that takes one sample, not {options.transform!r}.")
        if not options.decode and (options.size or options.dtype or options.geometry):
            raise UsageError("decode=False gives files as they are stored. Leave out size=, dtype= and geometry=.")
        self._transform = options.transform
        request = self.request = Request(contents, options, METHODS, is_batched)
        self._dtype = parse_dtype(request.dtype)
        self._reshapes = bool(request.normalising or request.channels_first)
        if self._reshapes and not options.decode:
            raise UsageError("decode=False gives files as they are stored. Leave out mean=, std= and channels_first=.")
        self._following = (*request.planes, *request.aligned, *request.object_lists)
        fields = request.fields
        self._reader = RecordReader(fields if options.decode else list(map(undecoded, fields)))

    def empty_images(self, count: int) -> np.ndarray | None:
        """Return an array for `decode` to put `count` images into, if their shape and type are known beforehand."""
        request, size = self.request, self.request.fit.size
        if not size or self._transform:
            return None
        image = request.features["image"]
        channels = image.shape[2:]
        if None in channels or self._dtype not in (None, image.dtype):
            return None
        if request.normalising and request.normalised_dtype != "float32":
            return None
        shape: Any = (*(channels or (1,)), *size) if request.channels_first else (*size, *channels)
        return np.empty((count, *shape), "float32" if request.normalising else image.dtype)

    def read(self, record: bytes) -> Values:
        """Return a record's values, with its image as it is stored. Raises ValueError if they are not as expected."""
        values = self._reader.read(record)
        for name, value in values.items():
            if name != "image":
                values[name] = self._as_numpy(name, value)
        return values

    def values_in(self, cached: Entry) -> Values:
        """Return what `read` would, from the cache."""
        values = cached.values
        return {name: values[name] if name == "image" else as_users_own(values[name]) for name in self.request.features}

    def plan(self, values: Values, draws: Sequence[float] = (), cached: Entry | None = None) -> Parsed:
        """Do all else that comes before the work on pixels."""
        fit = self.request.fit
        jpeg = PlannedJpeg.of(values["image"], self.request.features["image"], fit, draws) if fit.moves_pixels else None
        return Parsed(values, draws, jpeg, cached)

    def decode(self, parsed: Parsed, out: np.ndarray | None = None) -> Geometry | None:
        """Turn the image into pixels, and return what was done to it, if anything. Raises ValueError if it cannot be.

        If `out` is given, the image lies there after `finish`.
        """
        values, draws, jpeg, cached = parsed
        out = None if self._reshapes else out
        if jpeg and (pixels := jpeg.fit(out, cached)) is not None:
            values["image"] = pixels
            return jpeg.geometry
        if "image" not in values:
            return None
        if not self.request.fit.moves_pixels:
            values["image"] = as_users_own(self._whole_image(values["image"], cached))
            return None
        values["image"], geometry = fit_image(self._whole_image(values["image"], cached), self.request.fit, draws, out)
        return geometry

    def _whole_image(self, image: Any, cached: Entry | None) -> Any:
        if cached and image_files(image) and (found := cached.decoded(1, lambda: (self._as_numpy("image", image), 1))):
            return found[0]
        return self._as_numpy("image", image)

    def finish(self, parsed: Parsed, geometry: Geometry | None, out: np.ndarray | None = None) -> Values:
        """Have the targets follow the decoded image, and return all the values. Raises ValueError if they cannot."""
        values, request = parsed.values, self.request
        if geometry and self._following:
            self._check_object_counts(values)
            following.follow(values, request, ArrayFitting(geometry, bool(request.fit.size)))
            values.update({name: as_users_own(values[name]) for name in self._following})
        following.reformat(values, request)
        for name in request.pictures if self._dtype is not None else ():
            values[name] = cast(values[name], np.dtype(self._dtype))
        if request.options.geometry:
            values = with_geometry(values, _geometry_of(values, geometry))
        if self._reshapes:
            for name in dict.fromkeys((*request.channels_first, *request.normalising)):
                values[name] = self._reshaped(name, values[name], out if name == "image" else None)
        return values

    def _reshaped(self, name: str, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """Apply `channels_first`, `mean` and `std`."""
        request = self.request
        has_channels_first = name in request.channels_first
        if has_channels_first:
            pixels = channels_to_front(pixels)
        if name in request.normalising:
            floats = normalised(pixels, request.normalising[name], has_channels_first, out)
            return floats.astype(request.normalised_dtype, copy=False)
        return in_own_array(pixels, out)

    @functools.cached_property
    def paddings(self) -> Values:
        """What a batch pads each value with. A normalised picture gets what black has become."""
        request = self.request
        if self._transform:  # It may have given the pictures any form.
            return request.paddings
        paddings = dict(request.paddings)
        for name, how in request.normalising.items():
            paddings[name] = how.offset[:, None, None] if name in request.channels_first else how.offset
        return paddings

    def values_of(self, record: bytes) -> Values:
        """Take a record through all the steps. Raises ValueError if it cannot be."""
        parsed = self.plan(self.read(record))
        return self.finish(parsed, self.decode(parsed))

    def _as_numpy(self, name: str, value: Any) -> Any:
        if isinstance(value, ImageFile) and not self.request.options.decode:
            return value.data
        return as_users_own(as_numpy(name, value, self.request.features[name], self.request.paddings.get(name)))

    def _check_object_counts(self, values: Values) -> None:
        request = self.request
        for name in ("keypoints", "masks"):
            if name in request.object_lists and len(values[name]) != len(values["boxes"]):
                raise ValueError(f"it has {len(values['boxes'])} boxes, and {name} for {len(values[name])} objects")
        if request.fit.flip and request.has_foreign_points:
            points, each = len(values[FOREIGN_POINT_KEYS[0]]), len(request.flip_order)
            if points not in (0, each * len(values["boxes"])):
                raise ValueError(f"its {points} keypoints are not {each} for each object")

    def transformed(self, values: Values) -> Any:
        """Return what the user's `transform` makes of a sample, if there is one."""
        if not self._transform:
            return values
        sample = self._transform(values)
        if sample is None:
            raise UsageError("The transform returned None. Have it return the sample.")
        return sample

    def transformed_for_padding(self, values: Values) -> Transformed:
        """Return what `transformed` does, with what a batch must know to pad it."""
        if not self._transform or not self.request.shares:
            return Transformed(self.transformed(values), True)
        sides_of = self.request.sides_of
        sides, shares = sides_of(values["image"].shape), {name: values[name].copy() for name in self.request.shares}
        sample = self.transformed(values)
        if not isinstance(sample, dict):
            return Transformed(sample, False)
        given = shares.keys() & sample.keys()
        is_same = all(np.array_equal(sample[name], shares[name]) for name in given)
        return Transformed(sample, not given or (is_same and sides_of(np.shape(sample.get("image", 0))) == sides))


def _geometry_of(values: Values, fitted: Geometry | None) -> np.ndarray:
    """Join what the writer has done to a picture with what this reader has."""
    fitted = fitted or Geometry.turning(Size.of(values["image"].shape))
    stored = np.ravel(values.get(WAY_BACK, ())).tolist()
    if len(stored) not in (0, len(WayBack._fields)):
        raise ValueError(f"its {WAY_BACK} has {len(stored)} numbers")
    way_back = back_through(fitted, WayBack._make(stored) if stored else from_row(0, fitted.source))
    assert way_back
    return np.array([*way_back, *fitted.canvas], np.float32)
