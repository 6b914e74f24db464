"""What is sent to a Flink master, and what is made of its answers. The master is a stand-in on loopback."""

import http.server
import io
import json
import socket
import threading
import traceback
import zipfile

import pytest
from apache_beam.internal import pickler
from apache_beam.portability.api import beam_runner_api_pb2 as runner_api
from google.protobuf import json_format

import imgshard
from imgshard.runners import wheel
from imgshard.runners.flink.cluster import task_managers_are_here

import cluster
from helpers import manifest


class Master(http.server.BaseHTTPRequestHandler):
    """It answers by the path or its last word, with what `server.answers` holds."""

    def answer(self):
        topic = self.path.rpartition("/")[2]
        self.server.bodies[topic] = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        answers = self.server.answers
        self.wfile.write(json.dumps(answers.get(self.path, answers.get(topic, {}))).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def master():
    with http.server.HTTPServer(("127.0.0.1", 0), Master) as server:
        server.address = f"localhost:{server.server_port}"
        server.bodies = {}
        server.answers = {
            "overview": {"flink-version": "1.20.3", "slots-available": 3},
            "taskmanagers": {"taskmanagers": []},
            "upload": {"filename": "/uploads/job.jar"},
            "status": {"status": "CANCELED"},
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def submit(master, ending="The job ended as CANCELLED", **options):
    zipfile.ZipFile("server.jar", "w").close()
    flink = {"runner": "FlinkRunner", "flink_master": master.address, "flink_job_server_jar": "server.jar"}
    with pytest.raises(imgshard.ImgshardError, match=ending):
        imgshard.convert(manifest(2), "out", shared_filesystem=True, quiet=True, **flink, **options)


def fail_with(master, trace):
    master.answers["status"] = {"status": "FAILED"}
    master.answers["exceptions"] = {"exceptionHistory": {"entries": [{"stacktrace": trace}]}}


def uploaded_jar(master):
    form = master.bodies["upload"]
    return zipfile.ZipFile(io.BytesIO(form.partition(b"\r\n\r\n")[2].rpartition(b"\r\n--")[0]))


def sent_option(master, name):
    options = json.loads(uploaded_jar(master).read("BEAM-PIPELINE/pipeline/pipeline-options.json"))
    return options[f"beam:option:{name}:v1"]


def test_docker_workers_get_the_wheel_from_inside_the_jar(master):
    submit(master)

    jar = uploaded_jar(master)
    graph = json_format.Parse(jar.read("BEAM-PIPELINE/pipeline/pipeline.json"), runner_api.Pipeline())
    (environment,) = graph.components.environments.values()
    assert environment.urn == "beam:env:docker:v1"
    (staged,) = [artifact for artifact in environment.dependencies if b".whl" in artifact.role_payload]
    path = runner_api.ArtifactFilePayload.FromString(staged.type_payload).path
    package = zipfile.ZipFile(io.BytesIO(jar.read(path.removeprefix("classpath://"))))
    assert "imgshard/runners/worker_check.py" in package.namelist()


def test_every_free_slot_is_used(master, capsys):
    submit(master)

    assert sent_option(master, "parallelism") == "3"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("options", "parallelism"), [({}, "4"), ({"parallelism": 9}, "9")])
def test_with_no_free_slots_the_parallelism_is_named(master, capsys, options, parallelism):
    master.answers["overview"]["slots-available"] = 0
    master.answers["/jobmanager/config"] = [{"key": "parallelism.default", "value": "4"}]

    submit(master, **options)

    assert sent_option(master, "parallelism") == parallelism
    assert f"no free slots, and the job's parallelism is {parallelism}." in capsys.readouterr().err


def test_local_paths_are_refused_for_a_master_at_localhost_without_task_managers_here(master):
    with pytest.raises(imgshard.UsageError, match=r"TaskManagers were not found.*--shared-filesystem"):
        imgshard.convert(manifest(2), "out", runner="FlinkRunner", flink_master=master.address)


def test_a_master_that_takes_no_jars_is_named(master):
    master.answers["config"] = {"features": {"web-submit": False}}

    submit(master, ending="Set web.submit.enable to true")


def test_a_task_manager_without_docker_points_to_pools(master):
    fail_with(master, 'java.io.IOException: Cannot run program "docker": error=2, No such file or directory')

    submit(master, ending="no Docker.*--environment_type EXTERNAL")


def test_a_task_manager_that_calls_itself_localhost_is_here_only_if_its_ports_are(master):
    def is_here(port):
        manager = {"path": f"pekko.tcp://flink@localhost:{port}/user/rpc/taskmanager_0", "dataPort": port}
        master.answers["taskmanagers"] = {"taskmanagers": [manager]}
        return task_managers_are_here(master.address)

    with socket.create_server(("127.0.0.1", 0)) as held:
        assert is_here(held.getsockname()[1])
    assert not is_here(cluster.free_port())


def sent_do_fns(master):
    graph = json_format.Parse(uploaded_jar(master).read("BEAM-PIPELINE/pipeline/pipeline.json"), runner_api.Pipeline())
    specs = [each.spec for each in graph.components.transforms.values() if each.spec.urn == "beam:transform:pardo:v1"]
    return [runner_api.ParDoPayload.FromString(spec.payload).do_fn.payload for spec in specs]


def test_a_worker_with_other_code_of_the_same_version_refuses_every_step(master, monkeypatch):
    submit(master)
    steps = sent_do_fns(master)
    assert len(steps) > 10
    monkeypatch.setattr(wheel, "source_files", lambda: {"imgshard/__init__.py": b""})

    for step in steps:
        do_fn, *_ = pickler.loads(step)
        with pytest.raises(Exception, match="but the launcher has imgshard"):
            do_fn.process(None)


def test_a_worker_with_another_version_is_named(master, monkeypatch):
    submit(master)
    with monkeypatch.context() as worker:
        worker.setattr(imgshard, "__version__", "0.0.7")
        do_fn, *_ = pickler.loads(sent_do_fns(master)[0])
    with pytest.raises(Exception, match="A worker on") as caught:
        do_fn.process(None)
    fail_with(master, "".join(traceback.format_exception(caught.value)))

    submit(master, ending=f"^A worker on .* has imgshard 0.0.7 .* launcher has imgshard {imgshard.__version__} .*wheel")
