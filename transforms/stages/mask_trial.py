"""Judging a source's masks before anything is written: their dtype, and the options that they settle or need."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ..errors import BadRow, UsageError, failure_at
from ..image.large_tiff import LargeTiff
from ..manifest.manifest import Manifest
from ..options import DecodeOptions, ResizeOptions
from ..sample import Sample
from ..targets.mask import Mask
from ..targets.mask_trial import MaskTrial

_MOST_EMPTY_MASKS = 5000  # Where defects are rare, the trial rows may have only empty masks.


def _try_masks(manifest: Manifest, options: DecodeOptions, fill: int | None) -> MaskTrial:
    """Open the masks of the trial rows, and refuse those that need another option.

    If all are empty, look further for one that is not.
    """
    trial = MaskTrial(options)
    for sample in manifest.trial_samples():
        _add(trial, sample)
    if trial.has_only_empty_masks:
        for sample in _first_masks(manifest):
            _add(trial, sample)
            if not trial.has_only_empty_masks:
                break
    if manifest.is_checked:
        trial.check(fill or 0)
    return trial


def check_masks(manifest: Manifest, decoding: DecodeOptions, fill: int | None = None) -> str | None:
    """Refuse masks that need another option, and return the one dtype that all get."""
    if Mask.name not in manifest.targets:
        return decoding.mask_dtype
    return _try_masks(manifest, decoding, fill).dtype


def mask_defaults(
    manifest: Manifest, decoding: DecodeOptions, resizing: ResizeOptions, has_tiles: bool = False
) -> dict[str, Any]:
    """Return the values of the options that the masks settle. Raises UsageError where they cannot."""
    has_map = bool(decoding.mask_map or decoding.mask_threshold)
    needs_fill = resizing.fit == "pad" and resizing.mask_fill is None
    may_need_fill = has_tiles and resizing.mask_fill is None  # Only a picture that is smaller than a tile does.
    if Mask.name not in manifest.targets or (has_map and not (needs_fill or may_need_fill)):
        return {}
    trial = _try_masks(manifest, decoding, resizing.mask_fill)
    defaults: dict[str, Any] = {}
    if not has_map:
        defaults["mask_map"] = trial.binary_map()
    if needs_fill and manifest.is_checked:
        defaults["mask_fill"] = trial.padding()
    elif may_need_fill:
        with contextlib.suppress(UsageError):
            defaults["mask_fill"] = trial.padding()
    return defaults


def _add(trial: MaskTrial, sample: Sample) -> None:
    try:
        with contextlib.suppress(BadRow):
            trial.add(sample.filename, sample.mask.overview() if isinstance(sample.mask, LargeTiff) else sample.mask)
    except Exception as error:
        raise failure_at(f"the mask of {sample.filename}", error) from error


def _first_masks(manifest: Manifest) -> Iterator[Sample]:
    """Load the first rows, without their images."""
    rows = manifest.first_rows(manifest.may_be_tried, _MOST_EMPTY_MASKS, with_bytes=True)
    return manifest.samples([each._replace(row=each.row._replace(image=b"unread")) for each in rows])
