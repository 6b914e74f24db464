"""Why a job whose rows have all been tried is not committed: it needs an option, or has rejected too many."""

import contextlib

from ..errors import ConversionError
from ..format.listed_options import SETTLED
from ..format.mask_padding import usual_padding
from ..format.names import DATASET_JSON, REJECTED_CSV
from ..image.doubts import DOUBT_REASONS
from ..messages import some
from ..storage.web.faults import is_of_a_link, may_be_an_outage, outage
from ..targets.mask_classes import IN_COLOURS, LOSSY, NOT_IN_THE_MAP
from ..targets.mask_trial import fill_advice, white_level
from . import REFUSED, UNCOMMITTED_REJECTIONS, UNFINISHED_JOB, WORK
from .contents import Contents
from .job import Job
from .reports import stage_report

# So many of the rows, and so large a share of them, must fail for it to count as an outage.
_FEWEST_IN_AN_OUTAGE, _SHARE_IN_AN_OUTAGE = 20, 0.9


def check_good_enough(contents: Contents, job: Job) -> None:
    """Refuse a dataset that needs an option, has no records, or has too many rejected rows to replace an old one."""
    written, rejected = contents.written, contents.reasons.total()
    if job.recipe and contents.rows != job.recipe.source["rows"]:
        counts = f"{contents.rows:,} rows were written or rejected, of {job.recipe.source['rows']:,}"
        raise ConversionError(f"{counts}. Nothing was committed. Delete {job.out.path(WORK)}, and run again.")
    if doubt := _doubt_of_rejected_rows(contents, job) or _doubt_of_masks(contents, job):
        raise _doubt_refusal(doubt, contents, job)
    failed = sum(count for reason, count in contents.reasons.items() if may_be_an_outage(reason))
    if failed >= max(_FEWEST_IN_AN_OUTAGE, _SHARE_IN_AN_OUTAGE * contents.rows):
        _mark_as_refused(job)
        raise outage(f"{failed:,} of {contents.rows:,} rows were rejected. {_write_report(contents, job)} lists them.")
    if not written or (job.most_rejected is not None and rejected > job.most_rejected):
        if any(map(is_of_a_link, contents.reasons)):
            _mark_as_refused(job)
        raise _refusal(contents, job)


def _mark_as_refused(job: Job) -> None:
    """The next attempt then tries the failed links of its finished parts again."""
    job.out.store.write_json(job.out.path(f"{job.work}/{REFUSED}"), {})


def _settled(job: Job) -> list[str]:
    return job.recipe.options.get(SETTLED, []) if job.recipe else []


def _doubt_of_rejected_rows(contents: Contents, job: Job) -> str | None:
    """A few sound rows that lack an option may be left out. More than that are a part of the dataset."""
    reasons = {*DOUBT_REASONS, LOSSY, IN_COLOURS}
    if "mask_map" in _settled(job):
        reasons.add(NOT_IN_THE_MAP)
    doubted = sum(map(contents.reasons.__getitem__, reasons))
    if job.most_doubted is None or doubted <= job.most_doubted:
        return None
    examples = {reason: example for reason, example in contents.examples.items() if reason in reasons}
    found = " ".join(f"{each.path}: {each.detail}" for each in examples.values())
    if NOT_IN_THE_MAP in examples:
        found += " The tried masks were black and white. If white is an ignore index, map it to itself, as in 255=255."
    return f"An option is needed for {doubted:,} rows, and --max-rejected allows {job.most_doubted:,}. {found}"


def _doubt_of_masks(contents: Contents, job: Job) -> str | None:
    """Hold the options that the tried masks have settled against all masks. A dataset that exists keeps its own."""
    if not job.recipe or not job.recipe.plan.mask_dtype or job.repair or job.recipe.updates:
        return None
    dtype, options = job.recipe.plan.mask_dtype, job.recipe.options
    values = {value for tally in contents.tallies.values() for value in tally.mask_pixels or ()}
    if "mask_map" in _settled(job) and not options["mask_map"] and (white := white_level(dtype, values)):
        return f"The masks hold only 0 and {white}. For the classes 0 and 1, add --mask-map {white}=1."
    has_padded = not options.get("tile") or any("resized" in tally.changes for tally in contents.tallies.values())
    if "mask_fill" in _settled(job) and options["mask_fill"] == 0 and has_padded and usual_padding(dtype, values) != 0:
        return f"The masks have the classes {some(map(str, sorted(values)))}. {fill_advice(dtype)}"
    return None


def _write_report(contents: Contents, job: Job) -> str:
    """Write the rejected rows of a job that is not committed, and return the file's path."""
    out = job.out
    name = UNCOMMITTED_REJECTIONS if out.has(DATASET_JSON) else REJECTED_CSV
    if staged := stage_report(contents.sections_of(REJECTED_CSV), name, job).staged:
        with contextlib.suppress(FileNotFoundError):  # Another attempt has moved it.
            out.store.move(out.path(staged), out.path(name))
    return out.path(name)


def _doubt_refusal(doubt: str, contents: Contents, job: Job) -> ConversionError:
    """Without its recipe the job is in no other's way. Its parts stay, for a run with a higher --max-rejected."""
    job.out.delete(UNFINISHED_JOB)
    report = f" See {_write_report(contents, job)}." if contents.reasons else ""
    return ConversionError(f"Nothing was committed. {doubt}{report}")


def _refusal(contents: Contents, job: Job) -> ConversionError:
    """Return the error of a job that has rejected too many rows."""
    out, limit, reasons = job.out, job.most_rejected, contents.reasons
    report = _write_report(contents, job) if reasons else ""
    found = ", ".join(f"{count:,} {reason}" for reason, count in (reasons + contents.left_out).most_common(3))
    found = found or "no sample reached the writer"
    outcome = "The old dataset is kept. " if out.has(DATASET_JSON) else ""
    if contents.written:
        cause = f"{reasons.total():,} rows were rejected ({found}), and --max-rejected allows {limit:,}"
        return ConversionError(f"{cause}. {outcome}Mend the rows in {report}, or raise --max-rejected.")
    out.clear_work()  # There is nothing to resume, and other options should be welcome.
    detail = next(iter(contents.examples.values())).detail if reasons else ""
    first = f"The first: {detail} " if detail else ""
    advice = f"See {report}." if reasons else "See that some rows are kept, and that a function returns its sample."
    return ConversionError(f"No row converted ({found}). {first}{outcome}{advice}")
