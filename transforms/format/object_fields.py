"""Fields that hold a picture's objects, under the keys of TensorFlow's Object Detection API."""

from typing import Any

import numpy as np

from ..lazy import tf
from .fields import Field, Key, Stored, Values
from .image_fields import HEIGHT, WIDTH, read_mask
from .schema import Feature

OBJECTS = "image/object/"
OBJECT_LABELS = f"{OBJECTS}class/label"
OBJECT_NAMES = f"{OBJECTS}class/text"
OBJECT_MASKS = f"{OBJECTS}mask"
AREA = f"{OBJECTS}area"
IS_CROWD = f"{OBJECTS}is_crowd"
DIFFICULT = f"{OBJECTS}difficult"
SOURCE_ID = "image/source_id"
OWN_ID = "image/own_id"  # Only a record whose source id is not its picture's own has it.
SOURCE_ID_LIMIT = 2**24  # Model Garden holds a source id as float32.
BOX_KEYS = tuple(f"{OBJECTS}bbox/{side}" for side in ("ymin", "xmin", "ymax", "xmax"))
KEYPOINT_KEYS = tuple(f"{OBJECTS}keypoint/{part}" for part in ("y", "x", "visibility"))
OBJECT_KEYS = (
    *BOX_KEYS, *KEYPOINT_KEYS, OBJECT_LABELS, OBJECT_NAMES, OBJECT_MASKS, SOURCE_ID, OWN_ID, AREA, IS_CROWD, DIFFICULT,
)  # fmt: skip

NO_OBJECT = -1  # What fills the lists of a batch.

_FLOATS, _INTS = Key("float", (None,)), Key("int64", (None,))


class Boxes(Field):
    """The top, left, bottom and right of each box, as shares of the picture's sides."""

    def __init__(self) -> None:
        self.keys, self.needs = dict.fromkeys(BOX_KEYS, _FLOATS), BOX_KEYS
        self.gives = {"boxes": Feature("float32", (None, 4))}
        self.padding = {"boxes": NO_OBJECT}

    def encode(self, values: Values) -> list[bytes]:
        return self._entries(dict(zip(BOX_KEYS, values["boxes"].T.tolist(), strict=True)))

    def decode(self, parsed: Stored) -> Values:
        return {"boxes": tf.stack([parsed[key] for key in BOX_KEYS], axis=-1)}

    def read(self, stored: Stored) -> Values:
        return {"boxes": _side_by_side(stored, BOX_KEYS)}

    def snippet(self) -> dict[str, str]:
        return {"boxes": f"tf.stack([x[key] for key in {list(BOX_KEYS)}], -1)"}


class Keypoints(Field):
    """The y, x and visibility of `count` points for each object. The lists hold one object after another."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.keys, self.needs = dict(zip(KEYPOINT_KEYS, (_FLOATS, _FLOATS, _INTS), strict=True)), KEYPOINT_KEYS
        self.gives = {"keypoints": Feature("float32", (None, count, 3))}
        self.padding = {"keypoints": NO_OBJECT}

    def encode(self, values: Values) -> list[bytes]:
        y, x, visibility = values["keypoints"].reshape(-1, 3).T
        lists = (y.tolist(), x.tolist(), visibility.astype(int).tolist())
        return self._entries(dict(zip(KEYPOINT_KEYS, lists, strict=True)))

    def decode(self, parsed: Stored) -> Values:
        points = tf.stack([tf.cast(parsed[key], tf.float32) for key in KEYPOINT_KEYS], axis=-1)
        return {"keypoints": tf.reshape(points, (-1, self.count, 3))}

    def read(self, stored: Stored) -> Values:
        points = _side_by_side(stored, KEYPOINT_KEYS)
        if len(points) % self.count:
            raise ValueError(f"its {len(points)} keypoints are not {self.count} for each object")
        return {"keypoints": points.reshape(-1, self.count, 3)}

    def snippet(self) -> dict[str, str]:
        points = f"tf.stack([tf.cast(x[key], tf.float32) for key in {list(KEYPOINT_KEYS)}], -1)"
        return {"keypoints": f"tf.reshape({points}, [-1, {self.count}, 3])"}


class ObjectMasks(Field):
    """A PNG of 0s and 1s for each object, as large as the picture. It is given the masks one at a time."""

    def __init__(self, image: Feature) -> None:
        self.feature = Feature("uint8", (None, *image.shape[:2]))
        self.keys = {OBJECT_MASKS: Key("bytes", (None,)), HEIGHT: Key("int64"), WIDTH: Key("int64")}
        self.needs, self.gives = tuple(self.keys), {"masks": self.feature}

    def encode(self, values: Values) -> list[bytes]:
        from ..image import png

        return self._entries({OBJECT_MASKS: [png.encode(mask[..., None]) for mask in values["masks"]]})

    def decode(self, parsed: Stored) -> Values:
        row = tf.RaggedTensorSpec([None], tf.uint8, ragged_rank=0)  # Plain tensors cannot be stacked if there are none.
        pixels = tf.map_fn(_flat_pixels, parsed[OBJECT_MASKS], fn_output_signature=row).flat_values
        masks = tf.reshape(pixels, (-1, parsed[HEIGHT], parsed[WIDTH]))
        return {"masks": tf.ensure_shape(masks, self.feature.shape)}

    def read(self, stored: Stored) -> Values:
        size = (stored[HEIGHT][0], stored[WIDTH][0])
        masks = [read_mask(file)[..., 0] for file in stored.get(OBJECT_MASKS, ())]
        if any(mask.shape != size for mask in masks):
            raise ValueError("the mask of an object has another size than the image")
        return {"masks": np.array(masks, np.uint8).reshape(-1, *size)}

    def snippet(self) -> dict[str, str]:
        decode = "lambda png: tf.reshape(tf.io.decode_png(png, 1), [-1])"
        row = "tf.RaggedTensorSpec([None], tf.uint8, ragged_rank=0)"
        pixels = f"tf.map_fn({decode}, x[{OBJECT_MASKS!r}], fn_output_signature={row}).flat_values"
        return {"masks": f"tf.reshape({pixels}, [-1, x[{HEIGHT!r}], x[{WIDTH!r}]])"}


class SourceId(Field):
    """The number by which evaluation finds the picture's annotations. It is stored as its decimal digits.

    Detectors need a small one that no other record has. Where the picture's own is not such, that is given instead.
    """

    def __init__(self) -> None:
        self.keys = {SOURCE_ID: Key("bytes"), OWN_ID: _INTS}
        self.needs, self.gives = tuple(self.keys), {"source_id": Feature("int64")}

    def encode(self, values: Values) -> list[bytes]:
        own = {} if values.get("own_id") in (None, values["source_id"]) else {OWN_ID: [values["own_id"]]}
        return self._entries({SOURCE_ID: [b"%d" % values["source_id"]], **own})

    def decode(self, parsed: Stored) -> Values:
        return {"source_id": tf.concat([parsed[OWN_ID], [tf.strings.to_number(parsed[SOURCE_ID], tf.int64)]], 0)[0]}

    def read(self, stored: Stored) -> Values:
        digits = stored[SOURCE_ID][0]
        if not digits.isdigit():
            raise ValueError(f"its {SOURCE_ID} is no whole number")
        return {"source_id": next(iter(stored.get(OWN_ID, ())), int(digits))}

    def snippet(self) -> dict[str, str]:
        return {"source_id": f"tf.concat([x[{OWN_ID!r}], [tf.strings.to_number(x[{SOURCE_ID!r}], tf.int64)]], 0)[0]"}


def _flat_pixels(png: Any) -> Any:
    return tf.reshape(tf.io.decode_png(png, 1), [-1])


def _side_by_side(stored: Stored, keys: tuple[str, ...]) -> np.ndarray:
    """Return the lists under `keys` as the columns of one array. A list that is left out is empty."""
    lists = [stored.get(key, ()) for key in keys]
    if len(set(map(len, lists))) > 1:
        lengths = ", ".join(f"{key} has {len(items)}" for key, items in zip(keys, lists, strict=True))
        raise ValueError(f"its lists differ in length: {lengths}")
    return np.stack([np.array(items, np.float32) for items in lists], axis=-1)
