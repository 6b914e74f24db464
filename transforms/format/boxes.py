"""The ways to write a box as four numbers. The arithmetic suits numbers, numpy arrays and tensors alike."""

from typing import Any, NamedTuple

_ORDERS = ("xyxy", "xywh", "yxyx", "center_xywh")
_RELATIVE = "rel_"

BOX_FORMATS = (*_ORDERS, *(_RELATIVE + order for order in _ORDERS))
READERS_FORMAT = "rel_yxyx"  # What readers give, unless they are asked for another.
LARGEST_SHARE = 1.5  # Boxes whose numbers all stay below this cannot be meant as pixels.

Four = tuple[Any, ...]


class BoxFormat(NamedTuple):
    """The order of the four numbers, and whether they are shares of the picture's sides or else pixels."""

    order: str
    is_relative: bool

    @classmethod
    def named(cls, name: str) -> "BoxFormat":
        """Return the format that one of `BOX_FORMATS` names."""
        return cls(name.removeprefix(_RELATIVE), name.startswith(_RELATIVE))

    def __str__(self) -> str:
        return _RELATIVE + self.order if self.is_relative else self.order

    def to_corners(self, numbers: Four) -> Four:
        """Return the top, left, bottom and right of a box that is written in this order. The unit stays."""
        if self.order == "yxyx":
            return numbers
        if self.order == "xyxy":
            left, top, right, bottom = numbers
            return top, left, bottom, right
        x, y, width, height = numbers
        if self.order == "xywh":
            return y, x, y + height, x + width
        return y - height / 2, x - width / 2, y + height / 2, x + width / 2

    def from_corners(self, corners: Four) -> Four:
        """Write a box's top, left, bottom and right in this order. The unit stays."""
        top, left, bottom, right = corners
        if self.order == "yxyx":
            return corners
        if self.order == "xyxy":
            return left, top, right, bottom
        if self.order == "xywh":
            return left, top, right - left, bottom - top
        return (left + right) / 2, (top + bottom) / 2, right - left, bottom - top

    def point(self, y: Any, x: Any) -> tuple[Any, Any]:
        """Return a point's coordinates in the order that this format has for its corners."""
        return (y, x) if self.order == "yxyx" else (x, y)
