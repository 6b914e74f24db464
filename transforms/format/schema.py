"""What the records of a dataset hold. It is stored in dataset.json, so that nobody has to restate it."""

import dataclasses
import functools
from dataclasses import dataclass, field
from typing import Any

from .charset import Charset
from .keypoints import FlipOrder, flip_order_of

Shape = tuple[int | None, ...]

# An aligned picture is scaled smoothly, and a map of values by nearest neighbour.
PICTURE, VALUES = "picture", "values"


@dataclass(frozen=True)
class Feature:
    """The type and shape of one thing that a reader gives, such as the image."""

    dtype: str  # A numpy name, or "string".
    shape: Shape = ()  # None where records differ.
    array: bool = False  # A label or column that is stored as a serialized tensor.
    aligned: str = ""  # PICTURE or VALUES, for what shows the image's frame. Unless it is an array, it is a file.
    scale: int = 0  # How many times as high and wide as the image that is, if all records agree.

    @property
    def fixed(self) -> bool:
        """Whether all records have the same shape."""
        return None not in self.shape

    def to_json(self) -> dict[str, Any]:
        """Return its entry in dataset.json. A reader that knows no aligned pictures takes a file for bytes."""
        json: dict[str, Any] = {"dtype": self.dtype, "shape": self.shape} | ({"array": True} if self.array else {})
        if not self.aligned:
            return json
        aligned = {"kind": self.aligned, "scale": self.scale, "dtype": self.dtype, "shape": self.shape}
        return (json if self.array else {"dtype": "string", "shape": ()}) | {"aligned": aligned}

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> "Feature":
        """Read what `to_json` wrote."""
        own = json.get("aligned", json)
        return cls(
            own["dtype"], tuple(own["shape"]), json.get("array", False), own.get("kind", ""), own.get("scale", 0)
        )

    def __str__(self) -> str:
        return f"{self.dtype} [{', '.join('?' if size is None else str(size) for size in self.shape)}]"


@dataclass(frozen=True)
class Schema:
    """`features` has `image`, then the targets, such as `label` and `mask`, then the other columns."""

    features: dict[str, Feature]
    classes: tuple[str, ...] | None = None
    charset: Charset | None = None
    max_length: int | None = None
    format: str = "keep"
    # Only the writer needs these two.
    quality: int | None = field(default=None, compare=False)
    keep_metadata: bool = field(default=False, compare=False)
    keypoint_names: tuple[str, ...] | None = None  # Of each object's points, if the source names them.
    flip_idx: FlipOrder | None = None  # How a flip reorders those points, if the source states it.

    @property
    def image(self) -> Feature:
        return self.features["image"]

    @property
    def label(self) -> Feature | None:
        return self.features.get("label")

    @property
    def mask(self) -> Feature | None:
        return self.features.get("mask")

    @property
    def columns(self) -> dict[str, Feature]:
        return {name: feature for name, feature in self.features.items() if name not in ("image", "label", "mask")}

    @property
    def aligned(self) -> dict[str, Feature]:
        return {name: feature for name, feature in self.features.items() if feature.aligned}

    @property
    def flip_order(self) -> FlipOrder | None:
        """How a flip reorders the keypoints. It is None if neither the source nor their names say so."""
        keypoints = self.features.get("keypoints")
        count = keypoints.shape[1] if keypoints else 0
        return self.flip_idx or flip_order_of(self.keypoint_names, count or 0)

    @functools.cached_property
    def class_ids(self) -> dict[str, int]:
        """The id of each class name."""
        return {name: id for id, name in enumerate(self.classes or ())}

    def without(self, *names: str) -> "Schema":
        """Return the schema of records that lack the features `names`."""
        return dataclasses.replace(self, features={k: v for k, v in self.features.items() if k not in names})

    def to_json(self) -> dict[str, Any]:
        """Return the schema's entries in dataset.json."""
        json: dict[str, Any] = {
            "features": {name: feature.to_json() for name, feature in self.features.items()},
            "classes": self.classes,
            "charset": self.charset and {"characters": self.charset.entries, "null_id": self.charset.null_id},
            "max_length": self.max_length,
            "image_format": self.format,
        }
        if self.keypoint_names:
            json["keypoint_names"] = self.keypoint_names
        if self.flip_idx:
            json["flip_idx"] = self.flip_idx
        return json

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> "Schema":
        """Read what `to_json` wrote."""
        features = {name: Feature.from_json(feature) for name, feature in json["features"].items()}
        classes, charset = json["classes"], json["charset"]
        if charset:
            charset = Charset(tuple(map(tuple, charset["characters"])), charset["null_id"])
        return cls(
            features=features,
            classes=classes and tuple(classes),
            charset=charset,
            max_length=json["max_length"],
            format=json["image_format"],
            keypoint_names=tuple(json.get("keypoint_names", ())) or None,
            flip_idx=tuple(json.get("flip_idx", ())) or None,
        )
