"""What was done to a picture before it became a record that is now a source."""

from ..format.fields import WAY_BACK
from ..image.way_back import WayBack
from .base import Target

_NONE = "unmoved"


class EarlierMoves(Target):
    """A sample holds it only until its picture is opened, which then has it as its way back."""

    name = WAY_BACK
    column_names = ()
    is_one_feature = False

    @staticmethod
    def cell_of(numbers: list[float]) -> str:
        """Return the cell for what a record has under that key."""
        return " ".join(map(repr, numbers)) if len(numbers) == len(WayBack._fields) else _NONE

    def load(self, cell: str) -> WayBack | None:
        return None if cell == _NONE else WayBack._make(map(float, cell.split()))
