"""What some splits of a dataset hold, whether dataset.json says so or a sample of their records shows it."""

import functools
from dataclasses import dataclass, field

from ..transforms.errors import UsageError
from ..transforms.format.dataset_json import DatasetInfo
from ..transforms.format.fields import Field, Plain, features_of
from ..transforms.format.image_fields import EncodedMask
from ..transforms.format.object_fields import Boxes, ObjectMasks
from ..transforms.format.schema import Feature
from ..transforms.image.geometry import Size
from . import survey
from .foreign.fields import PngMask
from .shards import ShardFile


@dataclass
class Contents:
    """What is known of the records of some splits. What only their values tell is sampled when it is asked for."""

    path: str
    splits: list[str]
    shards: list[ShardFile]
    info: DatasetInfo | None = None  # It is there if one dataset.json describes all the records.
    layout: str = "unknown"
    fields: list[Field] = field(default_factory=list)

    # The rest is found for another tool's records.
    record_bytes: float = 1  # Their mean size.
    label_key: str | None = None
    # Whether the class names in and beside the records are those of the label. Not if the user chose another key.
    has_usual_label: bool = True
    class_names: dict[int, bytes] = field(default_factory=dict)  # Those that the sample gives its ids.
    notes: list[str] = field(default_factory=list)  # What is not decoded, for the tools to say.
    doubts: list[str] = field(default_factory=list)  # How something unusual was understood, which readers say too.
    refusal: UsageError | None = None  # Why no image can be given. The records can still be counted and checked.
    needs_hint: bool = False  # Whether the user can settle that, by stating a shape or a key.
    empty_image_key: str | None = None  # The image's key, if every sampled record has it empty.

    @property
    def features(self) -> dict[str, Feature]:
        """The type and shape of all that the fields give, by name."""
        return features_of(self.fields)

    @property
    def keys(self) -> set[str]:
        """Every key that the records are known to have."""
        return {key for each in self.fields for key in each.keys}

    @property
    def quick_fields(self) -> list[Field]:
        """The fields but for the objects' masks, which take longer to decode than their picture."""
        return [each for each in self.fields if not isinstance(each, ObjectMasks)]

    @property
    def has_boxes(self) -> bool:
        """Whether the records give `boxes`, and not just a column of that name. Another tool's test split may not."""
        return any(isinstance(each, Boxes) for each in self.fields)

    @property
    def is_detection(self) -> bool:
        """Whether the records have boxes, and their labels are those of the boxes."""
        return self.layout == "detection" and self.has_boxes

    def check_decodable(self) -> None:
        """Raise UsageError if the records have images that cannot be given."""
        if self.refusal:
            raise self.refusal

    def check_has_image(self) -> None:
        """Raise UsageError unless the records have images that can be given."""
        self.check_decodable()
        if "image" not in self.features:
            raise UsageError(
                f"No image was found in {self.path}. "
                "Give --image-key, or --shape for raw pixels. In Python those are image_key= and shape=."
            )

    @property
    def mask_values(self) -> set[int]:
        """The class indices in the masks. Those that dataset.json counts are of all splits, so all are padded alike."""
        counted = self.info.mask_pixels.values() if self.info else ()
        return {int(index) for counts in counted for index in counts} | self.sampled_masks.values

    @property
    def extreme_sizes(self) -> set[Size]:
        """The least and the greatest sides of the images, or else the sizes of some masks."""
        listed = [self.info.splits[split].sizes for split in self.splits] if self.info else []
        sides = [(sizes["height"], sizes["width"]) for sizes in listed if "width" in sizes]
        extremes = {Size(int(height[end]), int(width[end])) for height, width in sides for end in ("min", "max")}
        return extremes or self.sampled_masks.sizes

    @functools.cached_property
    def sampled_masks(self) -> survey.SampledMasks:
        """What some masks hold. None is looked at if dataset.json has counted them."""
        if self.info and self.info.mask_pixels.keys() >= set(self.splits):
            return survey.SampledMasks(set(), set())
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
        if self.info:
            known |= self.info.schema.aligned.keys()
            return [name for name, feature in self.features.items() if name not in known and len(feature.shape) > 1]
        decoded = {key for each in self.fields if not known.isdisjoint(each.gives) for key in each.needs}
        others = features_of([each for each in self.fields if decoded.isdisjoint(each.needs)])
        return [name for name, feature in others.items() if feature.shape or feature.dtype == "string"]


def undecoded(field: Field) -> Field:
    """Return a field that gives a mask's file as bytes, in place of one that decodes it."""
    if isinstance(field, EncodedMask | PngMask):
        return Plain("mask", field.needs[0], Feature("string"))
    return field
