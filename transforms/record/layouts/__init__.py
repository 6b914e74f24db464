"""The layouts. A new one is a file here and a line below."""

from . import encoded, fsns, raw, tensor, tensor_example
from .base import Layout

__all__ = ["LAYOUTS", "Layout"]

LAYOUTS = {module.LAYOUT.name: module.LAYOUT for module in (encoded, raw, tensor, tensor_example, fsns)}
