"""What a layout is: a list of fields, and what they can hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..fields import Field, Plain, value_field
from ..image_fields import AlignedImage
from ..schema import Feature, Schema

OBJECTS_TARGET = "objects"  # Only a layout that names this kind of target has fields for it.


@dataclass(frozen=True)
class Layout:
    """One way to store a sample in a record."""

    name: str
    fields: Callable[[Schema], list[Field]]  # The first field holds the image.
    marker: tuple[tuple[str, str], ...]  # The keys, with their kinds, by which its records are recognised.
    dtypes: tuple[str, ...] | None = None  # None: pictures and arrays of every numeric type.
    formats: tuple[str, ...] = ("keep",)  # The first is the default.
    targets: tuple[str, ...] | None = None  # The kinds of target that it holds. None: every kind but objects.
    one_target: bool = False  # Whether a record has room for only one of those.
    columns: bool = True  # Whether it has room for the other columns.
    reserved_names: tuple[str, ...] = ()  # What its fields give beside the usual, and so no column may be called.
    # These three are defaults for the options of the same names. A layout with a size needs all images to have one.
    size: tuple[int, int] | None = None
    align: str = "centre"
    max_length: int | None = None
    side_files: Callable[[Schema, dict[str, int]], dict[str, str]] | None = None  # From the records in each split.

    def holds(self, target: str) -> bool:
        """Whether it has a place for the kind of target called `target`."""
        if self.targets is None:
            return target != OBJECTS_TARGET
        return target in self.targets

    @property
    def spells_text(self) -> bool:
        """Whether its target is a text, spelt in a charset."""
        return self.targets is not None and "text" in self.targets

    def can_hold(self, schema: Schema) -> bool:
        """Whether it has fields for a schema that was read from a file."""
        image = schema.image
        if image.dtype == "string" or (self.dtypes and (image.dtype not in self.dtypes or len(image.shape) != 3)):
            return False
        try:
            self.fields(schema)
            if self.side_files:
                self.side_files(schema, {})
        except (LookupError, TypeError, AssertionError):  # A field has met a type or a shape that it never writes.
            return False
        return True

    def own_keys(self, schema: Schema) -> set[str]:
        """Return the keys and names that it uses for an image and its targets, whose dtypes need not be known yet."""
        typed = {name: replace(feature, dtype=feature.dtype or "uint8") for name, feature in schema.features.items()}
        return {key for field in self.fields(Schema(typed)) for key in field.keys} | set(self.reserved_names)


def filename_and_columns(schema: Schema, filename_key: str) -> list[Field]:
    """Return the fields for the filename, and for every feature that is stored under its own name."""
    columns = [
        AlignedImage(name, schema) if feature.aligned and not feature.array else value_field(name, name, feature)
        for name, feature in schema.columns.items()
    ]
    return [Plain("filename", filename_key, Feature("string")), *columns]
