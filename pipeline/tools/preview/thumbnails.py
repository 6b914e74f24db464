"""Small pictures of records, for a page."""

import base64
import colorsys
import functools
import zlib

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ...reader.objects import RecordObjects
from ...transforms.errors import BadRow
from ...transforms.format.fields import Values
from ...transforms.image import jpeg
from ...transforms.image.geometry import Geometry, Size
from ..class_names import ClassLabel
from ..pictures import small_rgb

Rgb = tuple[int, ...]

# Hues a golden ratio apart, so that neighbouring classes differ most.
_PALETTE = np.array([colorsys.hsv_to_rgb(index * 0.618 % 1, 0.9, 255) for index in range(256)])
_QUALITY = 75
_MOST_TAGS = 12  # More names than these would hide the picture.
_LONGEST_TAG = 20
_POINT_RADIUS = 3


def thumbnail(
    values: Values, box: tuple[int, int], objects: RecordObjects | None, labels: list[ClassLabel], aligned: list[str]
) -> str | None:
    """Return a data URL of the image as TensorFlow sees it, or None if it does not decode.

    Its mask and its objects are drawn on it, and the `aligned` pictures stand to its right.
    """
    box = (max(1, box[0] // (1 + len(aligned))), box[1])
    try:
        image = small_rgb(values["image"], box)
        others = [np.asarray(small_rgb(values[name], image.size, stretch=True)) for name in aligned]
    except BadRow:
        return None
    if objects and image.width < box[0] and image.height < box[1]:
        image = ImageOps.contain(image, box, Image.Resampling.NEAREST)  # Or the lines would cover a tiny picture.
    if (indices := class_indices(values)) is not None:  # Class 0 stays as it is.
        indices = _sized_like(image, indices)
        image = _blended(image, _PALETTE[indices % len(_PALETTE)], indices != 0)
    if objects:
        image = _with_objects(image, objects, labels)
    pixels = np.hstack([np.asarray(image), *others])
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.encode(pixels, _QUALITY)).decode()


def class_indices(values: Values) -> np.ndarray | None:
    """Return the class of each pixel, if a record has a mask."""
    mask = values.get("mask")
    if not (isinstance(mask, np.ndarray) and mask.ndim in (2, 3) and mask.size):
        return None
    is_one_hot = mask.ndim == 3 and mask.shape[2] > 1
    plane: np.ndarray = mask.argmax(2) if is_one_hot else mask.reshape(mask.shape[:2])
    return np.nan_to_num(plane).astype(np.int64)


def class_colour(index: int) -> Rgb:
    """Return the colour in which a class is drawn."""
    return tuple(int(level) for level in _PALETTE[index % len(_PALETTE)])


def _sized_like(image: Image.Image, plane: np.ndarray) -> np.ndarray:
    return Geometry.fitting(Size.of(plane.shape), (image.height, image.width)).move_nearest(plane)


def _blended(image: Image.Image, colours: np.ndarray, where: np.ndarray) -> Image.Image:
    pixels = np.asarray(image)
    return Image.fromarray(np.where(where[..., None], (pixels + colours) / 2, pixels).astype(np.uint8))


def _with_objects(image: Image.Image, objects: RecordObjects, labels: list[ClassLabel]) -> Image.Image:
    """Draw each object in the colour of its class. `labels` count only if there is one for each."""
    count = len(objects.boxes)
    if len(labels) != count:
        labels = [ClassLabel("", 1)] * count
    colours = [_colour_of(label) for label in labels]
    if masks := objects.masks():
        tints = np.zeros((image.height, image.width, 3))
        for mask, colour in zip(masks, colours, strict=True):
            tints[_sized_like(image, mask)] = colour
        image = _blended(image, tints, tints.max(axis=2) > 0)

    draw = ImageDraw.Draw(image)
    tags: dict[ClassLabel, tuple[float, float]] = {}  # The first box of each class bears its name.
    for box, label, colour in zip(objects.boxes, labels, colours, strict=True):
        top, left, bottom, right = np.clip(box, -1, 2) * ((image.height, image.width) * 2)
        if left <= right and top <= bottom:
            draw.rectangle((left, top, right, bottom), outline=colour, width=2)
            tags.setdefault(label, (left, top))
    for label, corner in list(tags.items())[:_MOST_TAGS]:
        _draw_tag(draw, label, corner, image.width)
    if (keypoints := objects.keypoints()) is not None:
        _draw_keypoints(draw, keypoints, image.size)
    return image


def _colour_of(label: ClassLabel) -> Rgb:
    return class_colour(zlib.crc32(label.name.encode()) if label.id is None else label.id)


def _draw_tag(draw: ImageDraw.ImageDraw, label: ClassLabel, corner: tuple[float, float], image_width: int) -> None:
    """Write a class's name above a corner. Pillow's own font has few scripts, so other names give way to their ids."""
    text = label.name[:_LONGEST_TAG]
    if not (text.isascii() and text.isprintable()):
        text = "" if label.id is None else str(label.id)
    if not text:
        return
    _, _, width, height = draw.textbbox((0, 0), text, _font())
    left = max(0, min(corner[0], image_width - width - 4))
    top = max(0, corner[1] - height - 2)
    colour = _colour_of(label)
    is_light = np.dot(colour, (0.299, 0.587, 0.114)) > 128
    draw.rectangle((left, top, left + width + 3, top + height + 1), fill=colour)
    draw.text((left + 2, top), text, "black" if is_light else "white", _font())


@functools.cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(12)


def _draw_keypoints(draw: ImageDraw.ImageDraw, keypoints: np.ndarray, size: tuple[int, int]) -> None:
    """A point that can be seen is white, and one that is marked as hidden is grey."""
    for y, x, visibility in keypoints.reshape(-1, 3).tolist():
        if visibility > 0 and 0 <= x <= 1 and 0 <= y <= 1:
            fill = "grey" if visibility == 1 else "white"
            draw.circle((x * size[0], y * size[1]), _POINT_RADIUS, fill=fill, outline="black")
