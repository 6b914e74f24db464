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
from .metadata import DatasetInfo, ShardInfo
from .ownership import OWNED, check_room, owned
from .receipts import SHARD_RECEIPT, Receipts, ShardReceipt
from .side_files import rejected_csv, side_files
from .tally import Tally

_STAGING = f"{Folders.WORK}/commit"


def commit(shards: list[Shard], rejections: list[Rejection], to: Destination) -> None:
    """Safe to repeat. Until the journal is written, an old dataset in OUT is untouched."""
    folders, store = to.folders, to.folders.store
    journal.finish_swap(folders)
    if not store.names(folders.work) and _is_whole(folders):
        return  # A retry of a commit that went through, or a rerun that found nothing to do.

    found = _Found(shards, rejections, to)
    _refuse_if_too_bad(sum(tally.records for tally in found.tallies.values()), found.rejections, to)
    names = found.final_names()
    dataset, texts = _described(found, names, to)
    check_room(folders, dataset.splits, texts)
    current = {METADATA, *dataset.files, *names.values()}

    moves: dict[str, str] = {}  # From each final name to the staged file that is to have it.
    for staged in journal.for_each(lambda pair: _stage_shard(pair[0], pair[1], names, to), found.shards, folders):
        moves |= staged
    moves |= _stage_texts({**texts, METADATA: dataset.to_text()}, current, to)

    old = owned(folders) | {f"{Folders.DONE}/{name}" for name in store.names(f"{folders.out}/{Folders.DONE}")}
    staying = (current | {f"{Folders.DONE}/{shard.key}{SHARD_RECEIPT}" for shard in shards}) - moves.keys()
    journal.swap(folders, old - staying if to.job else old, moves)


class _Found:
    """What the receipts of all shards add up to."""

    def __init__(self, shards: list[Shard], rejections: list[Rejection], to: Destination) -> None:
        self.rejections, self._compression = list(rejections), to.compression
        self.tallies: dict[str, Tally] = collections.defaultdict(Tally)
        self.filled: dict[str, list[ShardInfo]] = collections.defaultdict(list)  # By split, where they lie now.
        self.shards: list[tuple[Shard, ShardReceipt]] = []
        receipts = Receipts(to.folders, to.repair)
        for shard in shards:
            if (receipt := receipts.shard(shard.key)) is None:
                gone = f"The shard {shard.key} has gone from {to.folders.out}"
                raise ConversionError(f"{gone}. Run the same command again.")
            self._add(shard, receipt)

    def _add(self, shard: Shard, receipt: ShardReceipt) -> None:
        for piece in receipt.pieces:
            self.tallies[shard.split].add(Tally.from_json(piece.tally))
            self.rejections += itertools.starmap(Rejection, piece.rejections)
        if receipt.size:
            records = sum(piece.tally["records"] for piece in receipt.pieces)
            self.filled[shard.split].append(ShardInfo(receipt.file, records, receipt.size, receipt.sha256))
        self.shards.append((shard, dataclasses.replace(receipt, pieces=[])))  # All pieces may not fit in memory.

    def final_names(self) -> dict[str, str]:
        """By present name. Empty shards are dropped, and the rest numbered."""
        return {
            info.file: shard_name(split, number, len(infos), self._compression)
            for split, infos in self.filled.items()
            for number, info in enumerate(infos)
        }


def _described(found: _Found, names: dict[str, str], to: Destination) -> tuple[DatasetInfo, dict[str, str]]:
    """What dataset.json is to say, and the texts of the files beside it."""
    splits = {
        split: (found.tallies[split], [dataclasses.replace(info, file=names[info.file]) for info in infos])
        for split, infos in sorted(found.filled.items())
    }
    dataset = describe(splits, found.rejections, to)
    texts = ({REJECTED: rejected_csv(found.rejections)} if found.rejections else {}) | side_files(dataset)
    indexes = [index_name(names[receipt.file]) for _, receipt in found.shards if receipt.index]
    return dataclasses.replace(dataset, files=sorted([*texts, *indexes])), texts


def _stage_texts(texts: dict[str, str], current: set[str], to: Destination) -> dict[str, str]:
    """The moves that put `texts` in place, with the list of our files and the job for later repairs."""
    folders = to.folders
    documents: dict[str, Any] = {OWNED: sorted(current)}
    if to.job:
        documents[f"{Folders.DONE}/job.json"] = to.job.to_json()
    moves = {name: f"{_STAGING}/{name.rpartition('/')[2]}" for name in [*documents, *texts]}
    for name, document in documents.items():
        folders.store.write_json(folders.path(moves[name]), document)
    for name, text in texts.items():
        folders.store.write(folders.path(moves[name]), text.encode(errors="backslashreplace"))
    return moves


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
    name = f"{shard.key}{SHARD_RECEIPT}"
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
