"""A whole job as one jar: Beam's Flink runner, the graph, its options and every staged file.

Beam's job server leaves staged files on the launcher's disk, where no other host finds them. Flink itself takes a jar
to every TaskManager. The names in it are those that Beam's `PortablePipelineJarUtils` reads.
"""

import json
import shutil
import zipfile

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2 as runner_api
from apache_beam.runners.portability.portable_runner import JobServiceHandle
from google.protobuf import json_format

ENTRY_CLASS = "org.apache.beam.runners.flink.FlinkPipelineRunner"
_MANIFEST = "BEAM-PIPELINE/pipeline-manifest.json"
_FOLDER = "BEAM-PIPELINE/pipeline"


def write_job_jar(path: str, job_server: str, graph: runner_api.Pipeline, options: PipelineOptions) -> None:
    """Write a copy of the jar `job_server` that runs `graph`, whose staged files then point into the jar."""
    values = options.get_all_options(retain_unknown_options=True)
    values["runner"] = None  # Java would look for a class of this name.
    values["flink_master"] = "[auto]"  # The jar runs on the master, which must not submit it once more.
    shutil.copyfile(job_server, path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, strict_timestamps=False) as jar:
        _move_staged_files(graph, jar)
        jar.writestr(f"{_FOLDER}/pipeline.json", json_format.MessageToJson(graph))
        encoded_options = JobServiceHandle.encode_pipeline_options(values)
        jar.writestr(f"{_FOLDER}/pipeline-options.json", json_format.MessageToJson(encoded_options))
        jar.writestr(_MANIFEST, json.dumps({"defaultJobName": "pipeline"}))


def _move_staged_files(graph: runner_api.Pipeline, jar: zipfile.ZipFile) -> None:
    names: dict[str, str] = {}  # In the jar, by path on this machine.
    for environment in graph.components.environments.values():
        for artifact in environment.dependencies:
            if artifact.type_urn != common_urns.artifact_types.FILE.urn:
                continue
            file = runner_api.ArtifactFilePayload.FromString(artifact.type_payload)
            if file.path not in names:
                names[file.path] = f"{_FOLDER}/artifacts/{len(names)}"
                jar.write(file.path, names[file.path])
            file.path = f"classpath://{names[file.path]}"
            artifact.type_payload = file.SerializeToString()
