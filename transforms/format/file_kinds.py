"""Telling a file of another kind from a TFRecord file whose start is damaged."""

import re

from ..image.signatures import PICTURE

HEAD_BYTES = 512  # Enough for every signature below.

_SIGNATURES = {
    "a Git LFS pointer, whose file git lfs pull fetches": re.compile(rb"version https://git-lfs"),
    "a web page or XML": re.compile(rb"\s*<(!doctype|html|\?xml)", re.IGNORECASE),
    "an image": PICTURE,
    "a zip archive": re.compile(rb"PK\x03\x04"),
    "a tar archive": re.compile(rb".{257}ustar", re.DOTALL),
    "a Parquet file": re.compile(rb"PAR1"),
    "an HDF5 file": re.compile(rb"\x89HDF"),
    "a .npy file": re.compile(rb"\x93NUMPY"),
    "an MXNet RecordIO file": re.compile(rb"\x0a\x23\xd7\xce"),
    "a file compressed in a way that TensorFlow cannot read": re.compile(
        rb"\x28\xb5\x2f\xfd|BZh\d|\xfd7zXZ|\x1f\x8b\x08"
    ),
    "text": re.compile(rb"[^\x00-\x08\x0e-\x1f]{5,}\Z"),
}


def other_kind(head: bytes) -> str | None:
    """Name the kind of file that starts with `head`, if it is a well-known one."""
    for kind, signature in _SIGNATURES.items():
        if signature.match(head):
            return kind
    return None


def resembles_header(head: bytes) -> bool:
    """Whether `head` could be a damaged record's start: its length has eight bytes, of which the last four are 0."""
    return len(head) < 8 or head[4:8].count(0) >= 3
