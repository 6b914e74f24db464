"""The digest of a source's rows, by which a rerun knows that they are those of its dataset."""

import hashlib
from collections.abc import Iterable
from typing import Any

from ..sources.rows import Slice

OF_PIECES = "p"  # The digest of a source starts with this if a file of it was cut. No hexadecimal digit does.

# It is a safe prime without any pattern in its bits. Datasets store digests, so it must not change.
_PRIME = 0x828E5ADE4BC99E7E87D030635DC888AB


class PieceDigest:
    """The remainder of some bytes, read as one number, by a prime.

    Unlike SHA-256, the digest of a whole follows from those of its pieces, wherever it was cut.
    """

    def __init__(self) -> None:
        self._bits = 0
        self._remainder = 0

    def update(self, data: bytes) -> None:
        """Add bytes to the end."""
        bits = 8 * len(data)
        self._bits += bits
        self._remainder = (self._remainder << bits | int.from_bytes(data)) % _PRIME

    def extend(self, hexdigest: str) -> None:
        """Add the bytes that have this digest to the end."""
        bits, remainder = (int(number, 16) for number in hexdigest.split("-"))
        self._bits += bits
        self._remainder = (self._remainder * pow(2, bits, _PRIME) + remainder) % _PRIME

    def hexdigest(self) -> str:
        """Return the digest of the bytes so far."""
        return f"{self._bits:x}-{self._remainder:032x}"


def new_digest(slice: Slice) -> Any:
    """Return the object that is to be given the fingerprints of a slice's rows."""
    return hashlib.sha256() if slice.piece is None else PieceDigest()


def source_digest(digests: Iterable[tuple[Slice, str]], of_left_out: str = "") -> str:
    """Return the digest of a source, from that of each slice, and that of any rows which --limit leaves out."""
    of_files: list[str] = []
    mark, cut_file = "", PieceDigest()
    for slice, digest in digests:
        if slice.piece is None:
            of_files.append(digest)
            continue
        if slice.piece == 0:
            mark, cut_file = OF_PIECES, PieceDigest()
            of_files.append("")
        cut_file.extend(digest)
        of_files[-1] = cut_file.hexdigest()
    return mark + hashlib.sha256("".join([*of_files, of_left_out]).encode()).hexdigest()


def uncut_digest(fingerprints: Iterable[tuple[Slice, Iterable[bytes]]]) -> str:
    """Return the digest that a source has if no file is cut, as none was by the first release."""
    of_files = []
    for slice, of_rows in fingerprints:
        if not slice.piece:
            of_files.append(hashlib.sha256())
        for fingerprint in of_rows:
            of_files[-1].update(fingerprint)
    return hashlib.sha256("".join(digest.hexdigest() for digest in of_files).encode()).hexdigest()
