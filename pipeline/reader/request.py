"""What a user has asked each sample to be. `load` makes that with TensorFlow, and `open` with numpy."""

from dataclasses import dataclass
from typing import Any

from ..transforms.checks import parse_choice
from ..transforms.errors import UsageError
from ..transforms.format.boxes import BOX_FORMATS, READERS_FORMAT, BoxFormat
from ..transforms.format.fields import Field, Values, features_of
from ..transforms.format.object_fields import BOX_KEYS, KEYPOINT_KEYS, OBJECT_MASKS, OBJECTS, Boxes
from ..transforms.format.objects import OBJECT_LISTS
from ..transforms.format.schema import Feature
from ..transforms.messages import warn
from .contents import Contents
from .fit_options import FitOptions

VALID = "valid"  # What marks the real samples of batches that are padded to be even.
FOREIGN_POINT_KEYS = KEYPOINT_KEYS[:2]

Target = str | dict[str, str]  # The name of a feature, or several under the keys that they are given by.


@dataclass(frozen=True)
class Request:
    """The arguments that shape a sample, checked against what the records hold."""

    contents: Contents
    fields: list[Field]  # Only those that are needed.
    features: dict[str, Feature]  # What they give.
    fit: FitOptions
    planes: list[str]  # The targets that have the image's frame, and are moved with it by nearest neighbour.
    object_lists: list[str]  # All that has an item for each box.
    box_format: str
    target: Target | None  # What is paired with the image, in place of a dict.
    paddings: Values

    @classmethod
    def of(
        cls,
        contents: Contents,
        fit: FitOptions,
        *,
        casts: bool,
        as_supervised: bool,
        box_format: Any,
        mask_fill: Any,
        needs_all_fields: bool = False,
    ) -> "Request":
        """Check the arguments as a user gave them. `casts` says whether the image is to get another dtype."""
        box_format = parse_choice("box_format", box_format, BOX_FORMATS)
        fields = contents.fields
        if casts or as_supervised or box_format or fit.moves_pixels:
            contents.check_has_image()
        if box_format and not _object_lists(fields):
            raise UsageError(f"{contents.path} has no boxes in {', '.join(contents.splits)}. Leave out box_format.")

        target: Target | None = None
        if as_supervised:
            gives_objects = _object_lists(fields) and (contents.is_ours or box_format)
            target = _objects_target(contents.features) if gives_objects else contents.target()
        if target and not needs_all_fields:
            wanted = {"image", *(target.values() if isinstance(target, dict) else [target])}
            if fit.crops:  # The boxes decide which labels are left.
                wanted.add("boxes")
            fields = [field for field in fields if not wanted.isdisjoint(field.gives)]

        features = features_of(fields)
        moved = contents.per_pixel_names("size" if fit.size else "flip") if fit.moves_pixels else []
        return cls(
            contents=contents,
            fields=fields,
            features=features,
            fit=fit,
            planes=[name for name in moved if name != "image" and name in features],
            object_lists=_object_lists(fields),
            box_format=box_format or READERS_FORMAT,
            target=target,
            paddings=contents.paddings(mask_fill),
        )

    @property
    def has_mixed_sizes(self) -> bool:
        """Whether a batch may pad its images, which then need their true shapes beside them."""
        return not self.fit.size and "image" in self.features and not self.features["image"].fixed

    @property
    def has_foreign_points(self) -> bool:
        """Whether another tool's keypoints are given, as a list of y and a list of x."""
        return all(key in self.object_lists and self.features[key].dtype == "float32" for key in FOREIGN_POINT_KEYS)

    def paired(self, values: Values) -> Any:
        """Return a sample or a batch as `as_supervised` asks for it."""
        if isinstance(self.target, dict):
            return values["image"], {key: values[name] for key, name in self.target.items()}
        return (values["image"], values[self.target]) if self.target else values

    def warn_of_surprises(self, is_batched: bool) -> None:
        """Warn of targets that will not match their pictures as the user may expect."""
        is_relative = BoxFormat.named(self.box_format).is_relative
        if is_batched and self.has_mixed_sizes and isinstance(self.target, dict) and is_relative:
            warn(
                "Boxes are shares of each picture's own sides, and a batch pads the pictures. Add size=, or use pixels."
            )
        has_points = "keypoints" in self.object_lists or self.has_foreign_points
        if self.fit.flip and has_points and not self.contents.flip_order:
            warn("The keypoints have no names, so a flip cannot swap the left ones with the right. Leave out flip=.")
        if self.fit.flip or self.fit.fit != "stretch":
            if OBJECT_MASKS in self.object_lists:
                warn(f"The files under {OBJECT_MASKS!r} stay bytes, and so do not follow fit= or flip=.")
            if BOX_KEYS[0] in self.features and not self.object_lists:
                warn("The lists of box corners make no boxes, and so do not follow fit= or flip=.")


def with_valid(batch: Any, valid: Any) -> Any:
    """Return `batch` with the marks of its real samples: under a key of a dict, or at the end of a tuple."""
    if isinstance(batch, dict):
        return {f"column/{VALID}" if name == VALID else name: value for name, value in batch.items()} | {VALID: valid}
    if isinstance(batch, tuple):
        return (*batch, valid)
    return batch, valid


def _object_lists(fields: list[Field]) -> list[str]:
    """Return the names of all that `fields` give for each object. There are none unless they give boxes."""
    if not any(isinstance(field, Boxes) for field in fields):
        return []
    holding_objects = [field for field in fields if any(key.startswith(OBJECTS) for key in field.needs)]
    return [name for field in holding_objects for name in field.gives if name in OBJECT_LISTS or OBJECTS in name]


def _objects_target(features: dict[str, Feature]) -> Target:
    """These are the keys that KerasHub's detectors take."""
    return {key: name for key, name in (("boxes", "boxes"), ("labels", "label")) if name in features}
