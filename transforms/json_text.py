"""Parsing JSON, with one limit on how deep it may nest."""

import array
import itertools
import json
from typing import Any

DEEPEST = 100

_BRACKETS_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


class TooDeep(ValueError):
    """Deeper JSON would overflow the stack of whatever goes through it."""

    def __init__(self) -> None:
        super().__init__(f"it is nested too deep, by over {DEEPEST} levels")


def parse_json(text: str | bytes) -> Any:
    """Do as `json.loads` does. Raises ValueError."""
    if isinstance(text, bytes):
        text = text.decode(json.detect_encoding(text), "surrogatepass")
    if text.count("[") + text.count("{") > DEEPEST:
        outside_strings = text.replace("\\\\", "").replace('\\"', "").split('"')[::2]
        depth_after("".join(outside_strings))
    return json.loads(text)


def depth_after(outside_strings: str, depth: int = 0) -> int:
    """Return the depth at the end of some JSON that starts at `depth`. Raises TooDeep if it is too deep anywhere."""
    steps = array.array("b", outside_strings.encode(errors="ignore").translate(_BRACKETS_AS_STEPS, _ALL_BUT_BRACKETS))
    if max(itertools.accumulate(steps, initial=depth)) > DEEPEST:
        raise TooDeep
    return depth + sum(steps)
