"""What a user can ask of the records."""

import os
from dataclasses import dataclass
from typing import Any

from .. import storage
from ..checks import choice, flag, settle, whole
from ..errors import UsageError
from ..manifest.text import read_lines
from .charset import Charset
from .layouts import LAYOUTS, Layout, fsns


def layouts_that(can: Any) -> str:
    names = [layout.name for layout in LAYOUTS.values() if can(layout)]
    return "--layout " + " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def layouts_for(dtype: str | None) -> str:
    """The layouts that hold pictures of `dtype`, or arrays if it is None."""
    return layouts_that(lambda layout: layout.dtypes is None or dtype in layout.dtypes)


@dataclass(frozen=True)
class Writing:
    layout: str = "encoded"
    format: Any = None
    quality: int | None = None  # None: 95, where JPEG artefacts are too faint to matter to a model.
    charset: Any = None
    max_length: int | None = None
    null_id: int | None = None

    def __post_init__(self) -> None:
        layout = LAYOUTS[choice("layout", self.layout, LAYOUTS)]
        format = choice("format", {"jpg": "jpeg"}.get(self.format, self.format), ("keep", "jpeg", "png", "raw"))
        if format not in (None, *layout.formats):
            fitting = layouts_that(lambda other: format in other.formats)
            raise UsageError(f"The {layout.name} layout has no --format {format}. Leave it out, or use {fitting}.")
        for name in ("charset", "max_length", "null_id"):
            if getattr(self, name) is not None and not layout.text:
                raise UsageError(f"{flag(name)} is for texts. Add {layouts_that(lambda other: other.text)}.")
        settle(
            self,
            layout=layout.name,
            format=format or layout.formats[0],
            quality=whole("quality", self.quality, 1, 100),
            max_length=whole("max_length", self.max_length, 1) or (fsns.LENGTH if layout.text else None),
            null_id=whole("null_id", self.null_id, 0, 10**7),
        )
        if self.charset is not None and not isinstance(self.charset, Charset):
            lines = read_lines(storage.absolute(self.charset), "--charset")
            settle(self, charset=Charset.parse(lines, os.fspath(self.charset), self.null_id))

    @property
    def spec(self) -> Layout:
        return LAYOUTS[self.layout]
