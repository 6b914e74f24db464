"""An opened dataset: its shards by split, and what their records hold."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..transforms import storage
from ..transforms.checks import suggestion
from ..transforms.errors import DatasetError, UsageError
from ..transforms.format.classes import names_by_id
from ..transforms.format.dataset_json import DatasetInfo
from ..transforms.format.fields import Field
from ..transforms.format.layouts import LAYOUTS
from ..transforms.format.names import LABELS_TXT
from .foreign import finding as foreign
from .foreign.hints import Hints
from .foreign.split_names import merged_series
from .shards import ShardFile


@dataclass
class Dataset:
    """Shards by split, and what is known of their records. Only a dataset of ours has `info`."""

    path: str
    splits: dict[str, list[ShardFile]]
    info: DatasetInfo | None = None
    whole: bool = True  # False if the user picked the files.
    hints: Hints = field(default_factory=Hints)
    _guesses: dict[tuple[str, ...], foreign.Guess | DatasetError] = field(default_factory=dict)

    @property
    def shards(self) -> list[ShardFile]:
        return [shard for shards in self.splits.values() for shard in shards]

    @functools.cached_property
    def classes(self) -> list[str] | None:
        """Class names by id. A list beside another tool's shards counts only if the records do not contradict it."""
        if self.info:
            return self.info.classes
        guesses = [self.guess(split) for split in self.splits if self.has_sound_record(split)]
        files = dict.fromkeys(name for guess in guesses for name in _class_files(guess))
        folders = dict.fromkeys(shard.folder for shard in self.shards)
        listed, *others = (_class_names(folder, list(files)) for folder in folders)
        if not listed or any(other != listed for other in others):
            return None
        by_id = {id: name.encode() for id, name in enumerate(listed)}
        stated = (pair for guess in guesses for pair in guess.class_names.items())
        return listed if all(by_id.get(id) == name for id, name in stated) else None

    def choose(self, split: str | Sequence[str] | None) -> list[str]:
        """Return the splits to read, when the user has asked for `split`, which may be a list."""
        if isinstance(split, list | tuple):
            if not split:
                raise UsageError(f"The list of splits is empty. Name some of: {', '.join(self.splits)}.")
            return list(dict.fromkeys(name for item in split for name in self.choose(item)))
        if split is None and (len(self.splits) == 1 or not self.whole):
            return list(self.splits)
        if split not in self.splits:
            lacks = f"no split {split!r}" if split else "several splits"
            hint = suggestion(str(split), self.splits) or " Name one with split=."
            raise UsageError(f"{self.path} has {lacks}. Its splits are: {', '.join(self.splits)}.{hint}")
        return [str(split)]

    def guess(self, *splits: str) -> foreign.Guess:
        """Return what a sample shows of the records of `splits`, for files that have no dataset.json."""
        if splits not in self._guesses:
            shards = [shard for split in splits for shard in self.splits[split]]
            try:
                self._guesses[splits] = foreign.guess(shards, self.hints)
            except DatasetError as error:  # It is kept, since finding no record has taken reading everything.
                self._guesses[splits] = error
        outcome = self._guesses[splits]
        if isinstance(outcome, DatasetError):
            raise outcome
        return outcome

    def has_sound_record(self, split: str) -> bool:
        """Whether a guess can be made for `split`."""
        try:
            self.guess(split)
        except DatasetError:
            return False
        return True

    def layout(self, *splits: str) -> str:
        """Return the name of the layout that the records of `splits` have."""
        return self.info.layout if self.info else self.guess(*splits).layout

    def doubts(self, *splits: str) -> list[str]:
        """Return how anything unusual in `splits` has been understood."""
        if self.info:
            return []
        merged = [note for split, note in merged_series(self.splits) if self.whole and split in splits]
        return merged + self.guess(*splits).doubts

    def notes(self, split: str) -> list[str]:
        """Return all that a report should say of how `split` was understood."""
        return [] if self.info else self.doubts(split) + self.guess(split).notes

    def decodable_fields(self, *splits: str) -> list[Field]:
        """Return `fields`, for a caller that wants the images. Raises UsageError if they cannot be given."""
        if not self.info and (refusal := self.guess(*splits).refusal):
            raise refusal
        return self.fields(*splits)

    def fields(self, *splits: str) -> list[Field]:
        """Return what all records of `splits` hold, as far as it is understood."""
        if not self.info:
            return self.guess(*splits).fields
        lacks = [set(self.info.splits[split].lacks) for split in splits]
        if self.info.layout not in LAYOUTS:
            raise UsageError(f"{self.path} has the layout {self.info.layout!r}, which is unknown. Upgrade imgshard.")
        if any(lacking != lacks[0] for lacking in lacks):
            raise UsageError(f"Only some splits of {self.path} have a {min(set.union(*lacks))}. Name one with split=.")
        return LAYOUTS[self.info.layout].fields(self.info.schema.without(*lacks[0]))


def _class_files(guess: foreign.Guess) -> list[str]:
    """Return the names of the files in which TF-Slim or TFDS would list the classes of the label."""
    usual = [LABELS_TXT, "label.labels.txt"] if guess.has_usual_label else []
    if guess.label_key is None:
        return usual
    return [*usual, *(f"{guess.label_key.replace('/', joint)}.labels.txt" for joint in ".-")]


def _class_names(folder: str, files: list[str]) -> list[str] | None:
    """Return the classes in the first of `files` that `folder` has."""
    store = storage.reader(folder)
    for name in files:
        path = f"{folder}/{name}"
        with contextlib.suppress(ValueError, OSError):
            if store.stat(path):
                return names_by_id(store.read(path).decode("utf-8-sig").splitlines(), path)
    return None
