"""Fields that hold JPEG or PNG files."""

import functools
import io
import math
from typing import NamedTuple

import numpy as np

from ..errors import BadRow
from ..image.origin import TENSORFLOW_LIMIT
from ..lazy import tf
from . import protos
from .fields import Field, Key, Stored, Values
from .schema import Feature, Schema, Shape

ENCODED, FORMAT, HEIGHT, WIDTH, CHANNELS = (
    f"image/{name}" for name in ("encoded", "format", "height", "width", "channels")
)
MASK, MASK_FORMAT = "image/segmentation/class/encoded", "image/segmentation/class/format"
_MOST_PIXELS_BATCHED = 64 * 64


class ImageFile(NamedTuple):
    """What `read` gives for an encoded image: its bytes, and the shape that its record states."""

    data: bytes
    shape: Shape = (None, None, None)

    def size(self) -> tuple[int, int] | None:
        """Return the height and width in the file's own header, or None if it has no sound one."""
        from PIL import Image

        try:
            with Image.open(io.BytesIO(self.data), formats=("JPEG", "PNG", "GIF", "BMP", "WEBP")) as opened:
                return opened.height, opened.width
        except MemoryError:
            raise
        except Exception:  # Damage is for verify to report.
            return None


def read_mask(file: bytes) -> np.ndarray:
    """Return the class indices in an image file. Raises ValueError if it holds none."""
    from ..image.masks import open_mask, png_indices

    try:
        if (indices := png_indices(file, TENSORFLOW_LIMIT)) is not None:
            return indices
        mask = open_mask(file, TENSORFLOW_LIMIT)
    except BadRow as fault:
        raise ValueError(f"its mask does not decode ({fault.reason})") from fault
    if mask.in_colours:
        raise ValueError("its mask does not decode (mask in colours)")
    return mask.pixels


@functools.lru_cache(1024)  # Small pictures mostly have one size.
def _description(format: str, shape: tuple[int, ...]) -> bytes:
    """Serialize the features that follow an encoded image."""
    pieces = protos.entry(FORMAT, "bytes", [format.encode()])
    for key, size in zip((HEIGHT, WIDTH, CHANNELS), shape, strict=True):
        pieces += protos.entry(key, "int64", [size])
    return b"".join(pieces)


class EncodedImage(Field):
    """A JPEG or PNG file, with its format and shape under the keys that TF-Slim uses."""

    def __init__(
        self,
        feature: Feature,
        format: str = "keep",
        quality: int | None = None,
        key: str = ENCODED,
        keep_metadata: bool = False,
    ) -> None:
        self.feature, self.format, self.quality, self.key = feature, format, quality, key
        self.keep_metadata = keep_metadata
        self.keys = {key: Key("bytes"), FORMAT: Key("bytes")} | dict.fromkeys((HEIGHT, WIDTH, CHANNELS), Key("int64"))
        self.needs, self.gives = (key,), {"image": feature}
        # tf.data's cost for each element outweighs that of decoding a small picture.
        self.batchable = feature.fixed and math.prod(filter(None, feature.shape[:2])) <= _MOST_PIXELS_BATCHED

    def encode(self, values: Values) -> list[bytes]:
        picture = values["image"]
        data, format = picture.encode(self.format, self.quality, self.keep_metadata)
        return [*protos.entry(self.key, "bytes", [data]), _description(format, picture.shape)]

    def decode(self, parsed: Stored) -> Values:
        if parsed[self.key].shape.rank:
            one = tf.TensorSpec(self.feature.shape, self.feature.dtype)
            return tf.map_fn(
                self.decode, {self.key: parsed[self.key]}, parallel_iterations=1, fn_output_signature={"image": one}
            )
        channels = self.feature.shape[2] or 0
        if self._may_be_jpeg():  # This op reads PNG too. Its accurate DCT is the one that Pillow uses.
            image = tf.io.decode_jpeg(parsed[self.key], channels, dct_method="INTEGER_ACCURATE")
        else:
            image = tf.io.decode_png(parsed[self.key], channels, self.feature.dtype)
        return {"image": tf.ensure_shape(image, self.feature.shape)}

    def _may_be_jpeg(self) -> bool:
        return self.feature.dtype == "uint8" and self.feature.shape[2] != 4

    def read(self, stored: Stored) -> Values:
        stated = (next(iter(stored.get(key, ())), None) for key in (HEIGHT, WIDTH, CHANNELS))
        shape = tuple(size if isinstance(size, int) and size > 0 else None for size in stated)
        return {"image": ImageFile(stored[self.key][0], shape)}

    def snippet(self) -> dict[str, str]:
        arguments = f"x[{self.key!r}], channels={self.feature.shape[2] or 0}"
        if self._may_be_jpeg():
            return {"image": f'tf.io.decode_jpeg({arguments}, dct_method="INTEGER_ACCURATE")'}
        return {"image": f"tf.io.decode_png({arguments}, dtype=tf.{self.feature.dtype})"}


class AlignedImage(EncodedImage):
    """One more JPEG or PNG file, under its own name."""

    def __init__(self, name: str, schema: Schema) -> None:
        super().__init__(schema.features[name], schema.format, schema.quality, name, schema.keep_metadata)
        self.keys, self.gives, self.batchable = {name: Key("bytes")}, {name: self.feature}, False

    def encode(self, values: Values) -> list[bytes]:
        data, _ = values[self.key].encode(self.format, self.quality, self.keep_metadata)
        return protos.entry(self.key, "bytes", [data])

    def decode(self, parsed: Stored) -> Values:
        return {self.key: super().decode(parsed)["image"]}

    def read(self, stored: Stored) -> Values:
        return {self.key: ImageFile(stored[self.key][0])}

    def snippet(self) -> dict[str, str]:
        return {self.key: super().snippet()["image"]}


class EncodedMask(Field):
    """A grey PNG. TensorFlow would turn a palette's indices into colours."""

    def __init__(self, feature: Feature) -> None:
        self.feature = feature
        self.stored = "uint8" if feature.dtype == "uint8" else "uint16"
        self.keys = {MASK: Key("bytes"), MASK_FORMAT: Key("bytes")}
        self.needs, self.gives = (MASK,), {"mask": feature}

    def encode(self, values: Values) -> list[bytes]:
        from ..image import arrays, png

        if (indices := arrays.cast(values["mask"], self.stored)) is None:
            raise BadRow("mask does not fit PNG", "Its values are not 0 to 65535. Use --layout tensor-example.")
        return self._entries({MASK: [png.encode(indices)], MASK_FORMAT: [b"png"]})

    def decode(self, parsed: Stored) -> Values:
        mask = tf.cast(tf.io.decode_png(parsed[MASK], 1, self.stored), self.feature.dtype)
        return {"mask": tf.ensure_shape(mask, self.feature.shape)}

    def read(self, stored: Stored) -> Values:
        return {"mask": read_mask(stored[MASK][0])}

    def snippet(self) -> dict[str, str]:
        return {"mask": f"tf.io.decode_png(x[{MASK!r}], channels=1, dtype=tf.{self.stored})"}
