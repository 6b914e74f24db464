"""Reruns and updates of a dataset whose files are on the web."""

import numpy as np
import pytest

import imgshard

from helpers import by_name, checksums, image_of, labels, pixels, records, rejections
from serving import fetched, status


@pytest.mark.parametrize("options", [{}, {"min_size": 2}, {"split": "train=0.5,val=0.5"}])
def test_a_rerun_fetches_nothing_and_an_update_only_what_is_new_or_has_failed(site, options):
    site.answers = {"/3.png": status(404), "/4.png": status(500)}
    fetched(site.links(range(12), "?sig=a"), **options)
    before = checksums()
    site.asked()
    assert fetched(site.links(range(12), "?sig=b"), **options).unchanged
    assert site.asked() == []
    assert checksums() == before

    del site.answers["/4.png"]
    summary = fetched(site.links(range(14), "?sig=c"), sync=True)
    assert set(site.asked()) == {f"/{i}.png?sig=c" for i in (3, 4, 12, 13)}
    assert (summary.update["added"], summary.update["removed"], summary.retried) == (2, 0, 2)
    assert rejections() == {f"{site.url}/3.png": "HTTP 404 Not Found"}
    assert np.array_equal(image_of(by_name()[f"{site.url}/4.png"]), pixels(4))

    assert fetched(site.links(range(14), "?sig=d"), **options).unchanged
    assert site.asked() == []
    before = records()
    assert fetched(site.links(range(14), "?sig=d"), sync=True).unchanged
    assert records() == before
    assert site.asked() == ["/3.png?sig=d"]


def test_a_new_label_needs_no_download(site):
    rows = [{"url": link, "label": "cat"} for link in site.links(range(6))]
    fetched(rows)
    site.asked()
    rows[2]["label"] = "dog"
    assert fetched(rows, sync=True).update["relabelled"] == 1
    assert site.asked() == []
    assert labels()[rows[2]["url"]] == [1]


@pytest.mark.parametrize("path", ["/get?id={}&Signature=x", "/get?token={}", "/thumb.png?key={}"])
def test_addresses_that_differ_only_in_their_query_are_different_rows(site, path):
    fetched([site.url + path.format(i) for i in range(6)])
    summary = fetched([site.url + path.format(i) for i in range(1, 7)], sync=True)
    assert (summary.update["added"], summary.update["removed"], summary.update["changed"]) == (1, 1, 0)
    stored = {image_of(example).tobytes() for example in by_name().values()}
    assert stored == {pixels(i).tobytes() for i in range(1, 7)}


def test_an_outage_during_an_update_leaves_the_dataset_as_it_is(site):
    fetched(site.links(range(10)))
    before = checksums()
    site.answers["*"] = status(403)
    with pytest.raises(imgshard.ConversionError, match="Nearly every link fails"):
        fetched(site.links(range(16)), sync=True)
    assert checksums() == before


def test_links_that_are_all_still_dead_are_no_outage(site):
    site.answers = {f"/{i}.png": status(403) for i in range(25)}
    fetched(site.links(range(40)))
    assert fetched(site.links(range(40)), sync=True).rejected == 25


def test_an_update_that_was_refused_for_a_host_goes_through_once_that_is_back(new_site):
    steady, flaky = new_site(), new_site()
    fetched(steady.links(range(10)))
    flaky.answers["*"] = status(500)
    links = [*steady.links(range(14)), *flaky.links(range(5))]
    with pytest.raises(imgshard.ConversionError, match="The old dataset is kept"):
        fetched(links, sync=True, max_rejected=1)
    flaky.answers.clear()
    assert fetched(links, sync=True, max_rejected=1).written == 19
