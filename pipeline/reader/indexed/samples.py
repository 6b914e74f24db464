"""One record's bytes to the sample that the user gets."""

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
from ..decoding import as_numpy
from ..flip_order import FOREIGN_POINT_KEYS
from ..foreign.hints import parse_dtype
from ..records import RecordReader
from ..request import Request, SampleOptions, with_geometry
from .arrays import as_users_own, cast
from .pictures import METHODS, ArrayFitting, PlannedJpeg, fit_image


class Parsed(NamedTuple):
    """A record whose image is still to be decoded."""

    values: Values
    draws: Sequence[float]  # Its random numbers.
    jpeg: PlannedJpeg | None


class Transformed(NamedTuple):
    """What the user's transform has made of a sample."""

    sample: Any
    has_same_shares: bool  # Whether any relative boxes in it are known to be shares of its image's first two sides.


class SampleMaker:
    """A sample takes three steps: `parse`, `decode` and `finish`. It holds no state, so threads may share it."""

    def __init__(self, contents: Contents, options: SampleOptions, is_batched: bool = False) -> None:
        if not options.antialias:
            raise UsageError('open and batches always antialias. Leave out antialias=, or give method="nearest".')
        if options.transform is not None and not callable(options.transform):
            raise UsageError(f"transform must be a function that takes one sample, not {options.transform!r}.")
        if not options.decode and (options.size or options.dtype or options.geometry):
            raise UsageError("decode=False gives files as they are stored. Leave out size=, dtype= and geometry=.")
        self._transform = options.transform
        self._dtype = parse_dtype(options.dtype)
        self.request = Request(contents, options, METHODS, is_batched)
        fields = self.request.fields
        self._reader = RecordReader(fields if options.decode else list(map(undecoded, fields)))

    def empty_images(self, count: int) -> np.ndarray | None:
        """Return an array for `decode` to put `count` images into, if their shape and type are known beforehand."""
        size = self.request.fit.size
        if not size or self._transform:
            return None
        image = self.request.features["image"]
        channels = image.shape[2:]
        if None in channels or self._dtype not in (None, image.dtype):
            return None
        return np.empty((count, *size, *filter(None, channels)), image.dtype)

    def parse(self, record: bytes, draws: Sequence[float] = ()) -> Parsed:
        """Do all that comes before the work on pixels. Raises ValueError if `record` does not suit the fields."""
        values = self._reader.read(record)
        for name, value in values.items():
            if name != "image":
                values[name] = self._as_numpy(name, value)
        fit = self.request.fit
        if not fit.moves_pixels:
            return Parsed(values, draws, None)
        return Parsed(values, draws, PlannedJpeg.of(values["image"], self.request.features["image"], fit, draws))

    def decode(self, parsed: Parsed, out: np.ndarray | None = None) -> Geometry | None:
        """Turn the image into pixels, in `out` if that is given, and return what was done to it, if anything.

        Raises ValueError if it does not decode.
        """
        values, draws, jpeg = parsed
        if jpeg and (pixels := jpeg.fit(out)) is not None:
            values["image"] = pixels
            return jpeg.geometry
        request = self.request
        if request.fit.moves_pixels:
            values["image"], geometry = fit_image(values["image"], request.features["image"], request.fit, draws, out)
            return geometry
        if "image" in values:
            values["image"] = self._as_numpy("image", values["image"])
        return None

    def finish(self, parsed: Parsed, geometry: Geometry | None) -> Values:
        """Have the targets follow the decoded image, and return all the values. Raises ValueError if they cannot."""
        values, request = parsed.values, self.request
        following_it = (*request.planes, *request.aligned, *request.object_lists)
        if geometry and following_it:
            self._check_object_counts(values)
            following.follow(values, request, ArrayFitting(geometry, bool(request.fit.size)))
            values.update({name: as_users_own(values[name]) for name in following_it})
        following.reformat(values, request)
        for name in request.pictures if self._dtype is not None else ():
            values[name] = cast(values[name], np.dtype(self._dtype))
        if request.options.geometry:
            return with_geometry(values, _geometry_of(values, geometry))
        return values

    def values_of(self, record: bytes) -> Values:
        """Take a record through all three steps. Raises ValueError if it cannot be."""
        parsed = self.parse(record)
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
        sides, shares = values["image"].shape[:2], {name: values[name].copy() for name in self.request.shares}
        sample = self.transformed(values)
        if not isinstance(sample, dict):
            return Transformed(sample, False)
        given = shares.keys() & sample.keys()
        is_same = all(np.array_equal(sample[name], shares[name]) for name in given)
        return Transformed(sample, not given or (is_same and np.shape(sample.get("image", 0))[:2] == sides))


def _geometry_of(values: Values, fitted: Geometry | None) -> np.ndarray:
    """Join what the writer has done to a picture with what this reader has."""
    fitted = fitted or Geometry.turning(Size.of(values["image"].shape))
    stored = np.ravel(values.get(WAY_BACK, ())).tolist()
    if len(stored) not in (0, len(WayBack._fields)):
        raise ValueError(f"its {WAY_BACK} has {len(stored)} numbers")
    way_back = back_through(fitted, WayBack._make(stored) if stored else from_row(0, fitted.source))
    assert way_back
    return np.array([*way_back, *fitted.canvas], np.float32)
