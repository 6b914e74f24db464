"""What is predicted. A new kind of target is a file in this folder, and its class in `KINDS`."""

from .base import Target
from .label import Label
from .mask import Mask
from .text import Text

__all__ = ["KINDS", "Target"]

# Records and dataset.json list targets in this order.
KINDS: dict[str, type[Target]] = {kind.name: kind for kind in (Label, Text, Mask)}
