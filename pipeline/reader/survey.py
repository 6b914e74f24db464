"""What only the records themselves can tell of their targets, from a sample of them."""

import itertools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..transforms.format.fields import Field, Values
from ..transforms.format.image_fields import ImageFile
from ..transforms.format.object_fields import KEYPOINT_KEYS, OBJECTS
from ..transforms.image.geometry import Size
from ..transforms.image.signatures import PICTURE
from ..transforms.storage.base import reading
from .records import RecordReader
from .shards import ShardFile

KEYPOINT_NAMES = f"{OBJECTS}keypoint/text"

_RECORDS = 256
_FEWEST_PIXELS_A_SIDE, _WIDEST_RATIO = 8, 4  # An array that is smaller or narrower is taken for a list or a table.


class SampledMasks(NamedTuple):
    """The class indices and the sizes of some masks."""

    values: set[int]
    sizes: set[Size]


class SampledColumns(NamedTuple):
    """The names of the columns that hold pixels."""

    aligned: set[str]  # Arrays whose first two sides are the image's in every record.
    pictures: set[str]  # All that look like a picture in some record.


class SampledKeypoints(NamedTuple):
    """How many keypoints each object of another tool's records has, and their names if the records give them."""

    each: int
    names: tuple[str, ...] | None


def sample_masks(shards: list[ShardFile], fields: list[Field]) -> SampledMasks:
    """Look at the first masks."""
    masks = SampledMasks(set(), set())
    for sample in _samples(shards, fields, ["mask"]):
        masks.sizes.add(Size.of(sample["mask"].shape))
        if sample["mask"].dtype.kind in "iu":
            masks.values.update(np.unique(sample["mask"]).tolist())
    return masks


def sample_columns(shards: list[ShardFile], fields: list[Field], names: list[str]) -> SampledColumns:
    """Compare the columns `names` with their images."""
    aligned, pictures = set(names), set()
    for sample in _samples(shards, fields, ["image", *names]):
        image = sample["image"]
        size = image.size() if isinstance(image, ImageFile) else image.shape[:2]
        if size:
            aligned &= {name for name in names if _is_aligned(sample[name], size)}
            pictures |= {name for name in names if _looks_like_picture(sample[name], size)}
    return SampledColumns(aligned & pictures, pictures)


def sample_keypoints(shards: list[ShardFile], fields: list[Field]) -> SampledKeypoints | None:
    """Count another tool's keypoints. Return None unless all objects have the same number."""
    counts, namings = set(), set()
    for sample in _samples(shards, fields, ["boxes", KEYPOINT_KEYS[0], KEYPOINT_NAMES]):
        objects, points = len(sample["boxes"]), len(sample[KEYPOINT_KEYS[0]])
        if not points:
            continue
        if not objects or points % objects:
            return None
        count = points // objects
        counts.add(count)
        names = [name.decode(errors="replace") for name in sample.get(KEYPOINT_NAMES, ()) if isinstance(name, bytes)]
        namings |= {tuple(names[first : first + count]) for first in range(0, points, count)}
    if len(counts) != 1:
        return None
    is_named = len(namings) == 1 and len(min(namings)) == min(counts)
    return SampledKeypoints(min(counts), min(namings) if is_named else None)


def _samples(shards: list[ShardFile], fields: list[Field], names: Collection[str]) -> Iterator[Values]:
    """Yield what some records hold under `names`. One that is faulty is left to fail when it is read in earnest."""
    reader = RecordReader([field for field in fields if not field.gives.keys().isdisjoint(names)])
    with reading("the dataset"):
        yield from (record.values for record in reader.sample(shards, _RECORDS) if record and record.values)


def _is_aligned(value: Any, size: tuple[int, ...]) -> bool:
    return isinstance(value, np.ndarray) and value.ndim in (2, 3) and value.shape[:2] == size


def _looks_like_picture(value: Any, size: tuple[int, ...]) -> bool:
    """Whether `value` is an image file, has as many items as a picture of `size`, or has a picture's sides."""
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return any(sides == size or _could_be_picture(*sides) for sides in itertools.pairwise(value.shape))
    if not isinstance(value, bytes | list | np.ndarray) or not len(value):
        return False
    first = value if isinstance(value, bytes) else value[0]
    if isinstance(first, bytes) and PICTURE.match(first):
        return True
    return _could_be_picture(*size) and len(value) % (size[0] * size[1]) == 0


def _could_be_picture(height: int, width: int) -> bool:
    shorter, longer = sorted((height, width))
    return shorter >= _FEWEST_PIXELS_A_SIDE and longer <= _WIDEST_RATIO * shorter
