"""What a conversion did, or what a dry run expects it to do."""

import collections
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..console import counted, from_here, ranked, size_text, table, time_text
from ..notebook import ShownInline
from ..transforms.checks import flag
from ..transforms.format.dataset_json import DatasetInfo
from ..transforms.format.listed_options import SETTLED
from ..transforms.format.names import DROPPED_CSV, REJECTED_CSV
from ..transforms.format.objects import OUTSIDE_THE_CROP
from ..transforms.format.rejections import read_rejected
from ..transforms.format.schema import Schema
from ..transforms.manifest.manifest import Manifest
from ..transforms.manifest.plan import Plan
from ..transforms.messages import as_typed, printable, some
from ..transforms.options.settings import MASK_OPTIONS, Settings
from ..transforms.storage.web.faults import is_of_a_link
from ..transforms.sync.changes import Counts
from ..transforms.targets.placing import NO_AREA
from ..transforms.targets.text import Text

if TYPE_CHECKING:  # It imports Beam, which logs warnings unless `convert` has silenced it first.
    from .planning import Trial

_START_SECONDS = 1.5  # Importing Beam and building the graph.
_MOST_HOSTS = 100


@dataclass
class Summary(ShownInline):
    """What `convert` returns.

    In a dry run, `written`, `rejected`, `reasons`, `bytes` and `seconds` are estimates from `sampled` rows.
    """

    out: str
    layout: str
    rows: int
    written: int
    rejected: int
    reasons: dict[str, int]  # Rejected rows, by reason.
    splits: dict[str, int]
    shards: int
    bytes: int
    classes: list[str] | None = field(repr=False)
    columns: dict[str, str]  # Which column played which role.
    changes: dict[str, int] = field(default_factory=dict)  # Images, by what was done to them.
    advice: list[str] = field(default_factory=list)
    seconds: float = 0
    unchanged: bool = False  # A rerun found nothing to do.
    dry_run: bool = False
    sampled: int = 0
    taken_for: str = ""  # The form that the source was found to have.
    repairs: dict[str, int] = field(default_factory=dict)  # How often each was made to an annotation.
    # With --sync, the rows that were added, removed, relabelled, changed or moved.
    update: dict[str, int] | None = None
    settled: dict[str, Any] = field(default_factory=dict)  # The options that nobody gave, and that the source settled.
    ignored: int = 0  # The files that --ignore has left out.
    files: dict[str, int] = field(default_factory=dict)  # Those below a folder, by their role.
    other_columns: list[str] = field(default_factory=list)  # Those that are stored as they are.
    lost: str | None = None  # It names any class or split whose every row was rejected.
    left_out: dict[str, int] = field(default_factory=dict)  # The rows that the user asked to leave out, by reason.
    unmatched: list[str] = field(default_factory=list)  # The names of --exclude that no row has.
    hosts: dict[str, int] = field(default_factory=dict)  # The rows that were rejected for a link, by its host.
    retried: int = 0  # With --sync, the rejected rows whose links were tried again.

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        out = from_here(self.out)
        if self.dry_run and self.update and not self.sampled:
            rows = [("Update", self._update_text()), *self._detail_rows(out)]
            return f"{printable(f'Dry run: nothing was written. To bring {out} up to date:')}\n{table(rows)}"
        if self.dry_run:
            title = f"Dry run: nothing was written. From a sample of {counted(self.sampled, 'row')}, expect:"
        elif self.unchanged:
            title = f"Nothing to do: {out} is up to date."
        else:
            title = f"Wrote {out} in {time_text(self.seconds)}."
        rows = [("Update", self._update_text()), *self._count_rows(out), *self._detail_rows(out)]
        if not self.dry_run:
            split = "train" if "train" in self.splits else next(iter(self.splits))
            rows.append(("Read it", f"imgshard.load({_quoted(out)}, split={_quoted(split)})"))
        return f"{printable(title)}\n{table(rows)}"

    def _update_text(self) -> str:
        counts = dict(self.update or {})
        moved = counts.pop("moved", 0)
        text = ", ".join(f"{count:,} {what}" for what, count in counts.items())
        if moved:
            text += f", {moved:,} moved to another split"
        if self.retried:
            text += f", {self.retried:,} tried again"
        return text

    def _count_rows(self, out: str) -> list[tuple[str, str]]:
        written = f"{counted(self.written, 'record')} in {counted(self.shards, 'shard')} ({size_text(self.bytes)})"
        if self.written + self.rejected != self.rows:
            written += f", from {counted(self.rows, 'row')}"
        rejected = f"{self.rejected:,}"
        if self.rejected:
            rejected += f": {ranked(self.reasons, 20)}"
        if self.dry_run:
            return [
                ("Written", f"about {written}"),
                ("Rejected", f"about {rejected}"),
                ("Time", f"about {time_text(self.seconds)} on this machine"),
            ]
        if self.rejected:
            rejected += f". See {out}/{REJECTED_CSV}"
        return [("Written", written), ("Rejected", rejected), ("At hosts", ranked(self.hosts, 5))]

    def _detail_rows(self, out: str) -> list[tuple[str, str]]:
        repairs = ranked(self.repairs, 20)
        if not self.repairs.keys().isdisjoint((NO_AREA, OUTSIDE_THE_CROP)):
            repairs += f". See {out}/{DROPPED_CSV}"
        rows = [
            ("Left out", ranked(self.left_out)),
            ("Changed", ranked(self.changes, 20)),
            ("Repaired", repairs),
            ("Source", self.taken_for),
            ("Files", ranked(self.files) if self.dry_run else ""),
            ("Taken as", " ".join(as_typed(flag(name), str(value)) for name, value in self.settled.items())),
            ("Ignored", counted(self.ignored, "file") if self.ignored else ""),
            ("Layout", self.layout),
            ("Columns", ", ".join(f"{role}: {name}" for role, name in self.columns.items())),
            ("Also kept", some(self.other_columns, 20)),
            ("Splits", ranked(self.splits)),
        ]
        if self.classes:
            rows.append(("Classes", f"{len(self.classes):,}: {some(self.classes, 5)}"))
        return rows + [("Advice", line) for line in self.advice]


def _quoted(text: str) -> str:
    """Return `text` as a Python literal, in double quotes where that needs no escape."""
    if '"' in text or "\\" in text:
        return repr(text)
    return f'"{text}"'


def outcome(info: DatasetInfo, manifest: Manifest, unchanged: bool) -> Summary:
    """Sum up a finished dataset."""
    return Summary(
        out=info.path,
        layout=info.layout,
        rows=manifest.rows,
        written=info.records,
        rejected=sum(info.rejected.values()),
        reasons=info.rejected,
        hosts=_failing_hosts(info),
        splits=info.counts,
        shards=len(info.shards),
        bytes=sum(shard.bytes for shard in info.shards),
        classes=info.classes,
        **_about_source(manifest),
        settled=_settled(info.options or {}),
        left_out=manifest.left_out | info.left_out,
        changes=info.changes,
        repairs=info.repairs,
        advice=_advice(manifest, info.schema),
        unchanged=unchanged,
    )


def _about_source(manifest: Manifest) -> dict[str, Any]:
    return {
        "columns": manifest.chosen,
        "taken_for": manifest.form,
        "ignored": manifest.ignored,
        "files": manifest.notation.roles,
        "other_columns": list(manifest.columns),
        "unmatched": manifest.unmatched,
    }


def _failing_hosts(info: DatasetInfo) -> dict[str, int]:
    """The detail of a link's fault starts with its host."""
    if not any(map(is_of_a_link, info.rejected)):
        return {}
    details = (each.detail for each in read_rejected(info.path) if is_of_a_link(each.reason))
    return dict(collections.Counter(detail.partition(" ")[0] for detail in details).most_common(_MOST_HOSTS))


def update_forecast(old: DatasetInfo, manifest: Manifest, schema: Schema, counts: Counts) -> Summary:
    """Sum up what an update would do. It tries no rows, so the other figures are those of the dataset as it is."""
    return replace(
        outcome(old, manifest, unchanged=False),
        splits=manifest.splits,
        classes=list(schema.classes) if schema.classes else None,
        changes={},
        repairs={},
        dry_run=True,
        update=counts._asdict(),
    )


def forecast(
    out: str, manifest: Manifest, schema: Schema, settings: Settings, plan: Plan, trials: dict[str, "Trial"], cores: int
) -> Summary:
    """Sum up what a conversion would do, by scaling each split's trial to all its rows."""
    reasons = collections.Counter(manifest.problems)
    left_out, sharding = collections.Counter(manifest.left_out), settings.sharding
    size = seconds = records = 0.0
    dealt_shards = 0
    for split, trial in trials.items():
        rows = manifest.sound_rows[split]
        reasons.update({reason: round(trial.scaled(count, rows)) for reason, count in trial.reasons.items()})
        left_out.update({reason: round(trial.scaled(count, rows)) for reason, count in trial.left_out.items()})
        size += trial.size(rows)
        records += trial.scaled(trial.records, rows)
        dealt_shards += sharding.shard_count(round(trial.scaled(trial.records, rows)), trial.size(rows))
        seconds += trial.scaled(trial.seconds, rows)
    rejected, fans_out = min(manifest.rows, reasons.total()), settings.preparing.fans_out
    return Summary(
        out=out,
        layout=settings.records.layout,
        rows=manifest.rows,
        written=round(records) if fans_out else manifest.rows - rejected,
        left_out=dict(left_out),
        rejected=rejected,
        reasons=dict(reasons),
        splits=manifest.splits,
        shards=dealt_shards if fans_out else sum(split.shards for split in plan.splits.values()),
        bytes=round(size),
        classes=list(schema.classes) if schema.classes else None,
        **_about_source(manifest),
        settled=_settled(settings.to_json()),
        advice=_advice(manifest, schema),
        seconds=_START_SECONDS + seconds / cores,
        dry_run=True,
        sampled=sum(len(trial.sizes) for trial in trials.values()),
    )


def _settled(listed: dict[str, Any]) -> dict[str, Any]:
    """Leave out those that go on from former defaults, and are no news."""
    names = [name for name in listed.get(SETTLED, ()) if name in (*MASK_OPTIONS, "label_separator", "group_by")]
    return {name: listed[name] for name in names if listed[name] not in (None, "none")}


def _advice(manifest: Manifest, schema: Schema) -> list[str]:
    """Say what else the source offers, and what would let every text in."""
    advice = list(manifest.advice)
    texts = manifest.targets.get(Text.name)
    if not (isinstance(texts, Text) and schema.charset and schema.max_length):
        return advice
    missing = schema.charset.missing(texts.characters)
    if missing:
        advice.append(f"The charset lacks {some(map(repr, missing), 100)}.")
    if texts.longest > schema.max_length:
        advice.append(f"--max-length {texts.longest} would fit every text.")
    return advice
