"""From SOURCE to its manifest. `convert`, `--dry-run` and a user's `ReadManifest` all come through here."""

import abc
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..checks import flag
from ..errors import UsageError
from ..format.schema import Schema
from ..options import RunOptions, SourceOptions, WebOptions
from ..sources.archives import Archives
from ..sources.choosing import Chooser
from ..sources.ignoring import SourceFiles
from ..sources.pictures import NOT_READ
from ..sources.rows import Slice
from ..storage import Stores
from ..storage.base import reading
from ..storage.web.store import WebStore
from ..targets import KINDS, Target
from ..targets.cells import Counted
from ..targets.label import Label
from .chunk import PROBLEM, column_key, target_key
from .columns import with_column_types
from .doubts import SourceInDoubt, advice_about, doubts_about
from .groups import likely_group_column
from .identity import Earlier
from .labels import is_open_to_guessing, likely_separator, without_gaps_among_numbers
from .leaving_out import without_copies, without_excluded
from .links import refuse_to_compare_links, with_links_told_apart, with_rows_on_the_web
from .loader import RowLoader
from .manifest import NO_SPLIT, Manifest
from .paths import FIRST_ROWS, check_some_exist
from .piece import ChunkFolder, Piece
from .reading import OnWorkers, Section, in_sections, read_sections
from .repeats import with_repeats_settled
from .sharing import limited, pooled_splits, shared_out
from .splitting import with_own_splits

_OPTIONS_OF_RECORDS = ("label_key", "image_key", "shape", "stored_dtype")
_MOST_ROWS_COMPARED_IN_A_DRY_RUN = 100_000  # Copies hardly change the counts of more.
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


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How a source is read, beyond what its options say."""

    wants_text: bool
    wants_objects: bool | None = None  # With None, annotations are read where the source is nothing else.
    out: str | None  # Nothing below it is read.
    spool: str  # The folder for what workers cannot read in place.
    running: RunOptions = field(default_factory=RunOptions)
    web: WebOptions = field(default_factory=WebOptions)
    check: bool = True  # Without it, no doubt refuses the source.
    uses_tables: bool = True  # Without it, tables that lie beside the images of a folder are passed over.
    finished: Schema | None = None  # That of the dataset in OUT, if it is to be kept. No picture is opened then.
    earlier: Earlier | None = None  # Only for an update.
    on_workers: OnWorkers | None = None


def read_manifest(source: Any, options: SourceOptions, how: Reading) -> Manifest:
    """Read a source. Raises SourceInDoubt with all that could be meant in two ways."""
    with reading("the source"):
        if isinstance(source, SelfDescribing):
            slices, options = source.slices(options, how.wants_text, how.wants_objects)
            manifest = source.amend(_of_slices(slices, Stores(), options, how, may_infer=False), options)
        else:
            manifest = _of_files(source, options, how)
    if how.check and manifest.doubts:
        raise SourceInDoubt(manifest.doubts, manifest)
    return replace(manifest, is_checked=how.check)


def _of_files(source: Any, options: SourceOptions, how: Reading) -> Manifest:
    for name in _OPTIONS_OF_RECORDS:
        if getattr(options, name):
            raise UsageError(f"{flag(name)} describes TFRecords, and SOURCE holds none. Leave it out.")
    if isinstance(source, str) and not source:
        raise UsageError("SOURCE is empty. Name a manifest, a folder or a quoted glob.")
    files = SourceFiles(options.ignore, how.out)
    archives = Archives(options, files, how.spool, how.running.quiet)
    known_classes = (how.earlier and how.earlier.schema.classes) or options.classes or ()
    wants_objects = options.speaks_of_objects or how.wants_objects
    chooser = Chooser(archives, options, how.wants_text, wants_objects, files, how.uses_tables, known_classes)
    doubts = archives.doubts
    web = WebStore(how.web.allow_host, not how.web.ignore_robots, how.web.request_timeout, options.max_file_bytes)
    try:
        slices = chooser.slices(archives.open(source))
        doubts = slices[0].doubts = slices[0].doubts + archives.doubts
        slices[0].advice += archives.advice
        manifest = _of_slices(slices, Stores(files.archives, web), options, how, may_infer=True)
    except UsageError as error:  # What was in doubt by then may be its cause.
        if how.check and doubts:
            raise SourceInDoubt([*doubts, str(error)]) from error
        raise
    if not how.earlier:  # An update inherits --ignore, and the files may have been deleted since.
        files.check_all_matched()
    options = replace(options, **manifest.settled)
    if how.check and not (how.earlier and how.earlier.has_former_defaults):
        manifest.doubts.extend(doubts_about(manifest, options, may_open_pictures=not how.finished))
    manifest.advice.extend(advice_about(manifest, options))
    return replace(manifest, ignored=files.ignored_count)


def _of_slices(slices: list[Slice], stores: Stores, options: SourceOptions, how: Reading, may_infer: bool) -> Manifest:
    manifest = _read_rows(slices, stores, options, ChunkFolder(how.spool, _BYTES_IN_MEMORY), how.on_workers)
    manifest = replace(manifest, most_rejected=how.running.most_rejected(len(manifest.is_kept)))
    manifest = with_links_told_apart(manifest)
    if options.exclude:
        manifest = without_excluded(manifest, options.exclude)
    may_settle = not how.earlier  # An update reads the source with the options that its dataset has settled.
    if may_infer and may_settle and is_open_to_guessing(manifest, options):
        options = _settle(manifest, options, label_separator=likely_separator(manifest, options))
    manifest = with_repeats_settled(manifest, options, are_records=not may_infer)
    manifest = with_own_splits(manifest, options, may_infer)
    if options.drop_copies:
        refuse_to_compare_links(manifest)
        manifest = without_copies(manifest, how.earlier)
    has_names = options.classes or (how.earlier and how.earlier.schema.classes)
    if may_infer and not has_names and is_open_to_guessing(manifest, options):
        manifest = without_gaps_among_numbers(manifest)

    pooled = pooled_splits(manifest, options) if options.split else []
    if options.limit:
        manifest = limited(manifest, options)
    if options.split:
        if may_settle and not options.group_by and len(options.split) > 1:
            options = _settle(manifest, options, group_by=likely_group_column(manifest))
        is_an_estimate = how.running.dry_run and may_settle and manifest.rows > _MOST_ROWS_COMPARED_IN_A_DRY_RUN
        manifest = shared_out(manifest, pooled, options, how.earlier, finds_copies=not is_an_estimate)
    manifest = with_column_types(_with_targets(manifest, options, how.earlier), options, how.finished)
    return with_rows_on_the_web(manifest, options, how.earlier)


def _settle(manifest: Manifest, options: SourceOptions, **values: str | None) -> SourceOptions:
    manifest.settled.update({name: value for name, value in values.items() if value is not None})
    return replace(options, **manifest.settled)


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
    notations = [piece.notation for piece in pieces]
    return Manifest(
        pieces,
        is_sound,
        np.ones_like(is_sound),
        row_splits=np.full(len(is_sound), NO_SPLIT, np.int16),
        loader=RowLoader([], {}, 0, stores),
        warnings=list(dict.fromkeys(warning for each in notations for warning in each.warnings)),
        doubts=[doubt for each in notations for doubt in each.doubts],
        advice=list(dict.fromkeys(line for each in notations for line in each.advice)),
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
    if not splits_with.isdisjoint(options.split or ()):  # Those are random draws from one whole.
        splits_with.update(options.split)
    target.splits_without = frozenset(manifest.splits.keys() - splits_with)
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
