"""The names of splits, and which split a row falls into."""

import hashlib
import re

from ..errors import UsageError

DEFAULT_SPLIT = "train"
SPLIT_NAMES = frozenset({"train", "training", "val", "valid", "validation", "dev", "test", "testing"})

_ALLOWED_NAME = re.compile(r"\w[\w.+ -]{0,99}")


def check_split_name(name: str, place: str) -> None:
    """Refuse a name that could not start the name of a shard. `place` says where it comes from."""
    if not _ALLOWED_NAME.fullmatch(name):
        raise UsageError(f"{place}: {name!r} cannot name a split. Use letters, digits, '_' and '-'.")


def hashed_split(filename: str, shares: dict[str, float]) -> str:
    """Choose a split from the filename alone, so that a row stays when others are added. This must never change."""
    fraction = int.from_bytes(hashlib.sha256(filename.encode()).digest()[:8]) / 2**64
    point = fraction * sum(shares.values())
    for name, share in shares.items():
        point -= share
        if point < 0:
            return name
    return name  # Rounding has left the point at the very end.
