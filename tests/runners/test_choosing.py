"""Which runner Beam's options choose, and that none of them is ignored."""

import pytest

from imgshard import UsageError, runners
from imgshard.machine import usable_cores
from imgshard.transforms.options.settings import Settings


def chosen(**options):
    return runners.choose(Settings.for_running(options))


@pytest.mark.parametrize(
    "name",
    [
        "direct",
        "apache_beam.runners.direct.direct_runner.DirectRunner",
        "apache_beam.runners.portability.fn_api_runner.FnApiRunner",
    ],
)
def test_the_direct_runner_is_local_under_any_name(name):
    assert chosen(runner=name).workers == usable_cores()


def test_flink_is_known_by_its_class():
    assert type(chosen(runner="apache_beam.runners.portability.flink_runner.FlinkRunner")).__name__ == "FlinkRunner"


@pytest.mark.parametrize("options", [{"direct_num_workers": 1}, {"beam_options": ["--direct_num_workers", "1"]}])
def test_one_direct_worker_is_one_process(options):
    assert chosen(**options).workers == 1


def test_an_option_of_a_cluster_needs_a_runner():
    with pytest.raises(UsageError, match="--flink_master is for a cluster, and no runner is named"):
        chosen(flink_master="localhost:8081")
