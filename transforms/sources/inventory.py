"""The role of each file below a folder. One that has none, and could bear on the pictures, is a doubt."""

import collections
import glob
import posixpath
import re
from collections.abc import Iterable, Iterator

from .. import storage
from ..format.splits import split_words
from ..image.signatures import extension
from ..messages import as_typed, some
from ..storage.archives.formats import ENDING
from ..targets.cells import stored_name
from .folders.names import holds_masks
from .ignoring import SourceFiles
from .sidecars import stem

PICTURE, MASK, ALIGNED, ANNOTATION, TEXT = "picture", "mask", "aligned picture", "annotation", "text"
TABLE, SPLIT_LIST, CLASS_LIST, CLUTTER, LEFT_OUT = "table", "split list", "class list", "clutter", "left out"

_CLUTTER = re.compile(
    r"(readme|licen[cs]e|copying|notice|citation|changelog|authors|attribution|requirements|makefile|dockerfile)[^/]*"
    r"|[^/]*(submission|checksum|sha\d*sums?|md5sums?|_stats)[^/]*"
    r"|[^/]*\.(md|rst|pdf|html?|docx?|bib|py|pyc|ipynb|sh|bat|m|r|log|md5|sha\d*|cache|ini|cfg|toml|url|lnk|db|xmp|aae|bak)",
    re.IGNORECASE,
)
_CLASS_LIST = re.compile(
    r"[^/]*(class(es|_?(names?|list|dict|index|map\w*))|synset\w*|label_?(map|names?)|wnids|words|categories)[^/]*"
    r"|[^/]*\.(names|labels|pbtxt)",
    re.IGNORECASE,
)
_NAMED_FOR_LABELS = re.compile(r"label|anno|ground_?truth|bbox|boxes|setid|split", re.IGNORECASE)
_WORD = re.compile(r"[^\s,;:|\"'<>=()\[\]{}/\\]+")
_FILES_OPENED = 20  # Of each extension.
_HEAD_BYTES = 1 << 18
_SHORTEST_TELLING_STEM = 5  # Any table has short numbers and words in it.


def is_clutter(path: str) -> bool:
    """Whether a file's name says that it is about a dataset, and no part of it."""
    return _CLUTTER.fullmatch(posixpath.basename(path)) is not None


def is_class_list(path: str) -> bool:
    """Whether a file's name says that it lists classes."""
    return _CLASS_LIST.fullmatch(posixpath.basename(path)) is not None


class Inventory:
    """It starts with the files that are no pictures. Whatever reads one says so."""

    def __init__(self, files: SourceFiles, folder: str, others: Iterable[str]) -> None:
        self._files, self._folder = files, folder
        self.unexplained = dict.fromkeys(others)
        self._counts = collections.Counter[str]()

    def give(self, role: str, paths: Iterable[str]) -> None:
        """Note the role of some files."""
        for path in list(paths):
            self.unexplained.pop(path, None)
            self._counts[role] += 1

    def with_extension(self, *endings: str) -> list[str]:
        """List the files that have no role yet and end so, but for clutter."""
        return [path for path in self.unexplained if extension(path) in endings and not is_clutter(path)]

    def packed(self) -> list[str]:
        """List the archives that have not been unpacked beside themselves."""
        archives = filter(ENDING.search, self.unexplained)
        return [path for path in archives if not self._files.is_folder(f"{self._folder}/{ENDING.sub('', path)}")]

    def counts(self) -> dict[str, int]:
        """Count the files by their role. All that is left over is clutter, or a list of classes."""
        left_over = collections.Counter(CLASS_LIST if is_class_list(path) else CLUTTER for path in self.unexplained)
        return dict(self._counts + left_over)

    def doubts(self, pictures: list[str], only_of_splits: bool = False) -> Iterator[str]:
        """Yield one for each kind of file that could bear on the `pictures`, or else only on their splits."""
        by_extension = collections.defaultdict(list)
        for path in self.unexplained:
            if not (is_clutter(path) or ENDING.search(path)):
                by_extension[extension(path)].append(path)
        for path in () if only_of_splits else self.packed():
            if _is_named_for_labels(f"{ENDING.sub('', path)}/"):
                yield (
                    f"{self._folder}/{path} seems to hold annotations, and nothing of that would be stored. Unpack it "
                    f"where it lies. To do without, add {as_typed('--ignore', glob.escape(path))}."
                )
        if not by_extension:
            return
        names = {stored_name(posixpath.basename(path)) for path in pictures}
        stems = set(map(stem, names))
        telling = names | {each for each in stems if len(each) >= _SHORTEST_TELLING_STEM}
        for ending, paths in by_extension.items():
            opened = paths[:_FILES_OPENED]  # A class may be called as a picture is, but has no extension.
            listing = [
                path for path in opened if self._lists(path, names if is_class_list(path) else telling, only_of_splits)
            ]
            if only_of_splits:
                cause, bearing = "seems to give the pictures their splits", listing
            elif bearing := [path for path in paths if _shares_a_name(path, names, stems)]:
                cause = "is named after a picture"
            elif bearing := listing:
                cause = "lists the pictures"
            else:
                cause, bearing = "seems to hold annotations", list(filter(_is_named_for_labels, paths))
            if bearing:
                yield self._doubt(bearing, cause, ending, is_every_file=len(bearing) == len(paths))

    def _lists(self, path: str, telling: set[str], with_splits: bool) -> bool:
        full_path = storage.join(self._folder, path)
        if not self._files.is_file(full_path):
            return False
        with self._files.open(full_path) as file:
            head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode(errors="ignore")
        words = set(_WORD.findall(stored_name(head)))
        has_splits = split_words(posixpath.basename(path)) or {"train", "training"} & {word.lower() for word in words}
        return not words.isdisjoint(telling) and bool(has_splits or not with_splits)

    def _doubt(self, paths: list[str], cause: str, ending: str, is_every_file: bool) -> str:
        globs = [glob.escape(path) for path in paths]
        if len(paths) > 2:
            folders = {posixpath.dirname(path) for path in paths}
            below = f"{glob.escape(folders.pop())}/" if len(folders) == 1 and "" not in folders else ""
            globs = [f"{'' if is_every_file else below}*{paths[0][len(stem(paths[0])) :]}"] if ending else globs
        more = f", and so {'does' if len(paths) == 2 else 'do'} {some(paths[1:], 2)}" if paths[1:] else ""
        return (
            f"{self._folder}/{paths[0]} {cause}{more}, and nothing of that would be stored. If it is a table, give "
            "it as SOURCE. Export any other form of annotations as COCO, VOC, YOLO, LabelMe or CVAT. To do without, "
            f"add {' '.join(as_typed('--ignore', each) for each in globs)}."
        )


def _shares_a_name(path: str, names: set[str], stems: set[str]) -> bool:
    """Whether it is named as a.jpg.xml, a.xml, a_boxes.xml or gt_a.xml is for a.jpg."""
    own = stored_name(stem(posixpath.basename(path)))
    without_tags = (re.sub(r"[._-][A-Za-z]+\Z", "", own), re.sub(r"\A[A-Za-z]+[._-]", "", own))
    return own in names or own in stems or any(len(each) > 1 and each in stems for each in without_tags)


def _is_named_for_labels(path: str) -> bool:
    *folders, name = path.split("/")
    if is_class_list(name) or name.lower() == "labels.txt":  # If that had pictures in it, it would list them.
        return False
    return any(map(holds_masks, folders)) or _NAMED_FOR_LABELS.search(path) is not None
