"""Imports on first use, so that workers never load TensorFlow and readers never load Beam."""

import importlib
from collections.abc import Callable
from typing import Any

from .errors import ImgshardError


class TensorFlowMissing(ImgshardError, ModuleNotFoundError):
    """A function that returns TensorFlow's objects was called where it is not installed."""


def import_tensorflow() -> Any:
    """Return TensorFlow, or raise an error that says how to go on without it."""
    try:
        return importlib.import_module("tensorflow")
    except ModuleNotFoundError as error:
        if error.name not in (None, "tensorflow"):  # It is there, and something that it needs is not.
            raise
        raise TensorFlowMissing(
            "load and the parse functions give TensorFlow's objects, and TensorFlow is not installed. "
            "Run pip install tensorflow, or use imgshard.open, which gives numpy arrays without it.",
            name="tensorflow",
        ) from None


class _TensorFlow:
    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Introspection must not set off the import.
            raise AttributeError(attribute)
        return getattr(import_tensorflow(), attribute)


tf: Any = _TensorFlow()


def exports(package: str, names_by_module: dict[str, list[str]]) -> Callable[[str], Any]:
    """A module `__getattr__` that imports each name from its module when it is first asked for."""
    modules = {name: module for module, names in names_by_module.items() for name in names}

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(modules[name], package)
        return module if modules[name] == f".{name}" else getattr(module, name)

    return find
