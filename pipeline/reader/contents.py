"""What the chosen splits of a dataset hold, and whether that suits the arguments of `load`, `open` or `batches`."""

import functools
from dataclasses import dataclass, replace

from ..transforms.errors import UsageError
from ..transforms.format.fields import Field, features_of
from ..transforms.format.schema import Feature, Schema
from ..transforms.image.geometry import Size
from ..transforms.messages import some, warn
from ..transforms.targets import KINDS
from . import survey
from .opened import Dataset
from .shards import ShardFile


@dataclass(frozen=True)
class Contents:
    """What is known of the records that are to be read. It is small enough to send to another process.

    What only the records can tell is found from a sample, when it is first asked for.
    """

    path: str
    splits: list[str]
    shards: list[ShardFile]
    fields: list[Field]
    layout: str
    classes: list[str] | None  # They are noted only where a shard is of a dataset of ours.
    # The rest is what dataset.json says.
    schema: Schema | None = None
    extreme_sizes: frozenset[Size] = frozenset()  # The least and the greatest sides of the images.
    stated_mask_fill: int | None = None
    counted_mask_values: frozenset[int] = frozenset()  # Those of all splits, so that all are padded alike.
    are_masks_counted: bool = False

    @classmethod
    def of(cls, dataset: Dataset, splits: list[str]) -> "Contents":
        """Find what `splits` hold, and say how another tool's records have been understood."""
        fields = dataset.decodable_fields(*splits)
        for doubt in dataset.doubts(*splits):
            warn(doubt)
        shards = [shard for split in splits for shard in dataset.splits[split]]
        classes = dataset.classes if any(shard.sha256 for shard in shards) else None
        contents = cls(dataset.path, splits, shards, fields, dataset.layout(*splits), classes)
        if not (info := dataset.info):
            return contents
        sizes = [info.splits[split].sizes for split in splits if "width" in info.splits[split].sizes]
        extremes = [Size(int(of["height"][end]), int(of["width"][end])) for of in sizes for end in ("min", "max")]
        return replace(
            contents,
            schema=info.schema,
            extreme_sizes=frozenset(extremes),
            stated_mask_fill=(info.options or {}).get("mask_fill"),
            counted_mask_values=frozenset(int(index) for counts in info.mask_pixels.values() for index in counts),
            are_masks_counted=all(split in info.mask_pixels for split in splits),
        )

    @property
    def is_ours(self) -> bool:
        """Whether one dataset.json describes all the records."""
        return self.schema is not None

    @functools.cached_property
    def sampled_masks(self) -> survey.SampledMasks:
        """What some masks hold. None is looked at if dataset.json has counted them."""
        if self.are_masks_counted:
            return survey.SampledMasks()
        return survey.sample_masks(self.shards, self.fields)

    @functools.cached_property
    def sampled_keypoints(self) -> survey.SampledKeypoints | None:
        """The keypoints of another tool's records, if all objects have the same."""
        return survey.sample_keypoints(self.shards, self.fields)

    @functools.cached_property
    def sampled_columns(self) -> survey.SampledColumns:
        """Which of `picture_candidates` do hold pixels."""
        return survey.sample_columns(self.shards, self.fields, self.picture_candidates)

    @functools.cached_property
    def picture_candidates(self) -> list[str]:
        """The columns that may hold pixels: arrays, and in another tool's records any bytes or list."""
        known = {"image", "mask"}
        if "boxes" in self.features:
            known |= {"boxes", "keypoints", "masks"}
        decoded = {key for field in self.fields if not known.isdisjoint(field.gives) for key in field.needs}
        others = features_of([field for field in self.fields if decoded.isdisjoint(field.needs)])
        if self.is_ours:
            return [name for name, feature in self.features.items() if name not in known and len(feature.shape) > 1]
        return [name for name, feature in others.items() if feature.shape or feature.dtype == "string"]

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
