"""From SOURCE to its manifest. `convert`, `--dry-run` and a user's `ReadManifest` all come through here."""

import abc
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..checks import flag
from ..errors import UsageError
from ..options import SourceOptions
from ..sources.archives import Archives
from ..sources.choosing import Chooser
from ..sources.ignoring import SourceFiles
from ..sources.pictures import NOT_READ
from ..sources.rows import Slice
from ..storage import Stores
from ..storage.base import reading
from ..targets import KINDS, Target
from ..targets.cells import Counted
from ..targets.label import Label
from .chunk import PROBLEM, column_key, target_key
from .columns import with_column_types
from .doubts import judge
from .identity import Earlier
from .loader import RowLoader
from .manifest import Manifest
from .paths import FIRST_ROWS, check_some_exist, repeat_warnings
from .piece import ChunkFolder, Piece
from .reading import OnWorkers, Section, in_sections, read_sections
from .selection import select
from .splitting import split_warnings, with_splits

_OPTIONS_OF_RECORDS = ("label_key", "image_key", "shape", "stored_dtype")
_BYTES_IN_MEMORY = 1 << 20  # A manifest of up to this size travels inside the pipeline.


class SelfDescribing(abc.ABC):
    """A source that says itself what its rows hold, so that nothing is guessed. Records are one."""

    @abc.abstractmethod
    def slices(
        self, options: SourceOptions, wants_text: bool, wants_objects: bool | None
    ) -> tuple[list[Slice], SourceOptions]:
        """Return its slices, and the options with what it states. Raises UsageError if it cannot be converted."""

    @abc.abstractmethod
    def amend(self, manifest: Manifest, options: SourceOptions) -> Manifest:
        """Return the manifest of those slices, with the types that it states and its own warnings."""


def read_manifest(
    source: Any,
    options: SourceOptions,
    *,
    wants_text: bool,
    wants_objects: bool | None = None,
    out: str | None,
    spool: str,
    quiet: bool = False,
    check: bool = True,
    uses_lone_table: bool = True,
    earlier: Earlier | None = None,
    on_workers: OnWorkers | None = None,
) -> Manifest:
    """Read a source. Nothing below `out` is read. What workers cannot read in place goes into the folder `spool`.

    If `wants_objects` is None, annotations such as COCO's are read where the source is nothing else. Without `check`,
    a source that would be misread is not refused. Without `uses_lone_table`, a table that lies beside the images of a
    plain folder is passed over.
    """
    if isinstance(source, SelfDescribing):
        with reading("the source"):
            slices, options = source.slices(options, wants_text, wants_objects)
            manifest = source.amend(_of_slices(slices, Stores(), options, spool, earlier, on_workers), options)
        return replace(manifest, is_checked=check)

    for name in _OPTIONS_OF_RECORDS:
        if getattr(options, name):
            raise UsageError(f"{flag(name)} describes TFRecords, and SOURCE holds none. Leave it out.")
    if isinstance(source, str) and not source:
        raise UsageError("SOURCE is empty. Name a manifest, a folder or a quoted glob.")
    with reading("the source"):
        files = SourceFiles(options.ignore, out)
        archives = Archives(options, files, spool, quiet)
        wants_objects = options.speaks_of_objects or wants_objects
        chooser = Chooser(archives, options, wants_text, wants_objects, files, uses_lone_table)
        slices = chooser.slices(archives.open(source))
        manifest = _of_slices(slices, Stores(files.archives), options, spool, earlier, on_workers)
        if not earlier:  # An update inherits --ignore, and the files may have been deleted since.
            files.check_all_matched()
        manifest = replace(
            manifest,
            warnings=archives.warnings + manifest.warnings,
            ignored=files.ignored_count,
            is_checked=check,
        )
        # An update reads the source as its dataset did, and must open no picture to judge that.
        if check and not earlier:
            manifest.warnings.extend(judge(manifest, options))
    return manifest


def _of_slices(
    slices: list[Slice],
    stores: Stores,
    options: SourceOptions,
    spool: str,
    earlier: Earlier | None,
    on_workers: OnWorkers | None,
) -> Manifest:
    manifest = _read_rows(slices, stores, options, ChunkFolder(spool, _BYTES_IN_MEMORY), on_workers)
    manifest = with_splits(manifest, options)
    if options.limit or options.balances_splits:
        manifest = select(manifest, options, earlier)
    manifest.warnings.extend([*repeat_warnings(manifest), *split_warnings(manifest, options)])
    return with_column_types(_with_targets(manifest, options, earlier), options)


def _read_rows(
    slices: list[Slice], stores: Stores, options: SourceOptions, folder: ChunkFolder, on_workers: OnWorkers | None
) -> Manifest:
    """Return a manifest that has only its rows."""
    groups = [slices] if options.ignore else in_sections(slices)  # What --ignore matches is counted in this process.
    sections = [Section(number, group, folder, not options.split) for number, group in enumerate(groups)]
    found = read_sections(sections, on_workers)
    manifest = _of_pieces(next(found), stores)
    has_been_checked = np.count_nonzero(manifest.is_sound) >= FIRST_ROWS
    if has_been_checked:
        _check_first_rows(manifest)
    if len(sections) > 1:
        manifest = _of_pieces([*manifest.pieces, *itertools.chain.from_iterable(found)], stores)
    if not manifest.is_kept.size:
        advice = "Check --ignore." if options.ignore else "List at least one image."
        raise UsageError(f"{manifest.notation.name} has no rows. {advice}")
    if not has_been_checked:
        _check_first_rows(manifest)
    return manifest


def _of_pieces(pieces: list[Piece], stores: Stores) -> Manifest:
    firsts = itertools.accumulate((piece.rows for piece in pieces), initial=1)
    pieces = [replace(piece, first=first) for piece, first in zip(pieces, firsts, strict=False)]
    is_sound = np.empty(sum(piece.rows for piece in pieces), bool)
    for chunk in (chunk for piece in pieces for chunk in piece.chunks([PROBLEM])):
        is_sound[chunk.numbers - 1] = chunk.is_sound()
    warnings = dict.fromkeys(warning for piece in pieces for warning in piece.notation.warnings)
    return Manifest(
        pieces, is_sound, np.ones_like(is_sound), loader=RowLoader([], {}, 0, stores), warnings=list(warnings)
    )


def _check_first_rows(manifest: Manifest) -> None:
    first = manifest.marking(np.flatnonzero(manifest.is_sound)[:FIRST_ROWS])
    check_some_exist(manifest.loader.stores, [row for _, chunk in manifest.chunks(among=first) for row in chunk.rows()])


def _with_targets(manifest: Manifest, options: SourceOptions, earlier: Earlier | None) -> Manifest:
    """Rows that --limit leaves out count too, so that a trial has the real ids of classes and characters."""
    among = manifest.is_sound | _has_an_unread_picture(manifest)  # A class of only those is lost, and must show.
    target_names, column_names = manifest.names_in(among)
    targets = {}
    for name, kind in KINDS.items():
        if name not in (column_names if kind.is_column else target_names):
            continue
        target = kind()
        if earlier:
            target.keep_to(earlier.schema, earlier.splits_with_serial_ids)
        if kind.is_column:
            cells = manifest.counted(column_key(name), manifest.is_sound)
        else:
            cells = manifest.counted(target_key(name), among)
        if _learn(target, cells, manifest, options):
            targets[name] = target
    _check_stratified(targets.get(Label.name), manifest.notation.name, options)
    return replace(manifest, targets=targets)


def _learn(target: Target, cells: Iterator[Counted], manifest: Manifest, options: SourceOptions) -> bool:
    """Show `target` the cells that are not absent, and return whether there were any."""
    splits_with: set[str] = set()

    def present() -> Iterator[Counted]:
        for each in cells:
            if not target.is_absent(each.cell):
                splits_with.add(each.split)
                yield each

    first = next(rest := present(), None)
    if first is None:
        return False
    manifest.warnings.extend(target.learn(itertools.chain([first], rest), manifest.notation.name, options))
    for _ in rest:
        pass
    # With --split, each is a random draw from one whole, so what is missing is missing from its rows.
    target.splits_without = frozenset() if options.split else frozenset(manifest.splits.keys() - splits_with)
    return True


def _has_an_unread_picture(manifest: Manifest) -> np.ndarray:
    marked = np.zeros_like(manifest.is_kept)
    for run in manifest.runs(PROBLEM) if NOT_READ in manifest.problems else ():
        marked[run.rows] = np.array([bool(problem) and problem[0] == NOT_READ for problem in run.cells])[run.indices]
    return marked & manifest.is_kept


def _check_stratified(label: Target | None, source: str, options: SourceOptions) -> None:
    if options.stratify and isinstance(label, Label) and label.type and label.type.kind == "float":
        raise UsageError(
            f"{source} has numbers with fractions as its labels, and --stratify needs classes. "
            "Leave it out, or add --label-type name."
        )
