"""One serialized tensor and no Example. A target is joined into the image's tensor, without loss."""

import math
from typing import Any

import numpy as np

from ...lazy import tf
from .. import protos
from ..fields import (
    BARE,
    Field,
    Key,
    Stored,
    Tensor,
    Values,
    as_array,
    decode_raw,
    decode_tensor,
    label_padding,
    tensor_content,
    unflatten,
)
from ..schema import Feature, Schema
from .base import Layout


def _size(feature: Feature) -> int:
    return np.dtype(feature.dtype).itemsize


def _bytes(tensor: Any) -> Any:
    return tf.reshape(tf.bitcast(tensor, tf.uint8), [-1])


def _view(data: Any, dtype: str) -> Any:
    """Read a last axis of bytes as values of `dtype`."""
    size = np.dtype(dtype).itemsize
    return tf.bitcast(data if size == 1 else tf.reshape(data, tf.concat([tf.shape(data)[:-1], [-1, size]], 0)), dtype)


class _Joined(Field):
    """An image and one target in a single tensor."""

    def __init__(self, image: Feature, name: str, target: Feature) -> None:
        self.image, self.target = image, target
        self.keys, self.needs, self.gives = {BARE: Key("bytes")}, (BARE,), {"image": image, name: target}
        self.batchable = image.fixed and target.fixed and all(target.shape)


class _WithLabel(_Joined):
    """Extra rows hold the label's bytes, then zeros, and at their very end its shape as int64s, if it has one."""

    def __init__(self, image: Feature, label: Feature) -> None:
        super().__init__(image, "label", label)
        self.trailer = 8 * len(label.shape)
        self.padding = label_padding(label)

    def _rows(self, label_bytes: Any, row_bytes: Any) -> Any:
        return (label_bytes + self.trailer + row_bytes - 1) // row_bytes

    def encode(self, values: Values) -> list[bytes]:
        image, label = as_array(values["image"], self.image), as_array(values["label"], self.target)
        row_bytes = image.nbytes // len(image)
        room = self._rows(label.nbytes, row_bytes) * row_bytes - self.trailer
        tail = label.tobytes().ljust(room, b"\0") + np.array(label.shape, "<i8").tobytes()
        joined = np.frombuffer(image.tobytes() + tail, image.dtype).reshape(-1, *image.shape[1:])
        return [protos.serialize_tensor(joined)]

    def decode(self, parsed: Stored) -> Values:
        if self.batchable:
            return self._decode_fixed(parsed[BARE])
        joined = decode_tensor(parsed[BARE], Feature(self.image.dtype, (None, *self.image.shape[1:])))
        row_bytes = tf.size(joined[0], tf.int64) * _size(self.image)
        shape = tf.zeros([0], tf.int64)
        if self.trailer:
            shape = _view(_bytes(joined[-self._rows(0, row_bytes) :])[-self.trailer :], "int64")
        label_bytes = tf.reduce_prod(shape) * _size(self.target)
        height = tf.shape(joined, tf.int64)[0] - self._rows(label_bytes, row_bytes)
        label = tf.reshape(_view(_bytes(joined[height:])[:label_bytes], self.target.dtype), shape)
        return {
            "image": tf.ensure_shape(joined[:height], self.image.shape),
            "label": tf.ensure_shape(label, self.target.shape),
        }

    def _decode_fixed(self, records: Any) -> Values:
        image_shape: Any = self.image.shape
        image_bytes = math.prod(image_shape) * _size(self.image)
        label_bytes = math.prod(self.target.shape) * _size(self.target)  # type: ignore[arg-type]
        rows = self._rows(label_bytes, image_bytes // image_shape[0])
        joined = Feature(self.image.dtype, (image_shape[0] + rows, *image_shape[1:]))
        parts = {"image": (self.image, 0, image_bytes), "label": (self.target, image_bytes, label_bytes)}
        return {
            name: unflatten(decode_raw(tensor_content(records, joined, *span), feature.dtype), feature.shape)
            for name, (feature, *span) in parts.items()
        }

    def read(self, stored: Stored) -> Values:
        joined = protos.parse_tensor(stored[BARE][0])
        data = joined.tobytes()
        if not data or joined.ndim == 0 or len(data) <= self.trailer:
            raise ValueError("its tensor is too small to hold a label")
        shape = np.frombuffer(data[len(data) - self.trailer :], "<i8").tolist()
        label_bytes, row_bytes = math.prod(shape) * _size(self.target), len(data) // len(joined)
        height = len(joined) - self._rows(label_bytes, row_bytes)
        label = protos.from_bytes(data[height * row_bytes :][:label_bytes], self.target.dtype, shape)
        return {"image": joined[:height], "label": label}

    def snippet(self) -> dict[str, str]:
        size, trailer = _size(self.target), self.trailer
        as_label = f"[*shape_list, {size}]" if size > 1 else "shape_list"
        shape = (
            f"tf.bitcast(tf.reshape(data[-{trailer}:], [-1, 8]), tf.int64)" if trailer else "tf.zeros([0], tf.int64)"
        )
        return {
            "joined": f"tf.io.parse_tensor(x, tf.{self.image.dtype})",
            "data": "tf.reshape(tf.bitcast(joined, tf.uint8), [-1])",
            "shape_list": f"tf.unstack({shape}, {trailer // 8})",
            "length": f"tf.cast(tf.reduce_prod(shape_list), tf.int32) * {size}",
            "row": "tf.size(data) // tf.shape(joined)[0]",
            "height": f"tf.shape(joined)[0] - (length + {trailer} + row - 1) // row",
            "image": "joined[:height]",
            "label": f"tf.bitcast(tf.reshape(data[height * row :][:length], {as_label}), tf.{self.target.dtype})",
        }


class _WithMask(_Joined):
    """One extra channel holds the mask's values or, if the image's type cannot, several hold its bytes."""

    def __init__(self, image: Feature, mask: Feature) -> None:
        super().__init__(image, "mask", mask)
        exact = np.dtype(image.dtype).kind in "iu" or _size(mask) < _size(image) or mask.dtype == image.dtype
        self.by_value = exact and np.can_cast(mask.dtype, image.dtype) and not image.dtype.startswith("complex")
        self.channels = 1 if self.by_value else -(-_size(mask) // _size(image))
        self.batchable &= self.by_value
        self.plane = len(image.shape) == 2

    def encode(self, values: Values) -> list[bytes]:
        image, mask = np.atleast_3d(as_array(values["image"], self.image)), values["mask"]
        if self.by_value:
            extra = mask.astype(image.dtype)
        else:
            extra = np.zeros((*mask.shape[:2], self.channels), image.dtype)
            extra.view(np.uint8)[..., : mask.itemsize] = np.ascontiguousarray(mask).view(np.uint8)
        return [protos.serialize_tensor(np.concatenate([image, extra], axis=2))]

    def _part(self, joined: Any) -> tuple[Any, Any]:
        return joined[..., 0] if self.plane else joined[..., : -self.channels], joined[..., -self.channels :]

    def decode(self, parsed: Stored) -> Values:
        height, width, channels = (*self.image.shape, 1)[:3]
        joined = Feature(self.image.dtype, (height, width, channels and channels + self.channels))
        image, extra = self._part(decode_tensor(parsed[BARE], joined))
        if self.by_value:
            return {"image": image, "mask": tf.cast(extra, self.target.dtype)}
        data = tf.reshape(_bytes(extra), [tf.shape(extra)[0], tf.shape(extra)[1], -1])[..., : _size(self.target)]
        return {"image": image, "mask": tf.ensure_shape(_view(data, self.target.dtype), self.target.shape)}

    def read(self, stored: Stored) -> Values:
        joined = protos.parse_tensor(stored[BARE][0])
        if joined.ndim != 3 or joined.shape[2] <= self.channels:
            raise ValueError("its tensor has no channel for a mask")
        image, extra = self._part(joined)
        if self.by_value:
            return {"image": image, "mask": extra.astype(self.target.dtype)}
        data = np.ascontiguousarray(extra).view(np.uint8)[..., : _size(self.target)]
        return {"image": image, "mask": np.ascontiguousarray(data).view(self.target.dtype)}

    def snippet(self) -> dict[str, str]:
        extra, size, dtype = f"joined[..., -{self.channels}:]", _size(self.target), f"tf.{self.target.dtype}"
        data = (
            f"tf.reshape(tf.bitcast({extra}, tf.uint8), [tf.shape(joined)[0], tf.shape(joined)[1], -1])[..., :{size}]"
        )
        return {
            "joined": f"tf.io.parse_tensor(x, tf.{self.image.dtype})",
            "image": "joined[..., 0]" if self.plane else f"joined[..., :-{self.channels}]",
            "mask": f"tf.cast({extra}, {dtype})"
            if self.by_value
            else f"tf.bitcast({data}, {dtype}){'[..., None]' * (size > 1)}",
        }


def fields(schema: Schema) -> list[Field]:
    """Return the one field of a record, which joins any target to the image."""
    if schema.mask:
        return [_WithMask(schema.image, schema.mask)]
    if schema.label:
        return [_WithLabel(schema.image, schema.label)]
    return [Tensor("image", BARE, schema.image)]


LAYOUT = Layout("tensor", fields, marker=(), targets=("label", "mask"), one_target=True, columns=False)
