"""A sample of another tool's Examples, from which their fields are found."""

import collections
from typing import Any

from ...transforms.format.fields import BARE, WAY_BACK
from ...transforms.format.object_fields import OWN_ID
from ...transforms.format.protos import Example, StepList, ValueList
from ...transforms.format.schema import Shape
from ...transforms.image.signatures import PICTURE


class Examples:
    """Sampled Examples. Each key has the kind that most of them give it, and the others are for `verify` to name."""

    def __init__(self, examples: list[Example], complete: bool, place: str) -> None:
        self.complete = complete
        self.place = place  # The file to name in a message.
        forms = collections.Counter((key, *_form(held)) for example in examples for key, held in example.items())
        usual = {key: (kind, in_steps) for (key, kind, in_steps), _ in reversed(forms.most_common())}
        usual = {key: form for key, form in usual.items() if key not in (BARE, WAY_BACK, OWN_ID)}  # No columns.
        self.kinds = {key: kind for key, (kind, _) in sorted(usual.items())}
        self.step_keys = {key for key, (_, in_steps) in usual.items() if in_steps}
        self.rows = [
            {key: held.values for key, held in example.items() if _form(held) == usual.get(key)} for example in examples
        ]

    def lists(self, key: str) -> list[list[Any]]:
        """Return the values under `key` in each example that has some. Those of all steps count as one list."""
        lists = [row[key] for row in self.rows if row.get(key)]
        if key in self.step_keys:
            lists = [[value for step in steps for value in step] for steps in lists]
        return [values for values in lists if values]

    def firsts(self, key: str) -> list[Any]:
        """Return the first value under `key` in each example that has one."""
        return [values[0] for values in self.lists(key)]

    def lengths(self, key: str) -> set[int]:
        """Return each number of values, or of steps, that an example has under `key`."""
        return {len(row.get(key, ())) for row in self.rows}

    def step_lengths(self, key: str) -> set[int]:
        """Return each number of values that a step of the feature list `key` has."""
        return {len(step) for row in self.rows for step in row.get(key, ())}

    def is_single(self, key: str) -> bool:
        """Whether examples have one value under `key`, but for a few that may have none."""
        return key not in self.step_keys and max(self.lengths(key)) == 1

    def holds_files(self, key: str) -> bool:
        """Whether the values under `key` are image files, for the most part. Empty ones do not count."""
        if self.kinds[key] != "bytes":
            return False
        values = [value for value in self.firsts(key) if value]
        return 2 * sum(bool(PICTURE.match(value)) for value in values) > len(values)


def _form(held: ValueList) -> tuple[str, bool]:
    return held.kind, isinstance(held, StepList)


def common_shape(shapes: list[tuple[int, ...]], complete: bool) -> Shape:
    """Return what all `shapes` share. A sample that is not `complete` can vouch for the channels, but not the sides."""
    sides = [set(sizes) for sizes in zip(*shapes, strict=False)]
    channel_axis = None if len(sides) == 2 else len(sides) - 1
    shape = []
    for axis, sizes in enumerate(sides):
        is_known = len(sizes) == 1 and (complete or axis == channel_axis)
        shape.append(sizes.pop() if is_known else None)
    return tuple(shape)
