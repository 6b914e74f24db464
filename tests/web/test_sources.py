"""Tables, lists and annotations whose files are on the web."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import imgshard
from imgshard.transforms import DecodeImages, ReadManifest, SerializeExamples, WriteDataset

from helpers import by_name, encoded, image_of, picture, pixels, records, run, write
from serving import fetched, status


def assert_pictures_of(links):
    stored = by_name()
    assert stored.keys() == set(links)
    for seed, link in enumerate(links):
        assert np.array_equal(image_of(stored[link]), pixels(seed))


def test_the_command_converts_a_table_of_addresses_and_captions(site):
    links = site.links(range(30))
    pq.write_table(pa.table({"id": range(30), "URL": links, "TEXT": [f"no. {i}" for i in range(30)]}), "pairs.parquet")
    done = run("convert", "pairs.parquet", "out", "--allow-host", "127.0.0.1", "--workers", 2)
    assert (done.returncode, done.stderr) == (0, "Converting 30 rows.\n")
    assert_pictures_of(links)
    assert by_name()[links[7]]["text"] == [b"no. 7"]
    assert {headers["User-Agent"].split()[0] for _, headers, _ in site.log} == {"imgshard"}


@pytest.mark.parametrize(
    ("name", "head", "path"),
    [
        ("links.txt", "", "/{}.png"),
        ("links.txt", "", "/get?id={}"),
        ("links.txt", "url\n", "/{}"),
        ("links.txt", "", "/w_a,h_b/{}.png"),
        ("links.csv", "", "/{}.png?crop=a,b&fit=max"),
        ("links.csv", "image_url\n", "/{};v=b"),
        ("links.txt", "", "/{} cat.png"),
    ],
)
def test_a_list_has_one_address_a_line(site, name, head, path):
    links = [site.url + path.format(i) for i in range(4)]
    fetched(write(name, head + "\r\n".join(links) + "\r\n"))
    assert_pictures_of(links)


@pytest.mark.parametrize("line", ["{},big cat", "{} big cat", "{}\tbig cat", "big cat\t{}"])
def test_a_list_may_have_labels(site, line):
    links = [f"{site.url}/get?id={i}" for i in range(4)]
    summary = fetched(write("links.csv", "\n".join(map(line.format, links))))
    assert_pictures_of(links)
    assert summary.classes == ["big cat"]


def test_a_comma_that_could_end_a_query_is_a_doubt(site):
    path = write("links.txt", "\n".join(site.links(range(4), "?size=100,200")))
    with pytest.raises(imgshard.UsageError, match="add --delimiter tab"):
        fetched(path)
    fetched(path, delimiter="tab")
    assert_pictures_of(site.links(range(4), "?size=100,200"))


@pytest.mark.parametrize("column", ["path", "id", "photo"])
def test_a_picture_at_hand_comes_before_an_address(site, column):
    for i in range(3):
        picture(f"{i}.png", i)
    ending = "" if column == "id" else ".png"
    fetched([{"url": link, column: f"{i}{ending}"} for i, link in enumerate(site.links(range(3)))])
    assert site.log == []
    assert by_name()[f"1{ending}"]["url"] == [site.links([1])[0].encode()]


def test_missing_files_beside_addresses_name_the_way_out(site):
    with pytest.raises(imgshard.UsageError, match="To download the pictures, add --image-column url"):
        fetched([{"filename": "0.png", "url": f"{site.url}/0"}])


def test_masks_and_aligned_pictures_may_be_addresses(site):
    mask = pixels(channels=1) // 100
    site.answers["/mask.png"] = status(200, encoded(mask))
    rows = [
        {"url": f"{site.url}/{i}.png", "mask": f"{site.url}/mask.png?sig=a", "sharp": f"{site.url}/{i + 5}.png?sig=a"}
        for i in range(3)
    ]
    fetched(rows, aligned={"target": "sharp"}, shuffle=False)
    sample = imgshard.open("out")[2]
    assert np.array_equal(sample["mask"].squeeze(), mask.squeeze())
    assert np.array_equal(sample["target"], pixels(7))
    site.asked()
    signed_anew = [{name: cell.replace("sig=a", "sig=b") for name, cell in row.items()} for row in rows]
    assert fetched(signed_anew, aligned={"target": "sharp"}, shuffle=False).unchanged
    assert site.asked() == []


def test_coco_uses_its_addresses_only_when_asked(site):
    links = site.links(range(3))
    images = [{"id": i, "file_name": f"{i}.png", "coco_url": links[i], "width": 16, "height": 12} for i in range(3)]
    boxes = [{"id": i, "image_id": i, "category_id": 1, "bbox": [4, 3, 8, 6]} for i in range(3)]
    path = write(
        "coco.json", json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "a"}]})
    )
    with pytest.raises(imgshard.UsageError, match="add --image-column coco_url"):
        fetched(path)
    assert site.log == []
    fetched(path, image_column="coco_url")
    assert_pictures_of(links)
    assert by_name()[links[1]]["image/object/bbox/xmin"] == [0.25]


def test_a_pipeline_of_ones_own_downloads_too(site):
    links = site.links(range(20))
    with imgshard.local_pipeline(1) as pipeline:
        samples = pipeline | ReadManifest({"url": links}, allow_host="127.0.0.1") | DecodeImages()
        samples | SerializeExamples() | WriteDataset("out")
    assert_pictures_of(links)


def test_the_same_files_give_the_same_bytes_however_they_arrive(site):
    fetched(site.links(range(40)), "first")
    site.delay = 0.01
    fetched(site.links(range(40), "?Signature=x"), "second")
    assert records("first") == records("second")


def test_copies_on_the_web_are_not_dropped_in_silence(site):
    with pytest.raises(imgshard.UsageError, match="imgshard convert OUT NEW --drop-copies"):
        fetched(site.links(range(3)), drop_copies=True)
