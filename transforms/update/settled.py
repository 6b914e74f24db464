"""The options that a dataset has settled by itself. A rerun or an update goes on with them, and mixes no meanings."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ..format.dataset_json import DatasetInfo
from ..settings import SETTLED, has_former_defaults
from ..source.scan import Scan

_NARROWER_KINDS = {"float32": "float", "string": "text"}


class _FormerDefault(NamedTuple):
    """What a dataset with former defaults did where an option was left out."""

    value: Any
    has_mattered: Callable[[DatasetInfo], bool]  # Whether any of its records may show that.


_FORMER_DEFAULTS = {
    "mask_map": _FormerDefault(None, lambda info: bool(info.schema.mask)),
    "mask_fill": _FormerDefault(0, lambda info: bool(info.schema.mask) and (info.options or {}).get("fit") == "pad"),
}


def settled_options(info: DatasetInfo) -> dict[str, Any]:
    """Return the options that nobody gave, and that the dataset's records depend on."""
    listed = info.options or {}
    if not has_former_defaults(listed):
        return {name: listed[name] for name in listed.get(SETTLED, ())}
    return {
        name: former.value
        for name, former in _FORMER_DEFAULTS.items()
        if listed.get(name, former.value) == former.value and former.has_mattered(info)
    }


def with_columns_of(info: DatasetInfo, scan: Scan) -> Scan:
    """Return the scan with the dataset's types for columns that a fresh conversion would make float64.

    Shards that are rebuilt must hold the same keys as those that stay.
    """
    columns = dict(scan.loader.columns)
    for name, type in columns.items():
        stored = info.features.get(f"column/{name}", info.features.get(name))
        if type.kind == "double" and stored and stored.dtype in _NARROWER_KINDS:
            columns[name] = replace(type, kind=_NARROWER_KINDS[stored.dtype])
    return replace(scan, loader=replace(scan.loader, columns=columns))
