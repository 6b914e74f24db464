"""The options that say what a record holds, and which records share a shard."""

import math
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .. import storage
from ..checks import flag, parse_amount, parse_choice
from ..errors import UsageError
from ..format import LAYOUT_NAMES
from ..format.charset import Charset
from ..text import read_lines
from .declaring import OptionGroup, one_of, option, switch, whole_number
from .source import seed_option

if TYPE_CHECKING:
    from ..format.layouts import Layout


def _image_format(name: str, value: Any) -> str:
    return parse_choice(name, "jpeg" if value == "jpg" else value, ("keep", "jpeg", "png", "raw"))


def _compression(name: str, value: Any) -> str:
    return parse_choice(name, value or "none", ("none", "gzip"))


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

    shards: int | None = option(None, "N", "the most shards for each split", whole_number(1))
    shard_size: Any = option(None, "SIZE", "the size to aim at (default: 128MB)", parse_amount)
    seed: int = seed_option()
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
