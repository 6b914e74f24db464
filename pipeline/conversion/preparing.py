"""--min-size, --tile and --transform on the launcher: what the records will hold, and the job that makes them."""

import contextlib
import dataclasses
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..transforms.errors import UsageError
from ..transforms.manifest.manifest import Manifest
from ..transforms.manifest.plan import Plan
from ..transforms.options.settings import Settings
from ..transforms.out.job import Job
from ..transforms.prepare.declaring import what_it_gives
from ..transforms.stages.mask_trial import check_masks
from ..transforms.sync.begin import mass_removal
from ..transforms.sync.dealt import DealtUpdate
from ..transforms.sync.old_dataset import expected_types
from .graph import step_stages
from .planning import try_pictures


def transform_gives(manifest: Manifest, settings: Settings) -> dict[str, Any]:
    """Try the user's function on some rows, and return what it changes in their labels and columns."""
    *stages, _, _ = step_stages(manifest, settings, _draft(manifest, settings))
    return what_it_gives(manifest, [stage.step(manifest) for stage in stages])


def _draft(manifest: Manifest, settings: Settings) -> Plan:
    mask_dtype = check_masks(manifest, settings.decoding, settings.resizing.mask_fill)
    return Plan({}, None, mask_dtype=mask_dtype, uses_full_scale=try_pictures(manifest, settings).uses_full_scale)


def begin_dealt_update(update: DealtUpdate, manifest: Manifest, settings: Settings) -> Job:
    """Get OUT ready for a rerun or an update, or refuse it."""
    old = update.old
    if refusal := mass_removal(old, update.counts, manifest, settings):
        raise UsageError(refusal)
    draft = _draft(manifest, settings) if update.to_convert.rows else Plan({}, None)
    plan = dataclasses.replace(
        draft.in_piles(update.to_convert.splits, settings.preparing),
        expected=expected_types(old.info),
        mask_dtype=old.info.schema.mask.dtype if old.info.schema.mask else draft.mask_dtype,
    )
    return update.begin(plan)


@contextlib.contextmanager
def keeping_random_state() -> Iterator[None]:
    """A transform is called with the global generators seeded, also in this process."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
