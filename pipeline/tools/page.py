"""The preview's HTML. Text reaches it only through `tag`, which escapes it."""

import html
import importlib.resources
import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..console import counted, size_text
from ..transforms.shard.side_files import printable
from .inspect import Inspection

_MOST_BARS, _MOST_REASONS, _LONGEST_TEXT = 20, 30, 300
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Card(NamedTuple):
    picture: str | None
    caption: str
    filename: str
    details: str
    wide: bool


class _Html(str):
    """Markup, as opposed to text."""


def tag(name: str, /, *content: str | Iterable[str], **attributes: str) -> _Html:
    def markup(item: str | Iterable[str]) -> str:
        if not isinstance(item, str):
            return "".join(map(markup, item))
        return item if isinstance(item, _Html) else html.escape(printable(item[:_LONGEST_TEXT]))

    spelt = "".join(f' {key.strip("_").replace("_", "-")}="{html.escape(value)}"' for key, value in attributes.items())
    return _Html(
        f"<{name}{spelt}>" + ("" if name in ("img", "meta", "link") else f"{''.join(map(markup, content))}</{name}>")
    )


def page(
    report: Inspection,
    groups: dict[str, list[Card]],
    sizes: list[tuple[int, ...]],
    rejected: dict[str, list[list[str]]],
) -> str:
    name = posixpath.basename(report.path)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{name}: imgshard preview"),
        tag("link", rel="icon", href="data:,"),
        tag("style", _Html((importlib.resources.files(__package__) / "preview.css").read_text())),
    )
    charts = tag("div", _class_chart(report), _size_charts(sizes, report.records), class_="charts")
    body = tag(
        "body", tag("h1", name), _overview(report), charts, _samples(report, groups), _rejections(report, rejected)
    )
    return "<!doctype html>\n" + tag("html", head, body, lang="en")


def _overview(report: Inspection) -> Iterator[str]:
    figures = {
        "records": f"{report.records:,}",
        **{f"in {name}": f"{split.records:,}" for name, split in report.splits.items() if len(report.splits) > 1},
        "classes": f"{len(report.class_counts):,}" if report.class_counts else "",
        "rejected": f"{sum(report.rejected.values()):,}" if report.rejected else "",
        "on disk": size_text(sum(split.bytes for split in report.splits.values())),
        "layout": report.layout,
    }
    yield tag("ul", (tag("li", tag("b", value), name) for name, value in figures.items() if value), class_="figures")
    yield tag("p", (tag("code", f"{name}: {feature}") for name, feature in report.features.items()), class_="features")


def _bars(counts: list[tuple[str, int]]) -> _Html:
    top = max(count for _, count in counts) or 1
    rows = (
        (tag("span", name, title=name), tag("i", style=f"width:{count / top:.1%}"), tag("span", f"{count:,}"))
        for name, count in counts
    )
    return tag("div", *rows, class_="bars")


def _class_chart(report: Inspection) -> Iterator[str]:
    if counts := report.class_counts.most_common():
        half, note = _MOST_BARS // 2, ""
        if len(counts) > _MOST_BARS:
            counts, note = counts[:half] + counts[-half:], f"The {half} largest and {half} smallest of {len(counts):,}."
        yield tag("section", tag("h2", "Class balance"), _bars(counts), tag("p", note, class_="note"))


def _size_charts(sizes: list[tuple[int, ...]], records: int) -> Iterator[str]:
    for side, values in zip(("Height", "Width"), np.array(sizes).T, strict=False):
        step = -(-(int(np.ptp(values)) + 1) // 8)
        counts = np.bincount((values - values.min()) // step)
        starts = values.min() + step * np.arange(len(counts))
        names = [f"{start}" if step == 1 else f"{start} to {start + step - 1}" for start in starts]
        note = f"Of {len(sizes):,} sampled records." * (len(sizes) < records)
        bars = _bars(list(zip(names, counts.tolist(), strict=True)))
        yield tag("section", tag("h2", f"{side} in pixels"), bars, tag("p", note, class_="note"))


def _samples(report: Inspection, groups: dict[str, list[Card]]) -> Iterator[str]:
    counts = report.class_counts or {name: split.records for name, split in report.splits.items()}
    if groups:
        yield tag("h2", "Samples")
    if 0 < len(groups) < len(counts):
        yield tag("p", f"{len(groups)} of {len(counts):,} classes are shown.", class_="note")
    sections = (
        tag(
            "section", tag("h3", name, tag("small", f"{counts[name]:,}")), tag("div", map(_card, cards), class_="cards")
        )
        for name, cards in groups.items()
    )
    yield tag("div", sections, class_="groups")


def _card(card: Card) -> _Html:
    picture = tag("img", src=card.picture, alt="") if card.picture else tag("p", "Does not decode", class_="broken")
    lines = (
        tag("b", card.caption),
        tag("span", card.filename, title=card.filename[:_LONGEST_TEXT]),
        tag("span", card.details),
    )
    return tag("figure", picture, tag("figcaption", lines), class_="wide" * card.wide)


def _rejections(report: Inspection, examples: dict[str, list[list[str]]]) -> Iterator[str]:
    if report.rejected:
        yield tag("h2", "Rejected rows")
    for reason, count in sorted(report.rejected.items(), key=lambda pair: -pair[1])[:_MOST_REASONS]:
        yield tag("h3", reason, tag("small", counted(count, "row")))
        rows = (tag("tr", (tag("td", cell) for cell in cells)) for cells in examples.get(reason, ()))
        yield tag("table", tag("tr", (tag("th", name) for name in ("Row", "Path", "Detail"))), rows)
