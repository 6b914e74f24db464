"""The note in OUT of a Dataflow job that may be alive. A job outlives its launcher, and so the launcher's claim on OUT.

The note is written before the job is submitted, and deleted only once the job is known to have ended.
"""

import dataclasses
from dataclasses import dataclass

from ..errors import UsageError
from ..format.names import STATE_FOLDER
from .folder import OutFolder

SUBMISSION = f"{STATE_FOLDER}/submission.json"


@dataclass(frozen=True)
class Submission:
    """What it takes to find a job again."""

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
    stored = out.read_state(SUBMISSION)
    return Submission(**stored) if stored else None


def refuse_if_submitted(out: OutFolder) -> None:
    """Keep a run that cannot ask Dataflow out of an OUT whose job may be alive."""
    earlier = find_submission(out)
    if earlier:
        raise UsageError(
            f"The Dataflow job {earlier} may still be writing to {out.root}. Run the command that started it to "
            f"find it again, or if it has ended, delete {out.path(SUBMISSION)}."
        )


def forget_submission(out: OutFolder) -> None:
    """Delete the note of a job that has ended."""
    out.store.delete(out.path(SUBMISSION))
