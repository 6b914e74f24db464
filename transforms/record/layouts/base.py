"""What a layout is: a list of fields, and what they can hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..fields import Field, Plain, value_field
from ..schema import Feature, Schema


@dataclass(frozen=True)
class Layout:
    name: str
    fields: Callable[[Schema], list[Field]]
    marker: tuple[tuple[str, str], ...]  # The keys, with their kinds, by which its records are recognised.
    dtypes: tuple[str, ...] | None = None  # None: pictures and arrays of every numeric type.
    formats: tuple[str, ...] = ("keep",)  # The first is the default.
    masks: bool = True
    columns: bool = True
    targets: int = 2  # How many of label and mask fit in one record.
    text: bool = False  # Whether the target is a text, spelt in a charset.
    size: tuple[int, int] | None = None  # Set if all images must have one size: the default.
    side_files: Callable[[Schema, dict[str, int]], dict[str, str]] | None = None  # From the records in each split.

    def own_keys(self, features: dict[str, Feature]) -> set[str]:
        """The keys that it uses for an image and its targets, whose dtypes need not be known yet."""
        typed = {name: replace(feature, dtype=feature.dtype or "uint8") for name, feature in features.items()}
        return {key for field in self.fields(Schema(typed)) for key in field.keys}


def filename_and_columns(schema: Schema, filename_key: str) -> list[Field]:
    columns = [value_field(name, name, feature) for name, feature in schema.columns.items()]
    return [Plain("filename", filename_key, Feature("string")), *columns]
