"""Numbers and lists as people read them."""

from collections.abc import Iterable, Mapping

from .transforms.messages import printable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def size_text(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def time_text(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def some(items: Iterable[str], most: int = 8) -> str:
    items = list(items)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def ranked(counts: Mapping[str, int], most: int = 8) -> str:
    return some((f"{name} ({n:,})" for name, n in sorted(counts.items(), key=lambda pair: -pair[1])), most)


def table(rows: Iterable[tuple[str, str]]) -> str:
    """Names beside values. A row without a value is left out."""
    return "\n".join(printable(f"  {name:<10} {value}") for name, value in rows if value)
