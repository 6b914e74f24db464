"""Numbers and lists as people read them."""

import collections
import os
from collections.abc import Iterable, Mapping

from .transforms.messages import printable, some


def counted(number: int, noun: str) -> str:
    """Return the number with its noun, such as `1 class` or `1,200 rows`."""
    if number == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def size_text(size: float) -> str:
    """Return a number of bytes to three digits, in the decimal unit that suits it."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def time_text(seconds: float) -> str:
    """Return a duration in seconds, minutes or hours."""
    if seconds < 90:
        return f"{seconds:.1f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def from_here(path: str) -> str:
    """Return a path that lies below the working folder as the user would type it."""
    return path.removeprefix(os.getcwd() + "/")


def ranked(counts: Mapping[str, int], most: int = 8) -> str:
    """List the `most` commonest names, each with its count."""
    return some((f"{name} ({count:,})" for name, count in collections.Counter(counts).most_common()), most)


def table(rows: Iterable[tuple[str, str]]) -> str:
    """Lay out names beside their values. A row without a value is left out."""
    return "\n".join(printable(f"  {name:<10} {value}") for name, value in rows if value)
