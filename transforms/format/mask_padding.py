"""What pads a mask when nobody has said so. The writer and the readers share this rule."""

from collections.abc import Collection

import numpy as np


def usual_padding(dtype: str, values: Collection[int]) -> int | None:
    """Return the padding for masks that hold `values`, or None if the user must state it, since 0 is a class.

    Binary masks are padded with their background. Beside other classes, the type's highest value is the ignore index.
    """
    if np.dtype(dtype).kind not in "iu":  # These hold no classes.
        return 0
    highest = int(np.iinfo(dtype).max)
    marked = set(values) - {0}
    if marked in (set(), {1}, {255}, {highest}):
        return 0
    return highest if highest in marked else None
