"""Beam wiring for serializing."""

from collections.abc import Mapping
from typing import Any

import apache_beam as beam

from ..checks import choice
from ..errors import UsageError
from ..manifest.cells import CellType
from ..manifest.classes import read_classes
from ..runs import Run
from ..wiring import Context, annotate, part_rejected, upstream
from .options import Writing
from .serializer import Record, Serializer

_KINDS = {int: "int", float: "float", str: "text", bytes: "bytes"}


class SerializeExamples(beam.PTransform):
    """Gives each sample's record as bytes, for `WriteDataset` or for a stock `beam.io.WriteToTFRecord`.

    It takes `layout`, `format`, `quality`, `charset`, `max_length` and `null_id`. The types of labels and columns
    come from `ReadManifest`. If a DoFn changes them, say so: `label_type` is "int" or "float", `classes` lists new
    class names, and `columns` maps each added column to int, float, str or bytes.
    """

    def __init__(
        self,
        layout: str = "encoded",
        *,
        label_type: str | None = None,
        classes: Any = None,
        columns: Mapping[str, type] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.options = Writing(layout, **options)
        self._classes = None if classes is None else read_classes(classes)
        kind = "text" if self._classes else choice("label_type", label_type, ("int", "float"))
        self._label = CellType(kind) if kind else None
        if not set((columns or {}).values()) <= _KINDS.keys():
            raise UsageError(f"columns must map names to int, float, str or bytes, not {columns!r}.")
        self._columns = {name: CellType(_KINDS[kind]) for name, kind in (columns or {}).items()}

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        context = upstream(samples)
        expected = context.job.plan.expected if context.job else {}
        serializer = Serializer(self.options, context.survey, self._label, self._classes, self._columns, expected)
        if context.job:
            records = data = samples | "Step" >> beam.Map(serializer.records).with_output_types(Run)
        else:
            one = beam.Map(lambda sample: serializer.records(Run([sample]))[0]).with_output_types(Record)
            records = part_rejected(samples | "Step" >> one, Record)
            # Beam's own sink takes nothing but plain bytes. WriteDataset finds the rest through the annotation.
            data = records | "Bytes" >> beam.Map(lambda record: record.data).with_output_types(bytes)
        return annotate(data, Context(records=records, layout=self.options.layout, schema=serializer.schema))
