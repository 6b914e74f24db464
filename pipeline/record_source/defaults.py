"""The options that are not given come from the sources, so that nothing is changed unasked."""

from typing import Any

import numpy as np

from ..reader.decoding import as_text
from ..transforms.errors import UsageError
from ..transforms.format.charset import Charset
from ..transforms.format.layouts import layouts_for
from ..transforms.format.schema import Feature
from ..transforms.messages import some
from ..transforms.options.images import MASK_DTYPES
from ..transforms.targets.mask_trial import white_level
from .doubts import check_object_lists
from .merge import Merge
from .source import Source

_PICTURE_DTYPES = ("uint8", "uint16", "float32")  # From the narrowest.


def with_defaults(options: dict[str, Any], merge: Merge) -> dict[str, Any]:
    """Return `convert`'s keywords, with those added that keep the records as they are."""
    given = {name: value for name, value in options.items() if value is not None}
    check_object_lists(merge.sources, str(given.get("fit")).lower())
    # No reader of records applies an orientation, and their masks and boxes lie on the pixels as they are stored.
    defaults = {"layout": merge.layout.name, "exif": "ignore"}
    defaults |= _pixels(merge, given) | _profiles(merge) | _format(merge, given) | _masks(merge, given)
    if merge.layout.spells_text:
        defaults |= _line_size(merge.sources[0], given) | _spelling(merge.sources, given)
    return defaults | given


def _pixels(merge: Merge, given: dict[str, Any]) -> dict[str, Any]:
    """Pictures would become RGB of 8 bits. They get the most channels and the widest type among the sources."""
    pictures: dict[Feature, str] = {}  # Each with the path of a source that has it.
    arrays: dict[Feature, str] = {}
    for source in merge.sources:
        for contents in source.splits.values():
            image = contents.image
            is_picture = contents.holds_files or merge.pictures(source).include(image.shape, image.dtype)
            (pictures if is_picture else arrays).setdefault(image, source.path)
    if arrays:
        _check_one_type(pictures | arrays, given)
    if not pictures:  # Arrays keep their channels and their type as it is.
        return {}

    wants_jpeg = given.get("format") in ("jpeg", "jpg")
    defaults: dict[str, Any] = {"channels": _most_channels(pictures, arrays, wants_jpeg)}
    if defaults["channels"] == "keep" and (wants_jpeg or merge.layout.size):
        del defaults["channels"]
    if not (wants_jpeg or "dtype" in given):
        defaults["dtype"] = "keep" if arrays else _widest_dtype(pictures, merge)
    return defaults


def _most_channels(pictures: dict[Feature, str], arrays: dict[Feature, str], wants_jpeg: bool) -> int | str:
    counts = {(*image.shape, 1)[2] for image in pictures}
    if arrays or not counts <= {1, 3, 4}:
        return "keep"
    most = max(filter(None, counts))
    return min(most, 3) if wants_jpeg else most


def _widest_dtype(pictures: dict[Feature, str], merge: Merge) -> str | None:
    """Return None where all have one type that the chosen layout cannot hold. They then get the default."""
    dtypes = {image.dtype: path for image, path in pictures.items()}
    held = merge.layout.dtypes or _PICTURE_DTYPES
    if dtypes.keys() <= set(held):
        return max(dtypes, key=_PICTURE_DTYPES.index)
    if len(dtypes) == 1:
        return None
    widest = next(dtype for dtype in dtypes if dtype not in held)
    raise UsageError(
        f"The pictures of {dtypes[widest]} are {widest}, which the {merge.layout.name} layout cannot hold. To keep "
        f"them, add {layouts_for(widest)}. To scale them down, add --dtype {held[-1]}."
    )


def _check_one_type(images: dict[Feature, str], given: dict[str, Any]) -> None:
    """Arrays are never rescaled, and those of a rarer type or rank would be rejected one by one."""
    (first, first_path), *others = images.items()
    for image, path in others:
        found = f"The images of {first_path} are {first}, and those of {path} are {image}."
        if len(image.shape) != len(first.shape):
            raise UsageError(f"{found} One dataset cannot hold both. Convert them apart.")
        if image.dtype != first.dtype and "dtype" not in given:
            raise UsageError(f"{found} Arrays are never rescaled. To give all one type, add --dtype float32.")


def _profiles(merge: Merge) -> dict[str, Any]:
    """Datasets that were written with their colour profiles ignored keep their values."""
    listed = [(source.dataset.info and source.dataset.info.options) or {} for source in merge.sources]
    return {"to_srgb": False} if all(options.get("to_srgb") is False for options in listed) else {}


def _format(merge: Merge, given: dict[str, Any]) -> dict[str, Any]:
    """A format stays if all sources have it. Otherwise each file keeps its own."""
    formats = {_format_of(source) for source in merge.sources if source.layout == merge.layout.name}
    are_alike = len(formats) == 1 and all(source.layout == merge.layout.name for source in merge.sources)
    may_not_fit = formats == {"jpeg"} and ("channels" in given or "dtype" in given)
    return {"format": formats.pop()} if are_alike and not may_not_fit else {}


def _format_of(source: Source) -> str | None:
    if source.dataset.info:
        return source.dataset.info.schema.format
    return "raw" if source.first.is_spelt and not source.first.holds_files else None


def _masks(merge: Merge, given: dict[str, Any]) -> dict[str, Any]:
    dtypes = [contents.mask.dtype for source in merge.sources for contents in source.splits.values() if contents.mask]
    if not dtypes or "mask_map" in given or "mask_threshold" in given:
        return {}
    widest = np.result_type(*dtypes).name
    if len(merge.sources) > 1:
        _check_white_means_one_thing({source.path: _mask_values(source) for source in merge.sources}, widest)
    return {"mask_dtype": widest} if widest in MASK_DTYPES else {}


def _mask_values(source: Source) -> set[int]:
    """Return the values in a source's masks: those that dataset.json has counted, or else those of a sample."""
    return {value for contents in source.splits.values() if contents.mask for value in contents.found.mask_values}


def _check_white_means_one_thing(values: dict[str, set[int]], dtype: str) -> None:
    """White is the foreground of binary masks. Beside another source's classes it would be the ignore index."""
    others = set().union(*values.values()) - {0}
    for path, own in values.items():
        white = white_level(dtype, own)
        if white and others != {white}:
            classes = sorted(others - {white})
            kept = ",".join(f"{value}={value}" for value in classes)
            raise UsageError(
                f"The masks of {path} hold only 0 and {white}, and others have the classes {some(map(str, classes))}. "
                f"If {white} is the class 1, add --mask-map {white}=1,{kept}. "
                f"If it is to be ignored, add --mask-map {white}={white},{kept}."
            )


def _line_size(source: Source, given: dict[str, Any]) -> dict[str, Any]:
    """Text lines keep their size, and those of other sources are fitted into it as the first one's were."""
    if not source.first.is_spelt or "size" in given:
        return {}
    info = source.dataset.info
    if not info:
        return {"size": source.first.first_size}
    size, options = info.schema.image.shape[:2], info.options or {}
    if None in size:
        return {"size": size}
    return {"size": size, **{name: options[name] for name in ("fit", "align", "background") if name in options}}


def _spelling(sources: list[Source], given: dict[str, Any]) -> dict[str, Any]:
    """The first source's characters keep their ids, and each new one gets the next."""
    spellings = [source.charset() for source in sources]
    if not spellings[0]:
        return {}
    defaults: dict[str, Any] = {"max_length": max(spelling[1] for spelling in spellings if spelling)}
    if "charset" in given or "null_id" in given:
        return defaults
    charset, _ = spellings[0]
    for source, spelling in zip(sources[1:], spellings[1:], strict=True):
        characters = [text for _, text in spelling[0].entries] if spelling else _characters(source)
        new = enumerate(charset.missing(characters), len(charset))
        charset = Charset((*charset.entries, *new), charset.null_id)
    return defaults | {"charset": charset}


def _characters(source: Source) -> set[str]:
    """Return the characters of a source that has its texts in a column, or as the names of its classes."""
    characters: set[str] = set()
    for contents in source.splits.values():
        if contents.text not in contents.columns:
            characters.update(*source.used)
            continue
        for record in contents.sound_records():
            characters.update(as_text(record.values[contents.text]))
    return characters - {"\n", "\r"}
