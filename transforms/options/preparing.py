"""The options by which a row gives several records, or none."""

from dataclasses import dataclass
from typing import Any

from ..checks import flag, parse_size
from ..errors import UsageError
from ..user_function import UserFunction
from .declaring import OptionGroup, internal_option, option, whole_number

_USUAL_SHARE_VISIBLE = 0.1


def _function(name: str, value: Any) -> UserFunction:
    """`convert` has loaded what its user gave. A text can only come from a dataset's files, and is never run."""
    if not isinstance(value, UserFunction):
        raise UsageError(f"The dataset was made with --transform ({value}). Give that option again.")
    return value


def _share(name: str, value: Any) -> float:
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise UsageError(f"{flag(name)} must be a share from 0 to 1, such as 0.25, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(OptionGroup):
    """What is done to a picture once it has its channels, in the order of these fields."""

    title = "preparing"

    min_size: int | None = option(None, "N", "leave out pictures whose shorter side is below N", whole_number(1))
    tile: Any = option(None, "HxW", "cut each picture into tiles, with its targets; 512 is a square", parse_size)
    overlap: int | None = option(None, "N", "the pixels that neighbouring tiles share (default: 0)", whole_number(0))
    min_visible: Any = option(None, "SHARE", "drop a box of which less is in a tile (default: 0.1)", _share)
    transform: Any = option(
        None, "FILE.py:NAME", "a function that takes each Sample, and returns one, None or several", _function
    )
    transform_gives: Any = internal_option()  # The label and the columns that a trial has seen it change.

    def check_together(self) -> None:
        for name in ("overlap", "min_visible"):
            if getattr(self, name) is not None and not self.tile:
                raise UsageError(f"{flag(name)} is for tiles. Add --tile 512, or leave it out.")
        if not self.tile:
            return
        self.store("overlap", self.overlap or 0)
        self.store("min_visible", _USUAL_SHARE_VISIBLE if self.min_visible is None else self.min_visible)
        if (self.overlap or 0) >= min(self.tile):
            raise UsageError(f"--overlap {self.overlap} leaves no step between tiles. Make it less than --tile.")

    @property
    def fans_out(self) -> bool:
        """Whether a row may give any number of records."""
        return bool(self.min_size or self.tile or self.transform)
