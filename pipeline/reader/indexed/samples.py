"""One record's bytes to the sample that the user gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...tools.records import _checked_values
from ...transforms.errors import UsageError
from ...transforms.format import protos
from ...transforms.format.fields import BARE, Field, RawArray, Stored, Values, features_of, needed_keys
from ...transforms.image.geometry import Size
from ..contents import Contents
from ..fit_options import FitOptions
from .pictures import METHODS, PlannedJpeg, fit_image
from .values import as_numpy, as_users_own, cast


@dataclass(frozen=True)
class SampleOptions:
    """The arguments that `open` and `batches` share, as the user gave them."""

    size: Any = None
    fit: str | None = None
    crop_fraction: float | None = None
    flip: bool = False
    method: str | None = None
    antialias: bool = True
    dtype: Any = None
    as_supervised: bool = False
    mask_fill: int = 0
    transform: Callable[[Any], Any] | None = None


class FieldReader:
    """It parses only the keys that some fields need, as `load` does."""

    def __init__(self, fields: list[Field]) -> None:
        self._fields = [field for field in fields if field.gives]
        self._keys = needed_keys(self._fields)
        for field in self._fields:
            if isinstance(field, RawArray):  # It reads its shape, even where that is known.
                self._keys |= field.keys
        self._kinds = {key: spec.kind for key, spec in self._keys.items()}
        # A record that has these numbers of values needs no closer look.
        self._usual_counts = []
        if not any(spec.in_steps or None in spec.shape for spec in self._keys.values()):
            self._usual_counts = [spec.shape[0] if spec.shape else 1 for spec in self._keys.values()]

    def read(self, record: bytes) -> Values:
        """Return what the fields give, with image files undecoded. Raises ValueError if `record` does not suit them."""
        stored = {BARE: [record]} if BARE in self._keys else self._stored(record)
        values: Values = {}
        for field in self._fields:
            values |= field.read(stored)
        return values

    def _stored(self, record: bytes) -> Stored:
        if self._usual_counts:
            stored = protos.parse_keys(record, self._kinds)
            if list(map(len, stored.values())) == self._usual_counts:
                return stored
        example = protos.parse_example(record)
        return {key: _checked_values(key, spec, example.get(key)) for key, spec in self._keys.items()}


class Parsed(NamedTuple):
    """A record whose image is still to be decoded."""

    values: Values
    draws: Sequence[float]  # Its random numbers.
    jpeg: PlannedJpeg | None


class SampleMaker:
    """It holds no state, so threads may share it."""

    def __init__(self, contents: Contents, options: SampleOptions) -> None:
        self.fit = FitOptions.of(
            options.size, options.fit, options.crop_fraction, options.flip, options.method, METHODS
        )
        if not options.antialias:
            raise UsageError('open and batches always antialias. Leave out antialias=, or give method="nearest".')
        if options.transform is not None and not callable(options.transform):
            raise UsageError(f"transform must be a function that takes one sample, not {options.transform!r}.")
        self.transform = options.transform
        self.paddings = contents.paddings(options.mask_fill)
        self._dtype = _parse_dtype(options.dtype)
        if self._dtype is not None:
            contents.check_has_image()
        self._moved = contents.per_pixel_names("size" if self.fit.size else "flip") if self.fit.moves_pixels else []
        self._target = contents.target() if options.as_supervised else None

        fields = contents.fields
        if self._target and not self.transform:
            fields = [field for field in fields if "image" in field.gives or self._target in field.gives]
        self._reader = FieldReader(fields)
        self.features = features_of(fields)
        # Images that a batch may pad need their true shapes beside them.
        self.adds_shape = not self.fit.size and "image" in self.features and not self.features["image"].fixed

    def empty_images(self, count: int) -> np.ndarray | None:
        """Return an array for `decode` to put `count` images into, if their shape and type are known beforehand."""
        if not self.fit.size or self.transform:
            return None
        image = self.features["image"]
        channels = image.shape[2:]
        if None in channels or self._dtype not in (None, np.dtype(image.dtype).name):
            return None
        return np.empty((count, *self.fit.size, *filter(None, channels)), image.dtype)

    def parse(self, record: bytes, draws: Sequence[float] = ()) -> Parsed:
        """Do all that comes before the work on pixels. Raises ValueError if `record` does not suit the fields."""
        values = self._reader.read(record)
        for name, value in values.items():
            if name != "image":
                values[name] = self._as_numpy(name, value)
        if not self._moved:
            return Parsed(values, draws, None)
        return Parsed(values, draws, PlannedJpeg.of(values["image"], self.features["image"], self.fit, draws))

    def decode(self, parsed: Parsed, out: np.ndarray | None = None) -> Values:
        """Return all that a record holds, with its image in `out` if that is given. Raises ValueError if it cannot."""
        values = parsed.values
        if self._moved:
            self._move(parsed, out)
        elif "image" in values:
            values["image"] = self._as_numpy("image", values["image"])
        if self._dtype is not None:
            values["image"] = cast(values["image"], np.dtype(self._dtype))
        return values

    def _as_numpy(self, name: str, value: Any) -> Any:
        return as_users_own(as_numpy(name, value, self.features[name], self.paddings.get(name)))

    def _move(self, parsed: Parsed, out: np.ndarray | None) -> None:
        """Fit the image, and have its targets follow."""
        values, draws, jpeg = parsed
        fitted = jpeg and jpeg.fit(out)
        values["image"], geometry = fitted or fit_image(values["image"], self.features["image"], self.fit, draws, out)
        for name in self._moved[1:]:
            if name in values:
                plane = values[name]
                if self.fit.size:
                    plane = geometry.for_source(Size.of(plane.shape)).move_nearest(plane, self.paddings.get(name, 0))
                elif geometry.flip:
                    plane = plane[:, ::-1]
                values[name] = as_users_own(plane)

    def transformed(self, values: Values) -> Any:
        """Return what the user's `transform` makes of a sample, if there is one."""
        if not self.transform:
            return values
        sample = self.transform(values)
        if sample is None:
            raise UsageError("The transform returned None. Have it return the sample.")
        return sample

    def paired(self, values: Any) -> Any:
        """Return a sample or a batch as `as_supervised` asks for it."""
        if self._target and isinstance(values, dict):
            return values["image"], values[self._target]
        return values


def _parse_dtype(dtype: Any) -> str | None:
    if dtype is None:
        return None
    try:
        return np.dtype(getattr(dtype, "name", dtype)).name
    except TypeError:
        raise UsageError(f"dtype must be a numpy type such as uint8 or float32, not {dtype!r}.") from None
