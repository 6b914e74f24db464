"""Globs that mean the same on a disk and in a bucket."""

import contextlib
import os
import re

_MAGIC = re.compile(r"[*?]|\[.+\]")
_TOKEN = re.compile(r"\*\*/?|[*?]|\[[^/\]]+\]|.", re.DOTALL)
_MEANINGS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def split_glob(path: str) -> tuple[str, re.Pattern[str] | None]:
    """The folder above a glob's first wildcard, and a pattern for paths below it. A plain path has no pattern."""
    parts = path.split("/")
    for i, part in enumerate(parts):
        # A folder that is really called photos[1] is no wildcard.
        if _MAGIC.search(part) and not os.path.isdir("/".join(parts[: i + 1])):
            stem, dot, extension = "/".join(parts[i:]).rpartition(".")
            if not extension.isalnum():
                stem, extension = stem + dot + extension, ""
            ending = f"(?i:{re.escape(dot + extension)})" if extension else ""
            with contextlib.suppress(re.error):  # Brackets that hold no range, as in [v2-1], are part of a name.
                return "/".join(parts[:i]) or "/", re.compile(_TOKEN.sub(_translate, stem) + ending, re.DOTALL)
    return path, None


def _translate(match: re.Match[str]) -> str:
    token = match[0]
    if len(token) > 2 and token[0] == "[":
        members = token[1:-1].removeprefix("!")
        return f"[{'^' * (token[1] == '!')}{'-'.join(map(re.escape, members.split('-')))}]"
    return _MEANINGS.get(token) or re.escape(token)
