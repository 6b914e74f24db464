"""The page, in headless Chromium."""

import base64
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import imgshard

from helpers import convert, encoded, need, picture, pixels, run, write, write_records

SCRIPT = '<script>document.title="owned"</script><img src="http://127.0.0.1:9/x">'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    need(chromium, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


def opened(browser, width=1280):
    page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url := Path("report.html").resolve().as_uri())
    assert [request for request in requests if not request.startswith("data:")] == [url]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


@pytest.mark.parametrize("width", [1280, 360])
def test_labels_stay_text_and_the_page_fits(browser, width):
    source = {picture(f"{i}{'long' * 40}.png", i): ["波斯猫", SCRIPT][i % 2] for i in range(6)}
    convert(source | {"<b>gone</b>.png": "波斯猫"})
    assert run("preview", "out", "-o", "report.html").returncode == 0
    page = opened(browser, width)
    assert (page.title(), page.locator("script").count(), page.locator("img").count()) == (
        "out: imgshard preview",
        0,
        6,
    )
    assert sorted(page.locator("figcaption b").all_inner_texts()) == [SCRIPT] * 3 + ["波斯猫"] * 3
    assert page.locator("h2").all_inner_texts()[:2] == ["Class balance", "Height in pixels"]
    assert "missing file" in page.inner_text("body") and "<b>gone</b>.png" in page.inner_text("table")


def test_ocr_text_is_shown(browser):
    convert({picture("a.png"): "你好 世界"}, layout="fsns")
    imgshard.preview("out")
    assert opened(browser).inner_text("figcaption b") == "你好 世界"


def test_a_mask_tints_its_own_pixels(browser):
    mask = np.zeros((64, 64, 1), np.uint8)
    mask[:, 32:] = 1
    convert([{"path": write("a.png", encoded(np.full((64, 64, 3), 128, np.uint8))), "mask": mask}])
    imgshard.preview("out")
    shown = np.asarray(
        Image.open(io.BytesIO(base64.b64decode(opened(browser).get_attribute("img", "src").split(",")[1])))
    )
    assert np.ptp(shown[32, 8]) < 5 < 50 < np.ptp(shown[32, 56])


def test_the_legend_has_each_class_of_the_masks_in_the_colour_of_its_pixels(browser):
    mask = np.repeat(np.uint8([0, 1, 2, 255]), 16)[None, :, None].repeat(64, 0)
    convert([{"path": write("a.png", encoded(0 * mask)), "mask": mask}], classes=["sky", "road", "car"])
    imgshard.preview("out")
    page = opened(browser)
    assert page.locator(".legend li").all_inner_texts() == ["0: sky25%", "1: road25%", "2: car25%", "255: ignore25%"]
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(page.get_attribute("img", "src").split(",")[1]))))
    swatch = page.locator(".legend i").nth(2).evaluate("each => getComputedStyle(each).backgroundColor")
    np.testing.assert_allclose(2.0 * shown[32, 40], list(map(int, swatch[4:-1].split(","))), atol=8)


def test_the_page_stays_small_however_many_records_and_classes():
    noise = encoded(np.random.default_rng(0).integers(0, 256, (176, 176, 3), np.uint8), "JPEG")
    small = encoded(pixels())
    write_records(
        "many", ({"image": noise if i < 600 else small, "label": i % 40 if i < 600 else i} for i in range(9000))
    )
    assert imgshard.preview("many").samples == 240
    assert Path("report.html").stat().st_size < 7e6


def test_near_copies_stand_side_by_side(browser):
    rows = [{"path": picture(f"{i}.png", i, 96, 128), "split": "train"} for i in range(3)]
    convert([*rows, {"path": picture("small.jpg", 1, 48, 64), "split": "val"}])
    assert run("preview", "out", "--similar").returncode == 0
    copies = opened(browser).locator("#copies section")
    assert copies.locator("h3").all_text_contents() == ["train, val2"]
    assert copies.locator("figcaption span[title]").all_inner_texts() == ["1.png", "small.jpg"]
