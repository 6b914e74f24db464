"""What a user can say about a source."""

import codecs
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .. import storage
from ..checks import amount, choice, settle, whole
from ..errors import UsageError
from .classes import read_classes

_SPLIT_NAME = re.compile(r"\w[\w.+ -]{0,99}")


@dataclass(frozen=True)
class Reading:
    image_column: str | None = None
    label_column: str | None = None  # "none" keeps a column called label from being the label.
    text_column: str | None = None
    mask_column: str | None = None
    split_column: str | None = None
    root: Any = None
    encoding: str | None = None
    label_type: str = "auto"
    label_separator: str | None = None
    classes: Any = None
    label_offset: int = 0
    split: Any = None
    max_file_bytes: Any = 10**9  # A 200-megapixel photo is 600 MB even uncompressed.
    max_row_bytes: Any = 16 * 10**6  # Run-length masks in a CSV reach about 1 MB.

    def __post_init__(self) -> None:
        settle(
            self,
            **{name: str(column) for name, column in self.columns().items()},  # A frame's may be numbers.
            root=self.root and storage.absolute(self.root),
            encoding=self.encoding and _codec(self.encoding),
            label_type=choice("label_type", self.label_type, ("auto", "name", "int", "float")),
            classes=None if self.classes is None else read_classes(self.classes),
            label_offset=whole("label_offset", self.label_offset, 0, 10**6),
            split=None if self.split is None else _shares(self.split),
            max_file_bytes=amount("max_file_bytes", self.max_file_bytes),
            max_row_bytes=amount("max_row_bytes", self.max_row_bytes),
        )
        if self.classes and self.label_type == "float":
            raise UsageError("--classes names classes, and --label-type float has none. Give only one of them.")

    def columns(self) -> dict[str, str]:
        """Those that the user has named, by option."""
        return {name: value for name, value in vars(self).items() if name.endswith("_column") and value is not None}


def check_split_name(name: str, place: str) -> None:
    """Split names become file names."""
    if not _SPLIT_NAME.fullmatch(name):
        raise UsageError(f"{place}: {name!r} cannot name a split. Use letters, digits, '_' and '-'.")


def _codec(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise UsageError(f"--encoding {name} is unknown. Use a name such as utf-8, cp1252, gbk or shift_jis.") from None


def _shares(split: Any) -> dict[str, float]:
    example = "such as train=0.8,validation=0.2"
    if isinstance(split, str) and not re.search("[=,]", split):
        split = {split: 1}
    try:
        pairs = split.items() if isinstance(split, Mapping) else [part.split("=") for part in split.split(",")]
        shares = {name.strip(): float(share) for name, share in pairs}
    except (AttributeError, TypeError, ValueError):
        raise UsageError(f"--split must be names with shares, {example}, not {split!r}.") from None
    if (
        len(shares) != len(pairs)
        or not math.isclose(sum(shares.values()), 1, abs_tol=0.011)
        or min(shares.values()) < 0
    ):
        raise UsageError(f"--split needs different names whose shares add up to 1, {example}, not {split!r}.")
    for name in shares:
        check_split_name(name, "--split")
    return shares
