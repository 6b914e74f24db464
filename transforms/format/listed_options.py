"""The options as a dataset lists them: which were stated, which were settled, and how little they say of places."""

import re
from typing import Any

from ..messages import without_secrets

PLACES = ("root", "annotations", "masks", "aligned", "ignore", "exclude")  # These say where files lie.
SETTLED = "settled"  # Among a dataset's options, this lists those that nobody gave, and that its source has settled.
SHORTENED = ".../"  # In dataset.json, this stands for the folders above a place.

# Where a dataset with former defaults lists one of these values, the option may have been left out.
_FORMERLY_LISTED = {"mask_fill": 0, "background": [255, 255, 255], "to_srgb": False}


def has_former_defaults(listed: dict[str, Any]) -> bool:
    """Whether a dataset with these options was written when pictures and masks had other defaults than today."""
    return "keep_metadata" not in listed


def as_stated(listed: dict[str, Any]) -> dict[str, Any]:
    """Return those of a dataset's options that a user has stated, as far as that can be told."""
    if not has_former_defaults(listed):
        return {name: value for name, value in listed.items() if name not in (SETTLED, *listed.get(SETTLED, ()))}
    stated = {name: value for name, value in listed.items() if value is not None}
    return {name: value for name, value in stated.items() if (name, value) not in _FORMERLY_LISTED.items()}


def without_machine_paths(listed: dict[str, Any]) -> dict[str, Any]:
    """Return the options as dataset.json lists them. Only the state folder says where the source lies."""
    return {name: shortened(name, value) for name, value in listed.items()}


def shortened(name: str, value: Any) -> Any:
    """Keep only the last folder of a place on this machine, and any pattern that follows it."""
    if name not in (*PLACES, "pattern") or value is None:
        return value
    if isinstance(value, list):
        return [shortened(name, item) for item in value]
    if name == "aligned":
        key, _, place = value.partition("=")
        return f"{key}={shortened('masks', place)}"
    if not value.removeprefix("file://").startswith(("/", "~", "../")):
        return without_secrets(value)
    return re.sub(r"^[^{*]*/(?=[^/{*]+(/|$))", SHORTENED, value, count=1)
