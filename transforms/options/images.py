"""The options that say how pictures are opened, and which channels and size they get."""

import re
from dataclasses import dataclass
from typing import Any

from ..checks import parse_amount, parse_colour, parse_int, parse_range, parse_size
from ..errors import UsageError
from ..format.mask_map import parse_mask_map
from .declaring import OptionGroup, one_of, option, whole_number

MASK_DTYPES = ("uint8", "uint16", "int32", "int64")


def _size(name: str, value: Any) -> tuple[int, int | None]:
    """Parse HxW, or Hx, which leaves the width None. In Python, that is also (H, None)."""
    if isinstance(value, str) and re.fullmatch(r"\s*\d+\s*[xX×]\s*", value):
        value = (value.strip()[:-1], None)
    if isinstance(value, tuple | list) and len(value) == 2 and value[0] is not None and value[1] is None:
        return parse_int(name, value[0], 1), None
    return parse_size(name, value)


def _background() -> Any:
    """Two stages take this one option."""
    return option(None, "COLOUR", "what lies under transparency and padding (default: white)", parse_colour)


@dataclass(frozen=True, kw_only=True)
class DecodeOptions(OptionGroup):
    """How files are opened. `DecodeImages` takes these."""

    title = "images"

    exif: str = option("apply", "WHAT", "what to do with an orientation: apply or ignore", one_of("apply", "ignore"))
    frame: int | None = option(None, "N", "the page of a TIFF stack or an animation's frame, from 0", whole_number(0))
    # This is half again as many as the largest phone cameras make.
    max_pixels: Any = option("300M", "N", "the limit for one image", parse_amount)
    mask_dtype: str | None = option(
        None,
        "TYPE",
        "uint8, uint16, int32 or int64 (default: the widest in a sample)",
        one_of(*MASK_DTYPES),
    )
    mask_map: Any = option(
        None, "MAP", "class indices of masks, such as 255=1 or '#800000=1,#008000=2', or a file", parse_mask_map
    )
    mask_threshold: int | None = option(
        None, "N", "make masks 1 from this level up and 0 below it, as lossy ones need", whole_number(1, 65535)
    )


@dataclass(frozen=True, kw_only=True)
class ChannelOptions(OptionGroup):
    """What a pixel holds. `NormaliseChannels` takes these."""

    title = "images"

    channels: Any = option(None, "N", "1, 3, 4 or keep (default: 3, and keep for arrays)", one_of(1, 3, 4, "keep"))
    dtype: Any = option(
        None,
        "TYPE",
        "uint8, uint16, float32 or keep (default: uint8, and keep for arrays)",
        one_of("uint8", "uint16", "float32", "keep"),
    )
    background: Any = _background()
    range: Any = option(
        None, "LOW,HIGH", "black and white in pictures of over 8 bits, such as 0,4095; or full", parse_range
    )
    to_srgb: bool | None = option(None, None, "apply every ICC profile (default: those that are far from sRGB)")

    def check_together(self) -> None:
        if self.dtype == "keep" and isinstance(self.range, tuple):
            raise UsageError("--range scales the values, and --dtype keep leaves them as they are. Give only one.")


@dataclass(frozen=True, kw_only=True)
class ResizeOptions(OptionGroup):
    """What size images get. `ResizeImages` takes these."""

    title = "images"

    resize: int | None = option(None, "N", "scale the shorter side to N", whole_number(1))
    size: Any = option(None, "HxW", "a fixed size; 224 is a square, and 32x fixes only the height", _size)
    fit: str = option("stretch", "HOW", "into --size: stretch, pad or crop", one_of("stretch", "pad", "crop"))
    background: Any = _background()
    align: str | None = option(
        None, "WHERE", "of a padded picture: centre or left (default: centre; for fsns, left)", one_of("centre", "left")
    )
    mask_fill: int | None = option(
        None,
        "N",
        "the class index under a mask's padding (default: the masks' ignore index, or 0 if they are binary)",
        whole_number(-(2**31), 2**31 - 1),
    )

    def check_together(self) -> None:
        if self.resize and self.size:
            raise UsageError("--resize keeps the aspect ratio and --size fixes both sides. Give only one of them.")
        if self.fit != "stretch" and not self.size:
            raise UsageError(f"--fit {self.fit} needs a size to fit into. Add --size HxW.")
        if self.fit != "stretch" and self.size[1] is None:
            raise UsageError(f"--size {self.size[0]}x neither pads nor crops. Give it a width, or leave out --fit.")
