"""The element between the stages of `convert`: consecutive rows of one part.

Work on one image sweeps Python's own code out of the processor's caches, and Beam has a cost for each element. So every
step is far quicker when it is done for many samples in a row.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..out.ledger import Ledger
from ..sample import Part, Sample

MOST_WEIGHT = 1 << 24  # So large images go alone.
_MOST_SAMPLES = 64


@dataclass
class Copies:
    """Records that an update takes from an old shard as they are."""

    framed: list[bytes]
    numbers: list[int]  # Of their rows, in the new source.
    ledger: Ledger


@dataclass
class Batch:
    """The rows of `part` from `position` on: samples, or else `copies`, which no step has anything to do to."""

    part: Part
    position: int
    samples: list[Sample]
    weight: int  # Roughly the bytes that it takes in memory.
    copies: Copies | None = None


def in_batches(part: Part, position: int, samples: Iterable[Sample]) -> Iterator[Batch]:
    """Gather consecutive samples. A small file may become a large picture, so each is weighed as it comes."""
    gathered, weight = [], 0
    for sample in samples:
        gathered.append(sample)
        weight += sample.weight
        if weight >= MOST_WEIGHT or len(gathered) == _MOST_SAMPLES:
            yield Batch(part, position, gathered, weight)
            assert sample.place
            position = sample.place.position + (not sample.place.has_more)
            gathered, weight = [], 0
    if gathered:
        yield Batch(part, position, gathered, weight)
