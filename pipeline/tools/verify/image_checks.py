"""Holding a record's image files to what TensorFlow needs, and to what the record states."""

from collections.abc import Iterator

import numpy as np

from ...reader.decoding import has_shape
from ...transforms.errors import BadRow
from ...transforms.format.image_fields import ImageFile
from ...transforms.format.schema import Feature
from ...transforms.image.decode import open_picture
from ...transforms.image.origin import REPAIRED, Origin

_TENSORFLOW_FORMATS = ("jpg", "png", "JPEG", "GIF", "BMP", "WEBP")


def checked_origins(files: list[ImageFile], feature: Feature, ours: bool) -> list[Origin]:
    """Decode the files of one record's image. Raises ValueError at the first fault."""
    origins = [_decoded(file, ours) for file in files]
    if len({origin.shape[:2] for origin in origins}) > 1:
        raise ValueError("its frames differ in size")
    channels = feature.shape[-1]
    for file, shape in zip(files, (origin.shape for origin in origins), strict=True):
        if ours and not has_shape(feature, shape):
            raise ValueError(f"its image has the shape {shape}, and the dataset has {feature}")
        # TensorFlow converts channels. But it drops colour without a word, and cannot give a JPEG four.
        if (channels == 1 and shape[2] > 2) or (channels == 4 and file.data.startswith(b"\xff")):
            raise ValueError(f"its image has {shape[2]} channels, and the first records have {channels}")
    return origins


def aligned_faults(name: str, value: ImageFile | np.ndarray, feature: Feature, image: tuple[int, ...]) -> Iterator[str]:
    """Yield the faults of an aligned picture whose image has the shape `image`."""
    try:
        shape = checked_origins([value], feature, ours=True)[0].shape if isinstance(value, ImageFile) else value.shape
    except ValueError as error:
        yield str(error).replace("its image", f"its {name}")
        return
    scale = feature.scale or shape[0] // image[0]
    if shape[:2] != (scale * image[0], scale * image[1]):
        yield f"its {name} is {shape[:2]} and its image {image[:2]}"


def _decoded(image: ImageFile, ours: bool) -> Origin:
    """Open and check an image file. Raises ValueError if TensorFlow would not give what the record states."""
    try:
        origin = open_picture(image.data, upright=False).origin
        origin.check()
    except BadRow as fault:
        detail = fault.detail.split(". ")[0].rstrip(".")
        raise ValueError(f"its image does not decode ({fault.reason}: {detail})") from fault
    is_jpeg = origin.format in ("jpg", "JPEG")
    if is_jpeg and not origin.lossy:
        raise ValueError(f"TensorFlow cannot decode its image, which is lossless {origin.format}")
    if origin.format not in _TENSORFLOW_FORMATS:
        raise ValueError(f"TensorFlow cannot decode its image, which is {origin.format}")
    end_marker = b"\xff\xd9" if is_jpeg else b"IEND"
    if REPAIRED in origin.changes and end_marker not in image.data:
        raise ValueError("its image lacks its end marker")
    # Other tools state 3 channels for grey files too, since TensorFlow converts them.
    stated = image.shape if ours else image.shape[:2]
    if any(size not in (None, found) for size, found in zip(stated, origin.shape, strict=False)):
        raise ValueError(f"its image decodes to {origin.shape}, and the record states {image.shape}")
    return origin
