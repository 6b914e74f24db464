"""How image files start, and how their names end."""

import re

NOT_READ = "format not read"  # The reason for which a picture in a format that cannot be decoded is rejected.

PICTURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|....ftyp(?:avi|hei|mif1)|....jP  ",
    re.DOTALL,
)
IMAGE_EXTENSIONS = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .gif .bmp .dib .tif .tiff .avif .heic .heif "  # noqa: SIM905
    ".jp2 .j2k .jpx .jpf .ppm .pgm .pbm .pnm .pfm .ico .qoi .tga .pcx .psd .npy".split()
)


def extension(path: str) -> str:
    """Return the last dot of a file's name and what follows it, in lower case."""
    dot = path.rfind(".")
    return path[dot:].lower() if dot > path.rfind("/") else ""
