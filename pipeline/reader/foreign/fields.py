"""Fields that only other tools write."""

import base64
import math
import zlib
from typing import Any, NamedTuple

import numpy as np

from ...transforms.errors import UsageError
from ...transforms.format import protos
from ...transforms.format.fields import DTYPES, Field, Key, Stored, Values, decode_raw, decode_raw_code
from ...transforms.format.image_fields import EncodedImage, ImageFile, read_mask
from ...transforms.format.schema import Feature, Shape
from ...transforms.lazy import tf

PNG_BIT_DEPTH, PNG_COLOUR_TYPE = 24, 25  # Their offsets in the file.
PNG_GREY, PNG_PALETTE = 0, 3  # Two of the colour types.
_PNG_HEADER_BYTES = 33
_GREY_PALETTE = b"PLTE" + bytes(index for index in range(256) for _ in "rgb")
_GREY_PALETTE_CHUNK = b"\0\0\3\0" + _GREY_PALETTE + zlib.crc32(_GREY_PALETTE).to_bytes(4)

FROM_COUNT = -1  # A side that follows from the number of samples, as in `tf.reshape`.


class AnyFile(EncodedImage):
    """GIF, BMP or WebP among the files, which `decode_jpeg` does not take."""

    misread_kind: str | None = None  # A kind of file among them to which TensorFlow gives wrong pixels.

    def decode(self, parsed: Stored) -> Values:
        if self.misread_kind:
            raise UsageError(
                f"The images under {self.key!r} include a {self.misread_kind}, which TensorFlow decodes wrongly. "
                "Read the records with imgshard.open, or convert them first with imgshard convert."
            )
        image = tf.io.decode_image(parsed[self.key], self.feature.shape[2], expand_animations=False)
        return {"image": tf.ensure_shape(image, self.feature.shape)}

    def snippet(self) -> dict[str, str]:
        return {"image": f"tf.io.decode_image(x[{self.key!r}], {self.feature.shape[2]}, expand_animations=False)"}


class Clip(NamedTuple):
    """What `read` gives for a list of image files."""

    frames: list[ImageFile]


class Frames(Field):
    """A list of image files of one size, such as a video's. The image is frames x height x width x channels."""

    def __init__(self, frame: EncodedImage, in_steps: bool) -> None:
        self.frame = frame
        self.key = frame.key
        self.keys = {self.key: Key("bytes", (), in_steps=True) if in_steps else Key("bytes", (None,))}
        self.needs = (self.key,)
        self.gives = {"image": Feature(frame.feature.dtype, (None, *frame.feature.shape))}

    def decode(self, parsed: Stored) -> Values:
        one = tf.TensorSpec(self.frame.feature.shape, self.frame.feature.dtype)
        return tf.map_fn(self.frame.decode, {self.key: parsed[self.key]}, fn_output_signature={"image": one})

    def read(self, stored: Stored) -> Values:
        files = stored[self.key]
        if self.keys[self.key].in_steps:
            files = [step[0] for step in files]
        if not files:
            raise ValueError(f"it has no frame under {self.key!r}")
        return {"image": Clip([ImageFile(file) for file in files])}

    def snippet(self) -> dict[str, str]:
        one, files = self.frame.snippet()["image"], f"{{{self.key!r}: x[{self.key!r}]}}"
        return {"image": f"tf.map_fn(lambda x: {one}, {files}, fn_output_signature=tf.{self.frame.feature.dtype})"}


class Steps(Field):
    """A feature list of a SequenceExample, with a row for each step. Steps of different lengths are padded."""

    def __init__(self, name: str, key: str, kind: str, step_shape: Shape, padding: Any = None) -> None:
        self.name = name
        self.key = key
        self.keys = {key: Key(kind, step_shape, in_steps=True)}
        self.needs = (key,)
        self.gives = {name: Feature(DTYPES[kind], (None, *step_shape))}
        self.padding = {} if padding is None else {name: padding}
        self._step_shape = step_shape

    def decode(self, parsed: Stored) -> Values:
        if None in self._step_shape:
            return {self.name: tf.sparse.to_dense(parsed[self.key], self.padding.get(self.name))}
        return {self.name: parsed[self.key]}

    def read(self, stored: Stored) -> Values:
        steps = stored[self.key]
        return {self.name: steps if self._step_shape else [step[0] for step in steps]}

    def snippet(self) -> dict[str, str]:
        if None in self._step_shape:
            return {self.name: f"tf.sparse.to_dense(x[{self.key!r}], {self.padding.get(self.name)})"}
        return {self.name: f"x[{self.key!r}]"}


class StatedSide(NamedTuple):
    """Where each record states one side of its image."""

    key: str
    place: int = 0  # In the list under that key.
    length: int = 1  # Of that list.


Side = int | StatedSide


class Pixels(Field):
    """Samples as bytes, base64 or a list of numbers."""

    def __init__(self, name: str, key: str, kind: str, feature: Feature, sides: list[Side], in_base64: bool) -> None:
        self.name = name
        self.key = key
        self.kind = kind
        self.feature = feature
        self.sides = sides
        self.in_base64 = in_base64
        self.keys = {key: Key(kind, () if kind == "bytes" else (None,))}
        for side in sides:
            if isinstance(side, StatedSide):
                self.keys[side.key] = Key("int64", () if side.length == 1 else (side.length,))
        self.needs = tuple(self.keys)
        self.gives = {name: feature}

    def decode(self, parsed: Stored) -> Values:
        flat = parsed[self.key]
        if self.in_base64:
            flat = tf.io.decode_base64(flat)
        if self.kind == "bytes":
            flat = decode_raw(flat, self.feature.dtype)
        shape = [self._parsed_side(side, parsed) for side in self.sides]
        return {self.name: tf.ensure_shape(tf.reshape(flat, shape), self.feature.shape)}

    @staticmethod
    def _parsed_side(side: Side, parsed: Stored) -> Any:
        if isinstance(side, int):
            return side
        return parsed[side.key] if side.length == 1 else parsed[side.key][side.place]

    def read(self, stored: Stored) -> Values:
        values = stored[self.key]
        if self.kind != "bytes":
            data = np.array(values, self.feature.dtype).tobytes()
        elif self.in_base64:
            data = base64.urlsafe_b64decode(values[0] + b"==")
        else:
            data = values[0]
        if not data:
            raise ValueError(f"its {self.name} under {self.key!r} is empty")
        shape = [side if isinstance(side, int) else stored[side.key][side.place] for side in self.sides]
        if FROM_COUNT in shape:
            bytes_of_other_sides = abs(math.prod(shape)) * np.dtype(self.feature.dtype).itemsize
            shape[shape.index(FROM_COUNT)] = len(data) // max(1, bytes_of_other_sides)
        return {self.name: protos.from_bytes(data, self.feature.dtype, shape)}

    def snippet(self) -> dict[str, str]:
        flat = f"x[{self.key!r}]"
        if self.in_base64:
            flat = f"tf.io.decode_base64({flat})"
        if self.kind == "bytes":
            flat = decode_raw_code(flat, self.feature.dtype)
        return {self.name: f"tf.reshape({flat}, [{', '.join(map(self._side_code, self.sides))}])"}

    @staticmethod
    def _side_code(side: Side) -> str:
        if isinstance(side, int):
            return str(side)
        return f"x[{side.key!r}]" if side.length == 1 else f"x[{side.key!r}][{side.place}]"


class Bands(Field):
    """An image whose channels each have a key of their own, as Earth Engine exports them."""

    def __init__(self, bands: list[Pixels]) -> None:
        self.bands = bands
        self.keys = {key: spec for band in bands for key, spec in band.keys.items()}
        self.needs = tuple(self.keys)
        first = bands[0].feature
        self.gives = {"image": Feature(first.dtype, (*first.shape[:2], len(bands)))}

    def decode(self, parsed: Stored) -> Values:
        return {"image": tf.concat([band.decode(parsed)["image"] for band in self.bands], -1)}

    def read(self, stored: Stored) -> Values:
        return {"image": np.concatenate([band.read(stored)["image"] for band in self.bands], -1)}

    def snippet(self) -> dict[str, str]:
        return {"image": f"tf.concat([{', '.join(band.snippet()['image'] for band in self.bands)}], -1)"}


class PngMask(Field):
    """Class indices as a grey or palette PNG of any depth.

    TensorFlow turns a palette's indices into colours, so the file is given a palette in which index i is the grey i.
    It also spreads every depth over the whole range of the type, which a division undoes.
    """

    snippet_imports = ("import io", "import numpy as np", "from PIL import Image")

    def __init__(self, key: str, dtype: str) -> None:
        self.key = key
        self.feature = Feature(dtype, (None, None, 1))
        self.keys = {key: Key("bytes")}
        self.needs = (key,)
        self.gives = {"mask": self.feature}
        self._bits = 8 * np.dtype(dtype).itemsize

    def decode(self, parsed: Stored) -> Values:
        file = parsed[self.key]
        is_plain = tf.strings.substr(file, PNG_BIT_DEPTH, 2) == bytes([self._bits, PNG_GREY])
        mask = tf.cond(is_plain, lambda: tf.io.decode_png(file, 1, self.feature.dtype), lambda: self._indices(file))
        return {"mask": tf.ensure_shape(mask, self.feature.shape)}

    def _indices(self, file: Any) -> Any:
        header = tf.cast(tf.io.decode_raw(tf.strings.substr(file, 0, _PNG_HEADER_BYTES), tf.uint8), tf.int32)
        has_palette = header[PNG_COLOUR_TYPE] == PNG_PALETTE
        depth = tf.where(has_palette, 8, header[PNG_BIT_DEPTH])
        fits = (has_palette | (header[PNG_COLOUR_TYPE] == PNG_GREY)) & (depth <= self._bits)
        message = f"A mask under {self.key!r} is not of the kind that the first ones are. imgshard verify names it."
        with tf.control_dependencies([tf.debugging.Assert(fits, [message])]):
            pixels_start = tf.strings.length(tf.strings.split(file, "IDAT", 1)[0]) - 4
        start, pixels = tf.strings.substr(file, 0, _PNG_HEADER_BYTES), tf.strings.substr(file, pixels_start, -1)
        file = tf.where(has_palette, start + _GREY_PALETTE_CHUNK + pixels, file)
        spread = tf.cast(tf.io.decode_png(file, 3, tf.uint16)[..., :1], tf.int32)
        return tf.cast(spread // (65535 // (2**depth - 1)), self.feature.dtype)

    def read(self, stored: Stored) -> Values:
        file = stored[self.key][0]
        mask = read_mask(file)
        if not file.startswith(b"\x89PNG") or file[PNG_BIT_DEPTH] > self._bits:
            raise ValueError(f"its mask is not a PNG of up to {self._bits} bits, as those of the first records are")
        return {"mask": mask}

    def snippet(self) -> dict[str, str]:
        # Pillow gives the indices, but spreads greys of 2 and 4 bits as TensorFlow does.
        return {
            "spread": "lambda png: {b'\\2\\0': 85, b'\\4\\0': 17}.get(png[24:26], 1)",
            "indices": f"lambda png: np.atleast_3d(Image.open(io.BytesIO(png))).astype({self.feature.dtype!r})",
            "mask": f"tf.numpy_function(lambda png: indices(png) // spread(png), [x[{self.key!r}]], "
            f"tf.{self.feature.dtype})",
        }
