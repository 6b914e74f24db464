"""From finished shards to a dataset."""

import collections
import dataclasses
import itertools
import shutil
from typing import Any

from ..errors import ConversionError
from ..sample import Rejection
from . import journal
from .assemble import Shard
from .describe import describe
from .folders import METADATA, REJECTED, STATE, Folders, index_name, shard_name
from .job import Destination
from .metadata import ShardInfo
from .ownership import OWNED, check_room, owned
from .receipts import Receipts, ShardReceipt
from .side_files import rejected_csv, side_files
from .tally import Tally

_STAGING = f"{Folders.WORK}/commit"


def commit(shards: list[Shard], rejections: list[Rejection], to: Destination) -> None:
    """Safe to repeat. Until the journal is written, an old dataset in OUT is untouched."""
    folders, store = to.folders, to.folders.store
    journal.finish_swap(folders)
    if not store.names(folders.work) and _is_whole(folders):
        return  # A retry of a commit that went through, or a rerun that found nothing to do.

    receipts = Receipts(folders, to.repair)
    tallies: dict[str, Tally] = collections.defaultdict(Tally)
    infos: dict[str, list[ShardInfo]] = collections.defaultdict(list)
    kept: list[tuple[Shard, ShardReceipt]] = []
    rejections = list(rejections)
    for shard in shards:
        if (receipt := receipts.shard(shard.key)) is None:
            raise ConversionError(f"The shard {shard.key} has gone from {folders.out}. Run the same command again.")
        before = tallies[shard.split].records
        for piece in receipt.pieces:
            tallies[shard.split].add(Tally.from_json(piece.tally))
            rejections += itertools.starmap(Rejection, piece.rejections)
        if receipt.size:
            records = tallies[shard.split].records - before
            infos[shard.split].append(ShardInfo(receipt.file, records, receipt.size, receipt.sha256))
        kept.append((shard, dataclasses.replace(receipt, pieces=[])))  # The pieces of all shards may not fit memory.
    _refuse_if_too_bad(sum(tally.records for tally in tallies.values()), rejections, to)

    names = {}
    for split, members in infos.items():
        for number, info in enumerate(members):
            names[info.file] = shard_name(split, number, len(members), to.compression)
            members[number] = dataclasses.replace(info, file=names[info.file])
    texts = {REJECTED: rejected_csv(rejections)} if rejections else {}
    dataset = describe({name: (tallies[name], infos[name]) for name in sorted(infos)}, rejections, to)
    texts |= side_files(dataset)
    indexes = [index_name(names[receipt.file]) for _, receipt in kept if receipt.index]
    dataset = dataclasses.replace(dataset, files=sorted([*texts, *indexes]))
    check_room(folders, dataset.splits, texts)
    texts[METADATA] = dataset.to_text()

    moves: dict[str, str] = {}
    for staged in journal.for_each(lambda pair: _stage_shard(pair[0], pair[1], names, to), kept, folders):
        moves |= staged
    current = {METADATA, *dataset.files, *names.values()}
    documents: dict[str, Any] = {OWNED: sorted(current)}
    if to.job:
        documents[f"{Folders.DONE}/job.json"] = to.job.to_json()
    for name in [*documents, *texts]:
        moves[name] = f"{_STAGING}/{name.rpartition('/')[2]}"
        if name in texts:
            store.write(folders.path(moves[name]), texts[name].encode(errors="backslashreplace"))
        else:
            store.write_json(folders.path(moves[name]), documents[name])

    old = owned(folders) | {f"{Folders.DONE}/{name}" for name in store.names(f"{folders.out}/{Folders.DONE}")}
    staying = (current | {f"{Folders.DONE}/{shard.key}.shard.json" for shard in shards}) - moves.keys()
    journal.swap(folders, old - staying if to.job else old, moves)


def _is_whole(folders: Folders) -> bool:
    present = folders.store.names(folders.out)
    return METADATA in present and all(name.split("/")[0] in present for name in owned(folders))


def _stage_shard(shard: Shard, receipt: ShardReceipt, names: dict[str, str], to: Destination) -> dict[str, str]:
    """The moves that put a shard, its index and its receipt in place. A shard that stays as it is needs none."""
    folders, store = to.folders, to.folders.store
    file = names.get(receipt.file, "")
    index = index_name(file) if receipt.index else ""
    moves = {new: old for new, old in ((file, receipt.file), (index, receipt.index)) if new != old}
    for new, old in moves.items():
        if not old.startswith(STATE):  # Renumbered, as another shard has become empty or stopped being so.
            moves[new] = f"{_STAGING}/{new.rpartition('/')[2]}"
            with store.open(folders.path(old)) as source, store.create(folders.path(moves[new])) as target:
                shutil.copyfileobj(source, target, 1 << 20)
    name = f"{shard.key}.shard.json"
    if to.job and (moves or store.stat(f"{folders.work}/{name}")):
        whole = Receipts(folders, to.repair).shard(shard.key)
        assert whole
        store.write_json(folders.path(f"{_STAGING}/{name}"), whole.moved(file, index).to_json())
        moves[f"{Folders.DONE}/{name}"] = f"{_STAGING}/{name}"
    return moves


def _refuse_if_too_bad(written: int, rejections: list[Rejection], to: Destination) -> None:
    folders, limit = to.folders, to.job.most_rejected if to.job else None
    if to.job and written + len(rejections) != to.job.plan.rows:
        counts = f"{written:,} rows were written and {len(rejections):,} rejected, of {to.job.plan.rows:,}"
        raise ConversionError(f"{counts}. Nothing was committed. Delete {folders.work}, and run again.")
    if written and (limit is None or len(rejections) <= limit):
        return
    has_old = folders.store.stat(folders.path(METADATA))
    report = folders.path(f"{STATE}/{REJECTED}" if has_old else REJECTED)
    folders.store.write(report, rejected_csv(rejections).encode(errors="backslashreplace"))
    reasons = collections.Counter(rejection.reason for rejection in rejections).most_common(3)
    found = ", ".join(f"{count:,} {reason}" for reason, count in reasons) or "no sample reached the writer"
    outcome = "The old dataset is kept. " if has_old else ""
    if written:
        cause = f"{len(rejections):,} rows were rejected ({found}), and --max-rejected allows {limit:,}"
        raise ConversionError(f"{cause}. {outcome}Mend the rows in {report}, or raise --max-rejected.")
    folders.store.delete_tree(folders.work)  # There is nothing to resume, and other options should be welcome.
    first = f" The first: {min(rejections, key=lambda r: r.row or 0).detail}" if rejections else ""
    raise ConversionError(f"No row converted ({found}).{first} {outcome}See {report}.")
