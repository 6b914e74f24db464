"""An opened dataset: its shards by split, and what their records hold."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..transforms import storage
from ..transforms.checks import suggestion
from ..transforms.errors import DatasetError, UsageError
from ..transforms.format.classes import names_by_id
from ..transforms.format.dataset_json import DatasetInfo
from ..transforms.format.fields import Field
from ..transforms.format.layouts import LAYOUTS
from ..transforms.format.names import DATASET_JSON, LABELS_TXT
from ..transforms.messages import some, warn
from .contents import Contents
from .foreign.finding import find_fields
from .foreign.hints import Hints
from .foreign.keys import stated_image_keys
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
    _contents: dict[tuple[str, ...], Contents | DatasetError] = field(default_factory=dict)

    @property
    def shards(self) -> list[ShardFile]:
        """The shards of all splits."""
        return self.shards_of(list(self.splits))

    def shards_of(self, splits: Sequence[str]) -> list[ShardFile]:
        """Return the shards of some splits."""
        return [shard for split in splits for shard in self.splits[split]]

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

    def contents(self, *splits: str) -> Contents:
        """Return what the records of `splits` hold. Raises DatasetError if another tool's have none that is sound."""
        if splits not in self._contents:
            try:
                self._contents[splits] = self._find_contents(list(splits))
            except DatasetError as error:  # It is kept, since finding no record has taken reading everything.
                self._contents[splits] = error
        outcome = self._contents[splits]
        if isinstance(outcome, DatasetError):
            raise outcome
        return outcome

    def _find_contents(self, splits: list[str]) -> Contents:
        contents = Contents(self.path, splits, self.shards_of(splits), self.info)
        if self.info:
            contents.layout, contents.fields = self.info.layout, _listed_fields(self.path, self.info, splits)
            return contents
        contents.doubts += [note for split, note in merged_series(self.splits) if self.whole and split in splits]
        find_fields(contents, self.hints)
        return contents

    def contents_to_read(self, splits: list[str]) -> Contents:
        """Return `contents` for a reader, and tell the user how another tool's records have been understood."""
        contents = self.contents(*splits)
        contents.check_decodable()
        for doubt in contents.doubts:
            warn(doubt)
        return contents

    @functools.cached_property
    def sound_splits(self) -> dict[str, Contents]:
        """What each split holds, but for those of another tool that have no sound record."""
        found = {}
        for split in self.splits:
            with contextlib.suppress(DatasetError):
                found[split] = self.contents(split)
        return found

    @functools.cached_property
    def classes(self) -> list[str] | None:
        """Class names by id. A list beside another tool's shards counts only if the records do not contradict it."""
        if self.info:
            return self.info.classes
        files = dict.fromkeys(name for contents in self.sound_splits.values() for name in _class_files(contents))
        folders = dict.fromkeys(shard.folder for shard in self.shards)
        listed, *others = (_class_names(folder, list(files)) for folder in folders)
        if not listed or any(other != listed for other in others):
            return None
        by_id = {id: name.encode() for id, name in enumerate(listed)}
        stated = (pair for contents in self.sound_splits.values() for pair in contents.class_names.items())
        return listed if all(by_id.get(id) == name for id, name in stated) else None

    @property
    def num_classes(self) -> int | None:
        """How many class ids there are, if that is known."""
        if self.info:
            return self.info.num_classes
        return len(self.classes) if self.classes else None

    def with_hints(self, shape: Any, dtype: Any, cast: Any, label_key: Any, image_key: Any) -> "Dataset":
        """Return the same shards, to be read with the `Hints` that a user gave. None keeps the present one."""
        if self.info:
            self._check_own_key("label", label_key)
            self._check_own_key("image", image_key)
            return self
        hints = self.hints.updated(shape, dtype, cast, label_key, image_key)
        dataset = Dataset(self.path, self.splits, None, self.whole, hints)
        dataset._check_stated_keys()
        return dataset

    def _check_own_key(self, name: str, key: Any) -> None:
        """Refuse a key that is not the one which dataset.json gives for the image or the label."""
        fields = (each for split in self.splits for each in self.contents(split).fields)
        if key is not None and not any(name in each.gives and key in each.needs for each in fields):
            raise UsageError(
                f"The {DATASET_JSON} of {self.path} says where its {name} is, and that is not {key!r}. "
                f"Leave out --{name}-key, or {name}_key= in Python: it is for other tools' records."
            )

    def _check_stated_keys(self) -> None:
        """Refuse a key that no split has. Some may lack it, as a test split may lack labels."""
        hints = self.hints
        if not (hints.label_key or hints.image_key) or not self.sound_splits:  # Then whoever reads it will say why.
            return
        known = {key for contents in self.sound_splits.values() for key in contents.keys}
        stated = [(key, "image") for key in stated_image_keys(hints.image_key, known)] if hints.image_key else []
        if hints.label_key:
            stated.append((hints.label_key, "label"))
        for key, name in stated:
            if key not in known:
                way_out = suggestion(key, known) or f" Name one of them as the {name}'s."
                keys = some(sorted(filter(None, known)), 40) or "none"
                raise UsageError(f"The records of {self.path} have no key {key!r}. Their keys are: {keys}.{way_out}")


def _listed_fields(path: str, info: DatasetInfo, splits: list[str]) -> list[Field]:
    lacks = [set(info.splits[split].lacks) for split in splits]
    if any(lacking != lacks[0] for lacking in lacks):
        raise UsageError(f"Only some splits of {path} have a {min(set.union(*lacks))}. Name one with split=.")
    return LAYOUTS[info.layout].fields(info.schema.without(*lacks[0]))


def _class_files(contents: Contents) -> list[str]:
    """Return the names of the files in which TF-Slim or TFDS would list the classes of the label."""
    usual = [LABELS_TXT, "label.labels.txt"] if contents.has_usual_label else []
    if contents.label_key is None:
        return usual
    return [*usual, *(f"{contents.label_key.replace('/', joint)}.labels.txt" for joint in ".-")]


def _class_names(folder: str, files: list[str]) -> list[str] | None:
    """Return the classes in the first of `files` that `folder` has."""
    store = storage.store(folder)
    for name in files:
        path = f"{folder}/{name}"
        with contextlib.suppress(ValueError, OSError):
            if store.stat(path):
                return names_by_id(store.read(path).decode("utf-8-sig").splitlines(), path)
    return None
