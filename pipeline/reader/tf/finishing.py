"""From a serialized record, or a batch of them, to the tensors that `load` gives."""

from dataclasses import dataclass
from typing import Any

from ...transforms.format.fields import WAY_BACK, Stored, Values
from ...transforms.format.image_fields import EncodedImage
from ...transforms.lazy import tf
from .. import following
from ..request import GEOMETRY, Request, with_geometry
from . import tensors
from .fitting import TensorFitting
from .parsing import decode, parse_keys

_SHAPE_OF = "imgshard/shape of "  # What starts the keys that hold true shapes until a batch is padded.


@dataclass(frozen=True)
class Finish:
    """It parses records, and does to their values what has been asked for."""

    request: Request
    is_padded_later: bool  # Whether a batch may pad the images or masks, after which `padded` must be called.

    @property
    def is_for_one_record(self) -> bool:
        """Whether it depends on a picture's own size or on chance, and so cannot be done to a batch."""
        fit = self.request.fit
        follows = self.request.object_lists or self.request.aligned or self.request.options.geometry
        return fit.fit != "stretch" or fit.flip or bool(follows)

    def __call__(self, records: Any, seed: Any = None) -> Any:
        """Finish `records`. `seed` is two random integers, if the record is cropped or flipped at random."""
        request = self.request
        parsed = parse_keys(request.fields, records)
        if request.fit.moves_pixels and self.is_for_one_record:
            values, fitting = self._fitted(parsed, seed)
        else:
            values, fitting = self._stretched(decode(request.fields, parsed)), None
        following.reformat(values, request)
        if request.options.geometry:
            if fitting is None:
                fitting = TensorFitting.of(tf.shape(values["image"])[:2], request.fit, seed)
            values = with_geometry(values, fitting.geometry(values.get(WAY_BACK, tf.zeros(0))))
        if self.is_padded_later:
            return values | {_SHAPE_OF + name: tf.shape(values[name]) for name in ("image", "mask") if name in values}
        return request.paired(values)

    def padded(self, batch: Values) -> Any:
        """Finish a batch whose samples have been padded to one size."""
        request, batch = self.request, dict(batch)
        shapes = batch.pop(f"{_SHAPE_OF}image")
        if request.shares:
            following.to_padded_frame(batch, request, tf.cast(shapes / tf.reduce_max(shapes, 0), tf.float32)[:, :2])
        if request.options.geometry:  # The frame that is given is the padded one.
            ways, frames = batch[GEOMETRY][:, :-2], batch[GEOMETRY][:, -2:]
            batch[GEOMETRY] = tf.concat([ways, tf.maximum(frames, tf.reduce_max(frames, 0))], 1)
        if "mask" in batch:
            mask_shapes = batch.pop(f"{_SHAPE_OF}mask")
            batch["mask"] = request.mask_fill.checked(batch["mask"], tf.reduce_any(mask_shapes != mask_shapes[:1]))
        if request.has_mixed_sizes("image"):
            batch.setdefault("image_shape", shapes)
        return request.paired(batch)

    def normalised(self, example: Any) -> Any:
        """Apply `mean` and `std` to a finished sample or batch, and so to its padding too."""
        request = self.request

        def normalised(name: Any, pixels: Any) -> Any:
            if not (isinstance(name, str) and name in request.normalising):
                return pixels
            scale, offset = request.normalising[name]
            return tf.cast(tf.cast(pixels, tf.float32) * scale + offset, request.normalised_dtype)

        if isinstance(example, dict):
            return {name: normalised(name, value) for name, value in example.items()}
        return tuple(map(normalised, ("image", request.target), example))

    def _stretched(self, values: Values) -> Values:
        fit, dtype, antialias = self.request.fit, self.request.dtype, self.request.options.antialias
        if fit.size:
            values["image"] = tensors.resize(values["image"], fit.size, fit.method, dtype, antialias)
            for name in self.request.planes:
                values[name] = tensors.resize(values[name], fit.size, "nearest")
        elif dtype:
            values |= {name: tensors.cast(values[name], dtype) for name in self.request.pictures}
        return values

    def _fitted(self, parsed: Stored, seed: Any) -> tuple[Values, TensorFitting | None]:
        request = self.request
        image_field = next(field for field in request.fields if "image" in field.gives)
        if request.fit.fit == "random-crop" and _may_hold_jpeg(image_field):
            values = decode([field for field in request.fields if field is not image_field], parsed)
            window, fitting = self._decoded_window(image_field, parsed, seed)
        else:
            values = decode(request.fields, parsed)
            fitting = TensorFitting.of(tf.shape(values["image"])[:2], request.fit, seed)
            window = fitting.cut(values.pop("image"))
        values = {"image": fitting.place(window, request.dtype, request.options.antialias), **values}
        following.follow(values, request, fitting)
        return values, fitting

    def _decoded_window(self, field: Any, parsed: Stored, seed: Any) -> tuple[Any, TensorFitting]:
        """Return the pixels of a random window. The rest of a JPEG is not decoded, which saves a third of the time."""
        file, channels = parsed[field.key], field.feature.shape[2]

        def of_jpeg() -> tuple[Any, Any]:
            source = tf.io.extract_jpeg_shape(file)[:2]
            fitting = TensorFitting.of(source, self.request.fit, seed)
            box = tf.concat([fitting.window_corner, fitting.window], 0)
            return tf.io.decode_and_crop_jpeg(file, box, channels or 0, dct_method="INTEGER_ACCURATE"), source

        def of_other_file() -> tuple[Any, Any]:
            image = field.decode(parsed)["image"]
            source = tf.shape(image)[:2]
            return TensorFitting.of(source, self.request.fit, seed).cut(image), source

        window, source = tf.cond(tf.io.is_jpeg(file), of_jpeg, of_other_file)
        return tf.ensure_shape(window, (None, None, channels)), TensorFitting.of(source, self.request.fit, seed)


def _may_hold_jpeg(field: Any) -> bool:
    return isinstance(field, EncodedImage) and field.feature.dtype == "uint8" and field.feature.shape[2] != 4
