"""Walking through the records of shards, and reading their fields, without TensorFlow."""

import math
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

from ..transforms import storage
from ..transforms.errors import DatasetError
from ..transforms.format import protos
from ..transforms.format.fields import BARE, WAY_BACK, Field, RawArray, Stored, Values, checked_values, needed_keys
from ..transforms.format.framing import Damage, frames, reading_shard
from ..transforms.format.object_fields import OWN_ID
from .shards import ShardFile

EVERY_RECORD = range(sys.maxsize)


class ShardRecord(NamedTuple):
    """What a walk has found in the place of one record. It has no values if it has `damage` or is a `misfit`."""

    shard: ShardFile
    number: int
    data: bytes
    stored: Stored
    values: Values
    damage: Damage | None = None  # What is wrong with its framing.
    misfit: str = ""  # Why its bytes, which are sound, do not suit the fields.

    def error(self, cause: object) -> DatasetError:
        """Return the error that names this record and the `cause`."""
        return DatasetError(Damage(str(cause)).explain(self.shard.path, self.number))

    def check(self, allow_misfit: bool = False) -> None:
        """Raise DatasetError if the record has a fault."""
        if self.damage:
            raise DatasetError(self.damage.explain(self.shard.path, self.number))
        if self.misfit and not allow_misfit:
            raise self.error(self.misfit)


class RecordReader:
    """It reads records as `load` does with some fields, which parses only the keys that they need.

    With `all_keys` it keeps the lists under every key, and holds a record to all that the fields would write.
    """

    def __init__(self, fields: list[Field], all_keys: bool = False) -> None:
        self._fields = fields
        self._keys = needed_keys(fields)
        for field in fields:
            if all_keys or isinstance(field, RawArray):  # That reads its shape, even where it is known.
                self._keys |= field.keys
        self._kinds = {key: spec.kind for key, spec in self._keys.items()}
        # A record that has these numbers of values needs no closer look.
        self._usual_counts = []
        if not all_keys and not any(spec.in_steps or None in spec.shape for spec in self._keys.values()):
            self._usual_counts = [spec.shape[0] if spec.shape else 1 for spec in self._keys.values()]
        self._all_keys = all_keys
        self.other_keys: set[str] = set()  # With `all_keys`, those that no field has, in the records so far.

    def read(self, record: bytes) -> Values:
        """Return what the fields give, with image files undecoded. Raises ValueError if `record` does not suit them."""
        return self._values(self._stored(record))

    def _stored(self, record: bytes) -> Stored:
        if not self._keys or BARE in self._keys:
            return {BARE: [record]}
        if self._usual_counts:
            stored = protos.parse_keys(record, self._kinds)
            if list(map(len, stored.values())) == self._usual_counts:
                return stored
        example = protos.parse_example(record)
        stored = {}
        if self._all_keys:
            self.other_keys |= example.keys() - self._keys.keys() - {WAY_BACK, OWN_ID}
            stored = {key: held.values for key, held in example.items() if not isinstance(held, protos.StepList)}
        return stored | {key: checked_values(key, spec, example.get(key)) for key, spec in self._keys.items()}

    def _values(self, stored: Stored) -> Values:
        values: Values = {}
        for field in self._fields:
            values |= field.read(stored)
        return values

    def walk(
        self, shard: ShardFile, numbers: Container[int] = EVERY_RECORD, tap: Callable[[bytes], None] | None = None
    ) -> Iterator[ShardRecord]:
        """Yield the records that have `numbers`, sound or not. `tap` is called with the file's own bytes."""
        found = shard.unpack(shard.path) if shard.unpack else frames(shard.path, shard.compression, tap)
        for number, frame in enumerate(found):
            if number in numbers:
                yield self._found(shard, number, frame)

    def _found(self, shard: ShardFile, number: int, frame: bytes | Damage) -> ShardRecord:
        if isinstance(frame, Damage):
            return ShardRecord(shard, number, b"", {}, {}, damage=frame)
        try:
            stored = self._stored(frame)
            return ShardRecord(shard, number, frame, stored, self._values(stored))
        except ValueError as error:
            return ShardRecord(shard, number, frame, {}, {}, misfit=str(error))

    def checked_records(
        self,
        shard: ShardFile,
        numbers: Container[int] = EVERY_RECORD,
        allow_misfits: bool = False,
        tap: Callable[[bytes], None] | None = None,
    ) -> Iterator[ShardRecord]:
        """Do as `walk` does, but raise DatasetError at the first fault."""
        with reading_shard(shard.path):
            for record in self.walk(shard, numbers, tap):
                record.check(allow_misfits)
                yield record

    def sound_records(self, shards: Iterable[ShardFile]) -> Iterator[ShardRecord]:
        """Yield the records that have no fault, from those of `shards` that are there."""
        for shard in shards:
            if storage.store(shard.path).stat(shard.path):
                yield from (record for record in self.walk(shard) if record.values)

    def sample(
        self, shards: list[ShardFile], most_records: int, most_shards: int = 32, most_bytes: int = 64 << 20
    ) -> Iterator[ShardRecord | None]:
        """Yield the first records of shards from all over the list, and None wherever some are left out."""
        chosen = shards[:: math.ceil(len(shards) / most_shards)]
        if len(chosen) < len(shards):
            yield None
        for shard in chosen:
            room = most_bytes // len(chosen)
            for record in self.walk(shard):
                if room < 0 or record.number * len(chosen) >= most_records:
                    yield None
                    break
                yield record
                room -= len(record.data)
