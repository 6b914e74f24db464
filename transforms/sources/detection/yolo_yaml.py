"""The YAML file in which Ultralytics and Roboflow describe a YOLO dataset."""

import posixpath
from typing import Any, NamedTuple

from ... import storage, text
from ...errors import UsageError
from ...format.classes import MOST_CLASSES
from ...format.keypoints import FlipOrder, is_flip_order
from ...format.names import unused_class
from ...format.splits import SPLIT_NAMES, split_words
from ...image.signatures import extension
from ...messages import as_typed
from ...options import SourceOptions
from ...storage import Stores
from ...targets.cells import as_int, as_name
from ..ignoring import SourceFiles
from ..pairing import pictures_called
from ..pictures import picture_format
from ..sidecars import stem
from ..split_lists import list_lines
from ..split_names import split_named_in
from .file_for_each import Holdings, Splits
from .image_files import Files
from .yolo import Yolo, names_in_files

YAML_EXTENSIONS = (".yaml", ".yml")


def read_yaml(stores: Stores, path: str, options: SourceOptions) -> dict[str, Any]:
    """Return the file's keys. Every value stays text, so that a class called no or 007 keeps its name."""
    import yaml

    content = "".join(
        text.lines(stores, path, text.find_encoding(stores, path, options.encoding).name, options.max_row_bytes)
    )
    try:
        document = yaml.load(content.expandtabs(2), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Mend it there.") from error
    return document if isinstance(document, dict) else {}


def describes_dataset(stores: Stores, path: str, options: SourceOptions) -> bool:
    """Whether a YAML file names classes, as that of a model or of a run does not."""
    try:
        keys = read_yaml(stores, path, options).keys()
        return "names" in keys or ("nc" in keys and not SPLIT_NAMES.isdisjoint(keys))
    except UsageError:  # It is then opened, and its fault is reported, if it was meant to.
        return b"names:" in stores.of(path).read(path)


def _class_names(stores: Stores, path: str, document: dict[str, Any], options: SourceOptions) -> list[str]:
    """Return the classes by YOLO's ids, from a list, a mapping or a names file."""
    count = as_int(document.get("nc")) or 0
    if count > MOST_CLASSES:
        raise UsageError(f"{path}: nc is the number of classes, and is over {MOST_CLASSES:,}. Mend it.")
    names = document.get("names") or list(map(str, range(count)))
    if isinstance(names, str) and names:
        return names_in_files(stores, [storage.join(posixpath.dirname(path), names)], options)
    by_id = {as_int(id): name for id, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    ids = [id for id in by_id if id is not None and 0 <= id < MOST_CLASSES]
    if len(ids) < len(by_id) or not all(isinstance(name, str) and name for name in by_id.values()):
        raise UsageError(f"{path}: names must be a list of names, or a name for each id from 0. Mend it.")
    return [as_name(by_id.get(id, unused_class(id + 1))) for id in range(max(ids, default=-1) + 1)]


def described_by(path: str, root: str | None, options: SourceOptions, files: SourceFiles) -> Yolo:
    """Return the source whose splits are the file's keys, each with folders or lists of images."""
    document = read_yaml(files, path, options)
    entries = [_Entry(key, place) for key in document if key.lower() in SPLIT_NAMES for place in _texts(document[key])]
    if not entries:
        raise UsageError(f"{path} has no key such as train or val. Give it YOLO's, or give its folder as SOURCE.")
    folder = posixpath.dirname(path)
    starts = [root] if root else [*(_joined(folder, start) for start in _texts(document.get("path"))), folder]
    images = {entry: _images_at(entry.place, starts, options, files) for entry in entries}
    missing = [f"{entry.split}: {entry.place}" for entry in entries if not images[entry]]
    if len(missing) == len(entries):
        raise UsageError(f"{path} leads to no images ({missing[0]}). Name the dataset's folder with --root.")

    source = with_classes_of(path, _holdings(images, starts, options, files), options)
    if missing:
        _tell_of_missing(source, path, missing[0], {image for listed in images.values() for image in listed}, files)
    return source


def _tell_of_missing(source: Yolo, path: str, entry: str, found: set[str], files: SourceFiles) -> None:
    """Exports often list a split that they do not have. It may also be there under another name."""
    folder = posixpath.dirname(path)
    others = (name for name in files.below(folder) if f"{folder}/{name}" not in found and split_named_in(name))
    other = next(
        (posixpath.dirname(name) for name in others if "/" in name and picture_format(files, folder, name)), None
    )
    if other:
        source.doubt(
            f"{path} leads to no images for {entry}, and to none of those in {other}. Mend the path there. "
            f"To do without them, add {as_typed('--ignore', other)}."
        )
    else:
        source.advice.append(f"{path} leads to no images for {entry}. That is left out.")


def with_classes_of(path: str, holdings: Holdings, options: SourceOptions) -> Yolo:
    """Return the source that has these files, and the classes and keypoints that the YAML file at `path` states."""
    document = read_yaml(holdings.files, path, options)
    source = Yolo(path, holdings, _class_names(holdings.files, path, document, options), options)
    source.form = f"YOLO, from {posixpath.basename(path)}"
    source.keypoint_shape, source.keypoint_names = _keypoint_shape(path, document), _keypoint_names(document)
    if source.keypoint_shape:
        source.flip_idx = _flip_idx(path, document, source.keypoint_shape[0])
    return source


class _Entry(NamedTuple):
    """A folder or a list of images, under the key of its split."""

    split: str
    place: str


def _images_at(place: str, starts: list[str], options: SourceOptions, files: SourceFiles) -> list[str]:
    """Return the full paths of the images in a folder or a list."""
    found = _find(files, place, starts)
    if found is None:
        return []
    if files.is_folder(found):
        return [f"{found}/{path}" for path in files.with_ignored(found) if picture_format(files, found, path)]
    starts = [posixpath.dirname(found), *starts]
    return [_find(files, line, starts) or _joined(starts[0], line) for line in list_lines(files, found, options)]


def _holdings(
    images: dict[_Entry, list[str]], starts: list[str], options: SourceOptions, files: SourceFiles
) -> Holdings:
    paths = sorted({path for listed in images.values() for path in listed})
    holding_all = [start for start in starts if all(path.startswith(f"{start}/") for path in paths)]
    top = holding_all[0] if holding_all else _common_folder(paths)
    splits: Splits = {path.removeprefix(f"{top}/"): [] for path in paths}
    for entry, listed in images.items():
        for path in listed:
            splits[path.removeprefix(f"{top}/")].append(entry.split)

    labels = _label_files(top, paths, options, files)
    if any(extension(entry.place) == ".txt" for entry in images):  # A list may leave out images on purpose.
        called = pictures_called(map(stem, labels.paths), splits)
        labels = Files(labels.folder, [path for path in labels.paths if called[stem(path)]])
    return Holdings(labels, Files(top, list(splits)), files, stated_splits=splits)


def _keypoint_shape(path: str, document: dict[str, Any]) -> tuple[int, int] | None:
    shape = [as_int(number) or 0 for number in _texts(document.get("kpt_shape"))]
    if not shape:
        return None
    if len(shape) != 2 or shape[0] < 1 or shape[1] not in (2, 3):
        raise UsageError(f"{path}: kpt_shape must be the number of points and 2 or 3, such as [17, 3].")
    return shape[0], shape[1]


def _keypoint_names(document: dict[str, Any]) -> tuple[str, ...] | None:
    """Return the names of the points, if all classes have the same."""
    by_class = document.get("kpt_names")
    lists = {tuple(_texts(names)) for names in by_class.values()} if isinstance(by_class, dict) else set()
    return lists.pop() if len(lists) == 1 else None


def _flip_idx(path: str, document: dict[str, Any], count: int) -> FlipOrder | None:
    """Return how a flip reorders the `count` points, if the file says so."""
    listed = _texts(document.get("flip_idx"))
    order = tuple(int(text) for text in listed if text.isdecimal())
    if listed and not is_flip_order(order, count):
        raise UsageError(
            f"{path}: flip_idx must give each of the {count} points its partner on the other side, or itself, "
            "as [0, 2, 1] does for three. Mend it, or take it out."
        )
    return order or None


def _texts(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item.replace("\\", "/") for item in items if isinstance(item, str) and item not in ("", "null", "~")]


def _joined(folder: str, path: str) -> str:
    return storage.normalised(storage.join(folder, path))


def _find(stores: Stores, place: str, starts: list[str]) -> str | None:
    """Find a path as it is written, or else by its ending, since it may be of another machine or one folder too high.

    An ending keeps the folder that names the split, or /data/val/images could be found as the images of all splits.
    """
    steps = [step for step in place.split("/") if step not in ("", ".", "..")]
    last_cut = max((number for number, step in enumerate(steps) if split_words(step)), default=len(steps) - 1)
    endings = ["/".join(steps[cut:]) for cut in range(last_cut + 1)]
    # Roboflow writes ../train/images for a folder beside the file, and another dataset may well lie above.
    spellings = [*endings[:1], place, *endings[1:]] if place.startswith("../") else [place, *endings]
    for path in (_joined(start, spelling) for spelling in spellings for start in starts):
        if stores.is_file(path) or stores.is_folder(path):
            return path
    return None


def _common_folder(paths: list[str]) -> str:
    """Return the folder above all `paths`, and above their images folder, so that it holds the labels too."""
    shared = posixpath.commonprefix(paths).rpartition("/")[0]
    above, mark, _ = f"{shared}/".rpartition("/images/")
    return above if mark else shared


def _label_files(top: str, images: list[str], options: SourceOptions, files: SourceFiles) -> Files:
    """YOLO keeps an image's labels at its own path with labels in the place of the last images, or else beside it."""
    if options.annotations and files.is_folder(options.annotations):
        paths = files.with_ignored(options.annotations)
        return Files(options.annotations, [path for path in paths if extension(path) == ".txt"])
    found = []
    for folder in dict.fromkeys(map(posixpath.dirname, images)):
        above, mark, below = f"{folder}/".rpartition("/images/")
        twin = f"{above}/labels/{below}".rstrip("/")
        holder = twin if mark and files.is_folder(twin) else folder
        found += [f"{holder}/{name}" for name in sorted(files.names(holder)) if extension(name) == ".txt"]
    return Files(top, [path.removeprefix(f"{top}/") for path in found])
