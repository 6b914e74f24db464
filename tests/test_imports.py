"""Imports go down the layers of docs/architecture.md, and never back up."""

import ast
import importlib.util
import re

import pytest

from helpers import ROOT, python

# From the top. A module may import its own layer and those after it.
LAYERS = [
    "pipeline", "stages", "prepare", "steps", "sync", "write", "out", "manifest", "sources", "sample", "targets",
    "options", "format", "image", "text", "storage", "globs", "path_pattern", "checks", "lazy", "user_function",
    "errors", "messages", "json_text",
]  # fmt: skip


def modules():
    """The text of each module, by its name once installed."""
    found = {}
    for folder, package in (("pipeline", "imgshard"), ("transforms", "imgshard.transforms")):
        for path in (ROOT / folder).rglob("*.py"):
            found[".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts])] = path.read_text()
    return found


def imports(module, text):
    """Every name that the text imports, also inside functions."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def layer(name):
    if not name.startswith("imgshard.transforms."):
        return "pipeline"
    top = name.split(".")[2]
    return "stages" if top == "__init__" else top


def upward_imports(module, text):
    ours = [name for name in imports(module, text) if name.startswith("imgshard")]
    return [name for name in ours if LAYERS.index(layer(name)) < LAYERS.index(layer(module))]


def importers(prefix):
    return {module for module, text in modules().items() if any(n.startswith(prefix) for n in imports(module, text))}


def test_no_import_runs_back_up():
    found = {module: upward_imports(module, text) for module, text in modules().items()}
    assert {module: names for module, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "line", ["from ..write.parts import OpenPart", "def f():\n from .. import stages", "import imgshard.cli"]
)
def test_an_import_that_runs_back_up_is_noticed(line):
    assert len(upward_imports("imgshard.transforms.manifest.build", line)) == 1


def test_only_the_stages_the_runners_and_the_buckets_know_beam():
    allowed = (
        "imgshard.transforms.stages",
        "imgshard.runners",
        "imgshard.conversion.graph",
        "imgshard.transforms.storage.buckets",
    )
    assert [module for module in importers("apache_beam") if not module.startswith(allowed)] == []


def test_only_the_runners_know_beams_engine():
    assert [module for module in importers("apache_beam.runners") if not module.startswith("imgshard.runners")] == []


def test_only_storage_takes_a_path_apart_as_a_url():
    """Others ask its store, or `storage.is_remote`. A runner's URLs are those of services, and no paths."""
    asks = re.compile(r"""is_url|urlparse|urlsplit|["']://["']|startswith\(\(?["'](s3|gs|http)""")
    found = {module for module, text in modules().items() if asks.search(text)}
    services = {"imgshard.runners.remote", "imgshard.runners.flink.cluster"}
    assert {module for module in found if not module.startswith("imgshard.transforms.storage")} == services


def test_the_stages_load_without_the_runners():
    code = "import sys; from imgshard.transforms import *; print([m for m in sys.modules if 'imgshard.runners' in m])"
    assert python(code) == "[]\n"


def test_the_reader_and_the_tools_load_neither_the_writer_nor_beam():
    code = """
import sys
from imgshard import extract, inspect, preview, reader, verify
print([m for m in sys.modules if m.startswith(("imgshard.transforms.sources", "imgshard.transforms.write", "apache_"))])
"""
    assert python(code) == "[]\n"
