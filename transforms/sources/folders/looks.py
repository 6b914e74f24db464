"""What a few pairs of namesakes show when they are opened: that one is a mask, or that they are of one scene."""

import functools
import math
import re
from typing import NamedTuple

import numpy as np
from PIL import Image

from ...errors import BadRow
from ...image.decode import open_picture
from ...image.masks import runs
from ...options import DecodeOptions, SourceOptions
from ...storage import Stores
from ..fetch import fetch
from .names import holds_masks
from .namesakes import Pairing, Role, spread

_PAIRS_OPENED = 6
_MOST_MASK_VALUES = 100
_SHORTEST_MEAN_RUN = 3  # Of equal pixels in a mask.
_THUMBNAIL = (8, 8)
_LEAST_LEAD = 0.5  # By which namesakes must correlate more than other pairs do.


class _Look(NamedTuple):
    """What is kept of one picture."""

    size: tuple[int, ...]
    thumbnail: np.ndarray  # Its mean is 0, and its length 1 unless it is blank.
    has_flat_regions: bool
    is_black_and_white: bool  # Nearly so, as a mask is that was saved as JPEG.


def is_named_for_masks(role: Role) -> bool:
    """Whether a word of its folders or tags is one such as mask or gt."""
    return any(map(holds_masks, [*role.folders, *re.findall("[A-Z]?[a-z]+|[A-Z]+", role.text)]))


class Looks:
    """It opens the pictures below one folder, each at most once."""

    def __init__(self, stores: Stores, folder: str, options: SourceOptions) -> None:
        self._stores, self._folder, self._most_bytes = stores, folder, options.max_file_bytes
        self._of = functools.cache(self._open)

    def mask_among(self, pairing: Pairing) -> Role | None:
        """Return the one of its roles that is plainly the other's mask, if there is one."""
        pairs = self._pairs(pairing)
        if not pairs or any(sorted(first.size) != sorted(second.size) for first, second in pairs):
            return None
        masks = []
        for role, looks in zip(pairing.roles, zip(*pairs, strict=True), strict=True):
            if is_named_for_masks(role):
                is_mask = all(look.has_flat_regions or look.is_black_and_white for look in looks)
            else:
                is_mask = all(look.has_flat_regions for look in looks) and any(look.thumbnail.any() for look in looks)
            masks += [role] if is_mask else []
        if len(masks) > 1:
            masks = list(filter(is_named_for_masks, masks))
        return masks[0] if len(masks) == 1 else None

    def are_related(self, pairing: Pairing) -> bool:
        """Whether namesakes share sizes that vary, or resemble each other more than other pictures do.

        Mere copies tell nothing: they are one picture under two classes, which `verify` reports.
        """
        pairs = [(one, other) for one, other in self._pairs(pairing) if (one.thumbnail != other.thumbnail).any()]
        if len(pairs) < 2:
            return False
        scales = {round(first.size[side] / second.size[side], 1) for first, second in pairs for side in (0, 1)}
        if len(scales) == 1 and len({first.size for first, _ in pairs}) > 2:
            return True
        firsts, seconds = (np.array([look.thumbnail for look in looks]) for looks in zip(*pairs, strict=True))
        likeness = np.abs(firsts @ seconds.T)
        of_others = likeness[~np.eye(len(pairs), dtype=bool)].mean()
        return bool(likeness.diagonal().min() > of_others + _LEAST_LEAD * (1 - of_others) + 0.05)

    def areas(self, pairing: Pairing) -> dict[Role, int]:
        """Return the number of pixels that each role has in one pair."""
        pairs = self._pairs(pairing)[:1]
        return {role: math.prod(look.size) for pair in pairs for role, look in zip(pairing.roles, pair, strict=True)}

    def _pairs(self, pairing: Pairing) -> list[tuple[_Look, _Look]]:
        opened = (
            (self._of(first), self._of(second)) for first, second in spread(pairing.pairs.values(), _PAIRS_OPENED)
        )
        return [(first, second) for first, second in opened if first and second]

    def _open(self, path: str) -> _Look | None:
        try:
            data, _ = fetch(self._stores, self._folder, path, self._most_bytes)
            origin = open_picture(data, DecodeOptions().max_pixels).origin
            pixels, _ = origin.load(8)
        except BadRow:
            return None
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif":
            return None
        levels = np.nan_to_num(np.atleast_3d(pixels).mean(axis=2, dtype=np.float32))
        values, _ = runs(levels)
        has_flat_regions = (
            _SHORTEST_MEAN_RUN * len(values) <= levels.size and len(np.unique(values)) <= _MOST_MASK_VALUES
        )
        thumbnail = np.asarray(Image.fromarray(levels).resize(_THUMBNAIL, Image.Resampling.BOX), float).ravel()
        thumbnail -= thumbnail.mean()
        return _Look(
            origin.shape[:2],
            thumbnail / (np.linalg.norm(thumbnail) or 1),
            has_flat_regions and not origin.lossy,
            bool(np.mean((levels < 32) | (levels > 223)) > 0.8),
        )
