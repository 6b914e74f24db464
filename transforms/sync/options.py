"""The options of an update: those of the dataset, with which the given ones must agree."""

from typing import Any

from ..checks import flag
from ..errors import UsageError
from ..format.dataset_json import DatasetInfo
from ..format.listed_options import PLACES, SHORTENED, as_stated
from ..format.schema import Schema
from ..options.settings import Settings, classes_summary

_LISTS = ("classes", "charset")  # They may grow, which `check_ids_stay` watches over.
_MENDS = ("rename", "repeats", "drop_copies")  # New rows may need these.
_WAY_OUT = "Leave that out, or convert anew with --overwrite and without --sync."


def with_inherited(keywords: dict[str, Any], info: DatasetInfo) -> dict[str, Any]:
    """Return the keywords for an update of `info`. Raises UsageError if one of `keywords` conflicts with it."""
    if info.options is None:
        raise UsageError(
            f"{info.path} holds the dataset of another pipeline, which has no source to follow. {_WAY_OUT}"
        )
    given = {name: value for name, value in keywords.items() if value is not None}
    inherited = _inherited(info.options, info, given)
    try:
        settings = Settings.of(inherited | given)
    except UsageError as clash:
        # A given option may exclude one of the dataset's, as --size does --resize.
        try:
            alone = Settings.of({"layout": info.layout, **given})
        except UsageError:
            raise clash from None
        _refuse_conflicts(alone, info, {name: info.options.get(name) for name in given})
        raise
    _refuse_conflicts(settings, info, info.options)
    return inherited | given


def listed_options(settings: Settings, info: DatasetInfo, schema: Schema) -> dict[str, Any]:
    """Return the options that the updated dataset lists. A list whose ids are as before keeps its description."""
    options, before = settings.to_json(), info.options or {}
    if schema.classes == info.schema.classes:
        options["classes"] = before.get("classes")
    if schema.charset == info.schema.charset:
        options["charset"] = before.get("charset")
    return options


def check_ids_stay(info: DatasetInfo, schema: Schema) -> None:
    """Refuse an update that would give an id of the dataset another meaning."""
    if info.schema.aligned.keys() != schema.aligned.keys():
        raise UsageError(f"--with names other pictures than {info.path} has. {_WAY_OUT}")
    old, new = info.schema.classes or (), schema.classes or ()
    if new and info.schema.label and not old and not schema.charset:
        found = f"The labels in {info.path} are numbers, and would now be ids of names such as {new[-1]!r}."
        raise UsageError(f"{found} Mend the labels, or convert anew with --overwrite and without --sync.")
    for id, name in enumerate(old):
        if new[id : id + 1] != (name,):
            found = f"The class {name!r} has the id {id} in {info.path}, and would lose it."
            raise UsageError(f"{found} Leave out --classes, or put the new classes at the end of the list.")
    before, now = info.schema.charset, schema.charset
    if before and now and not now.extends(before):
        found = f"--charset gives other ids than those in {info.path}."
        raise UsageError(f"{found} Leave it out, or add the new characters to those in its charset.txt.")


def _inherited(listed: dict[str, Any], info: DatasetInfo, given: dict[str, Any]) -> dict[str, Any]:
    defaults = Settings.of({"layout": info.layout}).to_json()
    options = {name: value for name, value in as_stated(listed).items() if name in defaults and value != defaults[name]}
    for name, value in options.items():
        if name not in given and SHORTENED in str(value):
            raise UsageError(f"{info.path} does not tell which folder {flag(name)} named. Give {flag(name)} again.")
    options["layout"] = info.layout
    if "charset" in options:
        options["charset"] = info.schema.charset
    if "classes" in options and "classes" not in given:
        options["classes"] = _given_classes(options["classes"], info)
    return options


def _given_classes(summary: str, info: DatasetInfo) -> tuple[str, ...]:
    """Recover the list that --classes gave. The dataset has it with any background in front."""
    classes = info.schema.classes or ()
    count = int(summary.split()[0])
    if classes_summary(classes[-count:]) == summary:
        return classes[-count:]
    if not classes or (info.options or {}).get("label_offset"):
        raise UsageError(f"{info.path} does not tell which list --classes gave it. Give --classes again.")
    return classes


def _refuse_conflicts(settings: Settings, info: DatasetInfo, listed: dict[str, Any]) -> None:
    now = settings.to_json()
    exempt = {name: now[name] for name in (*PLACES, *_LISTS, *_MENDS)}
    if found := settings.differences_from({"layout": info.layout} | listed | exempt):
        raise UsageError(f"--sync keeps the options of {info.path}, but {'; '.join(found)}. {_WAY_OUT}")
