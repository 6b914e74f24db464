"""How much of a text line's picture is not padding. Only records that were padded before can say so."""

from ..format.layouts.fsns import UNPADDED_WIDTH
from ..format.schema import Schema
from ..image.picture import Picture
from ..options import RecordOptions
from .base import Stored, Target


class UnpaddedWidth(Target):
    """A sample holds it as a share of the picture's width, which resizing leaves as it is."""

    name = UNPADDED_WIDTH
    column_names = ()
    is_one_feature = False

    def add_to(self, schema: Schema, options: RecordOptions) -> Schema:
        return schema  # The field that holds the image stores it.

    def store(self, value: float, picture: Picture, schema: Schema) -> Stored:
        return Stored({self.name: max(1, round(value * picture.geometry.scaled.width))})
