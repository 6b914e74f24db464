"""The thread map keeps the order and its lead, and the pauses between tries grow."""

import threading

import pytest

from imgshard.transforms.storage import retries
from imgshard.transforms.storage.threads import thread_map


def test_results_come_in_order_though_the_first_ends_last():
    last_is_done = threading.Event()

    def work(number):
        if number == 0:
            assert last_is_done.wait(30)
        if number == 3:
            last_is_done.set()
        return -number

    assert list(thread_map(work, range(4), threads=4)) == [0, -1, -2, -3]


@pytest.mark.parametrize(("threads", "lead", "taken"), [(1, None, 1), (4, None, 5), (4, 9, 10), (4, lambda: 0, 1)])
def test_no_more_is_begun_than_the_lead_allows(threads, lead, taken):
    items = iter(range(100))
    next(thread_map(str, items, threads, lead))
    assert next(items) == taken


def test_pauses_double_up_to_five_seconds(monkeypatch):
    pauses = []
    monkeypatch.setattr(retries, "sleep", pauses.append)
    assert list(retries.tries(6, first_pause=1)) == [1, 2, 3, 4, 5, 6]
    assert pauses == pytest.approx([1, 2, 4, 5, 5], rel=0.5)
