"""The internals of Beam's engine and option parser. Workers on a cluster never import this module.

tests/runners/test_engine.py fails when Beam changes a name that is used here.
"""

import argparse
import contextlib
import contextvars
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeAlias

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.runners.portability.fn_api_runner import fn_runner, worker_handlers
from apache_beam.runners.worker import statesampler
from apache_beam.utils import interactive_utils

from ..machine import flush_output
from ..processes import Workers, be_worker
from . import tracebacks
from .spawning import spawn

_Element: TypeAlias = "fn_api.Elements.Data | fn_api.Elements.Timers"


def beam_parser(more_flags: list[str]) -> argparse.ArgumentParser:
    """Return a parser of every pipeline option that Beam knows, which raises an error where argparse would exit."""
    parser = _BeamArgumentParser(add_help=False, allow_abbrev=False, conflict_handler="resolve", exit_on_error=False)
    for name in more_flags:
        parser.add_argument(name, nargs="?")
    # A class that is defined twice, as in a notebook's cell that is run again, counts once.
    classes = {str(cls): cls for cls in PipelineOptions.__subclasses__()}
    for options in classes.values():
        options._add_argparse_args(parser)
    return parser


def option_actions(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    """Return the parser's actions by their flags."""
    return parser._option_string_actions


_in_plain_pipeline = contextvars.ContextVar("in_plain_pipeline", default=False)
_beam_is_in_ipython = interactive_utils.is_in_ipython


def _is_in_ipython() -> bool:
    """Pipelines that are not ours get Beam's own answer."""
    return not _in_plain_pipeline.get() and _beam_is_in_ipython()


interactive_utils.is_in_ipython = _is_in_ipython
beam.pipeline.is_in_ipython = _is_in_ipython


@contextlib.contextmanager
def _hidden_from_ipython() -> Iterator[None]:
    token = _in_plain_pipeline.set(True)
    try:
        yield
    finally:
        _in_plain_pipeline.reset(token)


class PlainPipeline(beam.Pipeline):
    """A pipeline that behaves in IPython as it does in a script, and whose errors leave out Beam's frames.

    When Beam finds itself in IPython it starts Interactive Beam, which needs a pandas older than 3, has the notebook
    load scripts from a CDN, and leaves temporary folders behind.
    """

    def apply(self, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True  # IPython and pytest leave out a frame that has this name.
        return _call_plainly(super().apply, *arguments, **keywords)

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        with tracebacks.without_logged_failures():
            return _call_plainly(super().run, *arguments, **keywords)


def _call_plainly(method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a pipeline's method with IPython hidden from Beam, and shorten any error that it raises."""
    __tracebackhide__ = True
    try:
        with _hidden_from_ipython():
            return method(*arguments, **keywords)
    except BaseException as error:
        failure = tracebacks.shortened(error)
    raise failure  # Outside the handler, or Python would chain the error that was caught.


# The direct runner's engine runs bundles through "worker handlers". Its own handler for processes talks gRPC on
# every network interface, hangs when a worker dies, and gives each worker a fixed share of the work. The one below
# sends each bundle down a pipe to whichever process is free, where Beam's in-memory handler runs it.


class _Bundle(NamedTuple):
    """The launcher asks a worker to run a bundle. Each field is a serialized protocol buffer."""

    request: bytes
    descriptor: bytes
    inputs: bytes


class _StateCall(NamedTuple):
    """A worker asks the launcher to read or change state, and waits for the answer."""

    method: str
    key: bytes
    arguments: tuple[Any, ...]


class _BundleResult(NamedTuple):
    """A worker has ended its bundle. Each field is a serialized protocol buffer."""

    response: bytes
    outputs: bytes


class _PoolInfo(fn_runner.ExtendedProvisionInfo):
    """Carries the pool through the engine to the handlers that it makes."""

    def __init__(self, pool: Workers) -> None:
        super().__init__()
        self.pool = pool

    def for_environment(self, environment: Any) -> "_PoolInfo":
        return self


class PooledEngine(fn_runner.FnApiRunner):
    """The direct runner's engine. Each stage is cut into `bundles`, which `pool` runs, or else this process."""

    def __init__(self, pool: Workers | None, bundles: int) -> None:
        if pool is None:
            super().__init__()
            self._bundles = 1
        else:
            super().__init__(provision_info=_PoolInfo(pool))
            self._bundles = bundles

    def run_stages(self, *arguments: Any) -> Any:
        self._num_workers = self._bundles  # As an option, Beam would warn that it can have no effect.
        return super().run_stages(*arguments)


class _PooledHandler(worker_handlers.EmbeddedWorkerHandler):
    """The launcher's side: it hands each bundle to a worker of the pool."""

    def __init__(self, payload: Any, state: Any, provision_info: _PoolInfo, manager: Any) -> None:
        super().__init__(payload, state, provision_info, manager)
        self._descriptors = manager._process_bundle_descriptors

    def push(self, request: fn_api.InstructionRequest) -> worker_handlers.ControlFuture:
        name = request.instruction_id
        if not request.HasField("process_bundle"):  # A request to finalize, which the worker has seen to already.
            return worker_handlers.ControlFuture(name, fn_api.InstructionResponse(instruction_id=name or "-"))
        inputs = list(self.data_plane_handler.inverse().input_elements(name, None))
        if not any(map(_has_content, inputs)):
            return worker_handlers.ControlFuture(name, fn_api.InstructionResponse(instruction_id=name))
        return worker_handlers.ControlFuture(name, self._run_on_worker(request, inputs))

    def _run_on_worker(self, request: fn_api.InstructionRequest, inputs: list[_Element]) -> fn_api.InstructionResponse:
        descriptor = self._descriptors[request.process_bundle.process_bundle_descriptor_id]
        weight = sum(element.ByteSize() for element in inputs)
        with self.provision_info.pool.borrow(weight) as worker:
            worker.send(_Bundle(request.SerializeToString(), descriptor.SerializeToString(), _pack(inputs)))
            message = worker.recv()
            while isinstance(message, _StateCall):
                worker.send(self._answer(message))
                message = worker.recv()
            response = fn_api.InstructionResponse.FromString(message.response)
            if response.error:
                raise RuntimeError(tracebacks.with_cell_source(response.error))
        self.data_plane_handler._inputs.extend(_unpack(message.outputs))
        return response

    def _answer(self, call: _StateCall) -> Any:
        result = getattr(self.state, call.method)(fn_api.StateKey.FromString(call.key), *call.arguments)
        return result if call.method == "get_raw" else None


class _RemoteState(worker_handlers.StateServicer):
    """A worker's view of side inputs and user state, which stay in the launcher."""

    def __init__(self, launcher: Connection) -> None:
        super().__init__()
        self._launcher = launcher

    def _ask(self, method: str, key: fn_api.StateKey, *arguments: Any) -> Any:
        with self._lock:
            self._launcher.send(_StateCall(method, key.SerializeToString(), arguments))
            return self._launcher.recv()

    def get_raw(self, state_key: fn_api.StateKey, continuation_token: bytes | None = None) -> Any:
        return self._ask("get_raw", state_key, continuation_token)

    def append_raw(self, state_key: fn_api.StateKey, data: bytes) -> Any:
        self._ask("append_raw", state_key, data)
        return worker_handlers._Future.done()

    def clear(self, state_key: fn_api.StateKey) -> Any:
        self._ask("clear", state_key)
        return worker_handlers._Future.done()


def _has_content(element: _Element) -> bool:
    if isinstance(element, fn_api.Elements.Timers):
        return bool(element.timers)
    return bool(element.data)


def _pack(elements: list[_Element]) -> bytes:
    data = [element for element in elements if isinstance(element, fn_api.Elements.Data)]
    timers = [element for element in elements if isinstance(element, fn_api.Elements.Timers)]
    return fn_api.Elements(data=data, timers=timers).SerializeToString()


def _unpack(packed: bytes) -> list[_Element]:
    elements = fn_api.Elements.FromString(packed)
    return [*elements.timers, *elements.data]


class _QuickSampler(statesampler.StateSampler):
    """A bundle ends only when Beam's timing thread next wakes, which by default leaves a core idle for 0.1 s."""

    def __init__(self, prefix: str, counter_factory: Any) -> None:
        super().__init__(prefix, counter_factory, sampling_period_ms=10)


def bundle_workers(count: int) -> Workers:
    """Return a pool for `PooledEngine`."""
    return Workers(count, _serve_bundles, lambda socket: spawn(_be_spawned_worker, socket, pass_fds=[socket]))


def _be_spawned_worker(parent: int, descriptor: int) -> None:
    be_worker(_serve_bundles, parent, descriptor)


def _serve_bundles(launcher: Connection) -> None:
    """Run the bundles that the launcher sends, until it sends None. This is a worker's whole life."""
    statesampler.StateSampler = _QuickSampler
    manager = worker_handlers.WorkerHandlerManager({}, fn_runner.ExtendedProvisionInfo())
    handler = worker_handlers.EmbeddedWorkerHandler(None, _RemoteState(launcher), None, manager)
    data = handler.data_plane_handler
    with _hidden_from_ipython(), tracebacks.without_logged_failures():
        for bundle in iter(launcher.recv, None):
            request = fn_api.InstructionRequest.FromString(bundle.request)
            manager.register_process_bundle_descriptor(fn_api.ProcessBundleDescriptor.FromString(bundle.descriptor))
            data.inverse()._inputs = _unpack(bundle.inputs)
            response = _run_bundle(handler, request)
            outputs = list(data.input_elements(request.instruction_id, None))
            flush_output()  # After a failure the worker is killed, and what a DoFn printed would be lost.
            launcher.send(_BundleResult(response.SerializeToString(), _pack(outputs)))
    handler.stop_worker()


def _run_bundle(
    handler: worker_handlers.WorkerHandler, request: fn_api.InstructionRequest
) -> fn_api.InstructionResponse:
    """Run and finalize one bundle. A failure is returned in the response."""
    try:
        response = handler.push(request).get()
        if response.process_bundle.requires_finalization:
            finalize = fn_api.FinalizeBundleRequest(instruction_id=request.instruction_id)
            handler.push(fn_api.InstructionRequest(finalize_bundle=finalize)).get()
    except Exception as error:
        return fn_api.InstructionResponse(instruction_id=request.instruction_id, error=tracebacks.worker_report(error))
    return response


@worker_handlers.WorkerHandler.register_environment(python_urns.EMBEDDED_PYTHON, None)
def _new_handler(payload: Any, state: Any, provision_info: Any, manager: Any) -> Any:
    """Pipelines that are not ours get Beam's own handler."""
    if isinstance(provision_info, _PoolInfo):
        return _PooledHandler(payload, state, provision_info, manager)
    return worker_handlers.EmbeddedWorkerHandler(payload, state, provision_info, manager)
