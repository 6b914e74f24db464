"""Parsing and checking of option values, which come as text from the command line or as values from Python."""

import difflib
import math
import operator
import re
from collections.abc import Collection, Iterable
from typing import Any

from .errors import UsageError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_ONLY_IN_PYTHON = ("batch_size", "cache", "epoch", "method", "num_shards", "shard_index", "start")
_AMOUNT = re.compile(r"(?P<number>\d+(?:\.\d+)?)\s*(?P<unit>(?:[kmgt]i?)?)[bp]?")


def flag(name: str) -> str:
    """Return the command line's spelling of the option `name`, if it has one."""
    if name in _ONLY_IN_PYTHON:
        return name
    return "--with" if name == "aligned" else "--" + name.replace("_", "-")  # Python keeps that word for itself.


def suggestion(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """Return a sentence that offers the known word closest to `word`, or nothing if none is close."""
    close = difflib.get_close_matches(word, list(known), n=1, cutoff=likeness)
    return f" Did you mean {close[0]}?" if close else ""


def parse_choice(name: str, value: Any, allowed: Collection[Any]) -> Any:
    """Return the member of `allowed` that `value` spells. None stays None."""
    if value is None:
        return None
    spelling = str(getattr(value, "__name__", value)).lower()  # A type, such as numpy.uint8, counts as its name.
    members = {str(member): member for member in allowed}
    if spelling not in members:
        hint = suggestion(str(value), members)
        raise UsageError(f"{flag(name)} cannot be {value!r}. Use one of: {', '.join(members)}.{hint}")
    return members[spelling]


def parse_int(name: str, value: Any, least: int, most: int | None = None) -> Any:
    """Return `value` as a whole number within the bounds. None stays None."""
    if value is None:
        return None
    bounds = f"{least} or more" if most is None else f"from {least} to {most}"
    refusal = UsageError(f"{flag(name)} must be a whole number, {bounds}, not {value!r}.")
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        raise refusal from None
    if number < least or (most is not None and number > most):
        raise refusal
    return number


def parse_amount(name: str, value: Any) -> int:
    """Return a count of bytes or pixels that is written like 500000, 128MB or 1.5GiB."""
    match = _AMOUNT.fullmatch(str(value).strip().lower())
    amount = int(float(match["number"]) * _UNITS[match["unit"]]) if match else 0
    if amount < 1:
        raise UsageError(f"{flag(name)} must be a positive amount such as 500000, 128M or 1.5GB, not {value!r}.")
    return amount


def parse_dimensions(name: str, value: Any, form: str = "HxW") -> Any:
    """Return as many positive whole numbers as `form` has letters. None stays None."""
    if value is None:
        return None
    parts = re.split(r"[xX×,]", value) if isinstance(value, str) else value
    try:
        numbers = tuple(parse_int(name, part, 1) for part in parts)
    except (TypeError, UsageError):
        numbers = ()
    if len(numbers) != len(form.split("x")) or None in numbers:
        raise UsageError(f"{flag(name)} must be {form} in positive whole numbers, not {value!r}.")
    return numbers


def parse_size(name: str, value: Any) -> Any:
    """Return a height and a width. One number stands for a square, and None stays None."""
    if str(value).strip().isdecimal():
        side = parse_int(name, value, 1)
        return side, side
    return parse_dimensions(name, value)


def parse_range(name: str, value: Any) -> tuple[float, float] | str:
    """Return the lowest and the highest value, or the word full. Whole numbers stay integers."""
    if isinstance(value, str) and value.strip().lower() == "full":
        return "full"
    try:
        low, high = map(float, value.split(",") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise UsageError(f"{flag(name)} must be LOW,HIGH with LOW below HIGH, such as 0,4095, or full, not {value!r}.")
    return _plainest(low), _plainest(high)


def _plainest(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def parse_colour(name: str, value: Any) -> tuple[int, ...]:
    """Return red, green and blue from a colour's name, from #rrggbb, or from one level or three."""
    from PIL import ImageColor

    text = ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value).strip()
    try:
        if not text.replace(",", "").replace(" ", "").isdecimal():
            return tuple(ImageColor.getrgb(text)[:3])
        levels = [parse_int(name, level, 0, 255) for level in text.split(",")]
        red, green, blue = levels * 3 if len(levels) == 1 else levels
    except ValueError:
        raise UsageError(f"{flag(name)} must be a name, #rrggbb or R,G,B from 0 to 255, not {value!r}.") from None
    return red, green, blue
