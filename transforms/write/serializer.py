"""From a sample to its record."""

import dataclasses
from collections.abc import Mapping

from ..errors import BadRow, DeclarationError
from ..format import protos
from ..format.fields import BARE, WAY_BACK, Field, Values
from ..format.layouts import layouts_for, layouts_that
from ..format.layouts.base import OBJECTS_TARGET
from ..format.names import TAKEN_NAMES
from ..format.schema import Feature, Schema
from ..format.tally import Facts, Form, Record, Repair
from ..image import losses
from ..image.geometry import Geometry
from ..image.origin import Bands
from ..image.picture import Picture
from ..options import RecordOptions
from ..sample import Sample
from ..targets import FEATURE_TARGETS, KINDS, Target
from ..targets.base import Stored
from ..targets.cells import CellType
from ..targets.label import Label

# Readers give these names to other things. No column gets one, nor one of its layout's keys.
_TAKEN = {*TAKEN_NAMES, *FEATURE_TARGETS}
_LONGEST_RECORD = 2**31


class Serializer:
    """The last step: it is called with a sample, and returns one whose content is its record.

    `targets` are those that the source has. A sample may bring a target of any other kind too. `expected` has the
    dtype and rank of features that must not differ between rows, where they are known.
    """

    def __init__(
        self,
        options: RecordOptions,
        targets: Mapping[str, Target],
        columns: Mapping[str, CellType],
        expected: Mapping[str, tuple[str, int]] | None = None,
        keeps_geometry: bool = True,
    ) -> None:
        self._keeps_geometry = keeps_geometry
        self.layout = options.chosen_layout
        self._expected = expected or {}
        self._targets = {name: targets.get(name) or kind() for name, kind in KINDS.items() if self._is_target(kind)}
        schema = Schema(
            {"image": Feature("", (None, None, None))},
            format=options.format,
            quality=options.quality,
            keep_metadata=options.keep_metadata,
        )
        for target in self._targets.values():
            schema = target.add_to(schema, options)

        targets_in_columns = {name for name, target in self._targets.items() if target.is_column}
        others = [name for name in columns if name not in targets_in_columns]
        self._known_columns = {*columns, *targets_in_columns}
        self.dropped_columns = [] if self.layout.columns else others
        self._column_keys = (
            _free_keys(others, _TAKEN | self.layout.own_keys(schema) | schema.aligned.keys())
            if self.layout.columns
            else {}
        )
        features = {key: columns[name].feature() for name, key in self._column_keys.items()}
        self.schema = dataclasses.replace(schema, features=schema.features | features)
        self._to_store: dict[tuple[str, ...], list[Target]] = {}  # By a sample's split and the names of its targets.
        self._stored_classes: dict[str, Stored] = {}  # By name.
        self._fields: dict[tuple[tuple[str, str, int], ...], list[Field]] = {}  # By dtypes and ranks.

    def _is_target(self, kind: type[Target]) -> bool:
        """A kind that samples keep among their columns stays a column, unless the layout asks for it by name."""
        if kind.is_column:
            return kind.name in (self.layout.targets or ())
        return kind.name != WAY_BACK and self.layout.holds(kind.name)

    def __call__(self, sample: Sample) -> Sample:
        """Raises BadRow for a sample that the layout cannot store."""
        picture = self._fitted_to_layout(sample.picture)
        values: Values = {"image": picture, "filename": sample.filename}
        forms = [Form("image", picture.dtype, picture.shape)]
        class_ids: tuple[int, ...] = ()
        repairs: tuple[Repair, ...] = ()
        mask_pixels = None
        for target in self._targets_of(sample):
            stored = self._stored(target, sample, picture)
            values.update(stored.values)
            class_ids += stored.class_ids
            repairs += stored.repairs
            if stored.mask_pixels:
                mask_pixels = tuple(stored.mask_pixels.items())
            forms += stored.forms
        if sample.columns or self._column_keys:
            self._add_columns(sample, values, forms)

        fields = self._fields_for(forms)
        pieces = []
        if not self._keeps_geometry:  # A dataset of an earlier release goes on as it began.
            values.pop("own_id", None)
        for field in fields:
            pieces += field.encode(values)
        if self._keeps_geometry and (way_back := picture.whole_way_back()):
            pieces += protos.entry(WAY_BACK, "float", list(way_back))
        data = pieces[0] if BARE in fields[0].keys else protos.example(pieces)
        if len(data) >= _LONGEST_RECORD:
            raise BadRow("record too large", "TensorFlow reads records of up to 2 GB. Add --resize.")
        frame = (*picture.geometry.source, picture.geometry.turn)
        source_id = values["source_id"] if OBJECTS_TARGET in sample.targets else None
        facts = Facts(tuple(forms), class_ids, frozenset(picture.changes()), frame, mask_pixels, repairs)
        return Sample(sample.filename, sample.split, content=Record(data, facts, source_id), place=sample.place)

    def _fitted_to_layout(self, picture: Picture) -> Picture:
        """See that the layout holds such a picture, and apply its defaults for what no earlier stage was told."""
        layout = self.layout
        if layout.dtypes is not None:
            if isinstance(picture.origin, Bands) and (found := losses.doubts_about_layout(picture.origin)):
                raise found[0]
            if picture.origin.is_array:
                raise BadRow(f"array in the {layout.name} layout", f"It holds pictures. Use {layouts_for(None)}.")
            if picture.dtype not in layout.dtypes:
                raise BadRow(f"{picture.dtype} in the {layout.name} layout", f"Use {layouts_for(picture.dtype)}.")
        if not layout.size:
            return picture
        if not picture.has_chosen_size:
            return picture.resized(Geometry.fitting(picture.geometry.canvas, layout.size))
        if picture.geometry.pads and not picture.geometry.align:
            return dataclasses.replace(picture, geometry=picture.geometry._replace(align=layout.align))
        return picture

    def _targets_of(self, sample: Sample) -> list[Target]:
        """List the targets that the sample's record is to hold."""
        key = (sample.split, *sample.targets)
        if key not in self._to_store:
            self._check_room_for(sample.targets)
            for name, target in self._targets.items():
                if name not in sample.targets and not target.is_column and target.is_expected_in(sample.split):
                    raise target.missing()
            self._to_store[key] = [
                each for each in self._targets.values() if each.is_column or each.name in sample.targets
            ]
        return self._to_store[key]

    def _stored(self, target: Target, sample: Sample, picture: Picture) -> Stored:
        """Return a target as the fields are to get it. A class is stored alike in every record."""
        value = sample.targets.get(target.name)
        if value is None and target.is_column:
            value = sample.columns.get(target.name)
        if not (isinstance(value, str) and isinstance(target, Label)):
            return target.store(value, picture, self.schema)
        if value not in self._stored_classes:
            self._stored_classes[value] = target.store(value, picture, self.schema)
        return self._stored_classes[value]

    def _check_room_for(self, targets: Mapping[str, object]) -> None:
        layout = self.layout
        for name in targets:
            if name not in self._targets:
                leaving_out = f"--{name}-column none, or " if KINDS[name].column_names else ""
                raise DeclarationError(
                    f"The {layout.name} layout holds no {name}. Use {leaving_out}{_layouts_with(name)}."
                )
        if layout.one_target and len(targets) > 1:
            first, second, *_ = targets
            raise DeclarationError(
                f"The {layout.name} layout holds one target, and the source has {first}s and {second}s. "
                f"Use --{first}-column none, --{second}-column none, or --layout tensor-example."
            )

    def _add_columns(self, sample: Sample, values: Values, forms: list[Form]) -> None:
        for name in sample.columns:
            if name not in self._known_columns:
                declaration = f'SerializeExamples(columns={{"{name}": ...}})'
                raise DeclarationError(f"The source has no column {name!r}. Declare it: {declaration}")
        for name, key in self._column_keys.items():
            if name not in sample.columns:
                raise DeclarationError(
                    f"{sample.filename} lacks the column {name!r}. Every sample must keep every column."
                )
            value, feature = sample.columns[name], self.schema.features[key]
            values[key] = value
            if feature.array:
                forms.append(Form(key, value.dtype.name, value.shape))
            elif feature.shape:
                forms.append(Form(key, feature.dtype, (len(value),)))

    def _fields_for(self, forms: list[Form]) -> list[Field]:
        """Fields depend on dtypes and ranks, and on which targets the sample has."""
        types = tuple([(name, dtype, len(shape)) for name, dtype, shape in forms])
        fields = self._fields.get(types)
        if fields is None:
            schema = self.schema.without(*set(FEATURE_TARGETS) - {form.name for form in forms})
            for name, dtype, rank in types:
                self._check_expected(name, dtype, rank)
                schema.features[name] = dataclasses.replace(schema.features[name], dtype=dtype, shape=(None,) * rank)
            fields = self._fields[types] = self.layout.fields(schema)
        return fields

    def _check_expected(self, name: str, dtype: str, rank: int) -> None:
        usual_dtype, usual_rank = self._expected.get(name, (dtype, rank))
        if (dtype, rank) != (usual_dtype, usual_rank):
            found = f"It is {dtype} of rank {rank}, and most are {usual_dtype} of rank {usual_rank}."
            raise BadRow(f"{name} of another type", f"{found} Save all alike, or set --dtype for images.")


def _layouts_with(target: str) -> str:
    return layouts_that(lambda layout: layout.holds(target))


def _free_keys(columns: list[str], taken: set[str]) -> dict[str, str]:
    """Choose each column's key: its own name, with "column/" in front as often as it takes to be free."""
    keys: dict[str, str] = {}
    for name in columns:
        key = f"column/{name}" if name in taken or name.startswith("image/") else name
        while key in keys.values():
            key = f"column/{key}"
        keys[name] = key
    return keys
