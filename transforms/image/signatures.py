"""How image files start."""

import re

PICTURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|....ftyp(?:avi|hei|mif1)|....jP  ",
    re.DOTALL,
)
