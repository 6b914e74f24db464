"""All the options of `convert`, each handed to the stage that it belongs to."""

import dataclasses
import hashlib
import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from .transforms.checks import flag, settle, whole
from .transforms.errors import UsageError
from .transforms.image.options import Colour, Decoding, Frame
from .transforms.manifest.options import Reading
from .transforms.record.charset import Charset
from .transforms.record.options import Writing, layouts_for
from .transforms.shard.plan import Sharding


@dataclass(frozen=True)
class Running:
    """How a job runs. None of this changes what it writes."""

    workers: int | None = None  # None: every usable core.
    max_rejected: Any = "1%"
    overwrite: bool = False
    dry_run: bool = False
    quiet: bool = False
    shared_filesystem: bool = False
    beam_options: Any = ()  # Flags, a dict or a PipelineOptions.

    def __post_init__(self) -> None:
        settle(self, workers=whole("workers", self.workers, 1))
        if not re.fullmatch(r"\d+|(100|\d{1,2}(\.\d+)?)%", str(self.max_rejected)):
            raise UsageError(f"--max-rejected must be a count or a share, such as 20 or 5%, not {self.max_rejected!r}.")

    def most_rejected(self, rows: int) -> int:
        limit = str(self.max_rejected)
        return math.ceil(Fraction(limit[:-1]) * rows / 100) if limit.endswith("%") else int(limit)


_GROUPS = (Reading, Decoding, Colour, Frame, Writing, Sharding, Running)
NAMES = frozenset(field.name for group in _GROUPS for field in dataclasses.fields(group))


@dataclass(frozen=True)
class Options:
    reading: Reading
    decoding: Decoding
    colour: Colour
    frame: Frame
    writing: Writing
    sharding: Sharding
    running: Running
    others: dict[str, Any]  # Keywords that must be Beam's, since they are not ours.

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "Options":
        given = {name: value for name, value in keywords.items() if value is not None}
        if given.pop("no_shuffle", False):
            given["shuffle"] = False

        def build(group: Any) -> Any:
            return group(
                **{field.name: given[field.name] for field in dataclasses.fields(group) if field.name in given}
            )

        writing = build(Writing)
        layout = writing.spec
        if layout.size:
            if "resize" in given or given.get("channels") == "keep":
                wrong = "--resize" if "resize" in given else "--channels keep"
                raise UsageError(f"All {layout.name} images have one shape, so {wrong} cannot apply. Use --size HxW.")
            given = {"size": layout.size, "align": "left" if layout.text else "centre", **given}
        reading, decoding, colour, frame, sharding, running = map(
            build, (Reading, Decoding, Colour, Frame, Sharding, Running)
        )
        if layout.dtypes and colour.dtype not in (None, "keep", *layout.dtypes):
            raise UsageError(f"The {layout.name} layout cannot hold {colour.dtype}. Use {layouts_for(colour.dtype)}.")
        if writing.format == "jpeg" and (colour.channels == 4 or colour.dtype == "uint16"):
            raise UsageError("JPEG holds neither 4 channels nor uint16. Use --format png.")
        others = {name: value for name, value in given.items() if name not in NAMES}
        return cls(reading, decoding, colour, frame, writing, sharding, running, others)

    def to_json(self) -> dict[str, Any]:
        """The options that decide the bytes."""
        groups = (self.reading, self.decoding, self.colour, self.frame, self.writing, self.sharding)
        json = {name: list(v) if isinstance(v, tuple) else v for group in groups for name, v in vars(group).items()}
        if self.reading.split:  # The order of the shares decides which rows each gets.
            json["split"] = ",".join(f"{name}={share}" for name, share in self.reading.split.items())
        for name in ("classes", "charset"):
            if listed := json[name]:
                text = listed.to_text() if isinstance(listed, Charset) else "\n".join(listed)
                json[name] = f"{len(listed)} ids, sha256 {hashlib.sha256(text.encode()).hexdigest()[:12]}"
        return json


def differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Between two results of `to_json`. An option that an earlier release did not have is none."""

    def spelt(value: Any) -> str:
        return "not set" if value is None else str(value)

    changed = [name for name in now if before.get(name, now[name]) != now[name]]
    return [f"{flag(name)} was {spelt(before[name])} and is now {spelt(now[name])}" for name in changed]
