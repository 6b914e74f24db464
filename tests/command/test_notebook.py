"""What a person sees in Jupyter. The cells run in a real kernel, which cannot import pandas."""

import html.parser
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager

from helpers import manifest, python, write

MARKUP = "<img src=x onerror=alert(1)> $x$"
FIRST_CELL = """
import sys
class WithoutPandas:
    def find_spec(self, name, *others):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, WithoutPandas())
import apache_beam as beam
import imgshard
from imgshard.transforms import *
"""


@dataclass
class Outputs:
    """What one cell sent to the notebook. A display or a result maps media types to their content."""

    printed: str = ""
    displays: list[dict[str, str]] = field(default_factory=list)
    result: dict[str, str] = field(default_factory=dict)
    error: str = ""
    traceback: str = ""


class Notebook:
    def __init__(self, client, folder):
        self.client = client
        self.folder = folder

    def run(self, code, fails=False):
        outputs = Outputs()

        def note(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                outputs.printed += content["text"]
            elif kind in ("display_data", "update_display_data"):
                outputs.displays.append(content["data"])
            elif kind == "execute_result":
                outputs.result = content["data"]
            elif kind == "error":
                outputs.error = content["ename"]
                outputs.traceback = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))

        self.client.execute_interactive(code, output_hook=note, stop_on_error=False, timeout=300)
        assert bool(outputs.error) == fails, outputs.traceback
        return outputs


class Parsed(html.parser.HTMLParser):
    """The tags of some HTML with their attributes, and its text."""

    def __init__(self, source):
        super().__init__()
        self.tags = {}
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] = dict(attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    manifest(12, classes=("cat", MARKUP), folder=folder / "in")
    # A Unix socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets, pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder / "ipython"))
        patch.setenv("JUPYTER_DATA_DIR", str(folder / "jupyter"))
        kernel = KernelManager(transport="ipc", ip=f"{sockets}/k", connection_file=f"{sockets}/kernel.json")
        kernel.kernel_spec_manager.kernel_dirs = []  # So that the kernel is this environment's own.
        kernel.start_kernel(cwd=folder)
        client = kernel.client()
        try:
            client.start_channels()
            client.wait_for_ready(timeout=120)
            notebook = Notebook(client, folder)
            notebook.run(FIRST_CELL)
            yield notebook
        finally:
            client.stop_channels()
            kernel.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def conversion(notebook):
    notebook.run("import imgshard.conversion.progress; imgshard.conversion.progress._BAR_SECONDS = 0.002")
    return notebook.run('imgshard.convert("in/manifest.csv", "out", shards=4)')


def test_convert_shows_a_bar_that_moves_and_then_goes(conversion):
    *bars, last = [Parsed(display["text/html"]) for display in conversion.displays]
    assert bars[0].text.strip() == "0 of 12 rows (0%)"
    assert max(int(bar.tags["progress"]["value"]) for bar in bars) > 0
    assert last.tags == {}
    assert conversion.printed == "Converting 12 rows.\n"


def test_the_notebook_is_given_no_script(conversion):
    for output in [*conversion.displays, conversion.result]:
        assert output.keys() == {"text/plain", "text/html"}
        assert "script" not in output["text/html"]


def test_the_summary_and_the_inspection_keep_users_text_as_text(notebook, conversion):
    for result in (conversion.result, notebook.run('imgshard.inspect("out")').result):
        shown = Parsed(result["text/html"])
        assert shown.tags.keys() == {"pre", "b"}
        assert shown.text == result["text/plain"]
        assert "12 records" in shown.text
        assert MARKUP in shown.text


def test_the_preview_is_a_frame_that_keeps_its_style_to_itself(notebook, conversion):
    shown = Parsed(notebook.run('preview = imgshard.preview("out"); preview').result["text/html"])
    assert shown.tags.keys() == {"pre", "b", "iframe"}
    assert "sandbox" in shown.tags["iframe"]
    assert shown.tags["iframe"]["srcdoc"] == (notebook.folder / "report.html").read_text()

    write(notebook.folder / "report.html", "Another page")
    assert "iframe" not in notebook.run("preview").result["text/html"]


def test_the_readers_work(notebook, conversion):
    cell = 'imgshard.verify("out").ok, len(list(imgshard.load("out"))), imgshard.info("out").counts'
    assert notebook.run(cell).result["text/plain"] == "(True, 12, {'train': 12})"


def test_a_dofn_from_a_cell_runs_on_workers(notebook):
    notebook.run("class Twice(beam.DoFn):\n    def process(self, sample):\n        yield from (sample, sample)")
    outputs = notebook.run("""
with imgshard.local_pipeline(2) as pipeline:
    samples = pipeline | ReadManifest("in/manifest.csv") | DecodeImages() | beam.ParDo(Twice())
    samples | NormaliseChannels() | SerializeExamples() | WriteDataset("twice")
imgshard.info("twice").records
""")
    assert outputs.result["text/plain"] == "24"
    assert outputs.displays == []


@pytest.mark.parametrize(("workers", "error"), [(1, "ZeroDivisionError"), (2, "RuntimeError")])
def test_a_mistake_in_a_dofn_shows_the_users_own_lines(notebook, workers, error):
    notebook.run("def invert(number):\n    return 1 / number")
    notebook.run("class Invert(beam.DoFn):\n    def process(self, number):\n        yield invert(number)")
    cell = f"with imgshard.local_pipeline({workers}) as p:\n    p | beam.Create(range(4)) | beam.ParDo(Invert())"
    outputs = notebook.run(cell, fails=True)
    assert outputs.error == error
    assert re.search(r"Cell In\[\d+\], line 3.*yield invert.*Cell In.*return 1 / number", outputs.traceback, re.DOTALL)
    assert "ZeroDivisionError: division by zero [while running 'ParDo(Invert)']" in outputs.traceback
    assert len((outputs.printed + outputs.traceback).splitlines()) < 30


def test_ipython_in_a_terminal_prints_the_summary(monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").resolve()))
    manifest(3)
    output = python("""
import sys
from IPython.core.interactiveshell import InteractiveShell
InteractiveShell.instance().run_cell('import imgshard; imgshard.convert("in/manifest.csv", "out")').raise_error()
print("apache_beam.runners.interactive" in sys.modules)
""")
    assert "Written    3 records" in output
    assert output.endswith("False\n")
