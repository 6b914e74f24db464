"""Turn images and their labels into sharded TFRecords with Apache Beam, and read them back."""

from typing import TYPE_CHECKING

from .transforms.errors import ConversionError, DatasetError, ImgshardError, TooManyRejected, UsageError
from .transforms.lazy import exports

if TYPE_CHECKING:
    from . import reader, transforms
    from .conversion.call import convert
    from .conversion.summary import Summary
    from .reader.datasets import info
    from .reader.indexed.opening import open as open
    from .reader.mapping_back import boxes_to_source, mask_to_source
    from .reader.tf.loading import load
    from .record_source import Records
    from .runners.local.runner import local_pipeline
    from .tools.export.decoding import decoder
    from .tools.export.tool import export
    from .tools.extract.tool import extract
    from .tools.inspect.tool import inspect
    from .tools.preview.tool import preview
    from .tools.verify.tool import verify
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
    "boxes_to_source",
    "convert",
    "decoder",
    "export",
    "extract",
    "info",
    "inspect",
    "load",
    "local_pipeline",
    "mask_to_source",
    "preview",
    "reader",
    "transforms",
    "verify",
]

__getattr__ = exports(
    __name__,
    {
        ".conversion.call": ["convert"],
        ".reader": ["reader"],
        ".reader.datasets": ["info"],
        ".reader.indexed.opening": ["open"],
        ".reader.mapping_back": ["boxes_to_source", "mask_to_source"],
        ".reader.tf.loading": ["load"],
        ".record_source": ["Records"],
        ".runners.local.runner": ["local_pipeline"],
        ".conversion.summary": ["Summary"],
        ".tools.export.decoding": ["decoder"],
        ".tools.export.tool": ["export"],
        ".tools.extract.tool": ["extract"],
        ".tools.inspect.tool": ["inspect"],
        ".tools.preview.tool": ["preview"],
        ".tools.verify.tool": ["verify"],
        ".transforms.sample": ["Sample"],
    },
)
