"""The overwrite check of a Dataflow template. Its job starts later, without a launcher to look at OUT."""

import json
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from ...transforms.errors import UsageError
from ...transforms.format.dataset_json import find_info
from ...transforms.out.job import Job


class KeepOtherDatasets(beam.DoFn):
    """Lets samples pass, unless OUT has gained another job's dataset since the template was built."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        assert job.recipe
        self._out = job.out
        own = [job.recipe.options, job.recipe.source]
        self._replaceable = [None, _as_stored(own), self._present()]  # The launcher has checked the present one.
        self._has_checked = False

    def _present(self) -> Any:
        """Return what tells the dataset in OUT from others, or None if there is none."""
        info = find_info(self._out.root, self._out.store)
        return _as_stored([info.options, info.source]) if info else None

    def process(self, sample: Any) -> Iterator[Any]:
        if not self._has_checked and self._present() not in self._replaceable:
            raise UsageError(
                f"{self._out.root} holds a dataset that was made differently. "
                "Build the template with --overwrite to replace it, or with another OUT."
            )
        self._has_checked = True
        yield sample


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(value))
