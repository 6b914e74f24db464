"""The layouts. A new one is a file here, and its name in `LAYOUT_NAMES`."""

from collections.abc import Callable
from importlib import import_module

from .. import LAYOUT_NAMES
from .base import Layout

__all__ = ["LAYOUTS", "Layout", "layouts_for", "layouts_that"]

LAYOUTS: dict[str, Layout] = {
    name: import_module(f".{name.replace('-', '_')}", __name__).LAYOUT for name in LAYOUT_NAMES
}


def layouts_that(can: Callable[[Layout], bool]) -> str:
    """Name the layouts that pass a test, as advice such as "--layout raw or tensor"."""
    *others, last = [layout.name for layout in LAYOUTS.values() if can(layout)]
    return f"--layout {', '.join(others)} or {last}" if others else f"--layout {last}"


def layouts_for(dtype: str | None) -> str:
    """Name the layouts that hold pictures of `dtype`, or arrays if it is None."""
    return layouts_that(lambda layout: layout.dtypes is None or dtype in layout.dtypes)
