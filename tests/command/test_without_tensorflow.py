"""The manual's install without TensorFlow, and PyTorch and Grain reading from it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import imgshard

from helpers import ROOT, convert, manifest, need, write

PAGE = ROOT / "docs/pytorch.md"
PYTORCH = ROOT / ".venv-torch"  # .ci/run makes it.
UV = Path(sys.executable).with_name("uv")


def call(*command, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """One that the manual's command has installed into. It has Grain, and sees the PyTorch of .venv-torch if any."""
    folder = tmp_path_factory.mktemp("without-tensorflow")
    for name in ("pipeline", "transforms"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    venv = folder / "venv"
    if (PYTORCH / "ready").exists():
        call(UV, "venv", "--python", PYTORCH / "bin/python", venv)
        (site,) = venv.glob("lib/*/site-packages")
        write(site / "pytorch.pth", str(PYTORCH / site.relative_to(venv)))
    else:
        call(UV, "venv", "--python", sys.executable, venv)
    variables = os.environ | {
        "VIRTUAL_ENV": str(venv),
        "PATH": f"{UV.parent}:{os.environ['PATH']}",
        "UV_CONSTRAINT": str(ROOT / "requirements.lock"),
    }
    (command,) = re.findall(r"^```sh\n(.*--excludes.*)\n", PAGE.read_text(), re.MULTILINE)
    call("sh", "-c", command, cwd=folder, env=variables)
    call(UV, "pip", "install", "grain", "webdataset", env=variables)
    call(UV, "pip", "install", "--no-deps", "timm", env=variables)
    return venv


@pytest.fixture
def run_script(environment):
    def run(code):
        ending = "\nimport sys\nassert not {'tensorflow', 'apache_beam'} & set(sys.modules)\n"
        # Bytecode is kept from one script to the next, which saves seconds on each import of PyTorch.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        return call(environment / "bin/python", write("script.py", code + ending), env=variables)

    return run


@pytest.fixture
def pytorch():
    need((PYTORCH / "ready").exists(), "a CPU-only PyTorch, which scripts/pytorch.sh installs")


def test_it_converts_and_reads_and_load_says_what_to_do(environment, run_script):
    assert not list(environment.glob("lib/*/site-packages/tensorflow"))
    assert "12 records" in call(environment / "bin/imgshard", "convert", manifest(), "out")
    output = run_script("""
import imgshard
print(len(imgshard.open("out")), imgshard.verify("out").ok)
try:
    imgshard.load("out")
except ImportError as error:
    print(error)
""")
    assert re.fullmatch(r"12 True\n.*pip install tensorflow, or use imgshard\.open.*\n", output)


def test_grain_reads_it_in_two_processes(run_script):
    convert(manifest(12), shards=3)
    output = run_script("""
import grain, imgshard
from absl import flags

if __name__ == "__main__":
    flags.FLAGS.mark_as_parsed()
    data = imgshard.open("out", size=8)
    sampler = grain.samplers.IndexSampler(len(data), shuffle=True, num_epochs=1, seed=0)
    in_threes = [grain.transforms.Batch(3)]
    batches = list(grain.DataLoader(data_source=data, sampler=sampler, operations=in_threes, worker_count=2))
    numbers = sorted(int(name.split(b".")[0]) for batch in batches for name in batch["filename"])
    print(batches[0]["image"].shape, numbers)
""")
    assert output == f"(3, 8, 8, 3) {list(range(12))}\n"


def test_grain_reads_an_export_as_the_manual_shows(run_script):
    convert(manifest(12), shards=3)
    imgshard.export("out", "records", "arrayrecord")
    (block,) = re.findall(r"^```python\n(import grain\n.*?)^```", (ROOT / "docs/exporting.md").read_text(), re.M | re.S)
    labels = 'print(sorted(int(label) for batch in batches for label in batch["label"]))'
    assert run_script(block + labels) == f"(8, 64, 64, 3)\n{[0] * 4 + [1] * 4 + [2] * 4}\n"


def test_timm_reads_an_export(pytorch, run_script):
    convert(manifest(12), shards=3)
    imgshard.export("out", "tars", "webdataset")
    output = run_script("""
from timm.data import create_dataset

data = create_dataset("wds/", root="tars", split="train")
print(len(data), sorted((label, image.size) for image, label in data))
""")
    assert output == f"12 {[(label // 4, (16, 12)) for label in range(12)]}\n"


def test_a_data_loader_with_two_workers_reads_it_after_fork_and_spawn(pytorch, run_script):
    convert(manifest(12), layout="raw", shards=3)
    output = run_script("""
import warnings, imgshard, torch

warnings.filterwarnings("error", "The given NumPy array is not writable")
if __name__ == "__main__":
    data = imgshard.open("out")
    data[0]
    for start in ("fork", "spawn"):
        batches = list(torch.utils.data.DataLoader(data, 4, shuffle=True, num_workers=2, multiprocessing_context=start))
        numbers = sorted(int(name.split(b".")[0]) for batch in batches for name in batch["filename"])
        print(batches[0]["image"].shape, batches[0]["label"].dtype, numbers)
""")
    assert output == f"torch.Size([4, 12, 16, 3]) torch.int64 {list(range(12))}\n" * 2


def test_a_data_loaders_workers_agree_on_each_epoch_and_notice_a_new_dataset(pytorch, run_script):
    convert(manifest(12), layout="raw", shards=3)
    convert(manifest(12, ("owl", "ant", "dog")), "newer", layout="raw", shards=3)
    output = run_script("""
import os, imgshard, torch

class Names(torch.utils.data.IterableDataset):
    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        for batch in data.batches(6, shuffle=True, num_shards=worker.num_workers, shard_index=worker.id):
            yield from batch["filename"]

data = imgshard.open("out")
loader = torch.utils.data.DataLoader(Names(), None, num_workers=2, multiprocessing_context="fork")
epochs = {tuple(loader) for _ in range(3)}
print([len(set(names)) for names in epochs])
os.rename("out", "older")
os.rename("newer", "out")
try:
    list(torch.utils.data.DataLoader(data, num_workers=1, multiprocessing_context="fork"))
except imgshard.DatasetError as error:
    print("has been replaced" in str(error))
""")
    assert output == "[12, 12, 12]\nTrue\n"


def test_a_rank_of_torch_distributed_must_name_its_shard(pytorch, run_script):
    convert(manifest(12))
    output = run_script("""
import imgshard, torch.distributed
from torch.testing._internal.distributed.fake_pg import FakeStore

torch.distributed.init_process_group("fake", rank=1, world_size=2, store=FakeStore())
data = imgshard.open("out")
print(len(list(data.batches(2, shuffle=True, num_shards=2, shard_index=1))))
try:
    data.batches(2, shuffle=True)
except imgshard.UsageError as error:
    print(error)
""")
    assert output.startswith("3\ntorch.distributed has 2 ranks")


def test_the_manuals_blocks_for_pytorch_and_grain_run(pytorch, run_script):
    convert(manifest(40), split="train=0.8,validation=0.2")
    blocks = re.findall(r"^```python\n(import (?:torch|grain)\n.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    for code in blocks:
        run_script(code)


def run_tutorial(name, environment):
    """Run a page's blocks as one script, and return what it prints."""
    lines = ["import subprocess"]
    for language, code in re.findall(r"^```(bash|python)\n(.*?)^```", (ROOT / name).read_text(), re.M | re.S):
        lines.append(code if language == "python" else f"subprocess.run(['sh', '-ec', {code!r}], check=True)")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables |= {"PATH": f"{environment / 'bin'}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
    return call("python", write("tutorial.py", "\n".join(lines)), env=variables)


def test_the_segmentation_tutorial_learns(pytorch, environment):
    output = run_tutorial("docs/tutorial-segmentation.md", environment)
    assert float(re.search(r"overlap (.*)", output)[1]) > 0.8
    assert output.endswith("(200, 300)\n")


def test_the_detection_tutorial_reaches_its_score(pytorch, environment):
    output = run_tutorial("docs/tutorial-detection.md", environment)
    assert float(re.search(r"Average Precision.*= (.*)", output)[1]) > 0.5
