"""What `verify` has to say of a whole dataset, and how much it weighs."""

import enum
from typing import NamedTuple


class Weight(enum.Enum):
    """What a remark does to the verdict."""

    FAULT = "It fails the check."
    LEAK = "It fails the check, unless leaks are allowed."
    WARNING = "It fails a strict check."
    NOTE = "It fails none."


class Remark(NamedTuple):
    """One finding, in words that name the way out. Its text may have several lines."""

    weight: Weight
    text: str
