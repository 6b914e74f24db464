"""The legend of the colours in which the preview draws masks."""

import collections
from collections.abc import Iterable
from typing import NamedTuple

from ...transforms.format.mask_padding import usual_padding
from ..inspect.tool import Inspection
from .cards import Card
from .thumbnails import class_colour

_MOST_ENTRIES = 256  # There are no more colours.


class LegendEntry(NamedTuple):
    """One class of the masks."""

    colour: str  # As CSS has it.
    name: str
    share: str  # Of all pixels, if the dataset has counted them.


def mask_legend(report: Inspection, cards: Iterable[Card]) -> list[LegendEntry]:
    """List the classes that the dataset has counted, or else those that the cards show."""
    if "mask" not in report.features or report.features["mask"].dtype == "string":
        return []
    pixels = collections.Counter[int]()
    for split in report.splits.values():
        pixels.update({int(index): count for index, count in split.mask_pixels.items()})
    indices = sorted(pixels.keys() or {index for card in cards for index in card.mask_classes})
    names = {} if "label" in report.features else dict(enumerate(report.classes or ()))  # Else they are the labels'.
    if ignored := usual_padding(report.features["mask"].dtype, indices):
        names.setdefault(ignored, "ignore")
    return [
        LegendEntry(
            colour="#{:02x}{:02x}{:02x}".format(*class_colour(index)) if index else "transparent",
            name=f"{index}: {names[index]}" if index in names else str(index),
            share=f"{100 * pixels[index] / pixels.total():.3g}%" if pixels else "",
        )
        for index in indices[:_MOST_ENTRIES]
    ]
