"""Which targets follow a picture that is resized, cropped or flipped. A call under which one could not is refused."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from ..transforms.checks import suggestion
from ..transforms.errors import UsageError
from ..transforms.format.keypoints import FlipOrder, coordinate_columns, flip_order_of
from ..transforms.format.object_fields import BOX_KEYS, KEYPOINT_KEYS
from ..transforms.format.schema import Feature
from ..transforms.messages import some
from .contents import Contents
from .fit_options import FitOptions

FOREIGN_POINT_KEYS = KEYPOINT_KEYS[:2]


def planes_of(contents: Contents, features: dict[str, Feature], fit: FitOptions) -> list[str]:
    """Return those of `features` that have the image's frame, and are moved with it by nearest neighbour."""
    if not fit.moves_pixels:
        return []
    planes = [name for name in contents.per_pixel_names("size" if fit.size else "flip") if name != "image"]
    if any(len(features[name].shape) > 1 for name in contents.picture_candidates if name in features):
        planes += sorted(contents.sampled_columns.aligned)
    return [name for name in planes if name in features]


def check_all_follow(
    contents: Contents, features: dict[str, Feature], fit: FitOptions, planes: list[str], object_lists: list[str]
) -> None:
    """Raise UsageError if `fit` would move the picture from under one of `features`."""
    if not fit.flip and fit.fit == "stretch":
        return
    argument = "flip=True" if fit.flip else f"fit={fit.fit!r}"
    if contents.layout == "fsns" and (fit.flip or fit.crops):
        raise UsageError(
            f"{contents.path} holds lines of text, which would no longer spell their labels under {argument}. "
            'Leave out flip=, and use fit="pad" or fit="stretch".'
        )

    moved = list(planes)
    if object_lists:
        moved += ["boxes", "keypoints", *BOX_KEYS]
    if has_foreign_points(features, object_lists):
        moved += FOREIGN_POINT_KEYS
    others = {name: feature for name, feature in features.items() if name not in moved}
    numeric = {name: feature for name, feature in others.items() if feature.dtype != "string"}
    lists = {name for name, feature in numeric.items() if feature.shape}
    left = coordinate_columns(numeric.keys() - lists, lists)
    if not others.keys().isdisjoint(contents.picture_candidates):
        left += sorted(contents.sampled_columns.pictures & others.keys())
    if fit.flip:  # A mirror would also change the sign of a flow.
        left += [name for name in planes if features[name].shape[2:] == (2,) and "float" in features[name].dtype]
    if fit.crops and has_foreign_points(features, object_lists) and not contents.sampled_keypoints:
        left += FOREIGN_POINT_KEYS  # Nothing says which of them go with a box that is dropped.
    if left:
        raise UsageError(
            f"{some(map(repr, left))} in {contents.path} would not follow the picture under {argument}. "
            "Leave that out, and move them together in a transform or a map of your own. "
            "If you need only the image and its label, give as_supervised=True."
        )


def has_foreign_points(features: dict[str, Feature], object_lists: list[str]) -> bool:
    """Whether another tool's keypoints are given, as a list of y and a list of x."""
    return all(key in object_lists and features[key].dtype == "float32" for key in FOREIGN_POINT_KEYS)


def flip_order(contents: Contents, flip_pairs: Any, is_needed: bool) -> FlipOrder:
    """Return how a flip reorders each object's keypoints. It is empty unless it `is_needed` or stated."""
    if flip_pairs is None and not is_needed:
        return ()
    count, names, order = _keypoints_of(contents)
    if flip_pairs is not None:
        return _stated_order(flip_pairs, count, names or ())
    if order is None:
        known = f"Their names are: {', '.join(names)}." if names else f"They are numbered from 0 to {count - 1}."
        raise UsageError(
            f"A flip must swap the left keypoints with the right ones, and {contents.path} does not tell which those "
            f"are. {known} Give flip_pairs=[(left, right), ...], or flip_pairs=[] if none has a side."
        )
    return order


def _keypoints_of(contents: Contents) -> tuple[int, Sequence[str] | None, FlipOrder | None]:
    """Return how many keypoints each object has, their names, and the order that the dataset gives them in a mirror."""
    features = contents.features
    if contents.schema and "keypoints" in features and "boxes" in features:
        return features["keypoints"].shape[1] or 0, contents.schema.keypoint_names, contents.schema.flip_order
    if not features.keys() >= {"boxes", *FOREIGN_POINT_KEYS}:
        raise UsageError(f"{contents.path} has no keypoints in {', '.join(contents.splits)}. Leave out flip_pairs=.")
    if not contents.sampled_keypoints:
        raise UsageError(
            f"The first objects of {contents.path} do not all have the same number of keypoints, so a flip cannot "
            "swap the left ones with the right ones. Leave out flip= and flip_pairs=."
        )
    count, names = contents.sampled_keypoints
    return count, names, flip_order_of(names, count)


def _stated_order(flip_pairs: Any, count: int, names: Sequence[str]) -> FlipOrder:
    if isinstance(flip_pairs, dict):
        flip_pairs = flip_pairs.items()
    pairs = list(flip_pairs) if _is_collection(flip_pairs) else [flip_pairs]
    partners: dict[int, int] = {}
    for pair in pairs:
        points = [_index(point, count, names) for point in pair] if _is_collection(pair) else []
        if len(points) != 2:
            raise UsageError(f"flip_pairs must be pairs of names or indices, such as [(1, 2), (3, 4)], not {pair!r}.")
        for own, partner in (points, points[::-1]):
            if partners.setdefault(own, partner) != partner:
                raise UsageError(f"flip_pairs gives the keypoint {own} two partners. List each in one pair.")
    return tuple(partners.get(index, index) for index in range(count))


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _index(point: Any, count: int, names: Sequence[str]) -> int:
    if isinstance(point, numbers.Integral) and 0 <= int(point) < count:
        return int(point)
    if isinstance(point, str) and point in names:
        return names.index(point)
    known = f"Give an index from 0 to {count - 1}"
    if names:
        known += f", or one of: {', '.join(names)}"
    raise UsageError(f"flip_pairs has {point!r}, which is no keypoint. {known}.{suggestion(str(point), names)}")
