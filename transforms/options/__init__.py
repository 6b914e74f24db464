"""Every option of a conversion, declared once with its type, default, help and check.

The command's flags and the keywords of `convert` and of the stages all follow from these declarations. `--help`
imports this module, so it must not wait for numpy or Pillow.
"""

import codecs
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from .. import storage
from ..checks import flag, parse_amount, parse_choice, parse_colour, parse_int, parse_range, parse_size
from ..errors import UsageError
from ..format import LAYOUT_NAMES
from ..format.boxes import BOX_FORMATS
from ..format.charset import Charset
from ..format.classes import read_classes
from ..format.mask_map import parse_mask_map
from ..format.splits import check_split_name
from ..path_pattern import PathPattern
from ..text import read_lines
from .declaring import OptionGroup, one_of, option, switch, whole_number

if TYPE_CHECKING:
    from ..format.layouts import Layout


def _column_name(name: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value)  # The columns of a pandas frame may be numbers.


def _column_names(name: str, value: Any) -> tuple[str, ...]:
    names = tuple(each.strip() for each in _column_name(name, value).split(","))
    named = [each for each in names if each]
    if not named or len(set(named)) < len(named):
        raise UsageError(f"--columns needs a different name for each column, such as path,label, not {value!r}.")
    return names


def _delimiter(name: str, value: str) -> str:
    delimiter = {"space": " ", "tab": "\t", "\\t": "\t", "comma": ","}.get(value, value)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise UsageError(f"--delimiter must be one character, tab or space, not {value!r}.")
    return delimiter


def _pattern(name: str, value: Any) -> PathPattern:
    return value if isinstance(value, PathPattern) else PathPattern.parse("--pattern", str(value))


def _text(name: str, value: Any) -> str:
    return os.fspath(value)


def _globs(name: str, value: Any) -> tuple[str, ...] | None:
    globs = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(glob, str | os.PathLike) and os.fspath(glob) for glob in globs):
        raise UsageError(f"{flag(name)} must be a name or a glob, such as '*.txt' or 'train/lynx', not {value!r}.")
    return tuple(sorted(set(map(os.fspath, globs)))) or None


def _folder(name: str, value: Any) -> str:
    return value and storage.absolute(value)


def _encoding(name: str, value: str) -> str:
    try:
        "".encode(value)
    except LookupError:
        known = "utf-8, cp1252, gbk or shift_jis"
        raise UsageError(f"--encoding {value} is unknown. Use a name such as {known}.") from None
    return codecs.lookup(value).name


def _shares(name: str, value: Any) -> dict[str, float]:
    example = "such as train=0.8,validation=0.2"
    if isinstance(value, str) and not re.search("[=,]", value):
        value = {value: 1}
    try:
        pairs = value.items() if isinstance(value, Mapping) else [pair.split("=") for pair in value.split(",")]
        shares = {split.strip(): float(share) for split, share in pairs}
    except (AttributeError, TypeError, ValueError):
        raise UsageError(f"--split must be names with shares, {example}, not {value!r}.") from None
    adds_up = math.isclose(sum(shares.values()), 1, abs_tol=0.011)
    if not adds_up or len(shares) != len(pairs) or min(shares.values()) < 0:
        raise UsageError(f"--split needs different names whose shares add up to 1, {example}, not {value!r}.")
    for split in shares:
        check_split_name(split, "--split")
    return shares


def _image_format(name: str, value: Any) -> str:
    return parse_choice(name, "jpeg" if value == "jpg" else value, ("keep", "jpeg", "png", "raw"))


def _compression(name: str, value: Any) -> str:
    return parse_choice(name, value or "none", ("none", "gzip"))


def _count_or_share(name: str, value: Any) -> str:
    if not re.fullmatch(r"\d+|(100|\d{1,2}(\.\d+)?)%", str(value)):
        raise UsageError(f"{flag(name)} must be a count or a share, such as 20 or 5%, not {value!r}.")
    return str(value)


def _size(name: str, value: Any) -> tuple[int, int | None]:
    """Parse HxW, or Hx, which leaves the width None. In Python, that is also (H, None)."""
    if isinstance(value, str) and re.fullmatch(r"\s*\d+\s*[xX×]\s*", value):
        value = (value.strip()[:-1], None)
    if isinstance(value, tuple | list) and len(value) == 2 and value[0] is not None and value[1] is None:
        return parse_int(name, value[0], 1), None
    return parse_size(name, value)


def _shape(name: str, value: Any) -> str:
    """The reader checks the sides, when it opens the records."""
    return "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _dtype_name(name: str, value: Any) -> str:
    """Take a name, or a type of numpy's or of TensorFlow's."""
    return str(getattr(value, "name", getattr(value, "__name__", value)))


def _background() -> Any:
    """Two stages take this one option."""
    return option(None, "COLOUR", "what lies under transparency and padding (default: white)", parse_colour)


def _seed() -> Any:
    """Two groups have this one option."""
    return option(0, "N", "of the shuffle, of --limit, and of --stratify, --group-by and --folds", whole_number(0))


@dataclass(frozen=True, kw_only=True)
class SourceOptions(OptionGroup):
    """What a user can say about a source. `ReadManifest` takes these."""

    title = "source"

    image_column: str | None = option(
        None, "NAME", "default: path, filepath, imagepath, filename, file, image, img, imageid or id", _column_name
    )
    label_column: str | None = option(
        None,
        "NAME",
        "default: label, labels, class, classname, category or target; or none; or 0/1 columns as a,b,c",
        _column_name,
    )
    text_column: str | None = option(None, "NAME", "default: text", _column_name)
    mask_column: str | None = option(None, "NAME", "default: mask", _column_name)
    split_column: str | None = option(None, "NAME", "default: split", _column_name)
    columns: Any = option(None, "A,B,C", "the names for a table that has no header", _column_names)
    delimiter: str | None = option(None, "X", "what parts a table's cells: one character, tab or space", _delimiter)
    pattern: Any = option(None, "PATTERN", "takes values from each path, as in '{split}/{label}/**'", _pattern)
    ignore: Any = option(
        None, "GLOB", "leave out the files and folders that match; it may repeat", _globs, repeats=True
    )
    masks: Any = option(None, "DIR", "a folder of masks that are named as the images, or 'DIR/{stem}_mask.png'", _text)
    annotations: Any = option(
        None, "PATH", "a COCO file, or a folder of VOC or YOLO files, that is not beside the images", _folder
    )
    box_format: str | None = option(
        None,
        "NAME",
        "xyxy, xywh, yxyx or center_xywh, with rel_ in front for shares of the sides",
        one_of(*BOX_FORMATS),
    )
    object_masks: bool = switch(False, "store a mask for each object, from its polygons or run lengths")
    label_key: str | None = option(None, "KEY", "where another tool's records have the label")
    image_key: str | None = option(None, "KEY", "where they have the image, or its bands: B4,B3,B2", _column_name)
    shape: Any = option(None, "HxWxC", "of their raw pixels, if they do not state it", _shape)
    stored_dtype: Any = option(None, "TYPE", "of their raw pixels, if those are not uint8", _dtype_name)
    root: Any = option(
        None, "DIR", "the folder, zip or tar that relative paths start from (default: the manifest's folder)", _folder
    )
    encoding: str | None = option(None, "NAME", "of text files that are not Unicode, such as gbk", _encoding)
    label_type: str = option("auto", "TYPE", "auto, name, int or float", one_of("auto", "name", "int", "float"))
    label_separator: str | None = option(None, "TEXT", "what parts several labels in one cell")
    classes: Any = option(
        None, "FILE", "a name, id:name or id name a line, a label map, or a dataset (default: the names, sorted)"
    )
    label_offset: int = option(0, "N", "the first name's id; lower ids are named background", whole_number(0, 10**6))
    split: Any = option(None, "SHARES", "such as train=0.8,validation=0.2, from a hash of each filename", _shares)
    folds: int | None = option(None, "K", "make K even splits, fold0 and on, in place of --split", whole_number(2, 100))
    stratify: bool = switch(False, "give each class its share of each split")
    group_by: str | None = option(None, "COLUMN", "keep the rows that share its value in one split", _column_name)
    limit: int | None = option(None, "N", "convert a seeded sample of N rows, for a trial", whole_number(1))
    seed: int = _seed()
    # A 200-megapixel photo is 600 MB even uncompressed.
    max_file_bytes: Any = option("1GB", "SIZE", "the limit for one image's file", parse_amount)
    # Run-length masks in a CSV reach about 1 MB.
    max_row_bytes: Any = option("16MB", "SIZE", "the limit for one manifest row", parse_amount)

    def check_together(self) -> None:
        if self.classes is not None:
            self.store("classes", read_classes(self.classes))
        if self.classes and self.label_type == "float":
            raise UsageError("--classes names classes, and --label-type float has none. Give only one of them.")
        if self.folds:
            shares = {f"fold{number}": 1 / self.folds for number in range(self.folds)}
            if self.split not in (None, shares):
                raise UsageError("--split and --folds each make the splits. Give only one of them.")
            self.store("split", shares)
        if self.balances_splits and not self.split:
            given = "--stratify" if self.stratify else "--group-by"
            raise UsageError(f"{given} says how rows are shared out. Add --split train=0.8,validation=0.2, or --folds.")

    @property
    def balances_splits(self) -> bool:
        """Whether a row's split depends on the other rows, and not on its filename's hash."""
        return bool(self.stratify or self.group_by or self.folds)

    @property
    def speaks_of_objects(self) -> bool:
        """Whether an option is set that only a detection source has a use for."""
        return bool(self.annotations or self.box_format or self.object_masks)

    def pattern_names(self) -> list[str]:
        """List the values that `pattern` takes from a path."""
        return self.pattern.names if self.pattern else []

    def named_columns(self) -> dict[str, str]:
        """Return the columns that the user has named, by their role, such as image or label."""
        named = {name: value for name, value in vars(self).items() if name.endswith("_column") and value is not None}
        return {name.removesuffix("_column"): column for name, column in named.items()}


@dataclass(frozen=True, kw_only=True)
class DecodeOptions(OptionGroup):
    """How files are opened. `DecodeImages` takes these."""

    title = "images"

    exif: str = option("apply", "WHAT", "what to do with an orientation: apply or ignore", one_of("apply", "ignore"))
    frame: int | None = option(None, "N", "the page of a TIFF stack or an animation's frame, from 0", whole_number(0))
    # This is half again as many as the largest phone cameras make.
    max_pixels: Any = option("300M", "N", "the limit for one image", parse_amount)
    mask_dtype: str | None = option(
        None,
        "TYPE",
        "uint8, uint16, int32 or int64 (default: the widest in a sample)",
        one_of("uint8", "uint16", "int32", "int64"),
    )
    mask_map: Any = option(
        None, "MAP", "class indices of masks, such as 255=1 or '#800000=1,#008000=2', or a file", parse_mask_map
    )
    mask_threshold: int | None = option(
        None, "N", "make masks 1 from this level up and 0 below it, as lossy ones need", whole_number(1, 65535)
    )


@dataclass(frozen=True, kw_only=True)
class ChannelOptions(OptionGroup):
    """What a pixel holds. `NormaliseChannels` takes these."""

    title = "images"

    channels: Any = option(None, "N", "1, 3, 4 or keep (default: 3, and keep for arrays)", one_of(1, 3, 4, "keep"))
    dtype: Any = option(
        None,
        "TYPE",
        "uint8, uint16, float32 or keep (default: uint8, and keep for arrays)",
        one_of("uint8", "uint16", "float32", "keep"),
    )
    background: Any = _background()
    range: Any = option(
        None, "LOW,HIGH", "black and white in pictures of over 8 bits, such as 0,4095; or full", parse_range
    )
    to_srgb: bool | None = option(None, None, "apply every ICC profile (default: those that are far from sRGB)")

    def check_together(self) -> None:
        if self.dtype == "keep" and isinstance(self.range, tuple):
            raise UsageError("--range scales the values, and --dtype keep leaves them as they are. Give only one.")


@dataclass(frozen=True, kw_only=True)
class ResizeOptions(OptionGroup):
    """What size images get. `ResizeImages` takes these."""

    title = "images"

    resize: int | None = option(None, "N", "scale the shorter side to N", whole_number(1))
    size: Any = option(None, "HxW", "a fixed size; 224 is a square, and 32x fixes only the height", _size)
    fit: str = option("stretch", "HOW", "into --size: stretch, pad or crop", one_of("stretch", "pad", "crop"))
    background: Any = _background()
    align: str | None = option(
        None, "WHERE", "of a padded picture: centre or left (default: centre; for fsns, left)", one_of("centre", "left")
    )
    mask_fill: int | None = option(
        None,
        "N",
        "the class index under a mask's padding (default: the masks' ignore index, or 0 if they are binary)",
        whole_number(-(2**31), 2**31 - 1),
    )

    def check_together(self) -> None:
        if self.resize and self.size:
            raise UsageError("--resize keeps the aspect ratio and --size fixes both sides. Give only one of them.")
        if self.fit != "stretch" and not self.size:
            raise UsageError(f"--fit {self.fit} needs a size to fit into. Add --size HxW.")
        if self.fit != "stretch" and self.size[1] is None:
            raise UsageError(f"--size {self.size[0]}x neither pads nor crops. Give it a width, or leave out --fit.")


@dataclass(frozen=True, kw_only=True)
class RecordOptions(OptionGroup):
    """What a record holds. `SerializeExamples` takes these."""

    title = "records"

    layout: str = option("encoded", "NAME", ", ".join(LAYOUT_NAMES), one_of(*LAYOUT_NAMES))
    format: Any = option(None, "NAME", "keep (default), jpeg or png; for fsns, png (default) or raw", _image_format)
    # At 95, JPEG artefacts are too faint to matter to a model.
    quality: int | None = option(None, "N", "of the JPEGs that are written (default: 95)", whole_number(1, 100))
    keep_metadata: bool = switch(False, "keep EXIF, XMP and comments in the files that are stored as they are")
    charset: Any = option(None, "FILE", "for fsns: a character or id<TAB>character a line (default: from the texts)")
    max_length: int | None = option(None, "N", "for fsns: the longest text (default: 37)", whole_number(1))
    null_id: int | None = option(
        None,
        "N",
        "for fsns: the padding id (default: the <nul> line, 0 for a character a line, or the highest id plus one)",
        whole_number(0, 10**7),
    )

    def check_together(self) -> None:
        from ..format.layouts import layouts_that

        layout = self.chosen_layout
        if self.format not in (None, *layout.formats):
            fitting = layouts_that(lambda other: self.format in other.formats)
            raise UsageError(f"The {layout.name} layout has no --format {self.format}. Leave it out, or use {fitting}.")
        for name in ("charset", "max_length", "null_id"):
            if getattr(self, name) is not None and not layout.spells_text:
                raise UsageError(f"{flag(name)} is for texts. Add {layouts_that(lambda other: other.spells_text)}.")

        self.store("format", self.format or layout.formats[0])
        self.store("max_length", self.max_length or layout.max_length)
        if self.charset is not None and not isinstance(self.charset, Charset):
            lines = read_lines(storage.absolute(self.charset), "--charset")
            self.store("charset", Charset.parse(lines, os.fspath(self.charset), self.null_id))

    @property
    def chosen_layout(self) -> "Layout":
        """The layout that the option `layout` names."""
        from ..format.layouts import LAYOUTS

        return LAYOUTS[self.layout]


@dataclass(frozen=True, kw_only=True)
class ShardOptions(OptionGroup):
    """Which records share a file. `WriteDataset` takes these, and `ReadManifest` takes `seed` and `shuffle`."""

    title = "shards"

    shards: int | None = option(None, "N", "at most N for each split", whole_number(1))
    shard_size: Any = option(None, "SIZE", "a target (default: 128MB)", parse_amount)
    seed: int = _seed()
    shuffle: bool = switch(True, "keep the source's order")
    compression: str = option("none", "NAME", "none or gzip", _compression)

    def check_together(self) -> None:
        if self.shards and self.shard_size:
            raise UsageError("--shards and --shard-size each set the number of shards. Give only one of them.")
        if not (self.shards or self.shard_size):
            self.store("shard_size", 128 * 10**6)  # Large enough to read at full speed, and small enough to shuffle.

    def shard_count(self, rows: int, size: float) -> int:
        """Return the number of shards for a split of `rows` rows that take `size` bytes."""
        wanted = self.shards or math.ceil(size / self.shard_size)
        return max(1, min(rows, wanted))


@dataclass(frozen=True, kw_only=True)
class RunOptions(OptionGroup):
    """How `convert` runs. None of this changes what it writes into an empty OUT."""

    title = "running"

    workers: int | None = option(None, "N", "local processes (default: every usable core)", whole_number(1))
    max_rejected: Any = option("1%", "N|P%", "above this many rejected rows the exit code is 3", _count_or_share)
    shared_filesystem: bool = switch(False, "a cluster's workers see local paths as this machine does")
    sync: bool = switch(False, "bring the dataset in OUT up to date with SOURCE, with its options and its class ids")
    overwrite: bool = switch(False, "replace the dataset in OUT, once the new one is whole")
    dry_run: bool = switch(False, "write nothing, and show what would happen")
    quiet: bool = switch(False, "print only warnings and errors")
    beam_options: Any = option((), None, None)  # Beam's flags, a dict of its options, or a PipelineOptions.

    def most_rejected(self, rows: int) -> int:
        """Return how many of `rows` rows may be rejected."""
        if self.max_rejected.endswith("%"):
            return math.ceil(Fraction(self.max_rejected[:-1]) * rows / 100)
        return int(self.max_rejected)


GROUPS: tuple[type[OptionGroup], ...] = (
    SourceOptions,
    DecodeOptions,
    ChannelOptions,
    ResizeOptions,
    RecordOptions,
    ShardOptions,
    RunOptions,
)
DECLARATIONS = {declared.name: declared for group in GROUPS for declared in group.declarations()}
