"""What the chosen splits of a dataset hold, and whether that suits the arguments of `load`, `open` or `batches`."""

from dataclasses import dataclass
from typing import Any

from ..transforms.checks import parse_int
from ..transforms.errors import UsageError
from ..transforms.format.fields import Field, Values, features_of
from ..transforms.format.schema import Feature
from ..transforms.messages import some, warn
from ..transforms.targets import KINDS
from ..transforms.targets.mask import holds
from .opened import Dataset


@dataclass(frozen=True)
class Contents:
    """The fields of the records that are to be read. It is small enough to send to another process."""

    path: str
    splits: list[str]
    fields: list[Field]
    is_ours: bool
    flip_order: tuple[int, ...] | None
    has_listed_shards: bool  # Whether any is of a dataset of ours, even if it is read along with others.
    classes: list[str] | None  # Only then are they noted.

    @classmethod
    def of(cls, dataset: Dataset, splits: list[str]) -> "Contents":
        """Find what `splits` hold, and warn of whatever is in doubt."""
        fields = dataset.decodable_fields(*splits)
        for doubt in dataset.doubts(*splits):
            warn(doubt)
        flip_order = dataset.info.schema.flip_order if dataset.info else None
        is_listed = any(shard.sha256 for shard in dataset.shards)
        classes = dataset.classes if is_listed else None
        return cls(dataset.path, splits, fields, dataset.info is not None, flip_order, is_listed, classes)

    @property
    def features(self) -> dict[str, Feature]:
        """The type and shape of all that the fields give, by name."""
        return features_of(self.fields)

    def check_has_image(self) -> None:
        """Raise UsageError if the records have no image."""
        if "image" not in self.features:
            raise UsageError(f"No image was found in {self.path}. Give image_key=, or shape= if it holds raw pixels.")

    def target(self) -> str:
        """Return the feature that `as_supervised` pairs with the image."""
        for name in ("label", "mask"):
            if name in self.features:
                return name
        way_out = "Leave out as_supervised."
        others = [name for name in self.features if name != "image"]
        if others and not self.is_ours:
            way_out = f"Name one of {some(others, 40)} with label_key=, or leave out as_supervised."
        raise UsageError(f"{self.path} has no labels in {', '.join(self.splits)}. {way_out}")

    def per_pixel_names(self, argument: str) -> list[str]:
        """Return the image's name, and those of the targets that have its frame. `argument` is what moves them."""
        features = self.features
        per_pixel = ["image", *(name for name, kind in KINDS.items() if kind.per_pixel)]
        names = [name for name in per_pixel if name in features and features[name].shape]
        for name in names:
            sides = features[name].shape
            channels_first = not self.is_ours and len(sides) == 3 and sides[0] in (1, 3) and (sides[2] or 5) > 4
            if len(sides) not in (2, 3) or channels_first:
                raise UsageError(
                    f"{argument}= is for height x width x channels, and the {name} is {features[name]}. Leave it out."
                )
        return names

    def paddings(self, mask_fill: Any) -> Values:
        """Return what fills each feature where it is padded, unless that is zero."""
        paddings = {name: value for field in self.fields for name, value in field.padding.items()}
        mask_fill = parse_int("mask_fill", mask_fill, -(2**31), 2**31 - 1)
        mask = self.features.get("mask")
        if not (mask and mask_fill):
            return paddings
        if mask.dtype == "string" or not holds(mask.dtype, mask_fill):
            raise UsageError(
                f"The masks are {mask.dtype}, which cannot hold mask_fill={mask_fill}. "
                "Choose another index, or convert with a wider --mask-dtype."
            )
        return paddings | {"mask": mask_fill}
