"""Short runs of samples, which `convert` takes through each step together.

Decoding one image sweeps Python's own code out of the processor's caches. A step that is done for many samples in a
row takes less than half as long for each, and Beam's cost for an element is shared among them.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .errors import BadRow
from .sample import Sample

Step = Callable[[Sample], Sample]

LONGEST_RUN = 16
_HEAVIEST_RUN = 1 << 24  # File bytes, or values of pixels. So large images go alone.


class Run(list[Any]):
    """Consecutive samples or records of one piece."""


def in_runs(samples: Iterable[Sample], longest: int = LONGEST_RUN) -> Iterator[Run]:
    """Takes no more from `samples` than the next run needs."""
    run, weight = Run(), 0
    for sample in samples:
        run.append(sample)
        weight += _weight(sample)
        if len(run) == longest or weight >= _HEAVIEST_RUN:
            yield run
            run, weight = Run(), 0
    if run:
        yield run


def _weight(sample: Sample) -> int:
    content = sample.content
    if content is None or isinstance(content, bytes):
        return len(content or b"")
    return math.prod(content.origin.shape) + math.prod(content.shape)


def attempt(step: Step, sample: Sample) -> Sample:
    """What `step` makes of a good sample. If it raises BadRow, that is a rejected one."""
    if sample.rejection:
        return sample
    try:
        return step(sample)
    except BadRow as fault:
        return sample.reject(fault.reason, fault.detail)
