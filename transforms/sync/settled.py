"""The options that a dataset has settled by itself. A rerun or an update goes on with them, and mixes no meanings."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import UsageError
from ..format.dataset_json import DatasetInfo
from ..format.listed_options import SETTLED, as_stated, has_former_defaults
from ..image.origin import BAND_DROPPED, FIRST_FRAME, FROM_CMYK
from ..messages import some
from ..options.settings import Settings

if TYPE_CHECKING:  # `verify` imports this module, and nothing of the sources.
    from ..manifest.manifest import Manifest

_NARROWER_KINDS = {"float32": "float", "string": "text"}


class _FormerDefault(NamedTuple):
    """What a dataset with former defaults did where an option was left out."""

    value: Any
    has_mattered: Callable[[DatasetInfo], bool]  # Whether any of its records may show that.


def _has_masks(info: DatasetInfo) -> bool:
    return info.schema.mask is not None


def _has_padded_masks(info: DatasetInfo) -> bool:
    return _has_masks(info) and (info.options or {}).get("fit") == "pad"


def _has_shared_out_splits(info: DatasetInfo) -> bool:
    return bool((info.options or {}).get("split"))


def _has_changed(pattern: str) -> Callable[[DatasetInfo], bool]:
    return lambda info: any(re.fullmatch(pattern, change) for change in info.changes)


_FORMER_DEFAULTS = {
    "mask_map": _FormerDefault(None, _has_masks),
    "mask_fill": _FormerDefault(0, _has_padded_masks),
    "frame": _FormerDefault(0, _has_changed(FIRST_FRAME)),
    "channels": _FormerDefault(3, _has_changed(BAND_DROPPED)),
    "range": _FormerDefault("full", _has_changed(r"(?!uint8)(u?int|float)\d+ to \w+")),
    "background": _FormerDefault([255, 255, 255], _has_changed("transparency flattened")),
    "split_from": _FormerDefault(["all"], _has_shared_out_splits),
    "group_by": _FormerDefault("none", _has_shared_out_splits),
    "repeats": _FormerDefault("keep", lambda info: True),
    "to_srgb": _FormerDefault(False, lambda info: True),  # Nothing counted the profiles that were passed over.
}


def settled_options(info: DatasetInfo) -> dict[str, Any]:
    """Return the options that nobody gave, and that the dataset's records depend on."""
    listed = info.options or {}
    if not has_former_defaults(listed):
        return {name: listed[name] for name in listed.get(SETTLED, ())}
    stated = as_stated(listed)
    return {
        name: former.value
        for name, former in _FORMER_DEFAULTS.items()
        if stated.get(name) is None and former.has_mattered(info)
    }


def with_todays_defaults(settings: Settings) -> Settings | None:
    """Return the settings without the former defaults that silence a doubt, or None if they have none."""
    decoding: dict[str, Any] = dict.fromkeys(settings.settled & {"frame"})
    channels: dict[str, Any] = dict.fromkeys(settings.settled & {"channels", "range", "background"})
    if not (decoding or channels):
        return None
    return replace(
        settings, decoding=replace(settings.decoding, **decoding), channels=replace(settings.channels, **channels)
    )


def check_meanings_stay(info: DatasetInfo) -> None:
    """Refuse to update a dataset whose former default no option gives any longer."""
    listed = info.options or {}
    channels = listed.get("channels")
    has_lost_bands = BAND_DROPPED in info.changes or (channels == "keep" and FROM_CMYK in info.changes)
    if has_former_defaults(listed) and channels in (4, "keep") and has_lost_bands:
        raise UsageError(
            f"Some pictures in {info.path} have lost a band that --channels {channels} now keeps, so new records "
            "would not match the old ones. Convert anew with --overwrite and without --sync."
        )


def check_reading_stays(info: DatasetInfo, targets: Iterable[str]) -> None:
    """Refuse to update a dataset with former defaults whose source is now taken for something else."""
    if not has_former_defaults(info.options or {}):
        return
    kinds = {"mask"} if "boxes" in info.features else {"label", "mask"}
    old, new = kinds.intersection(info.features), kinds.intersection(targets)
    if old != new and "text" not in info.features:
        raise UsageError(
            f"An earlier release wrote {info.path} with {some(sorted(old)) or 'no target'}, and its source is now read "
            f"as having {some(sorted(new)) or 'none'}. Convert anew with --overwrite and without --sync."
        )


def has_only_pictures(info: DatasetInfo) -> bool:
    """Whether a dataset with former defaults may have been made from a folder whose table was passed over."""
    return has_former_defaults(info.options or {}) and info.features.keys() == {"image"}


def with_columns_of(info: DatasetInfo, manifest: "Manifest") -> "Manifest":
    """Return the manifest with the dataset's types for columns that a fresh conversion would make float64.

    Shards that are rebuilt must hold the same keys as those that stay.
    """
    columns = dict(manifest.loader.columns)
    for name, type in columns.items():
        stored = info.features.get(f"column/{name}", info.features.get(name))
        if type.kind == "double" and stored and stored.dtype in _NARROWER_KINDS:
            columns[name] = replace(type, kind=_NARROWER_KINDS[stored.dtype])
    if columns == manifest.loader.columns:
        return manifest
    return replace(manifest, loader=replace(manifest.loader, columns=columns))
