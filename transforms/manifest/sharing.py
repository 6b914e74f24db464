"""The choices that need all rows at once: the sample of --limit, and the splits of --split and --folds.

The result depends on the seed and the rows, and not on their order.
"""

from dataclasses import replace

import numpy as np

from ..errors import UsageError
from ..format.splits import split_kind
from ..messages import as_typed, some
from ..options import SourceOptions
from .balance import FREE, share_out
from .chunk import FILENAME
from .copies import PictureFiles, picture_files
from .groups import groups_of, joined_by_copies
from .identity import UNPAIRED, Earlier, basename_keys, is_unique, joint_keys, pair_up, seeded_keys
from .manifest import NO_SPLIT, Manifest
from .splitting import hashed_splits
from .strata import rarest_classes


def limited(manifest: Manifest, options: SourceOptions) -> Manifest:
    """Return the manifest with only the rows that --limit draws."""
    by_chance = np.argsort(seeded_keys(_numbered_names(manifest), options.seed, "limit"))
    is_kept = manifest.marking(np.flatnonzero(manifest.is_kept)[by_chance[: options.limit]])
    return replace(manifest, is_kept=is_kept, is_selected=True)


def _numbered_names(manifest: Manifest) -> np.ndarray:
    """Return a key for each row that owes nothing to its label, so that a relabelled row stays in the sample."""
    names = manifest.name_keys()
    repeats_before = np.zeros(len(names), np.int64)
    repeated = np.flatnonzero(~is_unique(names))
    if repeated.size:
        order = repeated[np.lexsort((manifest.cell_keys()[repeated], names[repeated]))]
        repeats_before[order] = np.arange(len(order)) - np.searchsorted(names[order], names[order])
    return joint_keys(names, repeats_before)


def pooled_splits(manifest: Manifest, options: SourceOptions) -> list[str]:
    """Return those of the source's own splits whose rows are shared out. The others stay as they are."""
    own, source, option = list(manifest.splits), manifest.notation.name, _option(options)
    if options.pools_all_splits or len(own) == len(options.split) == 1:
        return own
    by_spelling = {split.casefold(): split for split in own}
    for name in options.split_from or ():
        if name.casefold() not in by_spelling:
            raise UsageError(f"--split-from names {name!r}, and the splits of {source} are {some(own)}. Name those.")
    stated = [by_spelling[name.casefold()] for name in options.split_from or ()]
    pooled = stated or [split for split in own if split_kind(split) == "train"]
    if not pooled:
        manifest.doubts.append(
            f"{option} shares out the training rows, and {source} has only {some(own)}. "
            "To share those out, add --split-from all."
        )
        return own
    asked = {split.casefold() for split in options.split}
    kinds = set() if stated else set(map(split_kind, options.split)) - {None}
    clashing = [each for each in own if each not in pooled and (each.casefold() in asked or split_kind(each) in kinds)]
    if clashing:
        manifest.doubts.append(
            f"{source} has a split {clashing[0]} of its own, and {option} would make another. To keep it, leave that "
            f"out of {option}. To share its rows out anew, add {as_typed('--split-from', ','.join(pooled + clashing))}."
        )
    return pooled + clashing


def shared_out(
    manifest: Manifest, pooled: list[str], options: SourceOptions, earlier: Earlier | None, finds_copies: bool
) -> Manifest:
    """Return the manifest with the rows of the `pooled` splits in those that --split or --folds asks for."""
    staying = [name for name in manifest.split_names if name not in pooled and manifest.is_in(name).any()]
    names = [*options.split, *staying]
    new_indices = [names.index(name) if name in staying else NO_SPLIT for name in manifest.split_names]
    row_splits = np.array([*new_indices, NO_SPLIT], np.int16)[manifest.row_splits]
    in_pool = (row_splits == NO_SPLIT) & manifest.is_kept
    row_splits[row_splits == NO_SPLIT] = 0
    manifest = replace(manifest, split_names=names, row_splits=row_splits, shares=options.split)
    if not in_pool.any():
        return manifest

    pool = replace(manifest, is_kept=in_pool)
    files = picture_files(manifest, in_pool) if finds_copies and len(options.split) > 1 else None
    groups = groups_of(pool, options.group_column)[in_pool]
    joined = joined_by_copies(groups, files.contents) if files else groups
    pinned = _pinned(pool, earlier, files) if earlier else np.full(len(groups), FREE)
    if options.balances_splits:
        plain = splits = _balanced(pool, options, joined, pinned)
        if earlier and not np.array_equal(joined, groups):  # An old row does not move because a copy has come.
            splits = np.where(pinned == FREE, splits, _balanced(pool, options, groups, pinned))
    else:
        shares = list(options.split.values())
        plain = np.concatenate([hashed_splits(chunk.cells(FILENAME), shares) for _, chunk in pool.chunks([FILENAME])])
        splits = _hashed_by_group(plain, groups, joined, pinned)
    if not earlier:
        splits = _with_no_split_empty(splits, joined, pool, options)

    row_splits[in_pool] = splits
    is_inferred = bool(staying) or not (np.array_equal(splits, plain) and np.array_equal(joined, groups))
    return replace(
        manifest,
        is_selected=manifest.is_selected or is_inferred or options.balances_splits,
        has_inferred_splits=is_inferred,
    )


def _option(options: SourceOptions) -> str:
    return "--folds" if options.folds else "--split"


def _balanced(pool: Manifest, options: SourceOptions, groups: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    _, classes = np.unique(rarest_classes(pool, options)[pool.is_kept], return_inverse=True)
    return share_out(list(options.split.values()), seeded_keys(groups, options.seed, "split"), classes, pinned)


def _hashed_by_group(hashed: np.ndarray, groups: np.ndarray, joined: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    """A row keeps its old split. A new one goes with an old copy of its picture, or else where the hash sends one."""
    own = np.where(pinned == FREE, hashed, pinned)
    leading_first = np.lexsort((groups, pinned == FREE, joined))
    leaders = leading_first[np.searchsorted(joined[leading_first], joined)]
    return np.where(pinned == FREE, own[leaders], pinned)


def _with_no_split_empty(splits: np.ndarray, groups: np.ndarray, pool: Manifest, options: SourceOptions) -> np.ndarray:
    """Give each empty split a group of the one that has most."""
    is_sound, splits = pool.is_sound[pool.is_kept], splits.copy()
    wanted = [index for index, share in enumerate(options.split.values()) if share > 0]
    for empty in np.setdiff1d(wanted, splits[is_sound]).tolist() if is_sound.any() else ():
        spare = max((np.unique(groups[is_sound & (splits == index)]) for index in wanted), key=len)
        if len(spare) < 2:
            count, column = len(np.unique(groups[is_sound])), options.group_column
            what, way_out = (
                (f"values of {column}", ", or add --group-by none") if column else ("different pictures", "")
            )
            pool.doubts.append(
                f"{_option(options)} asks for {len(wanted)} splits, and there are only {count} {what} to share out. "
                f"Ask for fewer{way_out}."
            )
            break
        splits[groups == spare[0]] = empty
    return splits


def _pinned(pool: Manifest, earlier: Earlier, files: PictureFiles | None) -> np.ndarray:
    """Return the split that each row has in the dataset already. A file that has moved keeps its name and version."""
    old, names = earlier.rows, pool.name_keys()
    basenames = np.concatenate([basename_keys(chunk.cells(FILENAME)) for _, chunk in pool.chunks([FILENAME])])
    rounds = [(old.cells, pool.cell_keys()), (old.names, names)]
    if files:
        rounds.append((joint_keys(old.basenames, old.images), joint_keys(basenames, files.versions)))
    rounds.append(
        (
            np.where(is_unique(old.basenames), old.basenames, old.names),
            np.where(is_unique(basenames), basenames, names),
        )
    )
    partners = pair_up(rounds)
    known = {name: index for index, name in enumerate(pool.shares or ())}
    indices = np.array([known.get(name, FREE) for name in old.split_names], int)
    pinned, is_old = np.full(len(names), FREE), partners != UNPAIRED
    pinned[is_old] = indices[old.splits[partners[is_old]]]
    return pinned
