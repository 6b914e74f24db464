"""One run of `convert`: what it writes where, and what it may reuse."""

from dataclasses import dataclass
from typing import Any

from ..record.schema import Schema
from .folders import Folders
from .plan import Plan


@dataclass(frozen=True)
class Job:
    folders: Folders
    plan: Plan
    identity: dict[str, Any]  # The options and the source's digest. Runs with the same identity give the same bytes.
    resume: bool = False  # There is unfinished work to go on from.
    repair: bool = False  # There is a finished dataset, whose sound shards stay.
    most_rejected: int | None = None  # Above this the old dataset is kept, and the new one not committed.

    @property
    def has_past(self) -> bool:
        return self.resume or self.repair

    def to_json(self) -> dict[str, Any]:
        return {**self.identity, "plan": self.plan.to_json()}


@dataclass(frozen=True)
class Destination:
    """What `WriteDataset` writes, and where. A user's own pipeline has no job."""

    folders: Folders
    layout: str
    schema: Schema
    compression: str
    job: Job | None

    @property
    def repair(self) -> bool:
        return bool(self.job and self.job.repair)
