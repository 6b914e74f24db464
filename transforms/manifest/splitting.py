"""The source's own splits: those that its rows state, or else those that a column, its name or its paths tell."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ..errors import UsageError
from ..format.splits import DEFAULT_SPLIT, check_split_name, split_kind, split_words
from ..messages import as_typed, some
from ..options import SourceOptions
from ..sources.split_names import is_held_out, split_named_in, split_of_source, splits_of_places
from ..targets.cells import as_word, decoded_text
from .chunk import FILENAME, SPLIT, Chunk, Distinct, column_key
from .manifest import NO_SPLIT, Manifest
from .paths import folders_in

_MOST_SPLITS = 100
_FEW_VALUES = 12
_SHORT_NAME = re.compile(r"[\w-]+( [\w-]+)?")  # A path or a caption may have a split's word in it too.
_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}
_WITHOUT_A_SPLIT = ("no split", "Other rows name one. Give it one, or remove the row.")

Named = tuple[list[str], np.ndarray]  # Some words, and for each row its index into those, or NO_SPLIT.


def with_own_splits(manifest: Manifest, options: SourceOptions, may_infer: bool) -> Manifest:
    """Return the manifest with the split that the source gives each row. Without any, all rows are for training."""
    nothing = np.full(len(manifest.is_kept), NO_SPLIT, np.int16)
    stated, indices = ([], nothing) if options.pools_all_splits else _words_in(manifest, SPLIT, _MOST_SPLITS)
    words = _without_flags(stated, manifest.chosen.get("split", ""))
    is_left_open = not (stated or options.split_column or options.pools_all_splits)
    if is_left_open and may_infer:
        manifest, (words, indices) = _inferred(manifest) or (manifest, ([], nothing))
    for word in words:
        check_split_name(word, f"{manifest.notation.name}, row {np.argmax(indices == words.index(word)) + 1}")

    spellings = {word.casefold(): word for word in sorted(words)}  # Train and train are one, which is spelt train.
    own = [spellings[word.casefold()] for word in words]
    names = sorted({*own, DEFAULT_SPLIT})
    row_splits = np.array([*map(names.index, own), NO_SPLIT], np.int16)[indices]
    is_unnamed = manifest.is_sound & (row_splits == NO_SPLIT)
    if words and not options.split and is_unnamed.any():
        manifest = _without_the_unnamed(manifest, is_unnamed)
    row_splits[manifest.is_sound & is_unnamed] = names.index(DEFAULT_SPLIT)
    is_inferred = own != stated
    manifest = replace(manifest, split_names=names, row_splits=row_splits, has_inferred_splits=is_inferred)
    return replace(manifest, is_selected=manifest.is_selected or is_inferred)


def splits_in(chunk: Chunk, names: list[str], shares: dict[str, float] | None) -> np.ndarray:
    """Return the index among `names` of each row's split, where the row alone tells it."""
    if shares:
        return hashed_splits(chunk.cells(FILENAME), list(shares.values()))
    stated, indices = Distinct.of(chunk.column(SPLIT))
    splits = np.array([names.index(name) if name else NO_SPLIT for name in stated], np.int16)[indices]
    splits[chunk.is_sound() & (splits == NO_SPLIT)] = names.index(DEFAULT_SPLIT)
    return splits


def hashed_splits(filenames: Iterable[str], shares: list[float]) -> np.ndarray:
    """Return the index of each file's share. It follows from the name alone, so that a row stays when others are added.

    This must never change.
    """
    digests = b"".join([hashlib.sha256(filename.encode()).digest()[:8] for filename in filenames])
    points = np.frombuffer(digests, ">u8") / 2**64 * sum(shares)
    indices = np.zeros(len(points), np.int16)
    for share in shares[:-1]:  # Rounding may leave a point at the very end, which is the last share's.
        points -= share
        indices += points >= 0
    return indices


def _words_in(manifest: Manifest, key: str, most: int) -> Named:
    """Read a column as words. Raises UsageError if it has over `most`."""
    words: dict[str, int] = {}
    indices = np.empty(len(manifest.is_kept), np.int16)
    for run in manifest.runs(key):
        found = []
        for index, word in enumerate(as_word(decoded_text(cell)) for cell in run.cells):
            found.append(words.setdefault(word, len(words)) if word else NO_SPLIT)
            if len(words) > most:
                place = f"{run.notation.name}, row {run.rows.start + np.argmax(run.indices == index) + 1}"
                raise UsageError(f"{place} starts split number {most + 1}. Name the right --split-column, or none.")
        indices[run.rows] = np.array(found)[run.indices]
    return list(words), indices


def _is_flag(words: list[str], column: str) -> bool:
    return bool(words and split_kind(column)) and {word.lower() for word in words} <= _YES | _NO


def _without_flags(words: list[str], column: str) -> list[str]:
    """A column such as is_test says of each row whether it is in one split."""
    if not _is_flag(words, column):
        return words
    marked = split_words(column)[0].lower()
    other = DEFAULT_SPLIT if is_held_out(marked) else "test"
    return [marked if word.lower() in _YES else other for word in words]


def _inferred(manifest: Manifest) -> tuple[Manifest, Named] | None:
    """The source's name counts for more than its paths, as train.csv may well list pictures in val2014."""
    columns = _split_columns(manifest)
    if columns:
        column, named = columns.popitem()
        return replace(manifest, split_column=column), named
    sources = list(dict.fromkeys(piece.notation.name for piece in manifest.pieces))
    words = {split_of_source(source, manifest.loader.stores) for source in sources[:_MOST_SPLITS]}
    if len(words) == 1 and (word := words.pop()):
        return manifest, ([word], np.zeros(len(manifest.is_kept), np.int16))
    if not manifest.notation.is_folder and split_named_in(sources[0].rpartition("/")[2]):
        return None
    in_paths = _in_folders(manifest) or _in_file_names(manifest)
    return (manifest, in_paths) if in_paths else None


def _split_columns(manifest: Manifest) -> dict[str, Named]:
    """Return the columns of split words. One that only may name splits is a doubt, and so are several."""
    sure, possible = {}, {}
    for column in manifest.names_in(manifest.is_sound)[1]:
        try:
            words, indices = _words_in(manifest, column_key(column), _FEW_VALUES)
        except UsageError:
            continue
        kinds = [split_kind(word) if _SHORT_NAME.fullmatch(word) else None for word in words]
        if len(set(kinds) - {None}) > 1 or (None not in kinds and any(map(is_held_out, words))):
            sure[column] = words, indices
        elif len(words) in (2, 3) and (_is_flag(words, column) or "split" in column.lower()):
            possible[column] = words, indices
    if len(sure) > 1 or (possible and not sure):
        ways_out = [f"add {as_typed('--split-column', column)}" for column in sure or possible]
        manifest.doubts.append(
            f"{manifest.notation.name} seems to name splits in {some(map(repr, sure or possible))}. "
            f"To keep to them, {', or '.join(ways_out)}. If it names none, add --split-column none."
        )
    return sure


def _in_folders(manifest: Manifest) -> Named | None:
    if manifest.notation.is_folder:  # It has told its splits from its classes itself.
        return None
    places = folders_in(manifest)
    splits = splits_of_places(set(places.values()))
    if not splits:
        return None
    by_folder = {folder: splits[place].split for folder, place in places.items()}
    return _by_filename(manifest, lambda name: by_folder.get(name.rpartition("/")[0]))


def _in_file_names(manifest: Manifest) -> Named | None:
    """As in train_1.jpg and test_1.jpg. Every name must have such a word, and they must be of two kinds."""

    def word_in(filename: str) -> str | None:
        return split_named_in(filename.rpartition("/")[2])

    if not all(word_in(each.row.filename) for each in manifest.first_rows(manifest.is_sound, _FEW_VALUES)):
        return None
    words, indices = _by_filename(manifest, word_in)
    is_in_every_name = (indices[manifest.is_sound] != NO_SPLIT).all()
    return (words, indices) if is_in_every_name and len(set(map(split_kind, words))) > 1 else None


def _by_filename(manifest: Manifest, split_of: Callable[[str], str | None]) -> Named:
    words: dict[str, int] = {}
    chunks = manifest.chunks([FILENAME], np.ones_like(manifest.is_kept))
    splits = (split_of(name) for _, chunk in chunks for name in chunk.cells(FILENAME))
    indices = np.fromiter((words.setdefault(split, len(words)) if split else NO_SPLIT for split in splits), np.int16)
    return list(words), indices


def _without_the_unnamed(manifest: Manifest, is_unnamed: np.ndarray) -> Manifest:
    """They might be held out, so they must not join the training rows."""
    (first,) = manifest.first_rows(is_unnamed, 1)
    return manifest.in_doubt(
        is_unnamed,
        _WITHOUT_A_SPLIT,
        f"{manifest.notation.name} gives no split to {np.count_nonzero(is_unnamed):,} rows, such as "
        f"{first.row.filename}, and one to the others. To train on them, add --split {DEFAULT_SPLIT}.",
    )
