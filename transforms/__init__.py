"""The stages of a conversion as Beam PTransforms, in the order that data takes."""

from typing import TYPE_CHECKING

from .lazy import exports

if TYPE_CHECKING:
    from .stages.images import DecodeImages, NormaliseChannels, ResizeImages
    from .stages.read import ReadManifest
    from .stages.serialize import SerializeExamples
    from .stages.write import WriteDataset

__all__ = ["DecodeImages", "NormaliseChannels", "ReadManifest", "ResizeImages", "SerializeExamples", "WriteDataset"]

__getattr__ = exports(
    __name__,
    {
        ".stages.read": ["ReadManifest"],
        ".stages.images": ["DecodeImages", "NormaliseChannels", "ResizeImages"],
        ".stages.serialize": ["SerializeExamples"],
        ".stages.write": ["WriteDataset"],
    },
)
