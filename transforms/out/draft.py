"""The dataset that a job's shards would make: whether it is good enough, its shards' names, and its small files."""

import collections
import dataclasses
import itertools

from ..errors import ConversionError
from ..format.dataset_json import ShardInfo
from ..format.names import DATASET_JSON, DROPPED_CSV, REJECTED_CSV, index_name, shard_name
from ..format.rejections import rejected_csv
from ..format.side_files import side_files
from . import DATASET_COPY, FINISHED_JOB, OWNED_FILES, UNCOMMITTED_REJECTIONS, UNFINISHED_JOB, WORK
from .contents import Contents
from .describe import describe
from .folder import OutFolder, compact_json, encoded
from .job import Job
from .late_doubts import late_doubt
from .ownership import check_room
from .staging import NamedShard


def check_good_enough(contents: Contents, job: Job) -> None:
    """Refuse a dataset that needs an option, has no records, or has too many rejected rows to replace an old one."""
    written, rejected = contents.written, len(contents.rejections)
    if job.plan and written + rejected != job.plan.rows:
        counts = f"{written:,} rows were written and {rejected:,} rejected, of {job.plan.rows:,}"
        raise ConversionError(f"{counts}. Nothing was committed. Delete {job.out.path(WORK)}, and run again.")
    if doubt := late_doubt(contents, job):
        raise _doubt_refusal(doubt, contents, job)
    if not written or (job.most_rejected is not None and rejected > job.most_rejected):
        raise _refusal(contents, job)


def name_shards(contents: Contents, job: Job) -> list[NamedShard]:
    """Return the shards in their order. Empty ones get no name, and the others are numbered."""
    shards = sorted(contents.shards, key=lambda shard: (shard.split, len(shard.key), shard.key))
    names = {}
    for split, of_split in itertools.groupby(shards, lambda shard: shard.split):
        filled = [shard for shard in of_split if shard.info.bytes]
        for number, shard in enumerate(filled):
            names[shard.key] = shard_name(split, number, len(filled), job.compression)
    taken = {*names.values(), *map(index_name, names.values())}
    return [NamedShard(each, names.get(each.key, ""), taken & {each.info.file, each.index_file}) for each in shards]


def small_files(contents: Contents, named: list[NamedShard], job: Job) -> dict[str, str]:
    """Return the text of dataset.json, of the files beside it, and of the state that later runs need."""
    shards: dict[str, list[ShardInfo]] = {}
    for shard, name, _ in named:
        if name:
            shards.setdefault(shard.split, []).append(dataclasses.replace(shard.info, file=name))
    dataset = describe(shards, contents.tallies, contents.rejections, job)
    texts = side_files(dataset)
    if contents.rejections:
        texts[REJECTED_CSV] = rejected_csv(contents.rejections)
    if dropped := [line for tally in contents.tallies.values() for line in tally.dropped]:
        texts[DROPPED_CSV] = rejected_csv(dropped)
    check_room(job.out, dataset.splits, texts)

    names = [shard.file for shard in dataset.shards]
    indexes = [index_name(name) for name in names] if job.compression == "none" else []
    dataset = dataclasses.replace(dataset, files=sorted([*texts, *indexes]))
    dataset_json = dataset.to_text()
    state = {OWNED_FILES: compact_json(sorted({DATASET_JSON, *dataset.files, *names}))}
    if job.recipe:
        state[FINISHED_JOB] = compact_json(job.recipe.to_json())
    if dataset.updates:
        state[DATASET_COPY] = dataset_json
    return {**state, **texts, DATASET_JSON: dataset_json}


def _write_report(contents: Contents, out: OutFolder) -> str:
    """Write the rejected rows of a job that is not committed, and return the file's path."""
    report = out.path(UNCOMMITTED_REJECTIONS if out.has(DATASET_JSON) else REJECTED_CSV)
    out.store.write(report, encoded(rejected_csv(contents.rejections)))
    return report


def _doubt_refusal(doubt: str, contents: Contents, job: Job) -> ConversionError:
    """Without its recipe the job is in no other's way. Its parts stay, for a run with a higher --max-rejected."""
    job.out.delete(UNFINISHED_JOB)
    report = f" See {_write_report(contents, job.out)}." if contents.rejections else ""
    return ConversionError(f"Nothing was committed. {doubt}{report}")


def _refusal(contents: Contents, job: Job) -> ConversionError:
    """Return the error of a job that has rejected too many rows."""
    out, limit, rejections = job.out, job.most_rejected, contents.rejections
    report = _write_report(contents, out)
    reasons = collections.Counter(rejection.reason for rejection in rejections).most_common(3)
    found = ", ".join(f"{count:,} {reason}" for reason, count in reasons) or "no sample reached the writer"
    outcome = "The old dataset is kept. " if out.has(DATASET_JSON) else ""
    if contents.written:
        cause = f"{len(rejections):,} rows were rejected ({found}), and --max-rejected allows {limit:,}"
        return ConversionError(f"{cause}. {outcome}Mend the rows in {report}, or raise --max-rejected.")
    out.clear_work()  # There is nothing to resume, and other options should be welcome.
    first = f" The first: {min(rejections, key=lambda rejection: rejection.row or 0).detail}" if rejections else ""
    return ConversionError(f"No row converted ({found}).{first} {outcome}See {report}.")
