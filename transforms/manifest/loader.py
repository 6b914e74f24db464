"""From a row to a sample: its cells get their types, and its files are read."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import BadRow, failure_at
from ..format.rejections import name_for_others
from ..image.arrays import open_array
from ..image.large_tiff import LargeTiff
from ..messages import without_secrets
from ..sample import Part, Place, Sample
from ..sources.fetch import fetch, fetch_or_leave, file_version, in_pieces_if_large, tidy_path
from ..sources.rows import Row
from ..storage import Stores
from ..storage.web.addresses import is_address
from ..storage.web.bodies import Body
from ..targets import Target
from ..targets.aligned import Aligned, AlignedFile
from ..targets.cells import CellType, is_empty, typed_cell, unsigned

_FILE_CELLS = (str, bytes, tuple)  # A path, the file itself, or a `Blob`.


class PlacedRow(NamedTuple):
    """A row, with where the plan puts it."""

    row: Row
    number: int  # In the source, from 1.
    part: Part
    position: int  # In its part.
    cells: int = 0  # The key of its fingerprint.
    source_id: int | None = None  # The serial number that an update gives it. Otherwise that is `number`.
    downloads: Mapping[str, Future[Body]] = {}  # Those of its files that have been begun, by their addresses.

    def place(self, version: str) -> Place:
        """Return the place of its sample, whose files have this version."""
        return Place(self.number, self.part, self.position, version, self.row.root, self.cells, self.source_id)

    def rejected(self, version: str, reason: str, detail: str) -> Sample:
        """Return its sample as a rejected one. Checkpoints keep the texts, and a cell may be a signed address."""
        sample = Sample(name_for_others(self.row.filename), self.part.split, place=self.place(version))
        return sample.reject(reason, without_secrets(detail))


@dataclass(frozen=True)
class RowLoader:
    """What a worker needs from the manifest in order to load rows."""

    targets: list[Target]  # Those that rows hold apart from their columns.
    columns: dict[str, CellType]
    max_file_bytes: int
    stores: Stores = field(default_factory=Stores)  # With the archives that rows lead into.
    aligned: dict[str, str] = field(default_factory=dict)  # The kind of each aligned picture, which a column names.
    leaves_large_tiffs: bool = False  # Whether such a file stays unread, to be cut into tiles piece by piece.
    serial_ids: dict[int, int] = field(default_factory=dict)  # By their numbers, for the rows that have another.
    reads_web: bool = False  # Whether any row names a file by its web address.

    def addresses(self, placed: PlacedRow) -> list[str]:
        """List the web addresses among the row's files."""
        cells = () if placed.row.problem else self._file_cells(placed.row, placed.part.split).values()
        return [cell for cell in cells if is_address(cell)]

    def begin(self, placed: PlacedRow) -> PlacedRow:
        """Return the row with its downloads under way."""
        return placed._replace(downloads={each: self.stores.web.begin(each) for each in self.addresses(placed)})

    def load(self, placed: PlacedRow) -> Sample:
        """Read the row's files. A fault of the row's own gives a rejected sample, and any other names the file."""
        try:
            try:
                return self._load(placed)
            except BadRow as fault:
                return placed.rejected(self.version(placed), fault.reason, fault.detail)
        except Exception as error:
            raise failure_at(placed.row.filename, error)  # noqa: B904  # It may be the same error.

    def _load(self, placed: PlacedRow) -> Sample:
        row, split = placed.row, placed.part.split
        if row.problem:
            raise BadRow(*row.problem)
        number = self.serial_ids.get(placed.number, placed.number) if placed.source_id is None else placed.source_id
        targets = {}
        for target in self.targets:  # No file is read for a row whose cells are at fault.
            if target.is_expected_in(split):
                cell = row.targets.get(target.name)
                if target.is_absent(cell):
                    raise target.missing()
                if not target.is_file:
                    targets[target.name] = target.numbered(target.load(cell), split, number)
        files, version = self._read_files(placed)
        for target in self.targets:
            if target.name in files:
                targets[target.name] = target.numbered(target.load(files[target.name]), split, number)
        if self.aligned:
            targets[Aligned.name] = {name: AlignedFile(files[name], kind) for name, kind in self.aligned.items()}
        columns = {name: self._column(row, name, files) for name in self.columns}
        place = placed.place(version)
        return Sample(row.filename, split, targets=targets, columns=columns, content=files["image"], place=place)

    def version(self, placed: PlacedRow) -> str:
        """Return the version that `load` would give the row's place, but without reading its files."""
        row = placed.row
        if row.problem:
            return ""
        cells = self._file_cells(row, placed.part.split).values()
        return " ".join(file_version(self.stores, row.root, cell) for cell in cells if not is_empty(cell))

    def _file_cells(self, row: Row, split: str) -> dict[str, Any]:
        """Return the cells that stand for files, each under the name that a message would call it by."""
        cells = {"image": row.image}
        for target in self.targets:
            if target.is_file and target.is_expected_in(split):
                cells[target.name] = tidy_path(row.targets.get(target.name))
        for name in self.aligned:
            cells[name] = tidy_path(row.columns.get(name))
        for name, type in self.columns.items():
            if type.kind == "array":
                cells[f"column {name}"] = tidy_path(row.columns.get(name))
            elif type.kind == "bytes":
                cells[f"column {name}"] = tidy_path(row.columns.get(name) or b"")
        return cells

    def _read_files(self, placed: PlacedRow) -> tuple[dict[str, Any], str]:
        files: dict[str, Any] = {}
        versions = []
        for role, cell in self._file_cells(placed.row, placed.part.split).items():
            if not isinstance(cell, _FILE_CELLS) or is_empty(cell):
                raise BadRow(f"no {role}", "Other rows name a file there. Fill in the cell, or remove the row.")
            try:
                files[role], version = self._read(placed, cell, self.leaves_large_tiffs and _may_be_left(role, files))
            except BadRow as fault:
                if role == "image":
                    raise
                if is_address(cell):  # The report's own column has only the image's.
                    fault = BadRow(fault.reason, f"{fault.detail} The {role} is {unsigned(cell)}")
                raise fault.of(role) from None
            versions.append(version)
        return files, " ".join(versions)

    def _read(self, placed: PlacedRow, cell: Any, may_be_left: bool) -> tuple[bytes | LargeTiff, str]:
        if not (placed.downloads and cell in placed.downloads):
            read = fetch_or_leave if may_be_left else fetch
            return read(self.stores, placed.row.root, cell, self.max_file_bytes)
        data = self.stores.web.read(cell, placed.downloads[cell])
        content = in_pieces_if_large(data) if may_be_left else data
        return content, file_version(self.stores, placed.row.root, cell)

    def _column(self, row: Row, name: str, files: dict[str, bytes]) -> Any:
        type, role = self.columns[name], f"column {name}"
        if type.kind == "bytes":
            return files[role]
        if type.kind != "array":
            cell = row.columns.get(name)
            if self.reads_web and is_address(row.filename):  # A thumbnail's address may have the picture's own secret.
                cell = unsigned(cell)
            return typed_cell(cell, type)
        try:
            return open_array(files[role])
        except BadRow as fault:
            raise fault.of(role) from None


def _may_be_left(role: str, files: dict[str, Any]) -> bool:
    """Only the image is read piece by piece, and with it its mask and its aligned pictures."""
    return role == "image" or (isinstance(files["image"], LargeTiff) and role != "label" and " " not in role)
