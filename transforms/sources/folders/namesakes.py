"""Finding the pictures of a folder that pair by name, such as blur/1.png and sharp/1.png, or 1.png and 1_mask.png."""

import collections
import fnmatch
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ...format.splits import split_kind, split_words
from ...image.signatures import extension
from ...targets.cells import stored_name
from ..sidecars import stem
from .names import Folders

Item = TypeVar("Item")

_NAMES_SAMPLED = 2000
_LEAST_SHARE_OF_A_TAG = 0.04
_SERIES_TRIED = 60
_BASES_TRIED = 3
_MOST_SIDE_BY_SIDE = 8  # More folders with the same names are classes or videos.
_SUFFIX_START = re.compile(r"(?<=.)[._ -](?=[A-Za-z])|(?<=\d)(?=[A-Za-z])")
_PREFIX_END = re.compile(r"(?<=[A-Za-z][._ -])(?=[^(])|(?<=[A-Za-z])(?=\d)")
_NUMBER = re.compile(r"\d{1,18}")
_COUNTER = re.compile(r"[ _(-]{0,9}\d+\)?")


class Series(NamedTuple):
    """Files of one folder that are named alike. The extension counts only where the folder has a stem twice."""

    folders: Folders
    prefix: str
    suffix: str
    extension: str


class Role(NamedTuple):
    """What sets some series apart from those that they pair with. A part that does not is None, or empty."""

    folders: Folders  # As globs, in which * stands for a split's word.
    prefix: str | None
    suffix: str | None
    extension: str | None

    @property
    def text(self) -> str:
        """It as a person would call it."""
        name = (
            "" if self[1:] == (None, None, None) else f"{self.prefix or ''}*{self.suffix or ''}{self.extension or '.*'}"
        )
        return "".join(f"{folder}/" for folder in self.folders) + name or "the pictures"

    def fits(self, series: Series) -> bool:
        """Whether a series has this role."""
        has_the_folders = all(fnmatch.filter(series.folders, folder) for folder in self.folders)
        return has_the_folders and all(own in (None, its) for own, its in zip(self[1:], series[1:], strict=True))


class Pairing(NamedTuple):
    """Two roles whose files have the same bases."""

    roles: tuple[Role, Role]
    pairs: dict[str, tuple[str, str]]  # Those of one place, by their base.

    @property
    def names_only_count(self) -> bool:
        """Whether the names would be the same if the pictures had nothing to do with one another."""
        if all(len(base) == 1 for base in self.pairs):
            return True
        numbers = [max(map(int, found)) for found in map(_NUMBER.findall, self.pairs) if found]
        forms = {_COUNTER.sub("", base) for base in self.pairs}  # A browser saves download.jpg, then download (1).jpg.
        has_few_forms = len(forms) <= max(1, len(self.pairs) // 2)
        return bool(numbers) and has_few_forms and max(numbers) - min(numbers) < 3 * len(numbers)


class Namesakes:
    """It parts each stem into a base, and any tags before and after it that many stems have."""

    def __init__(self, paths: Sequence[str]) -> None:
        stems = {_stem_of(path) for path in spread(paths, _NAMES_SAMPLED)}
        prefixes, suffixes = (_common(tags, len(stems)) for tags in _tags_in(stems))
        self._parts = re.compile(f"({prefixes})(.+?)({suffixes})", re.DOTALL)
        self._has_tags = bool(prefixes or suffixes)

    def base_of(self, stem: str) -> str:
        """Return a stem without its tags."""
        return self._parted(stem)[1]

    def _parted(self, stem: str) -> tuple[str, ...]:
        match = self._has_tags and self._parts.fullmatch(stem)
        return match.groups() if match else ("", stem, "")

    def series(self, paths: Sequence[str]) -> dict[Series, dict[str, str]]:
        """Return the paths of each series, by their bases."""
        by_folder = collections.defaultdict(list)
        for path in paths:
            by_folder[path.rpartition("/")[0]].append(path)
        found: dict[Series, dict[str, str]] = {}
        for folder, files in by_folder.items():
            stems = list(map(_stem_of, files))
            has_a_stem_twice = len(set(stems)) < len(stems)
            alike: dict[tuple[str, str, str], dict[str, str]] = collections.defaultdict(dict)
            for path, (prefix, base, suffix) in zip(files, map(self._parted, stems), strict=True):
                alike[prefix, suffix, extension(path) if has_a_stem_twice else ""][base] = path
            folders = tuple(stored_name(folder).split("/")) if folder else ()
            found |= {Series(folders, *tags): members for tags, members in alike.items()}
        return found


def pairings(series: dict[Series, dict[str, str]]) -> list[Pairing]:
    """List the pairs of roles that most of some series' files have, each with its largest example."""
    found: dict[tuple[Role, Role], Pairing] = {}
    for own in spread(list(series), _SERIES_TRIED):
        for other in _side_by_side(own, series):
            first, second = sorted((own, other))
            pairs = {
                base: (path, series[second][base]) for base, path in series[first].items() if base in series[second]
            }
            roles = _role(first, second), _role(second, first)
            is_most = 2 * len(pairs) > min(len(series[first]), len(series[second]))
            if is_most and (roles not in found or len(pairs) > len(found[roles].pairs)):
                found[roles] = Pairing(roles, pairs)
    return list(found.values())


def _side_by_side(own: Series, series: dict[Series, dict[str, str]]) -> Iterator[Series]:
    """Yield the closest series of the same split that have some of the bases of `own`."""
    bases, kinds = spread(list(series[own]), _BASES_TRIED), _split_kinds(own)
    by_shared_folders = collections.defaultdict(list)
    for other, members in series.items():
        if other != own and not members.keys().isdisjoint(bases) and _split_kinds(other) in (kinds, set()):
            by_shared_folders[frozenset(own.folders).intersection(other.folders)].append(other)
    for shared, others in by_shared_folders.items():
        if len(others) < _MOST_SIDE_BY_SIDE and not any(shared < more for more in by_shared_folders):
            yield from others


def _split_kinds(series: Series) -> set[str]:
    return set(filter(None, map(split_kind, (*series.folders, series.prefix, series.suffix))))


def _role(own: Series, other: Series) -> Role:
    folders = tuple(_as_glob(folder) for folder in own.folders if folder not in other.folders)
    prefix, suffix, ending = (None if its == others else its for its, others in zip(own[1:], other[1:], strict=True))
    is_told_apart = own[:-1] != other[:-1]
    return Role(folders, prefix, suffix, None if is_told_apart else ending)


def _as_glob(folder: str) -> str:
    """train_masks and val_masks have one role."""
    glob = re.sub(r"[*?\[\]{}]", "?", folder)
    words = split_words(folder)
    return glob.replace(words[0], "*", 1) if words and words[0] != folder else glob


def _stem_of(path: str) -> str:
    return stored_name(stem(path.rpartition("/")[2]))


def _tags_in(stems: set[str]) -> tuple[collections.Counter[str], collections.Counter[str]]:
    """Count the possible prefixes and suffixes. Of hall_ and _mask in hall_mask, only the commoner is one."""
    starts = (each[: at.start()] for each in stems for at in _PREFIX_END.finditer(each))
    prefixes = collections.Counter(start for start in starts if not _NUMBER.search(start))
    suffixes = collections.Counter(each[at.start() :] for each in stems for at in _SUFFIX_START.finditer(each))
    rivals = [(each[: at.end()], each[at.start() :]) for each in stems for at in _SUFFIX_START.finditer(each)]
    lost_prefixes = collections.Counter(prefix for prefix, suffix in rivals if prefixes[prefix] <= suffixes[suffix])
    lost_suffixes = collections.Counter(suffix for prefix, suffix in rivals if prefixes[prefix] > suffixes[suffix])
    return prefixes - lost_prefixes, suffixes - lost_suffixes


def _common(tags: collections.Counter[str], stems: int) -> str:
    """Return a pattern for the tags that many stems have, or for none. The longest come first."""
    least = max(2, _LEAST_SHARE_OF_A_TAG * stems) if stems > 2 else 1
    common = [tag for tag, count in tags.items() if count >= least]
    return "".join(f"{re.escape(tag)}|" for tag in sorted(common, key=lambda tag: (-len(tag), tag)))


def spread(items: Collection[Item], count: int) -> list[Item]:
    """Return up to `count` of the items, from all over. They come in runs of a few, since partners are neighbours."""
    if len(items) <= count:
        return list(items)
    run = max(1, count // 100)
    period = len(items) * run // count
    return list(itertools.compress(items, itertools.cycle([True] * run + [False] * (period - run))))[:count]
