"""The sections of a large source, scanned by a runner's workers. No runner hands results back, so files do."""

import marshal
import uuid
from collections.abc import Iterable
from typing import Any

import apache_beam as beam

from .. import storage
from ..errors import ConversionError
from ..manifest.findings import Report, scan_section
from ..manifest.sections import Section
from ..options import SourceOptions
from ..storage.base import reading


class ReportFolder:
    """A folder in the spool with the report of each section. No other scan has its name."""

    def __init__(self, spool: str) -> None:
        self._folder = f"{spool}/scan-{uuid.uuid4().hex}"

    def write(self, number: int, report: Report | None) -> None:
        """Store what `scan_section` gave for the section with this number."""
        storage.store(self._folder).write(f"{self._folder}/{number}", marshal.dumps(tuple(report or ())))

    def read(self, number: int) -> Report | None:
        """Return what was stored for the section with this number."""
        path = f"{self._folder}/{number}"
        try:
            values = marshal.loads(storage.store(path).read(path))
        except FileNotFoundError:
            raise ConversionError(f"The scan ended, but {path} is missing. Can the workers see that folder?") from None
        return Report._make(values) if values else None

    def delete(self) -> None:
        """Delete the folder."""
        storage.store(self._folder).delete_tree(self._folder)


class ScanSections(beam.PTransform):
    """Scans each section into `folder`."""

    def __init__(self, sections: list[Section], options: SourceOptions, folder: ReportFolder) -> None:
        super().__init__()
        self._sections, self._options, self._folder = sections, options, folder

    def expand(self, begin: Any) -> beam.PCollection:
        keyed = [(section.number, section) for section in self._sections]
        return (
            begin
            | "Sections" >> beam.Create(keyed, reshuffle=False).with_output_types(tuple[int, Any])
            | "ShareOut" >> beam.GroupByKey()
            | "Scan" >> beam.Map(_scan_into, self._options, self._folder)
        )


def _scan_into(group: tuple[int, Iterable[Section]], options: SourceOptions, folder: ReportFolder) -> None:
    number, (section,) = group
    with reading("the source"):
        report = scan_section(section, options)
    folder.write(number, report)
