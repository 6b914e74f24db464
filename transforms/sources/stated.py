"""What --pattern, --masks and --with state about the rows of any source."""

from collections.abc import Container, Iterable, Iterator, Sequence

from ..errors import UsageError
from ..options import SourceOptions
from ..targets import FEATURE_TARGETS
from ..targets.mask import Mask
from .ignoring import SourceFiles
from .partner_files import PartnerFiles
from .rows import Row, Slice


def stated_partners(
    options: SourceOptions, source_folder: str, files: SourceFiles, columns: Container[str] = ()
) -> list[PartnerFiles]:
    """Return the files that --masks and --with name, unless they name one of a table's `columns`."""
    places = {each.name: each.place for each in options.aligned_pictures if each.place not in columns}
    if options.masks:
        places[Mask.name] = options.masks
    names = options.pattern_names()
    return [PartnerFiles.stated(role, place, source_folder, names, files) for role, place in places.items()]


def as_stated(
    rows: Iterable[Row], slice: Slice, options: SourceOptions, partners: Sequence[PartnerFiles] = ()
) -> Iterator[Row]:
    """Give each row its partners, and the values that --pattern finds in its path. It must match every path."""
    pattern = options.pattern
    matched, unmatched = False, ""
    is_ambiguous = False
    for row in rows:
        values = pattern.match(row.filename) if pattern else {}
        if row.problem:
            yield row
        elif values is None:
            unmatched = unmatched or row.filename
            yield row._replace(problem=("path outside the pattern", f"It does not match {pattern.text}. Mend either."))
        else:
            matched = True
            if pattern and not is_ambiguous and (other := pattern.other_reading(row.filename)):
                is_ambiguous = True
                slice.advice.append(
                    f"--pattern finds {values} in {row.filename}, where {other} fits too. If so, add * for the rest."
                )
            row = _with_values(row, values, slice.wants_text)
            for each in partners:
                row = each.pair(row, values)
            yield row
    if unmatched and not matched:
        raise no_match(slice.name, options, unmatched)


def no_match(source: str, options: SourceOptions, example: str) -> UsageError:
    """Return the error for a --pattern that matches nothing."""
    return UsageError(
        f"--pattern {options.pattern.text} matches no path in {source}, such as {example}. "
        "It must match the whole path: start it with **/ to allow any folders."
    )


def _with_values(row: Row, values: dict[str, str], wants_text: bool) -> Row:
    targets, columns = dict(row.targets), dict(row.columns)
    for name, value in values.items():
        if name == "label" and wants_text and "text" not in values:
            columns["text"] = value
        elif name in FEATURE_TARGETS and not wants_text:
            targets[name] = value
        elif name != "split":
            columns[name] = value
    return row._replace(targets=targets, columns=columns, split=values.get("split", row.split))
