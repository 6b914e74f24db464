"""The options that are not given come from the first source, so that nothing is changed unasked."""

from typing import Any

import numpy as np

from ..tools.records import as_text
from ..transforms.format.charset import Charset
from .contents import sound_records
from .merge import Merge
from .source import Source

_MASK_DTYPES = ("uint8", "uint16", "int32", "int64")


def with_defaults(options: dict[str, Any], merge: Merge) -> dict[str, Any]:
    """Return `convert`'s keywords, with those added that keep the records as they are."""
    given = {name: value for name, value in options.items() if value is not None}
    # No reader of records applies an orientation, and their masks and boxes lie on the pixels as they are stored.
    defaults = {"layout": merge.layout.name, "exif": "ignore"}
    defaults |= _pixels(merge, given) | _format(merge, given) | _masks(merge, given)
    if merge.layout.spells_text:
        defaults |= _line_size(merge.sources[0], given) | _spelling(merge.sources, given)
    return defaults | given


def _pixels(merge: Merge, given: dict[str, Any]) -> dict[str, Any]:
    """Arrays keep their channels and their type as it is. Pictures would become RGB of 8 bits."""
    source, layout = merge.sources[0], merge.layout
    image = source.first.image
    if not (source.first.holds_files or merge.pictures(source).include(image.shape, image.dtype)):
        return {}
    defaults: dict[str, Any] = {}
    wants_jpeg = given.get("format") in ("jpeg", "jpg")
    channels = (*image.shape, 1)[2]
    if channels in (1, 3) or (channels == 4 and not wants_jpeg):
        defaults["channels"] = channels
    elif not (wants_jpeg or layout.size):
        defaults["channels"] = "keep"
    if image.dtype in (layout.dtypes or ("uint8", "uint16", "float32")) and not wants_jpeg:
        defaults["dtype"] = image.dtype
    return defaults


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
    return {"mask_dtype": widest} if widest in _MASK_DTYPES else {}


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
    for split, contents in source.splits.items():
        if contents.text not in contents.columns:
            characters.update(*source.used)
            continue
        for _, values in sound_records(source.dataset.splits[split], contents.fields):
            characters.update(as_text(values[contents.text]))
    return characters - {"\n", "\r"}
