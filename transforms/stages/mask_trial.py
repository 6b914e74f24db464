"""Judging a source's masks before anything is written: their dtype, and the options that they settle or need."""

import itertools
from collections.abc import Iterator
from typing import Any

from ..errors import failure_at
from ..manifest.loader import PlacedRow
from ..manifest.read_ahead import read_ahead
from ..manifest.scan import Scan
from ..options import DecodeOptions, ResizeOptions
from ..sample import Part, Sample
from ..targets.mask import Mask
from ..targets.mask_trial import MaskTrial

_MOST_EMPTY_MASKS = 5000  # Where defects are rare, the trial rows may have only empty masks.


def _try_masks(scan: Scan, options: DecodeOptions, fill: int | None) -> MaskTrial:
    """Open the masks of the trial rows, and refuse those that need another option.

    If all are empty, look further for one that is not.
    """
    trial = MaskTrial(options)
    for sample in scan.trial_samples():
        _add(trial, sample)
    if trial.has_only_empty_masks:
        for sample in itertools.islice(_all_samples(scan), _MOST_EMPTY_MASKS):
            _add(trial, sample)
            if not trial.has_only_empty_masks:
                break
    if scan.is_checked:
        trial.check(fill or 0)
    return trial


def check_masks(scan: Scan, decoding: DecodeOptions, fill: int | None = None) -> str | None:
    """Refuse masks that need another option, and return the one dtype that all get."""
    if Mask.name not in scan.targets:
        return decoding.mask_dtype
    return _try_masks(scan, decoding, fill).dtype


def mask_defaults(scan: Scan, decoding: DecodeOptions, resizing: ResizeOptions) -> dict[str, Any]:
    """Return the values of the options that the masks settle. Raises UsageError where they cannot."""
    has_map = bool(decoding.mask_map or decoding.mask_threshold)
    needs_fill = resizing.fit == "pad" and resizing.mask_fill is None
    if Mask.name not in scan.targets or (has_map and not needs_fill):
        return {}
    trial = _try_masks(scan, decoding, resizing.mask_fill)
    defaults: dict[str, Any] = {}
    if not has_map:
        defaults["mask_map"] = trial.binary_map()
    if needs_fill and scan.is_checked:
        defaults["mask_fill"] = trial.padding()
    return defaults


def _add(trial: MaskTrial, sample: Sample) -> None:
    try:
        trial.add(sample.filename, sample.mask)
    except Exception as error:
        raise failure_at(f"the mask of {sample.filename}", error) from error


def _all_samples(scan: Scan) -> Iterator[Sample]:
    """Load each row without its image."""
    for numbered in scan.slices:
        rows = [
            PlacedRow(row._replace(image=b"unread"), number, Part(split, 0, 0, 0), 0)
            for number, split, row in itertools.islice(numbered.rows(), _MOST_EMPTY_MASKS)
            if split
        ]
        yield from read_ahead(scan.loader.load, rows, may_stop=True)
