"""Having a few rows read as millions would be."""

from imgshard.runners.dataflow.runner import DataflowRunner
from imgshard.runners.remote import RemoteRunner
from imgshard.transforms.manifest import reading


def make_large(monkeypatch, cost=25):
    """Every source is then cut into sections of `cost` rows, or of 40 bytes of text for each, and is worth a job."""
    monkeypatch.setattr(reading, "LARGE_SOURCE", 0)
    monkeypatch.setattr(reading, "SMALLEST_SECTION", cost)
    for runner in (RemoteRunner, DataflowRunner):
        monkeypatch.setattr(runner, "least_cost_of_a_job", 0)
