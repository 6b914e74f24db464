"""From finished shards to a dataset. Until the journal is stored, an old dataset in OUT is untouched."""

import collections
import dataclasses
import hashlib
import json
import posixpath
import shutil
from typing import Any

from .. import storage
from ..errors import ConversionError, ImgshardError
from ..format.dataset_json import ShardInfo
from ..format.names import DATASET_JSON, DROPPED_CSV, REJECTED_CSV, STATE_FOLDER, index_name, shard_name
from ..format.rejections import Rejection, rejected_csv
from ..format.side_files import side_files
from ..format.tally import Tally
from .arrangement import Shard
from .checkpoints import SHARD_CHECKPOINT, Checkpoints, ShardCheckpoint
from .describe import describe
from .job import Job
from .journal import Journal, Placement, encoded, finish_swap
from .out_folder import DONE, FINISHED_JOB, JOURNAL, OWNED_FILES, WORK, is_ours
from .ownership import check_room, owned


def commit(shards: list[Shard], rejections: list[Rejection], job: Job) -> None:
    """Make the dataset. `rejections` are those that no part holds. It is safe to repeat, also at the same time."""
    while not _attempt(shards, rejections, job):
        pass  # Another attempt has overtaken this one. Finish its swap, or see that it is done.


def _attempt(shards: list[Shard], rejections: list[Rejection], job: Job) -> bool:
    """Return False if another attempt began its swap meanwhile, so that what this one has seen cannot be trusted."""
    out, checkpoints = job.out, Checkpoints(job)
    waiting = checkpoints.unfinished_shards()

    def is_overtaken() -> bool:
        # A swap deletes its journal only after the checkpoints, so asked in this order, one of the two shows it.
        return out.read_state(JOURNAL) is not None or checkpoints.unfinished_shards() != waiting

    if finish_swap(out):
        return True
    if not (waiting or job.repair) and out.has(DATASET_JSON):
        out.store.delete_tree(out.path(WORK))
        return True
    try:
        draft = _Draft(shards, rejections, job)
        is_good_enough = draft.is_good_enough()
        journal = draft.journal() if is_good_enough else None
    except (ImgshardError, OSError):
        if is_overtaken():
            return False
        raise
    if is_overtaken():
        return False
    if not is_good_enough:
        raise _refusal(draft.written, draft.rejections, job)
    if journal:
        journal.begin(out)
    else:
        out.store.delete_tree(out.path(WORK))
    return True


class _Draft:
    """What the checkpoints of all shards add up to."""

    def __init__(self, shards: list[Shard], rejections: list[Rejection], job: Job) -> None:
        self._job, self._out, self._shards = job, job.out, shards
        self.rejections = list(rejections)
        self._tallies: dict[str, Tally] = collections.defaultdict(Tally)
        self._filled: dict[str, list[ShardInfo]] = collections.defaultdict(list)  # By split, where they lie now.
        for shard in shards:
            self._add(shard)
        # Empty shards are dropped, and the others are numbered.
        self._final_names = {
            info.file: shard_name(split, number, len(infos), job.compression)
            for split, infos in self._filled.items()
            for number, info in enumerate(infos)
        }
        self._taken_names = {name for shard in self._final_names.values() for name in (shard, index_name(shard))}

    def _add(self, shard: Shard) -> None:
        checkpoint = self._checkpoint(shard)
        for part in checkpoint.parts:
            self._tallies[shard.split].add(Tally.from_json(part.tally))
            self.rejections += [Rejection(*cells) for cells in part.rejections]
        if checkpoint.size:
            info = ShardInfo(checkpoint.file, checkpoint.records, checkpoint.size, checkpoint.sha256)
            self._filled[shard.split].append(info)

    def _checkpoint(self, shard: Shard) -> ShardCheckpoint:
        """It is read again when it is needed again, since the parts of all shards may not fit in memory."""
        checkpoint = Checkpoints(self._job).shard(shard.key)
        if checkpoint is None:
            raise ConversionError(f"The shard {shard.key} has gone from {self._out.root}. Run the same command again.")
        return checkpoint

    @property
    def written(self) -> int:
        """The number of records."""
        return sum(tally.records for tally in self._tallies.values())

    def is_good_enough(self) -> bool:
        """Whether there are records, and few enough rejected rows for an old dataset to be given up."""
        job, rejected = self._job, len(self.rejections)
        if job.plan and self.written + rejected != job.plan.rows:
            counts = f"{self.written:,} rows were written and {rejected:,} rejected, of {job.plan.rows:,}"
            raise ConversionError(f"{counts}. Nothing was committed. Delete {self._out.path(WORK)}, and run again.")
        return self.written > 0 and (job.most_rejected is None or rejected <= job.most_rejected)

    def journal(self) -> Journal | None:
        """Return the swap that makes the dataset, or None if OUT is that dataset already."""
        out = self._out
        texts = self._texts()
        old = owned(out) | {f"{DONE}/{name}" for name in out.names_in(DONE) if is_ours(f"{DONE}/{name}")}

        files: dict[str, Placement] = {}
        for placements in storage.for_each(self._stage, self._shards, storage.is_url(out.root)):
            files |= {name: file._replace(replaces=name in old) for name, file in placements.items()}
        remove = sorted(old - files.keys() - texts.keys() - {file.staged for file in files.values()})
        moves_files = any(file.staged for file in files.values())
        if remove or moves_files or any(out.read(name) != encoded(text) for name, text in texts.items()):
            return Journal(remove, files, texts)
        return None

    def _texts(self) -> dict[str, str]:
        """Return dataset.json, the files beside it, and the state that later runs need."""
        job = self._job
        shards = {
            split: [dataclasses.replace(info, file=self._final_names[info.file]) for info in infos]
            for split, infos in sorted(self._filled.items())
        }
        dataset = describe(shards, self._tallies, self.rejections, job)
        texts = side_files(dataset)
        if self.rejections:
            texts[REJECTED_CSV] = rejected_csv(self.rejections)
        if dropped := [line for tally in self._tallies.values() for line in tally.dropped]:
            texts[DROPPED_CSV] = rejected_csv(dropped)
        check_room(self._out, dataset.splits, texts)

        indexes = [index_name(name) for name in self._final_names.values()] if job.compression == "none" else []
        dataset = dataclasses.replace(dataset, files=sorted([*texts, *indexes]))
        state = {OWNED_FILES: _compact(sorted({DATASET_JSON, *dataset.files, *self._final_names.values()}))}
        if job.recipe:
            state[FINISHED_JOB] = _compact(job.recipe.to_json())
        if dataset.updates:
            state[f"{DONE}/{DATASET_JSON}"] = dataset.to_text()
        return {**state, **texts, DATASET_JSON: dataset.to_text()}

    def _stage(self, shard: Shard) -> dict[str, Placement]:
        """Get a shard, its index and its checkpoint ready to be moved in. Return them by their final names."""
        checkpoint = self._checkpoint(shard)
        file = self._final_names.get(checkpoint.file, "")
        index = index_name(file) if checkpoint.index else ""
        placements = {}
        if file:
            placements[file] = Placement(self._staged(checkpoint.file, file), checkpoint.size, checkpoint.sha256)
        if index:
            placements[index] = self._small_file(self._staged(checkpoint.index, index), index)
        if self._job.recipe:
            name, text = f"{DONE}/{shard.key}{SHARD_CHECKPOINT}", _compact(checkpoint.moved(file, index).to_json())
            staged = "" if self._out.read(name) == encoded(text) else f"{self._job.work}/{shard.key}.done"
            if staged:
                self._out.store.write(self._out.path(staged), encoded(text))
            placements[name] = self._small_file(staged, name)
        return placements

    def _staged(self, present: str, final: str) -> str:
        """Return where a file waits to be moved in, or nothing if it has its final name already."""
        if present == final:
            return ""
        if present not in self._taken_names:  # It is new, or is only renamed as its split has more or fewer shards.
            return present
        # Another shard gets its name, and a swap could not be repeated if its moves had an order.
        out, staged = self._out, f"{self._job.work}/{posixpath.basename(final)}"
        with out.store.open(out.path(present)) as source, out.store.create(out.path(staged)) as copy:
            shutil.copyfileobj(source, copy, 1 << 20)
        out.store.flush(out.path(staged))
        return staged

    def _small_file(self, staged: str, final: str) -> Placement:
        data = self._out.store.read(self._out.path(staged or final))
        return Placement(staged, len(data), hashlib.sha256(data).hexdigest())


def _compact(document: Any) -> str:
    return json.dumps(document, separators=(",", ":"))


def _refusal(written: int, rejections: list[Rejection], job: Job) -> ConversionError:
    """Write the report of a job that is not committed, and return the error that points to it."""
    out, limit = job.out, job.most_rejected
    has_old_dataset = out.has(DATASET_JSON)
    report = out.path(f"{STATE_FOLDER}/{REJECTED_CSV}" if has_old_dataset else REJECTED_CSV)
    out.store.write(report, encoded(rejected_csv(rejections)))
    reasons = collections.Counter(rejection.reason for rejection in rejections).most_common(3)
    found = ", ".join(f"{count:,} {reason}" for reason, count in reasons) or "no sample reached the writer"
    outcome = "The old dataset is kept. " if has_old_dataset else ""
    if written:
        cause = f"{len(rejections):,} rows were rejected ({found}), and --max-rejected allows {limit:,}"
        return ConversionError(f"{cause}. {outcome}Mend the rows in {report}, or raise --max-rejected.")
    out.store.delete_tree(out.path(WORK))  # There is nothing to resume, and other options should be welcome.
    first = f" The first: {min(rejections, key=lambda rejection: rejection.row or 0).detail}" if rejections else ""
    return ConversionError(f"No row converted ({found}).{first} {outcome}See {report}.")
