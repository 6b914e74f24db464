"""All the options of one call of `convert`, each in the group of the stage that it belongs to."""

import hashlib
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

from ..checks import flag
from ..errors import UsageError
from ..format.layouts import Layout, layouts_for
from ..format.layouts.base import OBJECTS_TARGET
from ..format.listed_options import SETTLED, as_stated, shortened
from . import (
    DECLARATIONS,
    ChannelOptions,
    DecodeOptions,
    PrepareOptions,
    RecordOptions,
    ResizeOptions,
    RunOptions,
    ShardOptions,
    SourceOptions,
    WebOptions,
)

MASK_OPTIONS = frozenset(("mask_map", "mask_threshold", "mask_fill"))

_DETECTION = "detection"


@dataclass(frozen=True)
class Settings:
    """The options, checked alone and against one another."""

    source: SourceOptions
    web: WebOptions
    decoding: DecodeOptions
    channels: ChannelOptions
    preparing: PrepareOptions
    resizing: ResizeOptions
    records: RecordOptions
    sharding: ShardOptions
    running: RunOptions
    given: frozenset[str]  # The names of the options that the user set.
    others: dict[str, Any]  # Keywords that must be Beam's, since they are not ours.
    settled: frozenset[str] = frozenset()  # The names of those that the source or the dataset has settled.

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "Settings":
        """Sort `convert`'s keywords into their groups. One that is None counts as left out."""
        given = {name: value for name, value in keywords.items() if value is not None}
        if given.pop("no_shuffle", False):
            given["shuffle"] = False
        source = SourceOptions.picked_from(given)
        if source.speaks_of_objects:
            given.setdefault("layout", _DETECTION)
        records = RecordOptions.picked_from(given)
        settings = cls(
            source=source,
            web=WebOptions.picked_from(given),
            decoding=DecodeOptions.picked_from(given),
            channels=ChannelOptions.picked_from(given),
            preparing=PrepareOptions.picked_from(given),
            resizing=ResizeOptions.picked_from(_with_layout_defaults(given, records.chosen_layout)),
            records=records,
            sharding=ShardOptions.picked_from(given),
            running=RunOptions.picked_from(given),
            given=frozenset(given),
            others={name: value for name, value in given.items() if name not in DECLARATIONS},
        )
        settings._check_pixels_fit()
        if source.speaks_of_objects and not settings.wants_objects:
            raise UsageError(f"--annotations, --box-format and --object-masks are for --layout {_DETECTION}. Use that.")
        return settings

    @classmethod
    def with_settled(cls, keywords: dict[str, Any], settled: dict[str, Any]) -> "Settings":
        """Do as `of` does, with the values in `settled` for options that are left out."""
        left_out = {name: value for name, value in settled.items() if keywords.get(name) is None}
        settings = cls.of(keywords | left_out)
        return replace(settings, given=settings.given - left_out.keys(), settled=frozenset(left_out))

    @classmethod
    def for_running(cls, keywords: dict[str, Any]) -> "Settings":
        """Take only the keywords that choose and set up a runner. The others may depend on what the source is."""
        running = {declared.name for declared in RunOptions.declarations()}
        return cls.of({name: value for name, value in keywords.items() if name in running or name not in DECLARATIONS})

    @property
    def wants_objects(self) -> bool | None:
        """Whether the dataset is to hold objects, or None if no option says so and the source is to decide."""
        if self.given.isdisjoint(("layout", "aligned", *MASK_OPTIONS)):
            return None
        return self.records.chosen_layout.holds(OBJECTS_TARGET)

    def for_targets(self, targets: Container[str]) -> "Settings":
        """Return the settings with the layout that a source with these kinds of target chooses for itself."""
        if OBJECTS_TARGET not in targets:
            return self
        settings = replace(self, records=replace(self.records, layout=_DETECTION), given=self.given | {"layout"})
        settings._check_pixels_fit()
        return settings

    def _check_pixels_fit(self) -> None:
        layout, dtype = self.records.chosen_layout, self.channels.dtype
        if self.source.aligned and not (layout.holds("aligned") and layout.columns):
            raise UsageError(f"The {layout.name} layout has no room for --with. Use encoded, raw or tensor-example.")
        if layout.dtypes and dtype not in (None, "keep", *layout.dtypes):
            raise UsageError(f"The {layout.name} layout cannot hold {dtype}. Use {layouts_for(dtype)}.")
        if self.records.format == "jpeg" and (self.channels.channels == 4 or dtype == "uint16"):
            raise UsageError("JPEG holds neither 4 channels nor uint16. Use --format png.")

    def to_json(self) -> dict[str, Any]:
        """Return the options that decide the bytes."""
        json = {}
        images = (self.decoding, self.channels, self.preparing, self.resizing)
        for group in (self.source, *images, self.records, self.sharding):
            for name, value in vars(group).items():
                json[name] = list(value) if isinstance(value, tuple) else value
        if shares := self.source.split:  # Their order decides which rows each gets.
            json["split"] = ",".join(f"{name}={share}" for name, share in shares.items())
        if pattern := self.source.pattern:
            json["pattern"] = pattern.text
        if classes := self.source.classes:
            json["classes"] = classes_summary(classes)
        if mask_map := self.decoding.mask_map:
            json["mask_map"] = str(mask_map)
        if charset := self.records.charset:
            json["charset"] = _summed_up(len(charset), charset.to_text())
        if transform := self.preparing.transform:
            json["transform"] = str(transform)
        if self.settled:
            json[SETTLED] = sorted(self.settled)
        return json

    def conflicts_with(self, listed: dict[str, Any]) -> bool:
        """Whether an option that the user set differs from a dataset's. An update takes the others from the dataset."""
        return bool(self.differences_from({name: value for name, value in listed.items() if name in self.given}))

    def differences_from(self, listed: dict[str, Any]) -> list[str]:
        """Say how these options differ from those that a dataset lists. One that it does not list had its default."""
        defaults, stated = Settings.of({"layout": listed.get("layout")}).to_json(), as_stated(listed)
        found = []
        for name, now in self.to_json().items():
            if name == SETTLED or (name not in listed and name not in self.given):
                continue
            before = listed.get(name, defaults[name])
            is_left_out_again = name not in stated and name not in self.given
            if not is_left_out_again and before not in (now, shortened(name, now)):
                found.append(f"{flag(name)} was {_spelt(before)} and is now {_spelt(now)}")
        return found


def _with_layout_defaults(given: dict[str, Any], layout: Layout) -> dict[str, Any]:
    if layout.size and ("resize" in given or given.get("channels") == "keep"):
        wrong = "--resize" if "resize" in given else "--channels keep"
        raise UsageError(f"All {layout.name} images have one shape, so {wrong} cannot apply. Use --size HxW.")
    return {"size": layout.size, "align": layout.align, **given}


def classes_summary(classes: tuple[str, ...]) -> str:
    """Return what dataset.json lists for --classes."""
    return _summed_up(len(classes), "\n".join(classes))


def _summed_up(count: int, text: str) -> str:
    return f"{count} ids, sha256 {hashlib.sha256(text.encode()).hexdigest()[:12]}"


def _spelt(value: Any) -> str:
    return "not set" if value is None else str(value)
