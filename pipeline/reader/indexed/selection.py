"""Picking some of a dataset's records. `numbers` has the record of each sample, and a range stays a range."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...transforms.errors import UsageError

Numbers = range | np.ndarray


def number_at(numbers: Numbers, index: Any) -> int:
    """Return the record that holds the sample `index`."""
    try:
        return int(numbers[operator.index(index)])
    except IndexError:
        raise IndexError(f"There is no sample {index}: the dataset has {len(numbers):,}.") from None
    except TypeError:
        way_out = f"For all its values under a key, use column({index!r})." if isinstance(index, str) else ""
        raise TypeError(f"A sample's index is a whole number, not {index!r}. {way_out}".strip()) from None


def places_among(numbers: Numbers, indices: Any) -> np.ndarray:
    """Return what `select` was given, as places from 0 up to the length."""
    places = np.asarray(list(indices) if isinstance(indices, Iterator) else indices)
    if places.ndim != 1 or (places.size and places.dtype.kind not in "iub"):
        found = f"{places.dtype} of the shape {places.shape}"
        raise UsageError(f"select takes a list of whole numbers, a slice or a mask of booleans, not {found}.")
    if places.dtype == bool:
        if len(places) != len(numbers):
            raise UsageError(f"The mask has {len(places):,} booleans, and the dataset {len(numbers):,} samples.")
        return np.flatnonzero(places)
    if places.size:
        number_at(numbers, places.min())
        number_at(numbers, places.max())
    return places.astype(np.int64) % max(1, len(numbers))


def take(numbers: Numbers, places: np.ndarray) -> np.ndarray:
    """Return the `numbers` at `places`."""
    if isinstance(numbers, range):
        return numbers.start + numbers.step * places.astype(np.int64)
    return numbers[places]
