"""Which of the folders above a picture is its split, and which its class."""

import collections
import re
from collections.abc import Collection, Container, Iterator

from ...format.splits import split_kind
from ...messages import as_typed, some
from ..split_names import OUTSIDE, may_be_held_out, splits_of_places
from .names import Folders, holds_images

_FEW_CLASSES = 3


class Form:
    """`places` has the number of pictures in each folder. One of `known_classes` is never taken for a wrapper."""

    def __init__(self, places: collections.Counter[Folders], known_classes: Container[str]) -> None:
        self._places = places
        bare = {place: tuple(name for name in place if not holds_images(name)) for place in places}
        in_splits = splits_of_places(set(bare.values()))
        self.splits = {place: in_splits[each].split for place, each in bare.items()} if in_splits else {}
        # What is left of each place, from its class down.
        self._rests = {place: in_splits[each].folders if in_splits else each for place, each in bare.items()}
        for place, split in self.splits.items():
            is_named_for_it = split_kind(split) and list(map(split_kind, self._rests[place][:1])) == [split_kind(split)]
            if split == OUTSIDE or (is_named_for_it and len(self._rests[place]) > 1):
                self._rests[place] = () if split == OUTSIDE else self._rests[place][1:]
        while len(self.classes) == 1 and self.classes[0] not in known_classes:
            self._rests = {place: rest[1:] for place, rest in self._rests.items()}

    @property
    def classes(self) -> list[str]:
        """The names of the class folders."""
        return sorted({rest[0] for rest in self._rests.values() if rest})

    def class_of(self, place: Folders) -> str | None:
        """Return the class of a folder's pictures, if they have one."""
        return next(iter(self._rests[place]), None)

    def pattern(self, depth: int = 0) -> str:
        """Return the --pattern that takes the class from so many folders below the one that is taken for it."""
        place = max(self._places, key=lambda place: (len(self._rests[place]) > depth, self._places[place]))
        rest = self._rests[place]
        steps = ["*"] * len(place)
        if len(rest) > depth:
            steps[len(place) - 1 - place[::-1].index(rest[depth])] = "{label}"
        return re.sub(r"(\*/)+\Z", "", "".join(f"{step}/" for step in steps)) + "**"

    def doubts(self, source: str, wants_classes: bool) -> Iterator[str]:
        """Yield what could be meant otherwise."""
        stated = f"add {as_typed('--pattern', self.pattern())}"
        for name in filter(may_be_held_out, self.classes):
            yield (
                f"In {source}, {name} would be a class, and its pictures would be trained on. If that is meant, "
                f"{stated}. To convert it by itself later, add {as_typed('--ignore', name + '/')}."
            )
        if not (wants_classes and self.classes):
            return
        if without := self._without_a_class():
            ignored = " ".join(as_typed("--ignore", name + "/") for name in self.classes)
            leaving_out = f" To leave those out, add {ignored}." if len(self.classes) <= _FEW_CLASSES else ""
            yield (
                f"{source} has pictures in {'/'.join(without[0]) or 'its top'}, which is no class, and others in "
                f"{some(self.classes, 4)}.{leaving_out} For all pictures without labels, add --label-column none. "
                f"For a class of each folder, {stated}."
            )
        elif below := self._classes_below():
            yield (
                f"The classes in {source} could be {some(self.classes, 4)}, or the folders below them, such as "
                f"{some(below, 4)}. For the first, {stated}. For the second, add "
                f"{as_typed('--pattern', self.pattern(1))}."
            )

    def _without_a_class(self) -> list[Folders]:
        """Return the places without a class in splits that have classes, unless they hold only some strays."""
        with_classes = {self.splits.get(place) for place, rest in self._rests.items() if rest}
        among = [place for place in self._places if self.splits.get(place) in with_classes and self._places[place]]
        without = [place for place in among if not self._rests[place]]
        are_most = 2 * self._count(without) > self._count(among)
        return without if are_most or any(holds_images(name) for place in without for name in place) else []

    def _count(self, places: Collection[Folders]) -> int:
        return sum(self._places[place] for place in places)

    def _classes_below(self) -> list[str]:
        """The next folders may be the classes if the first are very few, or if each of those holds the same ones."""
        pairs = {rest[:2] for rest in self._rests.values() if rest}
        if any(len(pair) < 2 for pair in pairs) or len(pairs) == len(self.classes):
            return []
        below = sorted({second for _, second in pairs})
        only_count = len({re.sub(r"\d+", "", name) for name in below}) == 1 and not below[0].isdecimal()
        could_be_classes = len(self.classes) <= _FEW_CLASSES or 2 * len(below) <= len(pairs)
        return below if could_be_classes and not only_count else []
