"""What a user can ask of the image stages."""

from dataclasses import dataclass
from typing import Any

from PIL import ImageColor

from ..checks import amount, choice, dimensions, settle, whole
from ..errors import UsageError


@dataclass(frozen=True)
class Decoding:
    exif: str = "apply"
    max_pixels: Any = 300_000_000  # Half again as many as the largest phone cameras make.
    mask_dtype: str | None = None  # None: the widest type in a sample of the masks.

    def __post_init__(self) -> None:
        settle(
            self,
            exif=choice("exif", self.exif, ("apply", "ignore")),
            max_pixels=amount("max_pixels", self.max_pixels),
            mask_dtype=choice("mask_dtype", self.mask_dtype, ("uint8", "uint16", "int32", "int64")),
        )


@dataclass(frozen=True)
class Colour:
    channels: Any = None  # None: 3 for pictures, and keep for arrays.
    dtype: Any = None  # None: uint8 for pictures, and keep for arrays.
    background: Any = "white"
    to_srgb: bool = False

    def __post_init__(self) -> None:
        settle(
            self,
            channels=choice("channels", self.channels, (1, 3, 4, "keep")),
            dtype=choice("dtype", self.dtype, ("uint8", "uint16", "float32", "keep")),
            background=_rgb(self.background),
        )


@dataclass(frozen=True)
class Frame:
    resize: Any = None
    size: Any = None
    fit: str = "stretch"
    background: Any = "white"
    align: str = "centre"  # Where padding leaves the picture. Text lines start at the left.

    def __post_init__(self) -> None:
        settle(
            self,
            resize=whole("resize", self.resize, 1),
            size=dimensions("size", self.size, "HxW"),
            fit=choice("fit", self.fit, ("stretch", "pad", "crop")),
            background=_rgb(self.background),
            align=choice("align", self.align, ("centre", "left")),
        )
        if self.resize and self.size:
            raise UsageError("--resize keeps the aspect ratio and --size fixes both sides. Give only one of them.")
        if self.fit != "stretch" and not self.size:
            raise UsageError(f"--fit {self.fit} needs a size to fit into. Add --size HxW.")


def _rgb(colour: Any) -> tuple[int, ...]:
    text = ",".join(map(str, colour)) if isinstance(colour, tuple | list) else str(colour).strip()
    try:
        if text.replace(",", "").replace(" ", "").isdecimal():
            levels = tuple(whole("background", level, 0, 255) for level in text.split(","))
            red, green, blue = levels * 3 if len(levels) == 1 else levels
            return red, green, blue
        return tuple(ImageColor.getrgb(text)[:3])
    except ValueError:
        raise UsageError(f"--background must be a name, #rrggbb or R,G,B from 0 to 255, not {colour!r}.") from None
