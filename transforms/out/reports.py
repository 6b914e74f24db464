"""rejected.csv and dropped_boxes.csv, which no worker ever holds whole.

Their lines are gathered in sections, each for a range of the source's rows. A large section waits in the work folder,
and only its counts travel to the commit, which joins the sections.
"""

import collections
import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..format.names import DROPPED_CSV, REJECTED_CSV
from ..format.rejections import REJECTED_HEADER, Rejection, csv_lines
from .checkpoints import ShardCheckpoint
from .folder import encoded
from .job import Job
from .journal import Placement

ROWS_OF_A_SECTION = 500_000

_MOST_BYTES_CARRIED = 1 << 16  # So a rerun with a few rejected rows, which changes nothing, also writes nothing.


class ReportLine(NamedTuple):
    """One line, and the name of the file that it goes to."""

    report: str
    rejection: Rejection

    @property
    def section(self) -> tuple[str, int]:
        return self.report, (self.rejection.row or 0) // ROWS_OF_A_SECTION


class ReportSection(NamedTuple):
    """Consecutive lines of one file."""

    report: str
    number: int
    reasons: collections.Counter[str]
    examples: dict[str, Rejection]  # The first row with each reason.
    data: bytes  # It is empty if the lines lie in `file`.
    file: str


def lines_of(shard: ShardCheckpoint) -> Iterator[ReportLine]:
    """Yield a line for each row that a shard has rejected, and for each box that it has dropped."""
    for part in shard.parts:
        rejections = map(Rejection._make, part.rejections)
        yield from (ReportLine(REJECTED_CSV, each) for each in rejections if not each.is_left_out)
        yield from (ReportLine(DROPPED_CSV, Rejection(*cells)) for cells in part.tally.get("dropped", ()))


def sections_of(lines: Iterable[ReportLine], job: Job) -> Iterator[ReportSection]:
    """Yield the sections that `lines` make up. They must be all the lines of those sections."""
    grouped = collections.defaultdict(list)
    for line in lines:
        grouped[line.section].append(line.rejection)
    for (report, number), rejections in grouped.items():
        reasons = collections.Counter(rejection.reason for rejection in rejections)
        data, file = encoded(csv_lines(rejections)), ""
        if len(data) > _MOST_BYTES_CARRIED:
            file = f"{job.work}/{hashlib.sha256(data).hexdigest()}.section"
            job.out.store.write(job.out.path(file), data)
        yield ReportSection(report, number, reasons, first_of_each_reason(rejections), b"" if file else data, file)


def first_of_each_reason(rejections: Iterable[Rejection]) -> dict[str, Rejection]:
    """Return the first row with each reason, in the order of the source."""
    examples: dict[str, Rejection] = {}
    for rejection in sorted(rejections, key=Rejection.order):
        examples.setdefault(rejection.reason, rejection)
    return examples


def stage_report(sections: list[ReportSection], name: str, job: Job) -> Placement:
    """Join the sections of one report in the work folder, unless OUT has these very bytes under `name`."""
    out, digest, size = job.out, hashlib.sha256(), 0
    for block in _blocks(sections, job):
        digest.update(block)
        size += len(block)
    if out.size_of(name) == size and out.checksum_of(name) == digest.hexdigest():
        return Placement("", size, digest.hexdigest())

    staged = f"{job.work}/{digest.hexdigest()}.report"
    with out.store.create(out.path(staged), size) as file:
        for block in _blocks(sections, job):
            file.write(block)
    out.store.flush(out.path(staged))
    return Placement(staged, size, digest.hexdigest())


def _blocks(sections: list[ReportSection], job: Job) -> Iterator[bytes]:
    yield encoded(f"{REJECTED_HEADER}\n")
    for section in sorted(sections, key=lambda section: section.number):
        yield section.data or job.out.store.read(job.out.path(section.file))
