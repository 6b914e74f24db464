"""From what a mask's file holds to class indices, as --mask-map and --mask-threshold say."""

from collections.abc import Collection, Sequence

import numpy as np

from ..errors import BadRow
from ..format.mask_map import BLACK, RGB, MaskMap, colour_text
from ..image.masks import BLACK_AND_WHITE, MaskFile, runs
from ..messages import as_typed
from ..options import DecodeOptions

# These are the reasons for which a sound mask is rejected, as it needs an option.
LOSSY, IN_COLOURS, NOT_IN_THE_MAP = "lossy mask", "mask in colours", "mask value not in the map"

_MOST_NAMED = 8  # Of the values and colours in one row's message.
_MOST_SUGGESTED = 256  # A picture with more colours than this is hardly a mask.


def class_indices(mask: MaskFile, options: DecodeOptions) -> np.ndarray:
    """Return height x width x 1 class indices. Raises BadRow if the file and the options do not settle them."""
    if options.mask_threshold:
        mask = _in_black_and_white(mask, options.mask_threshold)
    elif mask.lossy:
        raise BadRow(LOSSY, f"Its compression has changed its values. {lossy_advice(brightness(mask).max())}")
    if options.mask_map:
        return _mapped(mask, options.mask_map)
    if mask.in_colours:
        colours = colours_in(mask)
        found = _some([colour_text(colour) for colour in colours])
        raise BadRow(IN_COLOURS, f"It has {found}. Give each colour its class index with --mask-map.")
    return mask.pixels


def lossy_advice(brightest: int) -> str:
    """Say what to do with lossy masks whose highest level is `brightest`."""
    halfway = max(1, (int(brightest) + 1) // 2)
    return f"For two classes, add --mask-threshold {halfway}. For more, save the masks as PNG from their originals."


def colour_advice(colours: Collection[RGB]) -> str:
    """Say what to do with masks in these colours."""
    listed = sorted(set(colours) - {BLACK})
    if len(listed) > _MOST_SUGGESTED:
        return "They have too many to be classes. Name the right --mask-column, or add --mask-threshold 128."
    numbered = MaskMap({}, {colour: index for index, colour in enumerate(listed, 1)})
    return f"To give each colour a class index, add {as_typed('--mask-map', str(numbered))}"


def brightness(mask: MaskFile) -> np.ndarray:
    """Return the level of each pixel's brightest channel."""
    if mask.palette is not None:
        return mask.palette.max(axis=1)[mask.pixels]
    return mask.pixels.max(axis=2, keepdims=True) if mask.in_colours else mask.pixels


def colours_in(mask: MaskFile) -> list[RGB]:
    """List the colours of a mask that is in colours."""
    keys, _ = runs(_packed(mask.pixels))
    return [_unpacked(key) for key in np.unique(keys).tolist()]


def narrowest_dtype(indices: Collection[int]) -> str:
    """Return the narrowest of the masks' dtypes that holds all of `indices`."""
    most = max(indices)
    if min(indices) < 0 or most > 65535:
        return "int32"
    return "uint16" if most > 255 else "uint8"


def _in_black_and_white(mask: MaskFile, threshold: int) -> MaskFile:
    levels = brightness(mask)
    is_binary_already = not mask.lossy and np.isin(levels, (0, 1)).all()
    is_white = levels >= (1 if is_binary_already else threshold)
    return MaskFile(is_white.astype(np.uint8), BLACK_AND_WHITE, mask.turn)


def _mapped(mask: MaskFile, mask_map: MaskMap) -> np.ndarray:
    keys, lengths = runs(_packed(mask.pixels) if mask.in_colours else mask.pixels)
    distinct, positions = np.unique(keys, return_inverse=True)
    found = distinct.tolist()
    indices = list(map(mask_map.or_others, _look_up(found, mask, mask_map)))
    unlisted = [_spelt(key, mask) for key, index in zip(found, indices, strict=True) if index is None]
    if unlisted:
        raise BadRow(NOT_IN_THE_MAP, f"It has {_some(unlisted)}. Add each to --mask-map, with its class.")
    table = np.array(indices, narrowest_dtype(mask_map.indices))
    return np.repeat(table[positions], lengths).reshape(*mask.pixels.shape[:2], 1)


def _look_up(keys: list[int], mask: MaskFile, mask_map: MaskMap) -> list[int | None]:
    """Return the class of each of the distinct pixels `keys`, or None for one that is not listed."""
    if mask.in_colours:
        return [mask_map.index_of_colour(_unpacked(key)) for key in keys]
    if mask.palette is None:
        return [mask_map.index_of_level(key) for key in keys]
    colours = [tuple(colour) for colour in mask.palette[keys].tolist()]
    if _goes_by_colour(keys, colours, mask_map):
        return [mask_map.index_of_colour(colour) for colour in colours]
    return [mask_map.index_of_palette_entry(key) for key in keys]


def _goes_by_colour(entries: list[int], colours: list[RGB], mask_map: MaskMap) -> bool:
    """Whether the map speaks of a palette's colours and not of its indices. 0 and black are no sign of either."""
    if any(entry in mask_map.values for entry in entries if entry != 0):
        return False
    if any(mask_map.index_of_colour(colour) is not None for colour in colours if colour != BLACK):
        return True
    return bool(mask_map.colours)


def _packed(colours: np.ndarray) -> np.ndarray:
    red, green, blue = (colours[..., channel].astype(np.uint32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _unpacked(key: int) -> RGB:
    return tuple(key.to_bytes(3))


def _spelt(key: int, mask: MaskFile) -> str:
    if mask.in_colours:
        return colour_text(_unpacked(key))
    if mask.palette is not None:
        return f"{key} ({colour_text(mask.palette[key])})"
    return str(key)


def _some(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MOST_NAMED])
    return f"{text} and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else text
