"""Which files belong to a picture. They are paired by name and never by order, in a time that is linear in the files.

A partner has its picture's name, and each of its folders is one of the picture's, in the same order. Folders such as
images and masks, which only tell the kind of file, do not count. Of several partners, that with the most folders wins.
"""

import collections
import itertools
import posixpath
from collections.abc import Collection, Hashable, Iterable

from ..format.splits import split_kind
from ..targets.cells import stored_name
from .folders.names import Folders, place_of
from .sidecars import stem


class Partners:
    """Files that belong to pictures."""

    def __init__(self) -> None:
        self._by_place: dict[Folders, dict[Hashable, list[str]]] = {}
        self._starts: set[Folders] = set()  # Every start of those places.
        self._fitting: dict[Folders, list[list[Folders]]] = {}

    def add(self, path: str, name: Hashable, place: Folders) -> None:
        """Take note of a file that is for the picture called `name`."""
        if place not in self._by_place:
            self._by_place[place] = {}
            self._starts.update(place[: length + 1] for length in range(len(place)))
            self._fitting.clear()
        self._by_place[place].setdefault(name, []).append(path)

    def of(self, name: Hashable, place: Folders) -> list[str]:
        """Return the files that fit a picture best."""
        if place not in self._fitting:
            self._fitting[place] = self._places_within(place)
        for equally_close in self._fitting[place]:
            if found := [path for each in equally_close for path in self._by_place[each].get(name, ())]:
                return found
        return []

    def _places_within(self, place: Folders) -> list[list[Folders]]:
        """List the partners' places that fit, in groups of one length, from the longest."""
        found: set[Folders] = {()}
        for folder in place:
            found |= self._starts.intersection([(*start, step) for start in found for step in _spellings(folder)])
        places = sorted(found & self._by_place.keys(), key=lambda each: (-len(each), each))
        return [list(group) for _, group in itertools.groupby(places, len)]


def pictures_called(keys: Iterable[str], pictures: Collection[str]) -> dict[str, list[str]]:
    """Return the pictures that each key may stand for. A key is a partner's path, without its own extension.

    A folder that none of the pictures has, such as xml, does not count.
    """
    found: dict[str, list[str]] = {key: [] for key in keys}
    names = set(map(_name_of, found))
    namesakes = [path for path in pictures if not names.isdisjoint(_names_of_picture(path))]
    steps = {step for place in set(map(place_of, namesakes)) for folder in place for step in _spellings(folder)}
    has_splits = any(map(split_kind, steps))

    partners = Partners()
    for key in found:
        partners.add(key, _name_of(key), _in_steps(place_of(key), steps, has_splits))
    with_pictures = set(map(place_of, pictures))
    for path in namesakes:
        place = place_of(path)
        for key in (key for name in _names_of_picture(path) for key in partners.of(name, place)):
            # Where a partner's own place has pictures, a namesake elsewhere is another picture.
            if place_of(key) == place or place_of(key) not in with_pictures:
                found[key].append(path)
    return collections.defaultdict(list, found)


def without_own_folders(place: Folders, own: Collection[str]) -> Folders:
    """Return a partner's place without the folders that only partners have. A split's counts, by its kind."""
    return tuple(_spellings(folder)[-1] for folder in place if folder not in own or split_kind(folder))


def _name_of(path: str) -> str:
    return stored_name(posixpath.basename(path))


def _names_of_picture(path: str) -> list[str]:
    """Some tools keep the picture's extension, as in a.jpg.xml."""
    name = _name_of(path)
    return list(dict.fromkeys((stem(name), name)))


def _spellings(folder: str) -> list[str]:
    """A folder goes by its name, and a split's by its kind too, so that val_labels can find valid_images."""
    kind = split_kind(folder)
    return [folder, f"/{kind}"] if kind else [folder]


def _in_steps(place: Folders, steps: set[str], has_splits: bool) -> Folders:
    """Spell a place with the `steps` that the pictures have. A split's folder always counts, if they have any."""
    spelt = []
    for folder in place:
        if folder in steps:
            spelt.append(folder)
        elif has_splits and split_kind(folder):
            spelt.append(_spellings(folder)[-1])
    return tuple(spelt)
