"""The one element that flows between the stages."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .errors import BadRow, DeclarationError, failure_at
from .format.keypoints import coordinate_columns
from .format.rejections import Rejection
from .format.tally import Record
from .image.geometry import Geometry, Size
from .image.large_tiff import LargeTiff
from .image.orientation import MIRRORED
from .image.picture import Picture
from .image.way_back import back_through
from .messages import some
from .targets import KINDS, Aligned
from .targets.base import CROPPED, FLIPPED, Target

Content = bytes | LargeTiff | Picture | Record | None

_BULKY = (bytes, np.ndarray)


class Part(NamedTuple):
    """Consecutive rows of one shard: the unit of parallel work, retry and resume."""

    split: str
    shard: int
    number: int  # Among the parts of its shard.
    rows: int

    @property
    def shard_key(self) -> str:
        """The name that its shard has until the commit, when the number of shards is known."""
        return f"{self.split}-{self.shard:05d}"

    @property
    def name(self) -> str:
        """A name that no other part of the same plan has."""
        return f"{self.shard_key}-{self.number:05d}"


class Place(NamedTuple):
    """Where a sample comes from, and where the plan puts it."""

    row: int | None  # Its number in the source, from 1.
    part: Part
    position: int  # In its part.
    version: str  # The sizes and modification times of the row's files, which show when they change.
    # The part's ledger keeps these for a later update.
    root: str = ""
    cells: int = 0
    source_id: int | None = None
    # These are for a row that gives any number of samples, each of which may have a name of its own.
    ordinal: int = 0
    has_more: bool = False
    filename: str = ""

    @property
    def ends_part(self) -> bool:
        """Whether the row is the last of its part."""
        return self.position + 1 == self.part.rows


@dataclass(frozen=True, eq=False, init=False)
class Sample:
    """One image with its targets. Samples never change: every method returns a new one.

    `content` holds the file's bytes until `DecodeImages`, a picture until `SerializeExamples`, and then the record.
    """

    filename: str
    split: str
    targets: Mapping[str, Any] = field(repr=False)  # By the name of their kind. One that is None is left out.
    columns: Mapping[str, Any]
    content: Content = field(repr=False)
    place: Place | None = field(repr=False)
    rejection: Rejection | None

    def __init__(
        self,
        filename: str,
        split: str = "train",
        label: Any = None,
        columns: Mapping[str, Any] | None = None,
        mask: Any = None,
        content: Content = None,
        place: Place | None = None,
        rejection: Rejection | None = None,
        targets: Mapping[str, Any] | None = None,
    ) -> None:
        targets = targets or {}
        if label is not None:
            targets = {**targets, "label": label}
        if mask is not None:
            targets = {**targets, "mask": mask}
        fields = self.__dict__  # It is frozen.
        fields["filename"], fields["split"] = filename, split
        fields["targets"], fields["columns"] = targets, columns or {}
        fields["content"], fields["place"], fields["rejection"] = content, place, rejection

    @property
    def label(self) -> Any:
        """The source's value: a name, a number, a list, an array or None. Names become ids in `SerializeExamples`."""
        return self.targets.get("label")

    @property
    def mask(self) -> Any:
        """Class indices as height x width x 1, or None. Until `DecodeImages`, it is the file's bytes."""
        return self.targets.get("mask")

    @property
    def picture(self) -> Picture:
        """The image with its pending steps. Its `shape` is known without decoding."""
        if not isinstance(self.content, Picture):
            raise DeclarationError(f"{self.filename} is not decoded yet. Put DecodeImages ahead of this step.")
        return self.content

    @property
    def image(self) -> np.ndarray:
        """Read-only pixels, as height x width x channels. They are computed when first asked for."""
        return self.picture.pixels

    @property
    def weight(self) -> int:
        """Roughly the bytes that it takes in memory, or will take once its pixels are computed."""
        content = self.content
        if isinstance(content, Record):
            return len(content.data)
        weight = content.weight if isinstance(content, Picture) else len(content) if isinstance(content, bytes) else 0
        for value in (*self.targets.values(), *self.columns.values()):
            if isinstance(value, _BULKY):
                weight += len(value) if isinstance(value, bytes) else value.nbytes
        if Aligned.name in self.targets:
            weight += Aligned.weight(self.targets[Aligned.name])
        return weight

    def with_content(self, content: Picture, targets: Mapping[str, Any]) -> "Sample":
        """Return a copy with what a step has made of the image and of its targets."""
        return Sample(
            self.filename, self.split, columns=self.columns, content=content, place=self.place, targets=targets
        )

    def replace(self, **changes: Any) -> "Sample":
        """Return a copy with other values. `image` may be a numpy array or a Pillow image, and a target may be None."""
        fields = vars(self).copy()
        for name, value in changes.items():
            if name in fields:
                fields[name] = value
            elif name == "image":
                earlier = self.content if isinstance(self.content, Picture) else None
                fields["content"] = Picture.of(value, like=earlier)
            elif name in KINDS:
                targets = {**fields["targets"], name: value}
                fields["targets"] = {kind: target for kind, target in targets.items() if target is not None}
            else:
                raise TypeError(f"A Sample has no field {name}.")
        return Sample(**fields)

    def flip(self) -> "Sample":
        """Return the sample as a mirror shows it. Its targets follow, and left and right keypoints change places."""
        size = self.picture.geometry.canvas
        geometry = Geometry.turning(size, MIRRORED)
        return self._moved(FLIPPED, geometry, np.s_[:, ::-1], lambda kind, value: kind.mirror(value, size))

    def crop(self, top: int, left: int, height: int, width: int) -> "Sample":
        """Return a window of the picture, in pixels. Its targets follow, and objects outside it are dropped."""
        size = self.picture.geometry.canvas
        top, left, height, width = map(operator.index, (top, left, height, width))
        if not (0 <= top < top + height <= size.height and 0 <= left < left + width <= size.width):
            raise DeclarationError(
                f"{self.filename} is {size}, and has no window of {height}x{width} at top {top} and left {left}. "
                "Keep the crop inside sample.image.shape."
            )
        window = Size(height, width)
        geometry = Geometry.cutting(size, (top, left), window, window)
        return self._moved(CROPPED, geometry, geometry.source_slices, lambda kind, value: kind.follow(value, geometry))

    def _moved(
        self, change: str, geometry: Geometry, index: tuple[slice, slice], follow: Callable[[type[Target], Any], Any]
    ) -> "Sample":
        """Take `index` of the image and of every array that has its height and width. Other targets `follow`."""
        frame = self.picture.geometry.canvas

        def has_the_frame(value: Any) -> bool:
            return isinstance(value, np.ndarray) and value.shape[:2] == frame

        lists = [name for name, value in self.columns.items() if isinstance(value, list | np.ndarray)]
        numbers = [name for name, value in self.columns.items() if isinstance(value, int | float)]
        if places := [name for name in coordinate_columns(numbers, lists) if not has_the_frame(self.columns[name])]:
            raise DeclarationError(
                f"{self.filename} has coordinates in {some(map(repr, places))}, which would not be {change} with it. "
                "Take them out with replace(columns=...) first, and put them back moved."
            )
        try:
            picture = Picture.of(self.image[index], like=self.picture)
            targets = {
                name: value[index] if has_the_frame(value) else follow(KINDS[name], value)
                for name, value in self.targets.items()
            }
        except BadRow as fault:
            return self.reject(fault.reason, fault.detail)
        except DeclarationError as error:
            raise failure_at(self.filename, error)  # noqa: B904  # It is the same error.
        picture.origin.changes.add(change)
        picture.way_back = back_through(geometry, self.picture.whole_way_back())
        columns = {name: value[index] if has_the_frame(value) else value for name, value in self.columns.items()}
        return self.replace(content=picture, targets=targets, columns=columns)

    def reject(self, reason: str, detail: str = "") -> "Sample":
        """Return a sample that the next stage sends to rejected.csv."""
        row = self.place.row if self.place else None
        rejection = Rejection(row, self.filename, reason, detail)
        return Sample(self.filename, self.split, place=self.place, rejection=rejection)
