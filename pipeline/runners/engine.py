"""The internals of Beam's engine and option parser. Workers on a cluster never import this module.

tests/runners/test_engine.py fails when Beam changes a name that is used here.
"""

import contextlib
from collections.abc import Callable
from typing import Any, Protocol

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.runners.portability.fn_api_runner import fn_runner, worker_handlers
from apache_beam.runners.worker import statesampler


def add_beam_arguments(parser: Any) -> None:
    """Teach an argparse parser every pipeline option that Beam knows."""
    for options in {str(cls): cls for cls in PipelineOptions.__subclasses__()}.values():
        options._add_argparse_args(parser)


def new_argument_parser() -> Any:
    from apache_beam.options.pipeline_options import _BeamArgumentParser

    return _BeamArgumentParser(add_help=False, allow_abbrev=False, conflict_handler="resolve", exit_on_error=False)


def option_actions(parser: Any) -> dict[str, Any]:
    return parser._option_string_actions


# The direct runner's engine runs bundles through "worker handlers". Its own handler for processes talks gRPC on
# every network interface, hangs when a worker dies, and gives each worker a fixed share of the work. The one below
# sends each bundle down a pipe to whichever process is free, where Beam's in-memory handler runs it.


class Channel(Protocol):
    def send(self, message: Any) -> None: ...
    def recv(self) -> Any: ...


class Pool(Protocol):
    def borrow(self, weight: int) -> contextlib.AbstractContextManager[Channel]: ...


class _PoolInfo(fn_runner.ExtendedProvisionInfo):
    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self.pool = pool

    def for_environment(self, environment: Any) -> "_PoolInfo":
        return self


class PooledEngine(fn_runner.FnApiRunner):
    """The direct runner's engine. Each stage is cut into `bundles`, which `pool` runs, or else this process."""

    def __init__(self, pool: Pool | None, bundles: int) -> None:
        super().__init__(provision_info=pool and _PoolInfo(pool))
        self._bundles = bundles if pool else 1

    def run_stages(self, *arguments: Any) -> Any:
        self._num_workers = self._bundles  # As an option, Beam would warn that it can have no effect.
        return super().run_stages(*arguments)


class _PooledHandler(worker_handlers.EmbeddedWorkerHandler):
    def __init__(self, payload: Any, state: Any, provision_info: _PoolInfo, manager: Any) -> None:
        super().__init__(payload, state, provision_info, manager)
        self._descriptors = manager._process_bundle_descriptors

    def push(self, request: Any) -> Any:
        name, data = request.instruction_id, self.data_plane_handler.inverse()
        if not request.HasField("process_bundle"):  # A request to finalize, which the worker has seen to already.
            return worker_handlers.ControlFuture(name, fn_api.InstructionResponse(instruction_id=name or "-"))
        inputs = list(data.input_elements(name, None))
        response = fn_api.InstructionResponse(instruction_id=name)
        if any(getattr(element, "data", None) or getattr(element, "timers", None) for element in inputs):
            descriptor = self._descriptors[request.process_bundle.process_bundle_descriptor_id]
            with self.provision_info.pool.borrow(sum(element.ByteSize() for element in inputs)) as worker:
                worker.send([request.SerializeToString(), descriptor.SerializeToString(), _pack(inputs)])
                while (message := worker.recv())[0] != "done":
                    worker.send(self._serve_state(*message))
                response.ParseFromString(message[1])
                if response.error:
                    raise RuntimeError(response.error)
            self.data_plane_handler._inputs.extend(_unpack(message[2]))
        return worker_handlers.ControlFuture(name, response)

    def _serve_state(self, method: str, key: bytes, *arguments: Any) -> Any:
        result = getattr(self.state, method)(fn_api.StateKey.FromString(key), *arguments)
        return result if method == "get_raw" else None


class _RemoteState(worker_handlers.StateServicer):
    """Side inputs and user state, which stay in the driver."""

    def __init__(self, driver: Channel) -> None:
        super().__init__()
        self._driver = driver

    def _ask(self, method: str, key: Any, *arguments: Any) -> Any:
        with self._lock:
            self._driver.send([method, key.SerializeToString(), *arguments])
            answer = self._driver.recv()
        return answer if method == "get_raw" else worker_handlers._Future.done()

    def get_raw(self, state_key: Any, continuation_token: bytes | None = None) -> Any:
        return self._ask("get_raw", state_key, continuation_token)

    def append_raw(self, state_key: Any, data: bytes) -> Any:
        return self._ask("append_raw", state_key, data)

    def clear(self, state_key: Any) -> Any:
        return self._ask("clear", state_key)


def _pack(elements: list[Any]) -> bytes:
    data = [element for element in elements if isinstance(element, fn_api.Elements.Data)]
    timers = [element for element in elements if isinstance(element, fn_api.Elements.Timers)]
    return fn_api.Elements(data=data, timers=timers).SerializeToString()


def _unpack(packed: bytes) -> list[Any]:
    elements = fn_api.Elements.FromString(packed)
    return [*elements.timers, *elements.data]


class _QuickSampler(statesampler.StateSampler):
    """A bundle ends only when Beam's timing thread next wakes, which by default leaves a core idle for 0.1 s."""

    def __init__(self, prefix: str, counter_factory: Any) -> None:
        super().__init__(prefix, counter_factory, sampling_period_ms=10)


def serve_bundles(driver: Channel, describe: Callable[[BaseException], str]) -> None:
    """A worker's whole life. It ends when the driver sends None."""
    statesampler.StateSampler = _QuickSampler
    manager = worker_handlers.WorkerHandlerManager({}, fn_runner.ExtendedProvisionInfo())
    handler = worker_handlers.EmbeddedWorkerHandler(None, _RemoteState(driver), None, manager)
    data = handler.data_plane_handler
    while message := driver.recv():
        request = fn_api.InstructionRequest.FromString(message[0])
        manager.register_process_bundle_descriptor(fn_api.ProcessBundleDescriptor.FromString(message[1]))
        data.inverse()._inputs = _unpack(message[2])
        try:
            response = handler.push(request).get()
            if response.process_bundle.requires_finalization:
                finalize = fn_api.FinalizeBundleRequest(instruction_id=request.instruction_id)
                handler.push(fn_api.InstructionRequest(finalize_bundle=finalize)).get()
        except Exception as error:
            response = fn_api.InstructionResponse(instruction_id=request.instruction_id, error=describe(error))
        outputs = list(data.input_elements(request.instruction_id, None))
        driver.send(["done", response.SerializeToString(), _pack(outputs)])
    handler.stop_worker()


@worker_handlers.WorkerHandler.register_environment(python_urns.EMBEDDED_PYTHON, None)
def _handler(payload: Any, state: Any, provision_info: Any, manager: Any) -> Any:
    """Pipelines that are not ours get Beam's own handler, as before."""
    kind = _PooledHandler if isinstance(provision_info, _PoolInfo) else worker_handlers.EmbeddedWorkerHandler
    return kind(payload, state, provision_info, manager)
