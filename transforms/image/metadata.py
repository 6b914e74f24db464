"""Cutting out of a JPEG or a PNG whatever may hold places, names or hidden pictures. No pixel is touched.

Only what is known to describe the pixels stays, such as the colour profile. So a maker's own block goes too.
"""

from . import jpeg, png

METADATA_CUT = "metadata cut"  # The change, as the summary counts it.


def without_metadata(file: bytes, plain_until: int = 0) -> bytes:
    """Return a sound JPEG or PNG without its metadata and what follows its end. Any other file comes back as it is.

    The bytes up to `plain_until` are known to hold none, and need no second look.
    """
    if plain_until == len(file):
        return file
    cut = file
    if file.startswith(jpeg.MAGIC):
        cut = jpeg.without_metadata(file, plain_until)
    elif file.startswith(png.MAGIC):
        cut = png.without_metadata(file)
    return cut if len(cut) < len(file) else file
