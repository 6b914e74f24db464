"""Which keys of another tool's Examples hold the image, the mask and the label."""

import re
from collections.abc import Container

from ...transforms.errors import UsageError
from ...transforms.format.image_fields import ENCODED, MASK
from ...transforms.format.layouts import fsns
from ...transforms.format.object_fields import OBJECT_LABELS, OBJECTS
from ...transforms.messages import some
from .examples import Examples
from .hints import Hints

# What the reader gives, and the keys that it may come from, in order of preference.
LABEL_KEYS = ("label", "image/class/label", fsns.PADDED, "image/label", "labels", "class_id", "class", "target")
OTHER_ROLES = {
    "filename": ("filename", "image/filename", "file_name", "image_name"),
    "unpadded_label": ("unpadded_label", fsns.UNPADDED),
    "text": ("text", "image/text"),
}
IMAGE_KEYS = (ENCODED, "image")
MASK_KEYS = (MASK, "mask")

_PREFIX = r"(\w+/)?((image|img)[_/])?"
SHAPE_KEY = re.compile(_PREFIX + "shape", re.I)
HEIGHT_KEY = re.compile(_PREFIX + "(height|rows|h)", re.I)
WIDTH_KEY = re.compile(_PREFIX + "(width|cols|w)", re.I)
CHANNELS_KEY = re.compile(_PREFIX + "(depth|channels?|c)", re.I)

_BYTES_SUFFIX = r"([_/](encoded|raw|data|bytes|string|png))?"
_IMAGE_KEY = re.compile(rf"(\w+/)?(image|img|pixels)s?{_BYTES_SUFFIX}|encoded|jpe?g|png", re.I)
_MASK_KEY = re.compile(rf"(.*[_/])?(mask|seg|segmentation|annotation|label)s?{_BYTES_SUFFIX}", re.I)
_LABEL_KEY = re.compile(r"(.*[_/])?(label|class|category)([_/]?(id|index|idx))?|(.*/)?labels", re.I)
_DESCRIPTION_KEY = re.compile(r"(.*[_/])?(filename|name|path|format|id|text|sha256|synset|colorspace)", re.I)
_COUNT_OR_FLAG = re.compile(r"(^|[_/])(num|n|has|is)_", re.I)


def stated_image_keys(image_key: str, known: Container[str]) -> list[str]:
    """Return the keys that `--image-key` lists. A key may itself have a comma in it."""
    return [image_key] if image_key in known else [key.strip() for key in image_key.split(",")]


def image_candidates(examples: Examples, hints: Hints) -> list[str]:
    """Return the keys that could hold the image, the likeliest first."""
    keys = [key for key in examples.kinds if key != hints.label_key]
    candidates = [key for key in keys if _IMAGE_KEY.fullmatch(key) and _could_be_image(examples, key)]
    if not candidates:
        files = [key for key in keys if examples.holds_files(key) and _could_be_image(examples, key)]
        files = [key for key in files if not key.startswith(OBJECTS)]
        candidates = [key for key in files if not _MASK_KEY.fullmatch(key)] or files
    if not candidates and _has_shape(examples, hints):
        keys = [key for key in keys if not _DESCRIPTION_KEY.fullmatch(key)]
        candidates = _longest_key(examples, [key for key in keys if _could_be_image(examples, key)])

    def likelihood(key: str) -> tuple[bool, bool, bool, int]:
        length = size(examples, key)
        return length > 0, key not in examples.step_keys, key in IMAGE_KEYS, length

    return sorted(candidates, key=likelihood, reverse=True)


def _could_be_image(examples: Examples, key: str) -> bool:
    """An image is one string of bytes, a list of files that are its frames, or a list of numbers."""
    if key in examples.step_keys:
        return examples.holds_files(key) and examples.step_lengths(key) == {1}
    if examples.kinds[key] == "bytes":
        return max(examples.lengths(key)) <= 1 or examples.holds_files(key)
    return max(examples.lengths(key)) > 1 and not key.startswith(OBJECTS) and not SHAPE_KEY.fullmatch(key)


def _has_shape(examples: Examples, hints: Hints) -> bool:
    return bool(hints.shape) or any(SHAPE_KEY.fullmatch(key) or HEIGHT_KEY.fullmatch(key) for key in examples.kinds)


def size(examples: Examples, key: str) -> int:
    """Return the number of bytes, or else of values, in the first example that has any under `key`."""
    if examples.kinds[key] == "bytes":
        return next((len(value) for value in examples.firsts(key) if value), 0)
    return next(map(len, examples.lists(key)), 0)


def _longest_key(examples: Examples, keys: list[str]) -> list[str]:
    """Where no name tells, raw pixels are what is longest. Several of one length may be bands, so the user must say."""
    sizes = {key: size(examples, key) for key in keys}
    largest = max(sizes.values(), default=0)
    longest = [key for key in keys if sizes[key] == largest > 0]
    if len(longest) > 1:
        longest = [key for key in longest if not _MASK_KEY.fullmatch(key)] or longest
    if len(longest) > 1:
        raise UsageError(
            f"{examples.place}: {some(longest, 20)} are all of one length, and any could be the image. "
            f"Name it, or its bands in order, as in --image-key {','.join(longest[:3])}, or image_key= in Python."
        )
    return longest


def usual_label_key(keys: list[str]) -> str | None:
    """Return the one of `keys` under which well-known tools keep the label."""
    return next((key for key in (*LABEL_KEYS, OBJECT_LABELS) if key in keys), None)


def label_like_keys(examples: Examples, keys: list[str]) -> list[str]:
    """Return those of `keys` that are named like a label, such as train/label and image_class."""
    named = [key for key in keys if _LABEL_KEY.fullmatch(key) and not _COUNT_OR_FLAG.search(key)]
    return [key for key in named if not key.startswith(OBJECTS) and not examples.holds_files(key)]


def mask_like_keys(keys: list[str]) -> list[str]:
    """Return those of `keys` that are named like a mask, such as segmentation_mask and label_raw."""
    return [key for key in keys if _MASK_KEY.fullmatch(key) and not key.startswith(OBJECTS)]
