"""A record's bytes to the values of its fields, without TensorFlow."""

from ..transforms.format import protos
from ..transforms.format.fields import BARE, Field, RawArray, Stored, Values, checked_values, needed_keys


class FieldReader:
    """It parses only the keys that some fields need, as `load` does."""

    def __init__(self, fields: list[Field]) -> None:
        self._fields = [field for field in fields if field.gives]
        self._keys = needed_keys(self._fields)
        for field in self._fields:
            if isinstance(field, RawArray):  # It reads its shape, even where that is known.
                self._keys |= field.keys
        self._kinds = {key: spec.kind for key, spec in self._keys.items()}
        # A record that has these numbers of values needs no closer look.
        self._usual_counts = []
        if not any(spec.in_steps or None in spec.shape for spec in self._keys.values()):
            self._usual_counts = [spec.shape[0] if spec.shape else 1 for spec in self._keys.values()]

    def read(self, record: bytes) -> Values:
        """Return what the fields give, with image files undecoded. Raises ValueError if `record` does not suit them."""
        stored = {BARE: [record]} if BARE in self._keys else self._stored(record)
        values: Values = {}
        for field in self._fields:
            values |= field.read(stored)
        return values

    def _stored(self, record: bytes) -> Stored:
        if self._usual_counts:
            stored = protos.parse_keys(record, self._kinds)
            if list(map(len, stored.values())) == self._usual_counts:
                return stored
        example = protos.parse_example(record)
        return {key: checked_values(key, spec, example.get(key)) for key, spec in self._keys.items()}
