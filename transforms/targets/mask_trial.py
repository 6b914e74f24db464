"""What the masks of the trial rows show before anything is written: their dtype, and the options that they need."""

import contextlib
from collections.abc import Collection
from typing import Any

import numpy as np

from ..errors import BadRow, UsageError
from ..format.mask_map import RGB
from ..format.mask_padding import usual_padding
from ..format.tally import count_classes
from ..image.masks import MaskFile, open_mask, runs
from ..messages import some
from ..options import DecodeOptions
from .mask import holds
from .mask_classes import brightness, class_indices, colour_advice, colours_in, lossy_advice, narrowest_dtype

_MOST_COLOURS_KEPT = 1000
_FAR_APART, _LEAST_GREY = 20, 64  # Ids with gaps, as Cityscapes has, lie closer together and lower.
_MANY_GREYS, _LONGEST_SPECK = 12, 3


class MaskTrial:
    """What some masks have in common."""

    def __init__(self, options: DecodeOptions) -> None:
        self._options = options
        self._widest = np.dtype(np.uint8)
        self._lossy: list[str] = []
        self._brightest = 0  # Among the lossy masks.
        self._in_colours: list[str] = []
        self._colours: set[RGB] = set()
        self._marked = 0  # The usable masks that are not all 0.
        self._classes: set[int] = set()
        self._in_many_greys: list[str] = []
        self._palette: set[tuple[int, RGB]] = set()  # Each index that is used, with each colour that it has.

    def add(self, filename: str, data: Any) -> None:
        """Take note of the mask of the image `filename`. One that is missing or does not open is passed over."""
        if isinstance(data, bytes):
            with contextlib.suppress(BadRow):
                self._note(filename, open_mask(data, self._options.max_pixels, self._options.frame))

    def _note(self, filename: str, mask: MaskFile) -> None:
        options = self._options
        if mask.lossy and not options.mask_threshold:
            self._lossy.append(filename)
            self._brightest = max(self._brightest, int(brightness(mask).max()))
        elif mask.in_colours and not (options.mask_map or options.mask_threshold):
            self._in_colours.append(filename)
            self._colours.update(colours_in(mask)[:_MOST_COLOURS_KEPT])
        else:
            indices = class_indices(mask, options)
            self._widest = np.result_type(self._widest, indices.dtype)
            self._marked += bool(indices.any())
            used = count_classes(indices) or {}
            self._classes.update(used)
            if options.mask_map or options.mask_threshold or options.mask_dtype or indices.dtype != np.uint8:
                return
            if mask.palette is not None:
                self._palette.update((index, tuple(mask.palette[index].tolist())) for index in used)
            elif _has_many_greys(indices):
                self._in_many_greys.append(filename)

    @property
    def dtype(self) -> str:
        """The one dtype that all masks get: the one that was asked for, or else the widest that was seen."""
        if self._options.mask_dtype:
            return self._options.mask_dtype
        if self._options.mask_map:
            return narrowest_dtype(self._options.mask_map.indices)
        return self._widest.name

    @property
    def has_only_empty_masks(self) -> bool:
        """Whether nothing shows yet how these masks mark a class."""
        return self._classes == {0} and not (self._lossy or self._in_colours)

    def check(self, fill: int) -> None:
        """Raise UsageError if the masks need another option, or cannot hold `fill` or the classes of the map."""
        if self._lossy:
            raise UsageError(
                f"The mask of {self._lossy[0]} is in a lossy format such as JPEG, so its values are no class indices. "
                f"{lossy_advice(self._brightest)}"
            )
        if len(self._in_colours) > self._marked:
            found = f"The masks are in colours, as that of {self._in_colours[0]} is."
            raise UsageError(f"{found} {colour_advice(self._colours)}")

        if not (self._options.mask_map or self._options.mask_threshold or self._options.mask_dtype):
            self._check_values_are_indices()

        mapped = self._options.mask_map.indices if self._options.mask_map else []
        wanted = [("--mask-fill", fill), *(("--mask-map's class", index) for index in mapped)]
        for what, index in wanted:
            if not holds(self.dtype, index):
                wider = np.result_type(self.dtype, narrowest_dtype([fill, *mapped]))
                raise UsageError(
                    f"The masks are {self.dtype}, which cannot hold {what} {index}. Set --mask-dtype {wider}."
                )

    def _check_values_are_indices(self) -> None:
        as_they_are = "If the values are class indices, add --mask-dtype uint8."
        if self._in_many_greys:
            raise UsageError(
                f"The mask of {self._in_many_greys[0]} has many greys, as smoothed edges or a photo give. For two "
                f"classes, add --mask-threshold 128. For more, list their greys with --mask-map. {as_they_are}"
            )
        if len(self._palette) > len({index for index, _ in self._palette}):
            advice = colour_advice({colour for _, colour in self._palette})
            raise UsageError(f"The palettes of the masks give one index different colours. {advice}. {as_they_are}")
        greys = sorted(self._classes | {0})
        are_far_apart = min(np.diff(greys), default=0) >= _FAR_APART and _LEAST_GREY <= greys[-1] <= 255
        if are_far_apart and not self._palette and max(set(greys) - {255}) >= _FAR_APART:
            numbered = ",".join(f"{grey}={index}" for index, grey in enumerate(greys) if grey)
            raise UsageError(
                f"The masks have only the greys {some(map(str, greys))}, which seem to be chosen for the eye. "
                f"To number them, add --mask-map {numbered}. {as_they_are}"
            )

    def binary_map(self) -> str | None:
        """Return the --mask-map that makes masks in black and white the classes 0 and 1, if they are such."""
        white = white_level(self._widest.name, self._classes)
        return None if white is None else f"{white}=1"

    def padding(self) -> int:
        """Return what pads these masks. Raises UsageError if 0 is one of their classes and none is to be ignored."""
        classes = set(self._options.mask_map.indices) if self._options.mask_map else self._classes
        fill = usual_padding(self.dtype, classes)
        if fill is None:
            raise UsageError(f"The masks have the classes {some(map(str, sorted(classes)))}. {fill_advice(self.dtype)}")
        return fill


def _has_many_greys(indices: np.ndarray) -> bool:
    """Whether most of a mask's values lie only in specks. A class covers regions."""
    values, lengths = runs(indices)
    runs_of, pixels_of = np.bincount(values), np.bincount(values, lengths)
    specks = np.count_nonzero((runs_of > 0) & (pixels_of <= _LONGEST_SPECK * runs_of))
    return bool(specks >= _MANY_GREYS and 2 * specks > np.count_nonzero(runs_of) and values.max() >= 2 * _LEAST_GREY)


def white_level(dtype: str, values: Collection[int]) -> int | None:
    """Return the level of white if masks with these `values` are in black and white, and else None."""
    marked = set(values) - {0}
    if marked == {255} or (marked == {65535} and dtype == "uint16"):
        return marked.pop()
    return None


def fill_advice(dtype: str) -> str:
    """Say how to pad masks in which 0 is a class."""
    ignored = 65535 if dtype == "uint16" else 255
    return (
        f"Padding must be none of them: add --mask-fill {ignored}, and have the loss ignore it. "
        "If 0 is the background, add --mask-fill 0."
    )
