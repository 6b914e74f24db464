"""The preview's page: this module works out the figures, and the template preview.html lays them out."""

import functools
import importlib.resources
import math
import os
import posixpath
import re
from typing import Any, NamedTuple

import numpy as np

from ...console import counted, size_text
from ...transforms.format.rejections import Rejection
from ...transforms.messages import printable, without_secrets
from ..inspect.tool import Inspection
from .cards import Card
from .legend import mask_legend

_MOST_CLASS_BARS = 20
_MOST_SIZE_BARS = 8
_MOST_REASONS = 30
_LONGEST_TEXT = 300
# Every release has started its page so.
_HEAD = re.compile(rb"\s*<!doctype html>.*Content-Security-Policy.*: imgshard preview</title>", re.DOTALL)
_HEAD_BYTES = 4096


class CopyGroup(NamedTuple):
    """A group of near copies has `records` in the `splits` that are listed. The cards show some of them."""

    splits: str
    records: int
    cards: list[Card]


class NearCopies(NamedTuple):
    """The first groups of near copies are shown, of a `total` of which some are `across` splits."""

    shown: list[CopyGroup]
    total: int
    across: int


class Chart(NamedTuple):
    """A chart has a bar for each name and count, and may have a note below them."""

    title: str
    bars: list[tuple[str, int]]
    note: str


def page(
    report: Inspection,
    groups: dict[str, list[Card]],
    empty_cards: list[Card],
    sizes: list[tuple[int, ...]],
    rejected: dict[str, list[Rejection]],
    copies: NearCopies | None,
) -> str:
    """Return the HTML, given the cards by class or split, those with no objects, and the rejected rows by reason."""
    split_counts = {name: split.records for name, split in report.splits.items()}
    reasons = sorted(report.rejected.items(), key=lambda pair: -pair[1])
    return _template().render(
        dataset_name=posixpath.basename(report.path),
        style=_resource("preview.css"),
        figures=_figures(report),
        features=report.features,
        charts=[*_class_charts(report), *_size_charts(sizes, report.records)],
        legend=mask_legend(report, (card for cards in groups.values() for card in cards)),
        groups=groups,
        group_counts=report.class_counts or split_counts,
        reasons=reasons[:_MOST_REASONS],
        rejected=rejected,
        empty_cards=empty_cards,
        copies=copies,
    )


def is_preview(path: str) -> bool:
    """Whether the local file at `path` is a page that `preview` has written."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return _HEAD.match(file.read(_HEAD_BYTES)) is not None


def _resource(name: str) -> str:
    return (importlib.resources.files(__package__) / name).read_text("utf-8")


@functools.cache
def _template() -> Any:
    import jinja2  # Workers do not have it.

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(shown=_shown, thousands="{:,}".format, counted=counted)
    return environment.from_string(_resource("preview.html"))


def _shown(text: str) -> str:
    """Cut a user's text to a length that fits, hide its secrets, and spell out its invisible characters."""
    return printable(without_secrets(text)[:_LONGEST_TEXT])


def _figures(report: Inspection) -> dict[str, str]:
    """Return the headline figures by their captions."""
    figures = {"records": f"{report.records:,}"}
    if len(report.splits) > 1:
        for name, split in report.splits.items():
            figures[f"in {name}"] = f"{split.records:,}"
    if report.class_counts:
        figures["classes"] = f"{len(report.class_counts):,}"
    if report.objects is not None:
        figures["objects"] = f"{report.objects:,}"
        figures["at most in an image"] = f"{report.most_objects:,}"
    if report.rejected:
        figures["rejected"] = f"{sum(report.rejected.values()):,}"
    figures["on disk"] = size_text(sum(split.bytes for split in report.splits.values()))
    if report.layout:
        figures["layout"] = report.layout
    return figures


def _class_charts(report: Inspection) -> list[Chart]:
    """Return the chart of class sizes, if there are classes."""
    counts = report.class_counts.most_common()
    if not counts:
        return []
    if len(counts) <= _MOST_CLASS_BARS:
        return [Chart("Class balance", counts, note="")]
    half = _MOST_CLASS_BARS // 2
    note = f"The {half} largest and {half} smallest of {len(counts):,}."
    return [Chart("Class balance", counts[:half] + counts[-half:], note)]


def _size_charts(sizes: list[tuple[int, ...]], records: int) -> list[Chart]:
    """Return a chart each of the sampled heights and widths."""
    note = ""
    if len(sizes) < records:
        note = f"Of {len(sizes):,} sampled records."
    sides = zip(("Height", "Width"), np.array(sizes).T, strict=False)
    return [Chart(f"{side} in pixels", _histogram(lengths), note) for side, lengths in sides]


def _histogram(lengths: np.ndarray) -> list[tuple[str, int]]:
    """Count `lengths` in ranges of equal width, and name each range."""
    shortest = int(lengths.min())
    step = math.ceil((int(lengths.max()) - shortest + 1) / _MOST_SIZE_BARS)
    bars = []
    for index, count in enumerate(np.bincount((lengths - shortest) // step).tolist()):
        start = shortest + index * step
        name = f"{start}" if step == 1 else f"{start} to {start + step - 1}"
        bars.append((name, count))
    return bars
