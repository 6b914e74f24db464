"""What a user has asked each sample to be. `load` makes that with TensorFlow, and `open` with numpy."""

import functools
from dataclasses import dataclass
from typing import Any

from ..transforms.checks import parse_choice
from ..transforms.errors import UsageError
from ..transforms.format.boxes import BOX_FORMATS, READERS_FORMAT, BoxFormat
from ..transforms.format.fields import Field, Values, features_of
from ..transforms.format.keypoints import FlipOrder
from ..transforms.format.object_fields import BOX_KEYS, OBJECTS, Boxes
from ..transforms.format.objects import OBJECT_LISTS
from ..transforms.format.schema import Feature
from . import following
from .contents import Contents
from .fit_options import FitOptions
from .following import FOREIGN_POINT_KEYS
from .mask_fill import MaskFill
from .survey import KEYPOINT_NAMES

VALID = "valid"  # What marks the real samples of batches that are padded to be even.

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
    flip_order: FlipOrder  # Of each object's keypoints.
    mask_fill: MaskFill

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
        flip_pairs: Any,
        is_batched: bool,
        has_transform: bool = False,
    ) -> "Request":
        """Check the arguments as a user gave them. `casts` says whether the image is to get another dtype.

        `is_batched` says whether samples will be joined, and `has_transform` whether the user changes them first.
        """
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
        if target and not has_transform:
            wanted = {"image", *(target.values() if isinstance(target, dict) else [target])}
            if fit.crops:  # The boxes decide which labels are left.
                wanted.add("boxes")
            fields = [field for field in fields if not wanted.isdisjoint(field.gives)]

        features = features_of(fields)
        object_lists = _object_lists(fields)
        planes = following.planes_of(contents, features, fit)
        following.check_all_follow(contents, features, fit, planes, object_lists)
        has_points = "keypoints" in object_lists or following.has_foreign_points(features, object_lists)
        mask = features.get("mask")
        sides_may_differ = has_transform or bool(mask and not mask.fixed and not fit.size)
        may_pad_masks = mask is not None and (fit.fit == "pad" or (is_batched and sides_may_differ))
        return cls(
            contents=contents,
            fields=fields,
            features=features,
            fit=fit,
            planes=planes,
            object_lists=object_lists,
            box_format=box_format or READERS_FORMAT,
            target=target,
            flip_order=following.flip_order(contents, flip_pairs, is_needed=fit.flip and has_points),
            mask_fill=MaskFill.of(contents, mask_fill, may_pad_masks),
        )

    def check_mask_fill(self, batches_all: bool) -> None:
        """Refuse now if some mask is known to need a padding that is not known. Each is checked again when padded.

        `batches_all` says whether all the records will be joined into batches, in the size that they have.
        """
        if not self.mask_fill.is_unknown:
            return
        sizes = self.contents.extreme_sizes or self.contents.sampled_masks.sizes
        fit_pads = self.fit.fit == "pad" and any(self.fit.geometry(size, draws=[1]).pads for size in sizes)
        batch_pads = batches_all and not self.fit.size and len(sizes) > 1
        if fit_pads or batch_pads:
            raise UsageError(self.mask_fill.refusal)

    @functools.cached_property
    def paddings(self) -> Values:
        """What fills each feature where it is padded, unless that is zero."""
        paddings = {name: value for field in self.contents.fields for name, value in field.padding.items()}
        if self.mask_fill.index:
            paddings["mask"] = self.mask_fill.index
        return paddings

    @functools.cached_property
    def shares(self) -> dict[str, str]:
        """The lists that hold shares of the picture's sides, each with the side of every number in a row: y, x or -."""
        shares = {key: key.rpartition("/")[2][0] for key in (*BOX_KEYS, *FOREIGN_POINT_KEYS)}
        format = BoxFormat.named(self.box_format)
        if format.is_relative:
            point = "".join(format.point("y", "x"))
            shares |= {"boxes": point * 2, "keypoints": f"{point}-"}
        are_floats = {name for name in self.object_lists if self.features[name].dtype == "float32"}
        return {name: sides for name, sides in shares.items() if name in are_floats}

    @property
    def foreign_point_lists(self) -> list[str]:
        """Another tool's lists that may have an item for each keypoint. The names stay in their places in a flip."""
        return [name for name in self.object_lists if name.startswith(f"{OBJECTS}keypoint/") and name != KEYPOINT_NAMES]

    @property
    def has_mixed_sizes(self) -> bool:
        """Whether a batch may pad its images, which then need their true shapes beside them."""
        return not self.fit.size and "image" in self.features and not self.features["image"].fixed

    @property
    def has_mixed_masks(self) -> bool:
        """Whether a batch may pad its masks. Another tool's need not have the size of their images."""
        return not self.fit.size and "image" in self.features and not self.features.get("mask", Feature("")).fixed

    @property
    def has_foreign_points(self) -> bool:
        """Whether another tool's keypoints are given, as a list of y and a list of x."""
        return following.has_foreign_points(self.features, self.object_lists)

    def paired(self, values: Values) -> Any:
        """Return a sample or a batch as `as_supervised` asks for it."""
        if isinstance(self.target, dict):
            return values["image"], {key: values[name] for key, name in self.target.items()}
        return (values["image"], values[self.target]) if self.target else values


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
