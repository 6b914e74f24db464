"""The options that say what a source holds, and which rows go into which split."""

import codecs
import math
import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import storage
from ..checks import flag, parse_amount
from ..errors import UsageError
from ..format.boxes import BOX_FORMATS
from ..format.classes import other_names, read_classes
from ..format.names import TAKEN_NAMES
from ..format.schema import PICTURE, VALUES
from ..format.splits import check_split_name
from ..path_pattern import PathPattern
from .declaring import OptionGroup, one_of, option, switch, whole_number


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


def _files(name: str, value: Any) -> tuple[str, ...] | None:
    files = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(file, str | os.PathLike) and os.fspath(file) for file in files):
        raise UsageError(f"{flag(name)} must be a file of names, not {value!r}.")
    return tuple(sorted(set(map(storage.absolute, files)))) or None


def _folder(name: str, value: Any) -> str:
    return value and storage.absolute(value)


def _encoding(name: str, value: str) -> str:
    try:
        "".encode(value)
    except (LookupError, TypeError, ValueError):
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


def _split_names(name: str, value: Any) -> tuple[str, ...]:
    return tuple(each.strip() for each in _column_name(name, value).split(","))


def _pairs(name: str, value: Any, example: str) -> tuple[str, ...] | None:
    """Take NAME=VALUE, a list of those, or a dict."""
    if isinstance(value, Mapping):
        value = [f"{key}={os.fspath(each) if isinstance(each, os.PathLike) else each}" for key, each in value.items()]
    pairs = [
        unicodedata.normalize("NFC", str(pair)) for pair in (value if isinstance(value, list | tuple) else [value])
    ]
    keys = [pair.partition("=")[0] for pair in pairs]
    if not all(re.fullmatch("[^=]+=.+", pair) for pair in pairs) or len(set(keys)) < len(set(pairs)):
        raise UsageError(f"{flag(name)} must be a pair such as {example}, once for each name, not {value!r}.")
    return tuple(dict.fromkeys(pairs)) or None


def _renames(name: str, value: Any) -> tuple[str, ...] | None:
    return _pairs(name, value, "Cat=cat")


def _aligned(name: str, value: Any) -> tuple[str, ...] | None:
    pairs = _pairs(name, value, "target=sharp")
    for each in map(AlignedPlace.of, pairs or ()):
        if not re.fullmatch(r"[A-Za-z]\w*", each.name) or each.name in (*TAKEN_NAMES, "text", "split"):
            raise UsageError(f"--with cannot call a picture {each.name!r}. Use another word, such as target or depth.")
    return pairs


class AlignedPlace(NamedTuple):
    """What one --with says."""

    name: str
    place: str  # A folder, a pattern or a column.
    kind: str  # PICTURE or VALUES, if it is stated.

    @classmethod
    def of(cls, pair: str) -> "AlignedPlace":
        name, _, place = pair.partition("=")
        before, _, kind = place.rpartition(":")
        return cls(name, before, kind) if kind in (PICTURE, VALUES) and before else cls(name, place, "")


def _shape(name: str, value: Any) -> str:
    """The reader checks the sides, when it opens the records."""
    return "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _dtype_name(name: str, value: Any) -> str:
    """Take a name, or a type of numpy's or of TensorFlow's."""
    return str(getattr(value, "name", getattr(value, "__name__", value)))


def seed_option() -> Any:
    """Two groups have this one option."""
    return option(0, "N", "the seed of the shuffle, --limit, --stratify, --group-by and --folds", whole_number(0))


@dataclass(frozen=True, kw_only=True)
class SourceOptions(OptionGroup):
    """What a user can say about a source. `ReadManifest` takes these."""

    title = "source"

    image_column: str | None = option(
        None, "NAME", "the column of pictures (default: path, filename, url and the like)", _column_name
    )
    label_column: str | None = option(
        None,
        "NAME",
        "the column of labels, none, or 0/1 columns as a,b,c (default: label, class and the like)",
        _column_name,
    )
    text_column: str | None = option(None, "NAME", "the column of texts (default: text)", _column_name)
    mask_column: str | None = option(None, "NAME", "the column of masks (default: mask)", _column_name)
    split_column: str | None = option(None, "NAME", "the column of splits (default: split)", _column_name)
    columns: Any = option(None, "A,B,C", "the names for a table that has no header", _column_names)
    delimiter: str | None = option(None, "X", "what parts a table's cells: one character, tab or space", _delimiter)
    pattern: Any = option(None, "PATTERN", "take values from each path, as in '{split}/{label}/**'", _pattern)
    ignore: Any = option(
        None, "GLOB", "leave out the files and folders that match; it may repeat", _globs, repeats=True
    )
    exclude: Any = option(
        None, "FILE", "leave out the filenames that it lists, one a line; it may repeat", _files, repeats=True
    )
    drop_copies: bool = switch(False, "keep one of each set of identical pictures, a held-out one first")
    masks: Any = option(None, "DIR", "a folder of masks that are named as the images, or 'DIR/{stem}_mask.png'", _text)
    aligned: Any = option(
        None,
        "NAME=PLACE",
        "one more picture for each row, from a folder, a pattern or a column; NAME=PLACE:values keeps its numbers",
        _aligned,
        repeats=True,
    )
    annotations: Any = option(None, "PATH", "a file or a folder of annotations that is not beside the images", _folder)
    box_format: str | None = option(
        None,
        "NAME",
        "of boxes: xyxy, xywh, yxyx or center_xywh, after rel_ for shares of the sides",
        one_of(*BOX_FORMATS),
    )
    object_masks: bool = switch(False, "store a mask for each object, from its polygons or run lengths")
    label_key: str | None = option(None, "KEY", "where another tool's records have the label")
    image_key: str | None = option(None, "KEY", "where they have the image, or its bands: B4,B3,B2", _column_name)
    shape: Any = option(None, "HxWxC", "the shape of their raw pixels, if they do not state it", _shape)
    stored_dtype: Any = option(None, "TYPE", "the type of their raw pixels, if it is not uint8", _dtype_name)
    root: Any = option(
        None, "DIR", "the folder or archive that a table's paths start from (default: its own folder)", _folder
    )
    encoding: str | None = option(
        None, "NAME", "the encoding of text files that are not Unicode, such as gbk", _encoding
    )
    label_type: str = option(
        "auto", "TYPE", "what labels are: auto, name, int or float", one_of("auto", "name", "int", "float")
    )
    label_separator: str | None = option(None, "TEXT", "what parts several labels in one cell")
    rename: Any = option(None, "OLD=NEW", "rename or merge classes; it may repeat", _renames, repeats=True)
    repeats: str | None = option(
        None, "HOW", "a path under several labels: merge its rows, or keep each", one_of("merge", "keep")
    )
    classes: Any = option(
        None, "FILE", "fix the ids: a name or id:name a line, a label map, or a dataset (default: sorted names)"
    )
    label_offset: int = option(0, "N", "the first name's id; lower ids are named background", whole_number(0, 10**6))
    split: Any = option(None, "SHARES", "share rows out, as in train=0.8,validation=0.2", _shares)
    folds: int | None = option(None, "K", "make K even splits, fold0 and on, in place of --split", whole_number(2, 100))
    split_from: Any = option(
        None, "A,B", "the source's own splits that these share out, or all (default: train)", _split_names
    )
    stratify: bool = switch(False, "give each class its share of each split")
    group_by: str | None = option(
        None, "COLUMN", "keep the rows that share its value in one split (default: patient_id and such)", _column_name
    )
    limit: int | None = option(None, "N", "convert a seeded sample of N rows, for a trial", whole_number(1))
    seed: int = seed_option()
    # A 200-megapixel photo is 600 MB even uncompressed.
    max_file_bytes: Any = option("1GB", "SIZE", "the limit for one image's file", parse_amount)
    # Run-length masks in a CSV reach about 1 MB.
    max_row_bytes: Any = option("16MB", "SIZE", "the limit for one manifest row", parse_amount)

    def check_together(self) -> None:
        if self.classes is not None:
            renames = other_names(self.classes) | self.renames
            self.store("rename", _renames("rename", renames))
            self.store("classes", read_classes(self.classes))
        if self.classes and self.label_type == "float":
            raise UsageError("--classes names classes, and --label-type float has none. Give only one of them.")
        if self.folds:
            shares = {f"fold{number}": 1 / self.folds for number in range(self.folds)}
            if self.split not in (None, shares):
                raise UsageError("--split and --folds each make the splits. Give only one of them.")
            self.store("split", shares)
        given = [name for name in ("stratify", "group_by", "split_from") if getattr(self, name) not in (None, False)]
        if given and not self.split:
            found = f"{flag(given[0])} says how rows are shared out."
            raise UsageError(f"{found} Add --split train=0.8,validation=0.2, or --folds.")

    @property
    def group_column(self) -> str | None:
        """The column whose values must each stay in one split."""
        return None if self.group_by == "none" else self.group_by

    @property
    def balances_splits(self) -> bool:
        """Whether a row's split depends on the other rows, and not on its filename's hash."""
        return bool(self.stratify or self.group_column or self.folds)

    @property
    def pools_all_splits(self) -> bool:
        """Whether the source's own splits count for nothing."""
        return self.split_from == ("all",)

    @property
    def renames(self) -> dict[str, str]:
        """The new name of each class that gets one."""
        return {old.strip(): new.strip() for old, _, new in (pair.partition("=") for pair in self.rename or ())}

    @property
    def aligned_pictures(self) -> list[AlignedPlace]:
        """What --with asks for."""
        return list(map(AlignedPlace.of, self.aligned or ()))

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
