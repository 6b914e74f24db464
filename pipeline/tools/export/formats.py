"""The formats by their names. Each imports its library, so only the one that is asked for is loaded."""

import importlib

from .forms import Form

FORMATS = {
    "parquet": (".parquet", "Parquet"),
    "webdataset": (".webdataset", "WebDataset"),
    "arrayrecord": (".array_records", "ArrayRecord"),
}


def form_named(name: str) -> Form:
    """Raises UsageError if its library is not installed."""
    module, class_name = FORMATS[name]
    return getattr(importlib.import_module(module, __package__), class_name)()
