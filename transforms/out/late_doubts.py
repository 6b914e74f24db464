"""Doubts that the trial has missed, and that show only once every row has been tried. Nothing is then committed."""

from ..format.listed_options import SETTLED
from ..format.mask_padding import usual_padding
from ..image.doubts import DOUBT_REASONS
from ..messages import some
from ..targets.mask_classes import IN_COLOURS, LOSSY, NOT_IN_THE_MAP
from ..targets.mask_trial import fill_advice, white_level
from .contents import Contents
from .job import Job


def late_doubt(contents: Contents, job: Job) -> str | None:
    """Say what the rows contradict, and which option settles it."""
    return _about_rejected_rows(contents, job) or _about_masks(contents, job)


def _settled(job: Job) -> list[str]:
    return job.recipe.options.get(SETTLED, []) if job.recipe else []


def _about_rejected_rows(contents: Contents, job: Job) -> str | None:
    """A few sound rows that lack an option may be left out. More than that are a part of the dataset."""
    reasons = {*DOUBT_REASONS, LOSSY, IN_COLOURS}
    if "mask_map" in _settled(job):
        reasons.add(NOT_IN_THE_MAP)
    doubted = [rejection for rejection in contents.rejections if rejection.reason in reasons]
    if job.most_doubted is None or len(doubted) <= job.most_doubted:
        return None
    examples = {each.reason: each for each in sorted(doubted, key=lambda each: each.row or 0, reverse=True)}
    found = " ".join(f"{each.path}: {each.detail}" for each in examples.values())
    if NOT_IN_THE_MAP in examples:
        found += " The tried masks were black and white. If white is an ignore index, map it to itself, as in 255=255."
    return f"An option is needed for {len(doubted):,} rows, and --max-rejected allows {job.most_doubted:,}. {found}"


def _about_masks(contents: Contents, job: Job) -> str | None:
    """Hold the options that the tried masks have settled against all masks. A dataset that exists keeps its own."""
    if not job.recipe or not job.recipe.plan.mask_dtype or job.repair or job.recipe.updates:
        return None
    dtype, options = job.recipe.plan.mask_dtype, job.recipe.options
    values = {value for tally in contents.tallies.values() for value in tally.mask_pixels or ()}
    if "mask_map" in _settled(job) and not options["mask_map"] and (white := white_level(dtype, values)):
        return f"The masks hold only 0 and {white}. For the classes 0 and 1, add --mask-map {white}=1."
    if "mask_fill" in _settled(job) and options["mask_fill"] == 0 and usual_padding(dtype, values) != 0:
        return f"The masks have the classes {some(map(str, sorted(values)))}. {fill_advice(dtype)}"
    return None
