"""What the masks of the trial rows show before anything is written: their dtype, and the options that they need."""

import contextlib
from typing import Any

import numpy as np

from ..errors import BadRow, UsageError
from ..format.mask_map import RGB
from ..image.masks import MaskFile, count_pixels, open_mask
from ..options import DecodeOptions
from .mask import holds
from .mask_classes import brightness, class_indices, colour_advice, colours_in, lossy_advice, narrowest_dtype

_MOST_COLOURS_KEPT = 1000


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

    def add(self, filename: str, data: Any) -> None:
        """Take note of the mask of the image `filename`. One that is missing or does not open is passed over."""
        if isinstance(data, bytes):
            with contextlib.suppress(BadRow):
                self._note(filename, open_mask(data, self._options.max_pixels))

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
            self._classes.update(list(count_pixels(indices))[:3])  # Three show that there are more than two.

    @property
    def dtype(self) -> str:
        """The one dtype that all masks get: the one that was asked for, or else the widest that was seen."""
        if self._options.mask_dtype:
            return self._options.mask_dtype
        if self._options.mask_map:
            return narrowest_dtype(self._options.mask_map.indices)
        return self._widest.name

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

        mapped = self._options.mask_map.indices if self._options.mask_map else []
        wanted = [("--mask-fill", fill), *(("--mask-map's class", index) for index in mapped)]
        for what, index in wanted:
            if not holds(self.dtype, index):
                wider = np.result_type(self.dtype, narrowest_dtype([fill, *mapped]))
                raise UsageError(
                    f"The masks are {self.dtype}, which cannot hold {what} {index}. Set --mask-dtype {wider}."
                )

    def warnings(self) -> list[str]:
        """Say what may not be meant."""
        if self._classes - {0} == {255} and not self._options.mask_map:
            return ["The masks hold only 0 and 255, which are stored as they are. For 0 and 1, add --mask-map 255=1."]
        return []
