"""Globs that mean the same on a disk and in a bucket."""

import contextlib
import os
import re
from typing import NamedTuple

_MAGIC = re.compile(r"[*?]|\[.+\]")
_TOKEN = re.compile(r"\*\*/?|[*?]|\[[^/\]]+\]|.", re.DOTALL)
_MEANINGS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class GlobStep(NamedTuple):
    """What a glob asks of the names in one folder. A bucket lists only those that can match."""

    start: str  # Every name that matches starts with this.
    pattern: re.Pattern[str]
    is_plain: bool  # Whether it has no wildcard.
    is_deep: bool  # Whether it crosses folders. It is then the last.


class Glob:
    """A pattern for the paths below a folder. Its extension matches in any letter case."""

    def __init__(self, text: str) -> None:
        stem, dot, extension = text.rpartition(".")
        if not extension.isalnum():
            stem, dot, extension = text, "", ""
        ending = f"(?i:{re.escape(dot + extension)})" if extension else ""
        self._pattern = re.compile(_TOKEN.sub(_translate, stem) + ending, re.DOTALL)
        self.steps: list[GlobStep] = []
        for name in stem.split("/"):
            start = re.split(r"[*?\[]", name)[0]
            pattern = re.compile(_TOKEN.sub(_translate, name), re.DOTALL)
            self.steps.append(GlobStep(start, pattern, is_plain=start == name, is_deep="**" in name))
            if "**" in name:
                break

    def fullmatch(self, path: str) -> bool:
        """Whether the whole of `path` matches."""
        return self._pattern.fullmatch(path) is not None


def split_glob(path: str) -> tuple[str, Glob | None]:
    """The folder above a glob's first wildcard, and a pattern for paths below it. A plain path has no pattern."""
    parts = path.split("/")
    for i, part in enumerate(parts):
        # A folder that is really called photos[1] is no wildcard.
        if _MAGIC.search(part) and not os.path.isdir("/".join(parts[: i + 1])):
            with contextlib.suppress(re.error):  # Brackets that hold no range, as in [v2-1], are part of a name.
                return "/".join(parts[:i]) or "/", Glob("/".join(parts[i:]))
    return path, None


def _translate(match: re.Match[str]) -> str:
    token = match[0]
    if len(token) > 2 and token[0] == "[":
        members = token[1:-1].removeprefix("!")
        return f"[{'^' * (token[1] == '!')}{'-'.join(map(re.escape, members.split('-')))}]"
    return _MEANINGS.get(token) or re.escape(token)
