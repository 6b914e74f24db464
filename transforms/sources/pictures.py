"""Telling which of a source's files are pictures, where their names leave that open."""

import re
from collections.abc import Callable

from .. import storage
from ..image.signatures import IMAGE_EXTENSIONS, NOT_READ, PICTURE, extension
from ..messages import as_typed
from ..storage import Stores

READABLE = "readable"  # It stands for every format that can be decoded.
HEAD_BYTES = 1024

# There may be one of these for each picture, so they are never opened.
_NO_PICTURES = frozenset((".txt", ".json", ".xml", ".cls", ".csv", ".npz", ".pt", ".pth", ".mat", ".wav", ".mp4"))

_TIFF = rb"(?:II[*+]\0|MM\0[*+])"
_NUMBER = rb"(?:\s|#[^\r\n]*+)++\d++"
# Where a format's signature is only a letter or two, the rest of its header must fit as well.
_READABLE_START = re.compile(
    b"|".join(
        (
            PICTURE.pattern,
            _TIFF,
            rb"....ftyp(?:hev[cx]|msf1)",  # HEIC
            rb"\xff\x4f\xff\x51",  # JPEG 2000
            rb"qoif.{8}[\x03\x04][\0\x01]",
            rb"8BPS\0\x01",  # PSD
            rb"P(?:1(?:%b){3}|[23](?:%b){4}|[56](?:%b){3}\s)" % (_NUMBER, _NUMBER, _NUMBER),
            rb"P4(?:%b){2}\s.*[^\s -~]|P[fF](?:%b){2}\s+-?[\d.]+\s" % (_NUMBER, _NUMBER),
            rb"\0\0\x01\0[\x01-\x20]\0...\0[\0\x01]\0",  # ICO
            rb"\n[\0\x02-\x05]\x01[\x01\x02\x04\x08]",  # PCX
            rb".(?:\0[\x02\x03\n\x0b]\0{5}|\x01[\x01\t]\0\0..[\x10\x18\x20])"  # TGA, which has no signature
            rb"\0{4}(?:(?!\0\0)..){2}[\x01\x08\x10\x18\x20]",
        )
    ),
    re.DOTALL,
)

# The extensions and the signature of each format that is not read.
_OTHER_FORMATS = {
    "DICOM": (".dcm .dicom", rb".{128}DICM"),
    "camera raw": (
        ".3fr .arw .cr2 .cr3 .crw .dng .erf .iiq .mrw .nef .nrw .orf .pef .raf .rw2 .rwl .sr2 .srw .x3f",
        rb"II\*\0....CR\x02|....ftypcrx |FUJIFILMCCD|IIR[OS]|MMOR|IIU\0|II\*\0.*\x12\xc6\x01\0\x04\0{3}",
    ),
    "JPEG XL": (".jxl", rb"\xff\n|\0\0\0\x0cJXL "),
    "JPEG XR": (".jxr .wdp", rb"II\xbc\x01"),
    "OpenEXR": (".exr", rb"v/1\x01"),
    "Radiance HDR": ("", rb"#\?(?:RADIANCE|RGBE)"),
    "FITS": (".fits", rb"SIMPLE  = "),
    "NIfTI": (".nii", rb".{344}n\+1\0"),
    "DDS": (".dds", rb"DDS \|\0"),
    "SGI": (".sgi", rb"\x01\xda[\0\x01][\x01\x02]\0"),
    "Sun raster": (".ras", rb"\x59\xa6\x6a\x95"),
    "PAM": (".pam", rb"P7\nWIDTH"),
    "XCF": (".xcf", rb"gimp xcf"),
    "SVG": (".svg", rb"<svg\s"),
}
_BY_EXTENSION = {ending: name for name, (endings, _) in _OTHER_FORMATS.items() for ending in endings.split()}
_BY_START = {re.compile(start, re.DOTALL): name for name, (_, start) in _OTHER_FORMATS.items()}


def picture_format(
    stores: Stores, folder: str, name: str, read_head: Callable[[str], bytes] | None = None
) -> str | None:
    """Return `READABLE`, or the name of a format that is not read, or None for a file that is no picture.

    `read_head` gives the start of a file that no store holds yet.
    """
    ending = extension(name)
    if ending in IMAGE_EXTENSIONS:
        return READABLE
    if ending in _NO_PICTURES:
        return None
    try:
        head = read_head(name) if read_head else _head(stores, storage.join(folder, name))
    except PermissionError:
        return READABLE  # So that it is reported.
    for start, format in _BY_START.items():
        if start.match(head):
            return format
    if ending in _BY_EXTENSION and re.match(_TIFF, head):  # As a TIFF, a camera's raw file gives only its thumbnail.
        return _BY_EXTENSION[ending]
    return READABLE if _READABLE_START.match(head) else _BY_EXTENSION.get(ending)


def _head(stores: Stores, path: str) -> bytes:
    store = stores.of(path)
    if not store.stat(path):
        return b""
    with store.open(path) as file:
        return file.read(HEAD_BYTES)


def not_read(name: str, format: str) -> tuple[str, str]:
    """Return the reason and detail for a picture in a format that is not read."""
    glob = f"*{extension(name)}" if extension(name) in _BY_EXTENSION else name
    return NOT_READ, f"{format} is not read. Save it as PNG or .npy, or add {as_typed('--ignore', glob)}."
