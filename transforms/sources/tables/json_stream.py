"""Streaming the members of a large JSON file with ijson, whatever Python's own json module would have written."""

import contextlib
import decimal
import io
import json
import re
from collections.abc import Iterator
from typing import Any

import ijson

from ... import text
from ...errors import UsageError
from ...json_text import DEEPEST, TooDeep, depth_after

_BLOCK_SIZE = 1 << 16
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TOO_MANY_DIGITS = b"0" * 4000
_TRAILING_COMMA = re.compile(r",(?=\s*[\]}])")
# ijson refuses some lone surrogates and turns others into "?", so surrogates pass through it as a NUL and four digits.
_ESCAPE_TO_HIDE = re.compile(r"\\u(0000|[dD][89a-fA-F][0-9a-fA-F]{2})")
_HIDDEN_ESCAPES = re.compile(r"(?:\x00....)+")


class JsonStream:
    """It gives the members of the outermost list or object one at a time, and refuses one over `limit`."""

    def __init__(self, file: io.TextIOWrapper, path: str, limit: int) -> None:
        self._path = path
        self._limit = limit
        self._member_size = 0
        self._is_blank = True
        # ijson's own builder cannot give both floats and integers beyond int64, and has no bound on depth.
        self._events = ijson.basic_parse(ijson.from_iter(_strict_json(self._blocks(file))), multiple_values=True)

    def next_event(self) -> str | None:
        """Return the name of ijson's next event, or None at the end of the file."""
        try:
            event, _ = next(self._events, (None, None))
        except ijson.JSONError:
            if self._is_blank:
                return None
            raise
        return event

    def items(self) -> Iterator[Any]:
        """Yield the items of the list that has just opened."""
        for event, value in iter(self._events.__next__, ("end_array", None)):
            yield self._build(event, value)
            self._member_size = 0

    def pairs(self) -> Iterator[tuple[str, Any]]:
        """Yield the keys and values of the object that has just opened."""
        for _, key in iter(self._events.__next__, ("end_map", None)):
            yield _restored(key), self._build(*next(self._events))
            self._member_size = 0

    def _build(self, event: str, value: Any) -> Any:
        """Return the whole value that starts with this event."""
        if event == "string":
            return _restored(value)
        if event == "start_map":
            keys = iter(self._events.__next__, ("end_map", None))
            return {_restored(key): self._build(*next(self._events)) for _, key in keys}
        if event == "start_array":
            return [self._build(*start) for start in iter(self._events.__next__, ("end_array", None))]
        if isinstance(value, decimal.Decimal):
            return float(value)
        return value

    def _blocks(self, file: io.TextIOWrapper) -> Iterator[str]:
        size = min(_BLOCK_SIZE, self._limit // 8 + 1)
        while block := file.read(size):
            if self._member_size > self._limit + size:  # Up to one block of the count is not the member's.
                raise text.too_long(self._path, self._limit)
            self._member_size += len(block)
            self._is_blank = self._is_blank and block.isspace()
            yield block


def items_of_lists(blocks: Iterator[str], keys: tuple[str, ...], path: str, limit: int) -> Iterator[tuple[str, Any]]:
    """Yield each item of the lists under `keys` in the outermost object, after its key. Its texts need `restored`.

    ijson builds these items in C, ten times as fast as `JsonStream`, but needs a parser for each list.
    """
    found = {key: ijson.sendable_list() for key in keys}
    parsers = {key: ijson.items_coro(found[key], f"{key}.item", use_float=True) for key in keys}
    current, size_without_item = None, 0
    try:
        for block in _strict_json(blocks, infinity="null"):
            for parser in parsers.values():
                parser.send(block)
            size_without_item += len(block)
            active = [key for key in parsers if found[key]]
            for key in active:
                yield from ((key, item) for item in found[key])
                found[key].clear()
                size_without_item = 0
            if size_without_item > limit + _BLOCK_SIZE:
                raise text.too_long(path, limit)
            if len(active) == 1:  # Lists follow one another, so any earlier one has ended and needs no parser.
                if current not in (None, active[0]):
                    _abandon(parsers.pop(current))
                current = active[0]
        for parser in parsers.values():
            parser.close()
    finally:
        for parser in parsers.values():
            _abandon(parser)


def _abandon(parser: Any) -> None:
    with contextlib.suppress(ijson.JSONError):
        parser.close()


def _strict_json(blocks: Iterator[str], infinity: str = "1e999") -> Iterator[bytes]:
    """Respell what Python writes or people type but ijson refuses: NaN, Infinity, lone surrogates and last commas."""
    open_quote, depth = "", 0
    negative_infinity = infinity if infinity == "null" else f"-{infinity}"
    for block in _cut_before_commas(blocks):
        # After this, every backslash starts an escape and every quote starts or ends a string.
        block = block.replace("\\\\", "\\u005c").replace('\\"', "\\u0022")
        block = _ESCAPE_TO_HIDE.sub(r"\\u0000\1", block)

        pieces = (open_quote + block).split('"')
        outside = '"'.join(pieces[::2])
        if _TOO_MANY_DIGITS in outside.encode().translate(_DIGITS_AS_ZEROS):
            raise OverflowError("ijson crashes on an integer that is longer than Python's limit.")
        depth = depth_after(outside, depth)
        outside = outside.replace("NaN", "null")
        outside = outside.replace("-Infinity", f" {negative_infinity} ").replace("Infinity", f" {infinity} ")
        pieces[::2] = _TRAILING_COMMA.sub(" ", outside).split('"')
        yield '"'.join(pieces).removeprefix(open_quote).encode()
        open_quote = '"' if len(pieces) % 2 == 0 else ""


def _cut_before_commas(blocks: Iterator[str]) -> Iterator[str]:
    """Yield the same text in blocks that are not empty, and never end inside a word or an escape."""
    held = ""
    for block in blocks:
        before, comma, after = block.rpartition(",")
        if comma and (held or before):
            yield held + before
            held = ""
        held += comma + after
    if held:
        yield held


def _restored(string: str) -> str:
    """Bring back the escapes that `_strict_json` hid."""
    if "\0" not in string:
        return string
    return _HIDDEN_ESCAPES.sub(lambda match: json.loads('"' + match[0].replace("\0", "\\u") + '"'), string)


def restored(value: dict[str, Any]) -> dict[str, Any]:
    """Return an item of `items_of_lists` with its own texts as the file has them."""
    return {_restored(key): _restored(each) if isinstance(each, str) else each for key, each in value.items()}


@contextlib.contextmanager
def json_faults(path: str) -> Iterator[None]:
    """Turn what goes wrong in reading the JSON file at `path` into an error for the user."""
    try:
        yield
    except UnicodeError as error:
        raise text.undecodable(path, error) from error
    except TooDeep:
        raise UsageError(
            f"{path} is nested too deep, by over {DEEPEST} levels. Give each row plain cells or lists."
        ) from None
    except OverflowError:
        raise UsageError(f"{path} has a number that is too long. Put quotes around it.") from None
    except ijson.JSONError as error:
        raise UsageError(f"{path} is not valid JSON: {_fault_text(error)}. Mend it there.") from error


def _fault_text(error: Exception) -> str:
    """Return ijson's message on one line. It has a line for the cause, and then one with the text around it."""
    message = error.args[0]
    if isinstance(message, bytes):  # The excerpt was cut inside a character.
        message = message.decode(errors="ignore")
    cause, _, rest = message.partition("\n")
    excerpt = " ".join(rest.partition("\n")[0].split())
    if not excerpt:
        return cause.rstrip(".")
    return f"{cause.rstrip('.')} near {excerpt!r}"
