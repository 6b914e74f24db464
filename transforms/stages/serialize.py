"""`SerializeExamples`: from samples to records."""

from collections.abc import Mapping
from typing import Any

import apache_beam as beam
import numpy as np

from ..checks import parse_choice
from ..errors import UsageError
from ..format.classes import read_classes
from ..manifest.manifest import Manifest
from ..manifest.plan import Plan
from ..options import RecordOptions
from ..options.declaring import takes_options
from ..targets.cells import CellType
from ..targets.label import Label
from ..write.batches import Batch
from ..write.serializer import Serializer
from .images import StepStage

_CELL_KINDS = {int: "int", float: "float", np.float64: "double", str: "text", bytes: "bytes"}


class SerializeExamples(StepStage):
    """Makes each sample's record, for `WriteDataset` or for a stock `beam.io.WriteToTFRecord`.

    The result holds plain bytes, as Beam's own writer takes nothing else. Its output `samples` holds the same records
    with their splits and counts, and is what `WriteDataset` writes. In `convert` the result holds batches of those.
    """

    @takes_options(RecordOptions)
    def __init__(
        self,
        layout: str = "encoded",
        *,
        label_type: str | None = None,
        classes: Any = None,
        columns: Mapping[str, type] | None = None,
        manifest: Manifest | None = None,
        plan: Plan | None = None,
        **options: Any,
    ) -> None:
        """The types of labels and columns come from the manifest, so say where a DoFn changes them.

        `label_type` is "int" or "float", `classes` lists new class names, and `columns` maps each added column to
        int, float, np.float64, str or bytes. A `plan` says which dtype and rank most arrays have, and others are then
        rejected.
        """
        super().__init__(manifest)
        self.options = RecordOptions(layout=layout, **options)
        self._expected = plan.expected if plan else None
        self._keeps_geometry = plan.keeps_geometry if plan else True
        self._label = _declared_label(label_type, classes)
        self._columns = _declared_columns(columns or {})

    def step(self, manifest: Manifest | None) -> Serializer:
        targets = dict(manifest.targets) if manifest else {}
        if self._label:
            targets[Label.name] = self._label
        columns = manifest.columns if manifest else {}
        return Serializer(self.options, targets, columns | self._columns, self._expected, self._keeps_geometry)

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        serialized = super().expand(samples)
        if serialized.element_type is Batch:
            return serialized
        records = serialized | "Bytes" >> beam.Map(_record_bytes).with_output_types(bytes)
        records.samples, records.rejected = serialized, serialized.rejected
        return records


def _record_bytes(sample: Any) -> bytes:
    return sample.content.data


def _declared_label(label_type: str | None, classes: Any) -> Label | None:
    if classes is not None:
        return Label.declared(CellType("text"), read_classes(classes))
    if label_type is not None:
        return Label.declared(CellType(parse_choice("label_type", label_type, ("int", "float"))), None)
    return None


def _declared_columns(columns: Mapping[str, type]) -> dict[str, CellType]:
    if not set(columns.values()) <= _CELL_KINDS.keys():
        raise UsageError(f"columns must map names to int, float, np.float64, str or bytes, not {columns!r}.")
    return {name: CellType(_CELL_KINDS[kind]) for name, kind in columns.items()}
