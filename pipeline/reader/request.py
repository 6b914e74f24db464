"""What a user has asked each sample to be. `load` makes that with TensorFlow, and `open` with numpy."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from ..transforms.checks import parse_choice
from ..transforms.errors import UsageError
from ..transforms.format.boxes import BOX_FORMATS, READERS_FORMAT, BoxFormat
from ..transforms.format.fields import BARE, WAY_BACK, Field, Plain, Values, features_of
from ..transforms.format.keypoints import coordinate_columns
from ..transforms.format.object_fields import BOX_KEYS, OBJECTS, Boxes
from ..transforms.format.objects import OBJECT_LISTS
from ..transforms.format.schema import PICTURE, Feature
from ..transforms.messages import some
from ..transforms.targets import KINDS
from ..transforms.targets.base import CROPPED, FLIPPED
from .contents import Contents
from .fit_options import FitOptions
from .flip_order import FOREIGN_POINT_KEYS, flip_order
from .foreign.hints import parse_dtype
from .mask_fill import MaskFill
from .normalising import Normalising

_MOVES = {"resized", "turned upright", CROPPED, FLIPPED}
GEOMETRY = "geometry"
VALID = "valid"  # What marks the real samples of batches that are padded to be even.


@dataclass(frozen=True)
class SampleOptions:
    """The arguments that `load`, `open` and `batches` share, as the user gave them."""

    size: Any = None
    fit: str | None = None
    crop_fraction: float | None = None
    flip: bool = False
    method: str | None = None
    antialias: bool = True
    dtype: Any = None
    as_supervised: bool = False
    box_format: str | None = None
    mask_fill: int | None = None
    flip_pairs: Any = None
    transform: Callable[[Any], Any] | None = None
    geometry: bool = False
    decode: bool = True
    mean: Any = None
    std: Any = None
    channels_first: bool = False


class Request:
    """The arguments that shape a sample, checked against what the records hold.

    `methods` are the ways to resize that the reader has, and `is_batched` says whether samples will be joined.
    """

    def __init__(self, contents: Contents, options: SampleOptions, methods: Collection[str], is_batched: bool) -> None:
        self.contents = contents
        self.options = options
        fit = self.fit = FitOptions.of(
            options.size, options.fit, options.crop_fraction, options.flip, options.method, methods
        )
        self.box_format = parse_choice("box_format", options.box_format, BOX_FORMATS) or READERS_FORMAT
        normalises = options.mean is not None or options.std is not None
        changes_pixels = options.dtype is not None or normalises or options.channels_first or fit.moves_pixels
        if changes_pixels or options.as_supervised or options.box_format:
            contents.check_has_image()
        if options.box_format and not contents.has_boxes:
            raise UsageError(f"{contents.path} has no boxes in {', '.join(contents.splits)}. Leave out box_format.")

        self.target = self._target() if options.as_supervised else None
        self.fields = [*self._needed_fields(), *(self._way_back_field() if options.geometry else ())]
        self.features = features_of(self.fields)
        self.object_lists = _object_lists(self.fields)
        self.aligned = {name: feature for name, feature in self.features.items() if feature.aligned}
        if fit.size and (uneven := [name for name, feature in self.aligned.items() if not feature.scale]):
            raise UsageError(
                f"{uneven[0]!r} in {contents.path} is not the same multiple of the image in all records, so size= "
                "cannot apply. Leave it out, or convert the scales apart."
            )
        self.planes = self._planes() if fit.moves_pixels else []
        if fit.flip or fit.fit != "stretch":
            self._check_all_follow()

        self.dtype = options.dtype  # That of pictures before they are normalised.
        self.normalising: dict[str, Normalising] = {}
        if normalises:
            self.dtype, self.normalised_dtype = None, _float_type(options.dtype)
            self.normalising = {
                name: Normalising.of(options.mean, options.std, name, self.features[name]) for name in self.pictures
            }
        self.channels_first = self._with_channels() if options.channels_first else []

        has_points = "keypoints" in self.object_lists or self.has_foreign_points
        self.flip_order = flip_order(contents, options.flip_pairs, is_needed=fit.flip and has_points)
        mask = self.features.get("mask")
        sides_may_differ = bool(options.transform or (mask and not mask.fixed and not fit.size))
        may_pad_masks = mask is not None and (fit.fit == "pad" or (is_batched and sides_may_differ))
        self.mask_fill = MaskFill.of(contents, options.mask_fill, may_pad_masks)

    def _target(self) -> str | dict[str, str]:
        """Return the name of what `as_supervised` pairs with the image, or several under the keys that they get."""
        contents, features = self.contents, self.contents.features
        if contents.has_boxes and (contents.info or self.options.box_format):  # KerasHub's detectors take these keys.
            return {key: name for key, name in (("boxes", "boxes"), ("labels", "label")) if name in features}
        for name in ("label", "mask", *(name for name, feature in features.items() if feature.aligned)):
            if name in features:
                return name
        way_out = "Leave out as_supervised."
        others = [name for name in features if name != "image"]
        if others and not contents.info:
            way_out = f"Name one of {some(others, 40)} with label_key=, or leave out as_supervised."
        raise UsageError(f"{contents.path} has no labels in {', '.join(contents.splits)}. {way_out}")

    def _needed_fields(self) -> list[Field]:
        if not self.target or self.options.transform:
            return self.contents.fields
        wanted = {"image", *(self.target.values() if isinstance(self.target, dict) else [self.target])}
        if self.fit.crops:  # The boxes decide which labels are left.
            wanted.add("boxes")
        return [field for field in self.contents.fields if not wanted.isdisjoint(field.gives)]

    def _way_back_field(self) -> list[Field]:
        """Return the field of what the writer has done to each picture. A bare tensor has no room for one."""
        contents, info = self.contents, self.contents.info
        contents.check_has_image()
        if self.target:
            raise UsageError("as_supervised gives pairs, which have no room for geometry. Leave out one of them.")
        if info and not info.keeps_geometry and not _MOVES.isdisjoint(info.changes):
            raise UsageError(
                f"The records of {contents.path} do not tell how their pictures were turned, cut or scaled. For "
                "geometry=True, convert the source again with --overwrite, in any layout but tensor."
            )
        return [] if BARE in contents.keys else [Plain(WAY_BACK, WAY_BACK, Feature("float32", (None,)))]

    def _planes(self) -> list[str]:
        """Return the targets that have the image's frame, and are moved with it by nearest neighbour."""
        contents, features = self.contents, self.features
        planes = [name for name, kind in KINDS.items() if kind.per_pixel and name in features and features[name].shape]
        for name in ("image", *planes):
            sides = features[name].shape
            channels_first = not contents.info and len(sides) == 3 and sides[0] in (1, 3) and (sides[2] or 5) > 4
            if len(sides) not in (2, 3) or channels_first:
                argument = "size" if self.fit.size else "flip"
                raise UsageError(
                    f"{argument}= is for height x width x channels, and the {name} is {features[name]}. Leave it out."
                )
        if any(len(features[name].shape) > 1 for name in contents.picture_candidates if name in features):
            planes += sorted(contents.sampled_columns.aligned & features.keys())
        return planes

    def _with_channels(self) -> list[str]:
        """Return the image, and the targets that have its frame."""
        image = self.features["image"]
        if len(image.shape) not in (2, 3):
            raise UsageError(
                f"channels_first= is for height x width x channels, and the image is {image}. Leave it out."
            )
        targets = [name for name in ("mask", *self.aligned) if len(self.features.get(name, Feature("")).shape) == 3]
        return ["image", *targets]

    def sides_of(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the height and the width of a finished sample's image."""
        return shape[-2:] if self.channels_first else shape[:2]

    def _check_all_follow(self) -> None:
        """Raise UsageError if the fit or the flip would move the picture from under anything that is given."""
        contents, features, fit = self.contents, self.features, self.fit
        argument = "flip=True" if fit.flip else f"fit={fit.fit!r}"
        if contents.layout == "fsns" and (fit.flip or fit.crops):
            raise UsageError(
                f"{contents.path} holds lines of text, which would no longer spell their labels under {argument}. "
                'Leave out flip=, and use fit="pad" or fit="stretch".'
            )

        moved = [*self.planes, *self.aligned]
        if self.object_lists:
            moved += ["boxes", "keypoints", *BOX_KEYS]
        if self.has_foreign_points:
            moved += FOREIGN_POINT_KEYS
        others = {name: feature for name, feature in features.items() if name not in moved}
        numeric = {name: feature for name, feature in others.items() if feature.dtype != "string"}
        lists = {name for name, feature in numeric.items() if feature.shape}
        left = coordinate_columns(numeric.keys() - lists, lists)
        if not others.keys().isdisjoint(contents.picture_candidates):
            left += sorted(contents.sampled_columns.pictures & others.keys())
        if fit.flip:  # A mirror would also change the sign of a flow.
            left += [
                name
                for name in (*self.planes, *self.aligned)
                if features[name].shape[2:] == (2,) and "float" in features[name].dtype
            ]
        if fit.crops and self.has_foreign_points and not contents.sampled_keypoints:
            left += FOREIGN_POINT_KEYS  # Nothing says which of them go with a box that is dropped.
        if left:
            raise UsageError(
                f"{some(map(repr, left))} in {contents.path} would not follow the picture under {argument}. "
                "Leave that out, and move them together in a transform or a map of your own. "
                "If you need only the image and its label, give as_supervised=True."
            )

    def check_mask_fill(self, batches_all: bool) -> None:
        """Refuse now if some mask is known to need a padding that is not known. Each is checked again when padded.

        `batches_all` says whether all the records will be joined into batches, in the size that they have.
        """
        if not self.mask_fill.is_unknown:
            return
        sizes = self.contents.extreme_sizes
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
    def pictures(self) -> list[str]:
        """The image and the aligned pictures, which are cast and normalised alike."""
        return ["image", *(name for name, feature in self.aligned.items() if feature.aligned == PICTURE)]

    @functools.cached_property
    def float_lists(self) -> set[str]:
        """Those of `object_lists` that hold floats."""
        return {name for name in self.object_lists if self.features[name].dtype == "float32"}

    @functools.cached_property
    def shares(self) -> dict[str, str]:
        """The lists that hold shares of the picture's sides, each with the side of every number in a row: y, x or -."""
        shares = {key: key.rpartition("/")[2][0] for key in (*BOX_KEYS, *FOREIGN_POINT_KEYS)}
        format = BoxFormat.named(self.box_format)
        if format.is_relative:
            point = "".join(format.point("y", "x"))
            shares |= {"boxes": point * 2, "keypoints": f"{point}-"}
        return {name: sides for name, sides in shares.items() if name in self.float_lists}

    @property
    def has_foreign_points(self) -> bool:
        """Whether another tool's keypoints are given, as a list of y and a list of x."""
        return self.float_lists.issuperset(FOREIGN_POINT_KEYS)

    def has_mixed_sizes(self, name: str) -> bool:
        """Whether a batch may pad its images or its masks. Another tool's masks need not have their images' size."""
        return not self.fit.size and "image" in self.features and not self.features.get(name, Feature("")).fixed

    def paired(self, sample: Any) -> Any:
        """Return a sample or a batch as `as_supervised` asks for it, unless a transform has given it another form."""
        if not self.target or not isinstance(sample, dict):
            return sample
        if isinstance(self.target, dict):
            return sample["image"], {key: sample[name] for key, name in self.target.items()}
        return sample["image"], sample[self.target]


def _float_type(dtype: Any) -> str:
    name = parse_dtype(dtype) or "float32"
    if "float" not in name:
        raise UsageError(f"mean and std give floats, and dtype is {name}. Leave it out.")
    return name


def with_geometry(values: Values, geometry: Any) -> Values:
    """Return a sample with its geometry, in place of what the record has of that."""
    others = {name: value for name, value in values.items() if name != WAY_BACK}
    return {f"column/{name}" if name == GEOMETRY else name: value for name, value in others.items()} | {
        GEOMETRY: geometry
    }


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
