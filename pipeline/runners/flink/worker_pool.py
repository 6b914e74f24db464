"""Python workers for a cluster on this machine. Beam's own pool would take requests on every network interface."""

import contextlib
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.portability.api import beam_fn_api_pb2_grpc as fn_api_grpc
from apache_beam.runners.worker.sdk_worker import SdkHarness

from ...machine import end_with_parent, tune_memory
from ..spawning import spawn


class _Pool(fn_api_grpc.BeamFnExternalWorkerPoolServicer):
    def __init__(self) -> None:
        self.workers: list[subprocess.Popen[str]] = []

    def StartWorker(self, request: fn_api.StartWorkerRequest, context: object) -> fn_api.StartWorkerResponse:
        # What a worker prints is the noise of closing connections. A failure comes back in the job's result.
        settings = {"start_new_session": True, "stderr": subprocess.DEVNULL}
        self.workers.append(spawn(serve, request.control_endpoint.url, request.worker_id, **settings))
        return fn_api.StartWorkerResponse()

    def StopWorker(self, request: fn_api.StopWorkerRequest, context: object) -> fn_api.StopWorkerResponse:
        # Two TaskManagers may give their workers the same id. Each ends by itself when its connection closes.
        return fn_api.StopWorkerResponse()


@contextlib.contextmanager
def worker_pool() -> Iterator[str]:
    """Run a pool, and give its address, for Beam's EXTERNAL environment."""
    pool = _Pool()
    server = grpc.server(ThreadPoolExecutor(4))
    fn_api_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()
        for worker in pool.workers:
            worker.kill()
            worker.wait()


def serve(parent: int, endpoint: str, name: str) -> None:
    """Be the worker `name` of the cluster at `endpoint`, for as long as the process `parent` lives."""
    end_with_parent(parent)
    tune_memory()
    SdkHarness(endpoint, worker_id=name).run()
