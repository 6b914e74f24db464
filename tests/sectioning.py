"""Having a few rows scanned as millions would be."""

from imgshard.runners.dataflow.runner import DataflowRunner
from imgshard.runners.remote import RemoteRunner
from imgshard.transforms.manifest import sections


def make_large(monkeypatch, cost=25):
    """Every source is then cut into sections of `cost` rows, or of 40 bytes of text for each, and is worth a job."""
    monkeypatch.setattr(sections, "LARGE_SOURCE", 0)
    monkeypatch.setattr(sections, "SMALLEST_SECTION", cost)
    for runner in (RemoteRunner, DataflowRunner):
        monkeypatch.setattr(runner, "least_scan_cost", 0)
