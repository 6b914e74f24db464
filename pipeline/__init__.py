"""Turn images and their labels into sharded TFRecords with Apache Beam, and read them back."""

from typing import TYPE_CHECKING

from .transforms.errors import ConversionError, DatasetError, ImgshardError, TooManyRejected, UsageError
from .transforms.lazy import exports

if TYPE_CHECKING:
    from . import reader, transforms
    from .conversion import convert
    from .reader.datasets import info
    from .reader.indexed.dataset import open as open
    from .reader.loading import load
    from .record_source import Records
    from .runners.local import local_pipeline
    from .summary import Summary
    from .tools.extract import extract
    from .tools.inspect import inspect
    from .tools.preview import preview
    from .tools.verify import verify
    from .transforms.sample import Sample

__version__ = "0.1.0"

# `open` is public too. It is not listed, since `from imgshard import *` would then hide Python's own.
__all__ = [
    "ConversionError",
    "DatasetError",
    "ImgshardError",
    "Records",
    "Sample",
    "Summary",
    "TooManyRejected",
    "UsageError",
    "convert",
    "extract",
    "info",
    "inspect",
    "load",
    "local_pipeline",
    "preview",
    "reader",
    "transforms",
    "verify",
]

__getattr__ = exports(
    __name__,
    {
        ".conversion": ["convert"],
        ".reader": ["reader"],
        ".reader.datasets": ["info"],
        ".reader.indexed.dataset": ["open"],
        ".reader.loading": ["load"],
        ".record_source": ["Records"],
        ".runners.local": ["local_pipeline"],
        ".summary": ["Summary"],
        ".tools.extract": ["extract"],
        ".tools.inspect": ["inspect"],
        ".tools.preview": ["preview"],
        ".tools.verify": ["verify"],
        ".transforms.sample": ["Sample"],
    },
)
