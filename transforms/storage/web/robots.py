"""What the owner of a site asks of programs, in robots.txt and in X-Robots-Tag."""

from collections.abc import Iterable

from protego import Protego

AGENT = "imgshard"
MOST_BYTES = 500 << 10  # RFC 9309 lets a reader stop here.

_KEEP_OUT = {"noai", "noimageai", "noindex", "noimageindex", "none"}
_TAKE_A_VALUE = {"max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"}


class Rules:
    """One host's robots.txt."""

    def __init__(self, content: bytes = b"") -> None:
        self._parsed = Protego.parse(content.decode("utf-8-sig", "replace")) if content else None

    def allow(self, address: str) -> bool:
        """Whether we may fetch `address`."""
        return self._parsed is None or self._parsed.can_fetch(address, AGENT)


def forbidding_word(headers: Iterable[str]) -> str | None:
    """Return the word with which X-Robots-Tag keeps us out. One such as `otherbot: noindex` is not meant for us."""
    for header in headers:
        is_for_us = True
        for directive in header.lower().split(","):
            name, colon, rest = (part.strip() for part in directive.partition(":"))
            if colon and name not in _TAKE_A_VALUE and " " not in name:
                is_for_us, name = name in (AGENT, "*"), rest
            if is_for_us and name in _KEEP_OUT:
                return name
    return None
