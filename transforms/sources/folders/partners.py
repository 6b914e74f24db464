"""Sorting a folder's pictures into samples and their partners. A mask is taken as one, and any other is a doubt."""

import re
from collections.abc import Sequence

from ...messages import as_typed, some
from ...options import SourceOptions
from ...targets.mask import Mask
from ..ignoring import SourceFiles
from ..partner_files import STEM, PartnerFiles
from .looks import Looks, is_named_for_masks
from .names import holds_images, holds_masks
from .namesakes import Namesakes, Pairing, Role, Series, pairings

_OBJECT_MASKS = "SegmentationObject"  # As a VOC devkit has them, beside its masks of classes.
_MOST_PAIRINGS_OPENED = 30
_INPUT = re.compile(r"input|blur|nois|low|haz|rain|left|rgb|colou?r|photo|image|img|before|\blr\b", re.IGNORECASE)

Members = dict[Series, dict[str, str]]


class SortedPictures:
    """`samples` are the series that remain once the partners are taken out."""

    def __init__(
        self, folder: str, paths: Sequence[str], namesakes: Namesakes, files: SourceFiles, options: SourceOptions
    ) -> None:
        self._folder, self._files = folder, files
        self.samples = namesakes.series(paths)
        self.masks: PartnerFiles | None = None
        self.unused_masks: list[str] = []
        self.unexplained: list[str] = []
        self.doubts: list[str] = []

        looks = Looks(files, folder, options)
        masks = {Role((), None, None, None): named} if (named := self._take_named_masks()) else {}
        others = []
        for pairing in pairings(self.samples)[:_MOST_PAIRINGS_OPENED]:
            if role := looks.mask_among(pairing):
                masks[role] = masks.get(role, {}) | self._take(role)
            elif _are_partners(pairing, looks):
                others.append(pairing)
        self._use_masks(masks, is_stated=bool(options.masks or options.mask_column == "none"))
        if others := [each for each in others if all(map(self._is_among_samples, each.roles))]:
            self._set_aside(others, looks)

    def _is_among_samples(self, role: Role) -> bool:
        return any(map(role.fits, self.samples))

    def _take(self, role: Role) -> Members:
        return {series: self.samples.pop(series) for series in list(filter(role.fits, self.samples))}

    def _take_named_masks(self) -> Members:
        """Take what lies below a folder such as masks, where every other picture is below one such as images."""
        of_objects = [series for series in self.samples if _OBJECT_MASKS in series.folders]
        images = [series for series in self.samples if any(map(holds_images, series.folders))]
        masks = [series for series in self.samples.keys() - images if any(map(holds_masks, series.folders))]
        if not images or len({*images, *masks, *of_objects}) < len(self.samples):
            return {}
        if of_classes := sorted(set(masks) - set(of_objects)):
            self.unused_masks += [path for series in of_objects for path in self.samples.pop(series).values()]
        return {series: self.samples.pop(series) for series in of_classes or of_objects}

    def _use_masks(self, masks: dict[Role, Members], is_stated: bool) -> None:
        masks = {role: members for role, members in masks.items() if members}
        if is_stated or len(masks) > 1:
            self.unused_masks += [path for members in masks.values() for path in _paths_in(members)]
        if is_stated or not masks:
            return
        if len(masks) > 1:
            ways_out = [f"add {as_typed('--masks', self._place(role, members))}" for role, members in masks.items()]
            self.doubts.append(f"{self._folder} has several masks for a picture. Choose one: {', or '.join(ways_out)}.")
            return
        ((role, members),) = masks.items()
        self.masks = PartnerFiles(Mask.name, self._files, self._folder)
        stems = {series.prefix + base + series.suffix for series, bases in self.samples.items() for base in bases}
        for series, paths in members.items():
            for base, path in paths.items():
                own_stem = series.prefix + base + series.suffix
                self.masks.add(path, [own_stem if own_stem in stems else base], role.folders)

    def _set_aside(self, found: list[Pairing], looks: Looks) -> None:
        roles = list(dict.fromkeys(role for pairing in found for role in pairing.roles))
        areas = {role: area for pairing in found for role, area in looks.areas(pairing).items()}
        first, *others = sorted(roles, key=lambda role: (any(role), areas.get(role, 0), _unlike_an_input(role)))
        taken = {role: members for role in others if any(role) and (members := self._take(role))}
        self.unexplained = [path for members in taken.values() for path in _paths_in(members)]
        places = {role: self._place(role, members) for role, members in taken.items()}
        names = ["target"] if len(places) == 1 else [f"picture{number}" for number in range(2, len(places) + 2)]
        pairs = [f"{name}={place}" for name, place in zip(names, places.values(), strict=True)]
        aligned = " ".join(as_typed("--with", pair) for pair in pairs)
        ignored = " ".join(as_typed("--ignore", _glob(role)) for role in places)
        as_masks = f" If they are its masks, add {as_typed('--masks', *places.values())}." if len(places) == 1 else ""
        one, other = next(iter(found[0].pairs.values()))
        self.doubts.append(
            f"In {self._folder}, {some(role.text for role in (first, *places))} pair by name, as {one} and {other} do. "
            f"To store them as one sample, add {aligned}.{as_masks} To leave the partners out, add {ignored}."
        )

    def _place(self, role: Role, members: Members) -> str:
        """Return what --masks or --with takes for the files of a role."""
        series = next(iter(members))
        folders = role.folders if any(role) else tuple(filter(holds_masks, series.folders))
        is_at_the_top = all(each.folders[: len(folders)] == folders for each in members)
        if is_at_the_top and not any(role[1:]):
            return "/".join([self._folder, *folders])
        name = f"{role.prefix or ''}{{{STEM}}}{role.suffix or ''}{role.extension or '.*'}"
        return "/**/".join([self._folder, *folders, name])


def _are_partners(pairing: Pairing, looks: Looks) -> bool:
    """Names that merely count from 1 may meet by chance. Tags at their ends do not."""
    has_suffixes = any(role.suffix for role in pairing.roles)
    if len(pairing.pairs) > 1 and (has_suffixes or not pairing.names_only_count):
        return True
    return looks.are_related(pairing)


def _unlike_an_input(role: Role) -> tuple[bool, bool]:
    return not _INPUT.search(role.text.replace("_", " ")), is_named_for_masks(role)


def _paths_in(members: Members) -> list[str]:
    return [path for paths in members.values() for path in paths.values()]


def _glob(role: Role) -> str:
    """Return what --ignore takes for the files of a role."""
    if len(role.folders) == 1 and not any(role[1:]):
        return f"{role.folders[0]}/"
    name = f"{role.prefix or ''}*{role.suffix or ''}{role.extension or '.*'}"
    return "".join(f"**/{folder}/**/" for folder in role.folders) + name
