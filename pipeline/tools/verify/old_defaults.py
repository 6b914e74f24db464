"""What earlier releases wrote by default and this one does not, each with the command that mends it."""

import collections
import contextlib
import enum
import io
import warnings
from collections.abc import Iterator

import numpy as np
from PIL import ExifTags, Image

from ...console import counted
from ...transforms.format.classes import BACKGROUND
from ...transforms.format.dataset_json import DatasetInfo
from ...transforms.format.image_fields import ImageFile
from ...transforms.format.mask_padding import usual_padding
from ...transforms.format.names import DATASET_JSON, REJECTED_CSV
from ...transforms.format.rejections import Rejection, read_rejected
from ...transforms.format.splits import split_kind
from ...transforms.image.decode import open_picture
from ...transforms.image.metadata import without_metadata
from ...transforms.image.origin import BAND_DROPPED, FIRST_FRAME, REPAIRED, Origin
from ...transforms.messages import shell_word, some, without_secrets
from ...transforms.sync.settled import settled_options
from .census import Census, Remarks, Weight

_MEND_ROWS = f"Mend the files in {REJECTED_CSV}, and run the same convert command with --sync."
_PATH_OPTIONS = ("root", "annotations", "masks")
_CONVERT_ANEW = "Convert its source again with --overwrite and without --sync, which names the option to add."
_DARK = 64  # No level is as high where 14 bits or fewer were scaled as if they were 16.


class Flaw(enum.Enum):
    """What a stored picture should not have, though it decodes here."""

    POSITION = "the GPS position at which the picture was taken"
    METADATA = "metadata, such as EXIF or comments, or bytes after the picture's end"
    ODD_PNG = "a PNG that breaks the format's rules, which TensorFlow may not decode"
    DARK = "a nearly black picture, as 12 bits give that were scaled as if they were 16"
    BLANK = "a blank picture, as a white drawing gives that was laid over white"


def lost_pixels_sought(info: DatasetInfo) -> frozenset[Flaw]:
    """Return the flaws that the former defaults of a dataset may have given its pixels."""
    settled = settled_options(info) if info.options else {}
    flaws = {"range": Flaw.DARK, "background": Flaw.BLANK}
    return frozenset(flaw for option, flaw in flaws.items() if option in settled)


def lost_pixels(image: ImageFile | np.ndarray) -> Flaw | None:
    """Say whether a sound picture is blank or nearly black. White may be its padding."""
    pixels = open_picture(image.data).pixels if isinstance(image, ImageFile) else image
    if pixels.dtype != np.uint8:
        return None
    drawn = pixels[pixels < 255]
    if not drawn.size:
        return Flaw.BLANK
    return Flaw.DARK if 0 < drawn.max() < _DARK else None


def flaws_of(image: ImageFile, origin: Origin, ours: bool) -> Iterator[Flaw]:
    """Yield the flaws of a picture whose `origin` has been checked. Another tool's may hold any metadata."""
    file = image.data
    is_unlike_ours = ours and origin.portable != file
    if origin.format == "png" and (REPAIRED in origin.changes or is_unlike_ours):
        yield Flaw.ODD_PNG
    elif ours and without_metadata(file) != file:
        yield Flaw.POSITION if _has_position(file) else Flaw.METADATA


def _has_position(file: bytes) -> bool:
    """Look in XMP and in EXIF. Many cameras write EXIF's block for GPS without a position in it."""
    if b"GPSLatitude" in file:
        return True
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):  # EXIF is often damaged.
        return ExifTags.GPS.GPSLatitude in Image.open(io.BytesIO(file)).getexif().get_ifd(ExifTags.IFD.GPSInfo)
    return False


def flaw_remarks(census: Census, info: DatasetInfo | None) -> Remarks:
    """Yield a remark for each flaw that was not asked for. Only a dataset of ours has `info`."""
    flawed, options = census.seen("flaw"), info.options if info else None
    for flaw in Flaw:
        if flaw not in flawed or (flaw in (Flaw.POSITION, Flaw.METADATA) and options and options.get("keep_metadata")):
            continue
        records, example = flawed[flaw]
        found = f"{counted(records, 'record')} {'holds' if records == 1 else 'hold'} {flaw.value}, as in {example}."
        if not info:
            yield Weight.WARNING, f"{found} imgshard convert writes a copy that it does decode."
            continue
        if flaw in (Flaw.DARK, Flaw.BLANK):  # A few may be so by nature.
            yield Weight.FAULT if records > info.records / 10 else Weight.WARNING, f"{found} {_CONVERT_ANEW}"
            continue
        # A user's own pipeline lists no options, and so may have asked to keep the position.
        is_fault = flaw == Flaw.ODD_PNG or (flaw == Flaw.POSITION and options is not None)
        yield Weight.FAULT if is_fault else Weight.WARNING, f"{found} {_mending(info)}"


def _mending(info: DatasetInfo) -> str:
    command = f"imgshard convert {shell_word(info.path)} {shell_word(info.path + '-mended')}"
    return f"For a copy without that, and with the same ids and splits, run: {command}"


def side_remarks(info: DatasetInfo) -> Remarks:
    """Yield what dataset.json and rejected.csv show without a look at any record."""
    try:
        rejections = list(read_rejected(info.path))
    except OSError:  # That is a fault already.
        rejections = []
    yield from _private_texts(info, rejections)
    yield from _lost_classes(info, rejections)
    yield from _lost_splits(info, rejections)
    if info.options:
        yield from _former_defaults(info)


def _private_texts(info: DatasetInfo, rejections: list[Rejection]) -> Remarks:
    """A folder's name does no harm to whoever trains on the dataset, and a secret lets them in."""
    places = [str((info.options or {}).get(name)) for name in _PATH_OPTIONS]
    lines = [text for rejection in rejections for text in (rejection.path, rejection.detail)]
    has_folders = {
        DATASET_JSON: any(place.startswith("/") for place in places),
        REJECTED_CSV: any(rejection.for_others() != rejection for rejection in rejections),
    }
    for file, texts in ((DATASET_JSON, places), (REJECTED_CSV, lines)):
        if any(without_secrets(text) != text for text in texts):
            yield Weight.FAULT, f"{file} holds the login or the query of an address. {_mending(info)}"
        elif has_folders[file]:
            yield Weight.NOTE, f"{file} names folders of the machine that wrote it. {_mending(info)}"


def _rejected_folders(rejections: list[Rejection]) -> set[str]:
    return {folder for rejection in rejections for folder in rejection.path.split("/")[:-1]}


def _lost_classes(info: DatasetInfo, rejections: list[Rejection]) -> Remarks:
    """A list of classes may well name some that no row has. A class is plainly lost if rejected rows lie in it."""
    if not rejections or not info.schema.label or info.layout == "detection":
        return
    used = collections.ChainMap(*(split.class_counts for split in info.splits.values()))
    unused = [name for name in info.classes or () if name not in used and name != BACKGROUND]
    folders = _rejected_folders(rejections)
    if lost := [name for name in unused if name in folders]:
        yield Weight.FAULT, f"All rows of the class {some(map(repr, lost))} were rejected. {_MEND_ROWS}"
    elif unused:
        found = f"No record has the class {some(map(repr, unused))}, whose rows may have been rejected."
        yield Weight.NOTE, f"{found} {_MEND_ROWS}"


def _lost_splits(info: DatasetInfo, rejections: list[Rejection]) -> Remarks:
    """A split is plainly lost if it was asked for, or if rejected rows lie in its folder."""
    options = info.options or {}
    if asked := options.get("split"):
        names = [share.partition("=")[0] for share in asked.split(",")]
        if empty := [name for name in names if name not in info.splits]:
            found = f"--split asked for {some(map(repr, empty))}, which got no record."
            yield Weight.WARNING, f"{found} Convert it again with a larger share and --overwrite."
        return
    tops = {rejection.path.partition("/")[0] for rejection in rejections if "/" in rejection.path}
    kinds = set(map(split_kind, info.splits))
    folders = sorted(tops - set(info.classes or ()))
    if lost := [name for name in folders if split_kind(name) not in (None, *kinds)]:
        yield Weight.FAULT, f"All rows of the split {some(map(repr, lost))} were rejected. {_MEND_ROWS}"


def _former_defaults(info: DatasetInfo) -> Remarks:
    """Only the source can tell whether these have lost anything, or meant what they now seem to."""
    settled = settled_options(info)
    if "channels" in settled and BAND_DROPPED in info.changes:
        found = f"{counted(info.changes[BAND_DROPPED], 'picture')} lost a band that nobody had given up."
        yield Weight.FAULT, f"{found} {_CONVERT_ANEW}"
    may_be_tiff = info.layout != "encoded" or any(change.startswith("TIFF") for change in info.changes)
    if "frame" in settled and FIRST_FRAME in info.changes and may_be_tiff:
        found = f"Of {counted(info.changes[FIRST_FRAME], 'file')} only the first frame was taken, even of a TIFF stack."
        yield Weight.WARNING, f"{found} {_CONVERT_ANEW}"
    values = {int(value) for counts in info.mask_pixels.values() for value in counts}
    is_binary = bool(values and info.schema.mask and usual_padding(info.schema.mask.dtype, values) == 0)
    if settled.get("mask_fill") == 0 and not is_binary:
        yield Weight.WARNING, f"The masks were padded with 0, which may be a class. {_CONVERT_ANEW}"
