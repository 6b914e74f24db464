"""The sections of a large source, read into its manifest by a runner's workers."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam

from ..manifest.reading import Section
from ..storage.base import reading


class ReadSections(beam.PTransform):
    """Writes the chunks of each section to the manifest's folder."""

    def __init__(self, sections: list[Section]) -> None:
        super().__init__()
        self._sections = sections

    def expand(self, begin: Any) -> beam.PCollection:
        keyed = [(section.number, section) for section in self._sections]
        return (
            begin
            | "Sections" >> beam.Create(keyed, reshuffle=False).with_output_types(tuple[int, Any])
            | "ShareOut" >> beam.GroupByKey()
            | "Read" >> beam.Map(_read)
        )


def _read(group: tuple[int, Iterable[Section]]) -> None:
    _, (section,) = group
    with reading("the source"):
        section.read_for_launcher()
