"""Patterns such as {split}/{label}/**, which take named values from a path."""

import functools
import re
from dataclasses import dataclass

from .errors import UsageError

_TOKEN = re.compile(r"\{([^{}/]*)\}|\*\*/|\*\*|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*?", "?": "[^/]"}
_ENDING = re.compile(r"(\.[A-Za-z0-9]+)?\Z")


@dataclass(frozen=True)
class PathPattern:
    """`{name}` and `*` stay inside one name of the path, and `**` crosses folders. The extension's case is ignored.

    Where a name can be parted in several ways, a `{name}` takes as much as it can. So `{label}_*.jpg` finds
    `great_dane` in `great_dane_12.jpg`.
    """

    text: str

    @classmethod
    def parse(cls, option: str, text: str) -> "PathPattern":
        """Check a pattern that the user gave for `option`."""
        pattern = cls(text.replace("\\", "/").removeprefix("./"))
        if not all(pattern.names) or re.search("[{}]", re.sub(r"\{[^{}/]*\}", "", pattern.text)):
            raise UsageError(
                f"{option} {text} has a brace without a name in it. Write it like '{{split}}/{{label}}/**'."
            )
        return pattern

    @functools.cached_property
    def names(self) -> list[str]:
        """The names in braces, each once."""
        return list(dict.fromkeys(token[1] for token in _TOKEN.finditer(self.text) if token[1] is not None))

    def match(self, path: str) -> dict[str, str] | None:
        """Return the values that `path` has for the names, or None if it does not match."""
        return self._values(self._longest, path)

    def other_reading(self, path: str) -> dict[str, str] | None:
        """Return other values that would fit `path` too, if two names in braces compete for them."""
        names_compete = re.search(r"\}[^/]*\{", self.text)
        shortest = self._values(self._shortest, path)
        return shortest if names_compete and shortest != self.match(path) else None

    def _values(self, regex: re.Pattern[str], path: str) -> dict[str, str] | None:
        match = regex.fullmatch(path.removeprefix("./").removeprefix("/"))
        return dict(zip(self.names, match.groups(), strict=True)) if match else None

    @functools.cached_property
    def _longest(self) -> re.Pattern[str]:
        return self._compile("([^/]+)")

    @functools.cached_property
    def _shortest(self) -> re.Pattern[str]:
        return self._compile("([^/]+?)")

    def _compile(self, value: str) -> re.Pattern[str]:
        body, ending, *_ = _ENDING.split(self.text.removeprefix("/"), maxsplit=1)
        pieces: list[str] = []
        seen: list[str] = []
        for token in _TOKEN.finditer(body):
            name = token[1]
            if name is None:
                pieces.append(_WILDCARDS.get(token[0]) or re.escape(token[0]))
            elif name in seen:  # It must have the same value again.
                pieces.append(rf"(?:\{seen.index(name) + 1})")
            else:
                seen.append(name)
                pieces.append(value)
        return re.compile(f"{''.join(pieces)}(?i:{re.escape(ending or '')})", re.DOTALL)
