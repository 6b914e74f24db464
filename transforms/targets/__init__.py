"""What is predicted. A new kind of target is a file in this folder, and its class in `KINDS`."""

from .aligned import Aligned
from .base import Target
from .earlier_moves import EarlierMoves
from .label import Label
from .mask import Mask
from .objects import Objects
from .text import Text
from .unpadded_width import UnpaddedWidth

__all__ = ["FEATURE_TARGETS", "KINDS", "Aligned", "Target"]

# Records and dataset.json list targets in this order.
KINDS: dict[str, type[Target]] = {
    kind.name: kind for kind in (Label, Text, UnpaddedWidth, EarlierMoves, Mask, Aligned, Objects)
}
# Those that are a feature of the records, under their own name.
FEATURE_TARGETS = [name for name, kind in KINDS.items() if kind.is_one_feature and not kind.is_column]
