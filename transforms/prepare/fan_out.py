"""The one step that makes any number of samples of a row."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import BadRow, failure_at
from ..format.rejections import BELOW_MIN_SIZE, DROPPED_BY_TRANSFORM
from ..sample import Sample
from ..steps import FanOut
from ..targets.objects import Objects
from .tiles import Tiler, size_of
from .transform import Transform


@dataclass(frozen=True)
class Prepare(FanOut):
    """A row that gives no sample gives one that says why it is left out, so that every row is accounted for."""

    min_size: int | None
    tiler: Tiler | None
    transform: Transform | None
    id_stride: int = 0  # No row's source id reaches this.

    def samples_of(self, sample: Sample) -> Iterator[Sample]:
        place = sample.place
        assert place
        in_pairs = itertools.pairwise(itertools.chain(self._or_why_not(sample), [None]))
        for ordinal, (made, following) in enumerate(in_pairs):
            assert made
            own_place = place._replace(ordinal=ordinal, has_more=following is not None, filename=sample.filename)
            yield self._with_own_id(made, ordinal).replace(place=own_place)

    def _or_why_not(self, sample: Sample) -> Iterator[Sample]:
        """Yield at least one sample. A rejected one is the last."""
        if sample.rejection:
            yield sample
            return
        made = None
        try:
            if self.min_size and min(size_of(sample)) < self.min_size:
                yield sample.reject(BELOW_MIN_SIZE)
                return
            for made in self._made_of(sample):
                yield sample.reject(*made.rejection[2:]) if made.rejection else made
                if made.rejection:
                    return
        except BadRow as fault:
            yield sample.reject(fault.reason, fault.detail)
            return
        except Exception as error:
            raise failure_at(sample.filename, error)  # noqa: B904  # It may be the same error.
        if made is None:
            yield sample.reject(DROPPED_BY_TRANSFORM)

    def _made_of(self, sample: Sample) -> Iterator[Sample]:
        for each in self.tiler.tiles_of(sample) if self.tiler else [sample]:
            yield from self.transform.results_of(each) if self.transform and not each.rejection else [each]

    def _with_own_id(self, sample: Sample, ordinal: int) -> Sample:
        """Detectors need an id for each record. Our readers give that of its picture."""
        objects = sample.targets.get(Objects.name)
        if objects is None or not ordinal:
            return sample
        own_id = objects.source_id if objects.own_id is None else objects.own_id
        source_id = objects.source_id + ordinal * self.id_stride
        return sample.replace(objects=dataclasses.replace(objects, source_id=source_id, own_id=own_id))
