"""COCO's captions, each of which is a row."""

from collections.abc import Iterator
from typing import Any

from ...targets.text import Text
from ..rows import Row
from .coco import Coco


class CocoCaptions(Coco):
    """An image without a caption has a row with no text."""

    has_objects = False

    def rows_of_image(
        self, row: Row, image: dict[str, Any], items: list[dict[str, Any]], classes: dict[str, str]
    ) -> Iterator[Row]:
        for item in items or [{}]:
            yield row._replace(columns={**row.columns, Text.name: item.get("caption")})
