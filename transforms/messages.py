"""Messages for the person at the terminal. They go to stderr, so that stdout holds only results."""

import sys
from collections.abc import Iterable


def printable(text: str) -> str:
    """Return a user's text with every character that would steer a terminal spelt out."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def say(message: str) -> None:
    """Print one line of progress or of an error."""
    print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Tell the user of something that may not be what they meant."""
    say(f"Warning: {message}")


def some(items: Iterable[str], most: int = 8) -> str:
    """List the first `most` items, and say how many more there are."""
    items = list(items)
    listed = ", ".join(items[:most])
    if len(items) <= most:
        return listed
    return f"{listed} and {len(items) - most:,} more"
