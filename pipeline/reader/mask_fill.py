"""What pads the masks that a reader gives, and whether that is known."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..transforms.checks import parse_int
from ..transforms.errors import UsageError
from ..transforms.format.mask_padding import usual_padding
from ..transforms.lazy import tf
from ..transforms.targets.mask import holds
from .contents import Contents

_REFUSAL = (
    "A mask of {path} would be padded, and 0 is one of its classes. Give mask_fill= an index that the loss ignores, "
    "such as mask_fill=255, or mask_fill=0 if that is the background."
)


@dataclass(frozen=True)
class MaskFill:
    """The class index under the padding of masks."""

    index: int = 0
    # If it is right only for some masks, the values that those hold. It is empty if it is right for none.
    only_among: tuple[int, ...] | None = None
    refusal: str = ""

    @classmethod
    def of(cls, contents: Contents, stated: Any, may_pad: bool) -> "MaskFill":
        """Take what the user has `stated`, or else what the dataset tells. Masks are looked at if they `may_pad`."""
        stated = parse_int("mask_fill", stated, -(2**31), 2**31 - 1)
        mask = contents.features.get("mask")
        if not mask or len(mask.shape) < 2:
            return cls()
        if stated is not None and not holds(mask.dtype, stated):
            raise UsageError(
                f"The masks are {mask.dtype}, which cannot hold mask_fill={stated}. "
                "Choose another index, or convert with a wider --mask-dtype."
            )
        if stated is not None or not may_pad:
            return cls(stated or 0)
        if contents.info and (listed := (contents.info.options or {}).get("mask_fill")):
            return cls(listed)

        values = contents.mask_values
        index = usual_padding(mask.dtype, values)
        refusal = _REFUSAL.format(path=contents.path)
        if index is None:
            return cls(0, (), refusal)
        if index == 0 and contents.sampled_masks.values and np.dtype(mask.dtype).kind in "iu":
            return cls(0, (0, max({1} | values)), refusal)  # Only a sample says that they are binary.
        return cls(index)

    @property
    def is_unknown(self) -> bool:
        """Whether no mask may be padded."""
        return self.only_among == ()

    def checked(self, masks: Any, are_padded: Any) -> Any:
        """Return an array or a tensor of masks, or fail if they `are_padded` and the index is not right for them."""
        if self.only_among is None:
            return masks
        if isinstance(masks, np.ndarray):
            if are_padded and not np.isin(masks, self.only_among).all():
                raise UsageError(self.refusal)
            return masks

        def suits() -> Any:
            known = tf.constant(self.only_among, masks.dtype)
            return tf.reduce_all(tf.reduce_any(masks[..., None] == known, axis=-1))

        is_right = tf.cond(are_padded, suits, lambda: tf.constant(True))
        with tf.control_dependencies([tf.debugging.Assert(is_right, [self.refusal])]):
            return tf.identity(masks)
