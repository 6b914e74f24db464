"""The README and the docs work as written."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import imgshard
from imgshard import cli
from imgshard.cli.arguments import command_parser
from imgshard.runners.beam_options import part_arguments
from imgshard.transforms.format.layouts import LAYOUTS

from helpers import ROOT, examples, loaded, picture, run, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


BLOCK_AND_OUTPUT = r"^```(bash|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
HOW_TO_PAGES = [page for page in PAGES if blocks(page, "bash", "python") and not page.name.startswith("tutorial")]


def commands(code):
    lines = [shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines()]
    return [words for words in lines if words]


def without_measures(output):
    """Times vary, and sizes with the versions of the image libraries."""
    return re.sub(r"[\d.,]+ (s|bytes|kB|MB)\b", "N", output)


def run_blocks(page, capsys):
    """Return the names that the page's Python defines. A text block right after a command must be what that prints."""
    scope = {"__name__": "__main__"}
    for language, code, shown in re.findall(BLOCK_AND_OUTPUT, page.read_text(), re.MULTILINE | re.DOTALL):
        # test_without_tensorflow.py runs the blocks for PyTorch and Grain, where those are installed.
        if language == "python" and not code.startswith(("import torch\n", "import grain\n")):
            exec(code, scope)
        for words in commands(code) if language == "bash" else ():
            capsys.readouterr()
            assert (words[0], cli.main(words[1:])) == ("imgshard", 0)
        if shown:
            assert without_measures(capsys.readouterr().out) == without_measures(shown)
    return scope


def test_the_keras_tutorial_learns(capsys):
    defined = run_blocks(ROOT / "docs/tutorial-classification.md", capsys)
    assert defined["accuracy"] > 0.9
    assert defined["prediction"] == "triangle"


def test_the_page_of_options_is_what_its_script_prints(capsys):
    runpy.run_path(str(ROOT / "scripts/options_page.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs/options.md").read_text()


@pytest.mark.parametrize("page", HOW_TO_PAGES, ids=lambda page: page.name)
def test_every_block_runs(page, monkeypatch, capsys):
    from tensorflow_datasets.core.utils import gcs_utils

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    runpy.run_path(str(ROOT / "scripts/sample.py"))["make"]("photos")
    for seed, path in enumerate(("photos/circle/000.jpg", "photos/square/000.jpg", "lines/a.png")):
        picture(path, seed)
    write("lines/a.txt", "a line")
    write(
        "manifest.csv", "path,label\n" + "".join(f"{p},{p.parent.name}\n" for p in sorted(Path("photos").glob("*/*")))
    )
    run_blocks(page, capsys)


def test_commands_that_cannot_run_here_at_least_parse():
    found = [words for page in PAGES for _, code in blocks(page, "sh") for words in commands(code)]
    conversions = [words[1:] for words in found if words[0] == "imgshard"]
    assert len(conversions) > 3
    for arguments in conversions:
        command_parser().parse_args(part_arguments(arguments)[0])
    assert all((ROOT / words[0]).exists() for words in found if "/" in words[0] and "=" not in words[0])


def copy_and_example(mark):
    """Copy the package into a folder, and return the architecture page's example that has `mark` in it."""
    shutil.copytree(ROOT / "pipeline", "copy/imgshard")
    shutil.copytree(ROOT / "transforms", "copy/imgshard/transforms")
    return next(code for _, code in blocks(ROOT / "docs/architecture.md", "python") if mark in code)


def test_the_example_target_needs_only_its_file_and_its_registration(monkeypatch):
    code = copy_and_example("class Depth")
    write("copy/imgshard/transforms/targets/depth.py", code)
    kinds = Path("copy/imgshard/transforms/targets/__init__.py")
    kinds.write_text("from .depth import Depth\n" + kinds.read_text().replace("Objects)", "Objects, Depth)"))
    monkeypatch.setenv("PYTHONPATH", "copy")
    depth = np.arange(12 * 16, dtype=np.float32).reshape(12, 16)
    np.save("a.npy", depth)
    write("rows.csv", f"path,depth,split\n{picture('a.png')},a.npy,train\na.png,,test\n")
    assert run("convert", "rows.csv", "out", "--size=12x12", "--fit=crop").returncode == 0
    np.testing.assert_array_equal(loaded("out", "train")[0]["depth"], depth[:, 2:14])
    assert "depth" not in loaded("out", "test")[0]


def test_the_architecture_page_names_only_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / "docs/architecture.md").read_text())
    missing = {path for path in paths if not (ROOT / path).exists() and not (ROOT / "transforms" / path).exists()}
    assert missing == {"targets/depth.py", "format/layouts/short.py"}  # The two examples.


def test_the_example_layout_needs_only_its_file_and_its_name(monkeypatch):
    code = copy_and_example("LAYOUT =")
    write("copy/imgshard/transforms/format/layouts/short.py", code)
    names = Path("copy/imgshard/transforms/format/__init__.py")
    names.write_text(names.read_text().replace("LAYOUT_NAMES = (", 'LAYOUT_NAMES = ("short", '))
    monkeypatch.setenv("PYTHONPATH", "copy")
    assert "short, encoded" in run("convert", "--help-all").stdout
    write("rows.csv", f"path,label,cls,key\n{picture('a.png')},3,77,other\n")
    assert run("convert", "rows.csv", "out", "--layout", "short").returncode == 0

    exec(code, scope := {})
    monkeypatch.setitem(LAYOUTS, "short", scope["LAYOUT"])
    (example,) = examples()
    assert [example[key] for key in ("cls", "column/cls", "key", "column/key")] == [[3], [77], [b"a.png"], [b"other"]]
    assert (loaded()[0]["label"], imgshard.verify("out").ok) == (3, True)
    assert "image" in json.loads(Path("out/features.json").read_text())["featuresDict"]["features"]["jpg"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
