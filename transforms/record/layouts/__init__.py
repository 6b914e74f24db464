"""The layouts. A new one is a file here, and its name in `LAYOUT_NAMES`."""

from importlib import import_module

from .. import LAYOUT_NAMES
from .base import Layout

__all__ = ["LAYOUTS", "Layout"]

LAYOUTS: dict[str, Layout] = {
    name: import_module(f".{name.replace('-', '_')}", __name__).LAYOUT for name in LAYOUT_NAMES
}
