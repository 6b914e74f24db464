"""Who may write to OUT: the run that holds its lock, once earlier runs and the jobs that they submitted are over."""

import contextlib
import dataclasses
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import ConversionError, UsageError
from ..format.documents import SubmissionJson, only
from ..storage.threads import tidy_up
from . import RUNS, SPOOL, SUBMISSION
from .fence import taken_over
from .folder import OutFolder
from .lock import has_claim, locked


@contextlib.contextmanager
def claimed(out: OutFolder) -> Iterator[OutFolder]:
    """Hold OUT for a conversion, and leave behind neither spooled images nor folders that stayed empty.

    The run calls `shut_out_others` before it looks at the dataset, once it has no earlier job to wait for.
    """
    held = OutFolder(out.root, uuid.uuid4().hex)
    with locked(held):
        if not held.fence:
            _clean_up(held)  # A killed run may have left a whole unpacked archive, whose room this one needs.
        try:
            yield held
        finally:
            tidy_up(lambda: _clean_up(held))


def other_runs(out: OutFolder) -> set[str]:
    """Return the other runs that have a permit or a draft in a bucket."""
    return {name.partition("/")[0] for name in out.store.walk(out.path(RUNS))} - {out.run}


def shut_out_others(out: OutFolder) -> None:
    """Revoke the permits of earlier runs. They, or their workers, may only be standing still."""
    if out.fence and (others := other_runs(out)):
        if not has_claim(out):  # Then a later run may be among them.
            raise taken_over(out.root)
        for run in others:
            out.fence.revoke_permit(run)


def give_up_permit(out: OutFolder) -> None:
    """End the writing of this run and its workers."""
    if out.run and out.fence:
        out.fence.revoke_permit(out.run)


def _clean_up(out: OutFolder) -> None:
    """Delete the spool and the permit, unless a job that may still be alive needs them."""
    with contextlib.suppress(OSError):
        if find_submission(out):
            return
        with contextlib.suppress(ConversionError):  # Without the claim or the permit, it is a later run's spool.
            if not out.fence or has_claim(out):
                out.store.delete_tree(out.path(SPOOL))
        give_up_permit(out)


@dataclass(frozen=True)
class Submission:
    """What it takes to find a Dataflow job again, which outlives its launcher and the launcher's lock.

    The note is written before the job is submitted, and deleted only once the job is known to have ended.
    """

    project: str
    region: str
    name: str
    command: str  # A digest of SOURCE and the options.
    recipe: str  # The id of the `Job` that it does.
    id: str | None = None  # Dataflow's, once it has answered.

    def write(self, out: OutFolder) -> None:
        """Leave the note in `out`."""
        out.store.write_json(out.path(SUBMISSION), dataclasses.asdict(self))

    def __str__(self) -> str:
        return f"{self.id or self.name} ({console_address(self.project, self.region, self.id)})"


def console_address(project: str, region: str, job_id: str | None) -> str:
    """Return the job's page in Google's console, or without an id, the list of the project's jobs."""
    page = f"jobs/{region}/{job_id}" if job_id else "jobs"
    return f"https://console.cloud.google.com/dataflow/{page}?project={project}"


def find_submission(out: OutFolder) -> Submission | None:
    """Return the note that `out` holds, if any."""
    stored = out.read_state(SUBMISSION, SubmissionJson)
    return Submission(**only(stored, SubmissionJson)) if stored else None


def refuse_if_submitted(out: OutFolder) -> None:
    """Keep a run that cannot ask Dataflow out of an OUT whose job may be alive."""
    earlier = find_submission(out)
    if earlier:
        raise UsageError(
            f"The Dataflow job {earlier} may still be writing to {out.root}. Run the command that started it to "
            f"find it again, or if it has ended, delete {out.path(SUBMISSION)}."
        )
