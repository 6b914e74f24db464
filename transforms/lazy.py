"""Imports on first use, so that workers never load TensorFlow and readers never load Beam."""

import importlib
from collections.abc import Callable
from typing import Any


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Introspection must not set off the import.
            raise AttributeError(attribute)
        return getattr(importlib.import_module(self._name), attribute)


tf: Any = _Module("tensorflow")


def exports(package: str, names_by_module: dict[str, list[str]]) -> Callable[[str], Any]:
    """A module `__getattr__` that imports each name from its module when it is first asked for."""
    modules = {name: module for module, names in names_by_module.items() for name in names}

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(modules[name], package)
        return module if modules[name] == f".{name}" else getattr(module, name)

    return find
