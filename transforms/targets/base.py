"""What a kind of target has to say about itself. The defaults suit a target that is an array."""

import dataclasses
from collections.abc import Collection, Container, Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..errors import BadRow
from ..format.fields import Values
from ..format.schema import Feature, Schema
from ..format.tally import Form, MaskPixels, Repair
from ..image.geometry import Geometry, Size
from ..image.orientation import MIRRORED
from ..image.picture import Picture
from ..options import DecodeOptions, RecordOptions, ResizeOptions, SourceOptions
from .cells import Counted, is_empty

FLIPPED, CROPPED = "flipped", "cropped"  # What a user's step has done to a picture, as the summary counts it.


class Stored(NamedTuple):
    """One sample's target, ready for the fields of a layout."""

    values: Values
    forms: tuple[Form, ...] = ()  # The dtype and shape of its features, which dataset.json sums up.
    class_ids: tuple[int, ...] = ()
    mask_pixels: MaskPixels | None = None
    repairs: tuple[Repair, ...] = ()


class Target:
    """A subclass is a kind of target. An instance is what is known of that kind in one source.

    The methods are in the order in which a conversion calls them.
    """

    name: ClassVar[str]
    column_names: ClassVar[tuple[str, ...]]  # The columns that hold it, in order of preference.
    is_column: ClassVar[bool] = False  # Whether rows and samples keep it among their columns, not their targets.
    is_one_feature: ClassVar[bool] = True  # Whether readers give it as one value, under its name.
    per_pixel: ClassVar[bool] = False  # Whether it has the height and width of its image. Readers then resize it too.
    is_file = False  # Whether a cell stands for a file.

    def __init__(self) -> None:
        self.splits_without: frozenset[str] | None = None  # It stays None if the source has no such target at all.
        self.earlier: Schema | None = None  # That of the dataset, in an update.
        # `learn` finds these: the classes that the rows have, and those that they had before --rename.
        self.class_names: Collection[str] = ()
        self.renamed: set[str] = set()

    def is_expected_in(self, split: str) -> bool:
        """Whether every row of `split` must have one."""
        return self.splits_without is not None and split not in self.splits_without

    # The manifest.

    def keep_to(self, schema: Schema, splits_with_serial_ids: Container[str]) -> None:
        """Learn, ahead of the cells, what the dataset that is being updated has. No id of it may move."""
        self.earlier = schema

    @staticmethod
    def tidy(cell: Any) -> Any:
        """Return a table's cell as a row is to hold it."""
        return cell

    @staticmethod
    def is_absent(cell: Any) -> bool:
        """Whether a row with this cell has no such target."""
        return is_empty(cell)

    def learn(self, cells: Iterable[Counted], source: str, options: SourceOptions) -> list[str]:
        """Settle whatever follows from all the cells that are not absent, and return any warnings."""
        return []

    def classes_in(self, cell: Any) -> list[str]:
        """List the classes in one row's cell, under the names by which dataset.json counts them."""
        return []

    def rules(self, split: str) -> tuple[Any, ...]:
        """Return, as plain values, what `learn` has settled that shapes the records.

        An update makes them anew if this changes. The ids of classes are no part of it, as those stay.
        """
        return ()

    # One sample's way through the stages. These raise BadRow to reject it.

    def missing(self) -> BadRow:
        """Return the fault of a row that lacks the target where it is expected."""
        return BadRow(f"no {self.name}", f"Other rows of its split have one. Give it a {self.name}, or remove the row.")

    def load(self, cell: Any) -> Any:
        """Return the value that a sample starts with. If `is_file` is set, `cell` is the file's bytes."""
        return cell

    def numbered(self, value: Any, split: str, number: int) -> Any:
        """Return the loaded value, for a kind that has a use for its row's split and number."""
        return value

    @classmethod
    def is_drawn_upright(cls, value: Any, turning: Geometry, options: DecodeOptions) -> bool:
        """Whether the value, which is not decoded yet, has the frame that its image gets by `turning`."""
        return False

    @classmethod
    def decode(cls, value: Any, geometry: Geometry, options: DecodeOptions) -> Any:
        """Return the value once its image is opened, and turned upright by `geometry`."""
        return cls.follow(value, geometry)

    @classmethod
    def resize(cls, value: Any, geometry: Geometry, options: ResizeOptions) -> Any:
        """Return the value once its image is scaled, cropped or padded by `geometry`."""
        return cls.follow(value, geometry)

    @classmethod
    def follow(cls, value: Any, geometry: Geometry) -> Any:
        """Return the value after `geometry` is applied to its image."""
        return value

    @classmethod
    def mirror(cls, value: Any, size: Size) -> Any:
        """Return the value after left and right of its image, which has this `size`, change places."""
        return cls.follow(value, Geometry.turning(size, MIRRORED))

    # The records.

    def add_to(self, schema: Schema, options: RecordOptions) -> Schema:
        """Return `schema` with this target's feature, from which the layout makes its fields."""
        return self._with_feature(schema, Feature("", array=True))

    def store(self, value: Any, picture: Picture, schema: Schema) -> Stored:
        """Return what those fields are to encode for one sample."""
        array = np.asarray(value)
        return Stored({self.name: array}, (Form(self.name, array.dtype.name, array.shape),))

    def _with_feature(self, schema: Schema, feature: Feature) -> Schema:
        return dataclasses.replace(schema, features={**schema.features, self.name: feature})
