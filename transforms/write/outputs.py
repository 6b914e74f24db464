"""The parts of a job whose rows give any number of records. Each is a pile, which `dealing.py` deals out."""

import gzip
import itertools
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..format.framing import record_between
from ..format.index import FRAMING
from ..format.rejections import Rejection
from ..format.tally import Facts, Record, Tally
from ..out.checkpoints import Checkpoints, PartCheckpoint, combined_version
from ..out.ledger import Ledger
from ..sample import Sample
from .parts import OpenPart


class Output(NamedTuple):
    """One record of a row, or the reason why the row has none."""

    number: int  # Of the row, in the source.
    ordinal: int  # Among the outputs of that row.
    siblings: int  # How many those are.
    offset: int  # In its file. A compressed record is a stream of its own, so that it can be moved as it is.
    # The rest is its line of a ledger, whose length is that in the file.
    filename: str
    root: str
    cells: int
    version: str
    source_id: int | None
    length: int
    outcome: Facts | Rejection

    def renumbered(self, number: int) -> "Output":
        """Return it for a row that has moved in the source."""
        if isinstance(self.outcome, Rejection):
            return self._replace(number=number, outcome=self.outcome._replace(row=number))
        return self._replace(number=number)


def checkpoint_of(name: str, stamp: str, outputs: list[Output], rules: str) -> PartCheckpoint:
    """Return the checkpoint that lists `outputs`. It has no file yet."""
    numbers, ordinals, siblings, offsets, *columns = map(list, zip(*outputs, strict=True))
    ledger = Ledger(rules, *columns)
    tally = Tally.of(ledger.outcomes, numbers, ledger.filenames).to_json()
    rejections = [outcome for outcome in ledger.outcomes if isinstance(outcome, Rejection)]
    places = [numbers, ordinals, siblings, offsets]
    return PartCheckpoint(name, stamp, 0, 0, tally, rejections, ledger=ledger.to_text(), outputs=places)


def outputs_in(checkpoint: PartCheckpoint) -> tuple[list[Output], str]:
    """Return what `checkpoint_of` was given. Raises ValueError if the checkpoint is damaged, or of another kind."""
    rules, *columns = vars(Ledger.from_text(checkpoint.ledger, checkpoint.rejections)).values()
    if not checkpoint.outputs:
        raise ValueError("the checkpoint lists no outputs")
    return list(map(Output._make, zip(*checkpoint.outputs, *columns, strict=True))), rules


def is_sound(data: bytes, is_compressed: bool) -> bool:
    """Whether these are the bytes of one whole record, as an output has them."""
    try:
        framed = gzip.decompress(data) if is_compressed else data
    except (OSError, EOFError, zlib.error):
        return False
    return len(framed) >= FRAMING and isinstance(record_between(framed, 0, len(framed)), bytes)


class OpenPile(OpenPart):
    """A part in which a row has any number of records. If one of those is rejected, the row is, and none counts."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._outputs: list[Output] = []

    def add(self, samples: list[Sample]) -> None:
        for sample in samples:
            record, place, offset = sample.content, sample.place, self.size
            assert place and place.row
            if isinstance(record, Record):
                self._writer = self._writer or self._open_writer()
                self._writer.write(record.data)
                self._writer.temp_handle.flush()
                result: tuple[Any, ...] = (record.source_id, self.size - offset, record.facts)
            else:
                result = (place.source_id, 0, sample.rejection)
            row = (place.filename, place.root, place.cells, place.version)
            self._outputs.append(Output._make((place.row, place.ordinal, 0, offset, *row, *result)))
            if not place.has_more:
                self._numbers.append(place.row)

    def finish(self) -> None:
        outputs = list(self._settled())
        stamp = combined_version(each.version for each in outputs if each.ordinal == 0)
        empty = checkpoint_of(self.name, stamp, outputs, self._ledger.rules)
        self.rejections = [rejection for rejection in empty.rejections if not rejection.is_left_out]
        Checkpoints(self._job).keep_part(self._close_file(empty) if self._writer else empty)

    def _settled(self) -> Iterator[Output]:
        for _, group in itertools.groupby(self._outputs, lambda output: output.number):
            of_row = list(group)
            rejected = [each._replace(ordinal=0) for each in of_row if isinstance(each.outcome, Rejection)]
            counting = rejected[:1] or of_row
            yield from (each._replace(siblings=len(counting)) for each in counting)
