import os
import signal
from pathlib import Path

import hypothesis
import pytest

# Beam, TFDS, datasets, boto3 and Google's clients look for credentials and catalogues on the network by default.
os.environ.update(
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    NO_GCE_CHECK="true",
    TF_CPP_MIN_LOG_LEVEL="3",
    TF_ENABLE_ONEDNN_OPTS="0",
)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has its background jobs ignore Ctrl-C.
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
pytest.register_assert_rewrite("helpers", "syncing")

# These files take minutes. If one started last, the other cores would stand idle until it ended.
SLOWEST = ("test_flink.py", "test_faults.py", "test_object_stores.py", "test_install.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST)


@pytest.fixture(scope="session")
def data():
    from helpers import need

    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    need(folder.is_dir(), "the real test data at ../shared/data")
    return folder


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def opened(monkeypatch):
    """The names of the pictures below in/ that this process has read."""
    from imgshard.transforms.storage.local import LocalStore

    names, read = [], LocalStore.read_with_stat

    def noting(store, path, limit):
        if "/in/" in path and path.endswith((".png", ".jpg")):
            names.append(path.split("/in/")[1])
        return read(store, path, limit)

    monkeypatch.setattr(LocalStore, "read_with_stat", noting)
    return names


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("imgshard.transforms.storage.retries.sleep", lambda _: None)
