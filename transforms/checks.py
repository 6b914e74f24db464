"""Parsing and checking of option values, which come as text from the command line or as values from Python."""

import difflib
import operator
import re
from collections.abc import Collection, Iterable
from typing import Any

from .errors import UsageError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def settle(options: object, **values: Any) -> None:
    """Store parsed values on a frozen dataclass, from its `__post_init__`."""
    vars(options).update(values)


def suggestion(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    close = difflib.get_close_matches(word, list(known), n=1, cutoff=likeness)
    return f" Did you mean {close[0]}?" if close else ""


def choice(name: str, value: Any, allowed: Collection[Any]) -> Any:
    """The member of `allowed` that `value` spells. None stays None, and means the default."""
    if value is None:
        return None
    for member in allowed:
        if str(member) == str(getattr(value, "__name__", value)).lower():
            return member
    spelt = [str(member) for member in allowed]
    raise UsageError(
        f"{flag(name)} cannot be {value!r}. Use one of: {', '.join(spelt)}.{suggestion(str(value), spelt)}"
    )


def whole(name: str, value: Any, least: int, most: int | None = None) -> Any:
    if value is None:
        return None
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        number = None
    if number is None or number < least or (most is not None and number > most):
        bounds = f"{least} or more" if most is None else f"from {least} to {most}"
        raise UsageError(f"{flag(name)} must be a whole number, {bounds}, not {value!r}.")
    return number


def amount(name: str, value: Any) -> int:
    """A count of bytes or pixels, such as 500000, 128MB or 1.5GiB."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*((?:[kmgt]i?)?)[bp]?", str(value).strip().lower())
    if not match or (number := int(float(match[1]) * _UNITS[match[2]])) < 1:
        raise UsageError(f"{flag(name)} must be a positive amount such as 500000, 128M or 1.5GB, not {value!r}.")
    return number


def dimensions(name: str, value: Any, form: str) -> Any:
    """Positive whole numbers, as many as `form` ("HxW") has letters."""
    if value is None:
        return None
    parts = re.split(r"[xX×,]", value) if isinstance(value, str) else value
    try:
        numbers = tuple(whole(name, part, 1) for part in parts)
    except (TypeError, UsageError):
        numbers = ()
    if len(numbers) != len(form.split("x")) or None in numbers:
        raise UsageError(f"{flag(name)} must be {form} in positive whole numbers, not {value!r}.")
    return numbers
