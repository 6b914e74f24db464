"""Judging a manifest, so that a source is never misread in silence.

Each check is one small function, which yields a doubt: what could be meant in two ways, and the options that settle
it. What the user has stated is never doubted.
"""

from collections.abc import Iterator

from ...errors import UsageError
from ...options import SourceOptions
from ..manifest import Manifest
from . import classes, columns
from .advice import labels_are_overlooked
from .boxes import box_format_doubts
from .evidence import Evidence


class SourceInDoubt(UsageError):
    """All the doubts about one source. `manifest` has its rows as they would be read, if reading came so far."""

    def __init__(self, doubts: list[str], manifest: Manifest | None = None) -> None:
        self.doubts, self.manifest = list(dict.fromkeys(doubts)), manifest
        numbered = [f"({number}) {doubt}" for number, doubt in enumerate(self.doubts, 1)]
        super().__init__(
            self.doubts[0] if len(numbered) == 1 else f"{len(numbered)} things are unclear. {' '.join(numbered)}"
        )


def doubts_about(manifest: Manifest, options: SourceOptions, may_open_pictures: bool) -> Iterator[str]:
    """Yield the doubts that the rows raise."""
    evidence = Evidence(manifest, options)
    for check in (*classes.CHECKS, *columns.CHECKS):
        yield from check(evidence)
    if may_open_pictures:
        yield from columns.other_pictures(evidence)
        yield from box_format_doubts(manifest, options)


def advice_about(manifest: Manifest, options: SourceOptions) -> Iterator[str]:
    """Yield what the summary should offer, though the dataset is right without it."""
    return labels_are_overlooked(Evidence(manifest, options))
