"""A job: what is being written, where, and what may be reused."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..format.dataset_json import DatasetInfo
from ..format.listed_options import without_machine_paths
from ..format.schema import Schema
from ..manifest.plan import Plan
from ..options import ShardOptions
from . import WORK
from .folder import OutFolder, encoded


@dataclass(frozen=True)
class Recipe:
    """All that decides the bytes which `convert` writes. It is stored as job.json."""

    options: dict[str, Any]
    source: dict[str, Any]  # The number of its rows, and their manifest's name as `digest`.
    plan: Plan
    updates: dict[str, Any] | None = None  # What dataset.json is to say of them, if the job is an update.

    def to_json(self) -> dict[str, Any]:
        """Return the content of job.json."""
        document = {"options": self.options, "source": self.source, "plan": self.plan.to_json()}
        if self.updates:
            document["updates"] = self.updates
        return document

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Recipe":
        """Read what `to_json` wrote."""
        return cls(document["options"], document["source"], Plan.from_json(document["plan"]))

    def digest(self) -> str:
        """Return a name that only equal recipes share."""
        return hashlib.sha256(json.dumps(self.to_json(), sort_keys=True).encode()).hexdigest()[:16]


class Dealing(NamedTuple):
    """How a job whose rows give any number of records shares those out among shards."""

    sharding: ShardOptions
    spans: dict[str, tuple[int, int]]  # The numbers of each split's first and last row.
    old_shards: Sequence[tuple[str, str]] = ()  # The split and the key of each from which records are copied.
    old_bytes: dict[str, int] | None = None  # What those records take in each split.


@dataclass(frozen=True)
class Job:
    """What the workers and the commit need to know. A user's own pipeline has no recipe, and so cannot resume."""

    out: OutFolder
    layout: str
    schema: Schema
    compression: str
    recipe: Recipe | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # The digest of the recipe, if there is one.
    resume: bool = False  # There is unfinished work to go on from.
    repair: bool = False  # There is a finished dataset, whose sound shards stay.
    most_rejected: int | None = None  # Above this the old dataset is kept, and the new one is not committed.
    most_doubted: int | None = None  # Above this many rows that lack only an option, nothing is committed.
    found: str | None = None  # The digest of the dataset that it was planned against. With None, it replaces any.
    rules: dict[str, str] = field(default_factory=dict)  # For the ledgers of each split's parts.
    reads_web: bool = False
    dealing: Dealing | None = None  # It is None where each row gives one record.

    @property
    def plan(self) -> Plan | None:
        """Which row goes where, if that is known beforehand."""
        return self.recipe.plan if self.recipe else None

    @property
    def work(self) -> str:
        """The folder of its parts. A part's path thus proves which job wrote it, whatever else was left behind."""
        return f"{WORK}/{self.id}"

    def new_swap(self) -> str:
        """Return the id for one commit of this job."""
        return f"{self.id}-{uuid.uuid4().hex}"


def dataset_digest(info: DatasetInfo | None) -> str:
    """Return a text that tells a dataset from any other. It is empty if there is none."""
    if info is None:
        return ""
    as_listed = replace(info, options=info.options and without_machine_paths(info.options))
    return hashlib.sha256(encoded(as_listed.to_text())).hexdigest()


def job_of(swap: str | None) -> str | None:
    """Return the id of the job that a commit belongs to."""
    return swap.partition("-")[0] if swap else None
