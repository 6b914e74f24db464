"""Making sure that each of a cluster's workers runs the launcher's imgshard, on the launcher's Beam and Python.

Other code could write other records without failing. Each pool is installed by itself, so one look would not do: the
check is wrapped around every pickled DoFn, and runs before a worker unpickles it.
"""

import inspect
from typing import Any

from apache_beam.internal import pickler
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import common_urns, python_urns
from apache_beam.portability.api import beam_runner_api_pb2 as runner_api
from apache_beam.transforms.environments import SDK_VERSION_CAPABILITY_PREFIX

from . import worker_gate


def add_worker_check(graph: runner_api.Pipeline, options: PipelineOptions) -> None:
    """Change `graph` so that a worker with another installation fails before it does any work."""
    launcher = worker_gate.installation()
    given = options.get_all_options(drop_default=True)
    for transform in graph.components.transforms.values():
        if transform.spec.urn != common_urns.primitives.PAR_DO.urn:
            continue
        par_do = runner_api.ParDoPayload.FromString(transform.spec.payload)
        if par_do.do_fn.urn == python_urns.PICKLED_DOFN_INFO:
            par_do.do_fn.payload = pickler.dumps(_GateCall(launcher, par_do.do_fn.payload, given))
            transform.spec.payload = par_do.SerializeToString()


def drop_beams_check(graph: runner_api.Pipeline) -> None:
    """Leave the check of Beam's version and Python's to ours. Flink would lose the message of Beam's."""
    for environment in graph.components.environments.values():
        kept = [name for name in environment.capabilities if not name.startswith(SDK_VERSION_CAPABILITY_PREFIX)]
        environment.capabilities[:] = kept


class _GateCall:
    """Unpickling this calls `worker_gate.load`. That goes as source, since bytecode suits only one Python."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        names = {"source": inspect.getsource(worker_gate), "gate": {"__name__": "gate"}, "arguments": self._arguments}
        return eval, ("exec(source, gate) or gate['load'](*arguments)", names)
