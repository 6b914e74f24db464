"""The stages of a conversion as Beam PTransforms, in the order that data takes."""

from typing import TYPE_CHECKING

from .lazy import exports

if TYPE_CHECKING:
    from .image.stage import DecodeImages, NormaliseChannels, ResizeImages
    from .manifest.stage import ReadManifest
    from .record.stage import SerializeExamples
    from .shard.stage import WriteDataset

__all__ = ["DecodeImages", "NormaliseChannels", "ReadManifest", "ResizeImages", "SerializeExamples", "WriteDataset"]

__getattr__ = exports(
    __name__,
    {
        ".manifest.stage": ["ReadManifest"],
        ".image.stage": ["DecodeImages", "NormaliseChannels", "ResizeImages"],
        ".record.stage": ["SerializeExamples"],
        ".shard.stage": ["WriteDataset"],
    },
)
