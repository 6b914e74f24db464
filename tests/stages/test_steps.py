"""The steps between reading and writing keep the order, and hold few large images."""

import io
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from imgshard.transforms.image.decode import open_picture
from imgshard.transforms.image.geometry import Geometry, Size

from helpers import by_name, convert, encoded, image_of, manifest, pixels, psnr, rejections, write


def test_bad_rows_of_every_step_leave_their_neighbours_in_order():
    source = manifest(400, ending="jpg", height=40, width=40)
    (source.parent / "3.jpg").unlink()
    write("in/4.jpg", "no picture")
    write("in/5.jpg", (source.parent / "5.jpg").read_bytes()[:-60])  # This shows only when it is encoded.
    convert(source, shuffle=False, resize=20)
    assert rejections() == {"3.jpg": "missing file", "4.jpg": "not an image", "5.jpg": "damaged image"}
    found = by_name()
    assert list(found) == [f"{i}.jpg" for i in range(400) if i not in (3, 4, 5)]
    for name, example in found.items():
        assert psnr(image_of(example), np.asarray(Image.open(f"in/{name}").resize((20, 20), Image.LANCZOS))) > 30
        assert example["image/class/label"] == [int(name[:-4]) * 3 // 400]


@pytest.mark.parametrize("large", ["source", "result", "label"])
def test_small_files_that_stand_for_much_memory_go_one_at_a_time(large):
    side = 2400 if large == "source" else 8
    write("in/a.webp", encoded(np.zeros((side, side, 3), np.uint8), "WEBP", lossless=True))
    np.save("in/label.npy", np.zeros(2400 * 2400 * 3 if large == "label" else 1, np.uint8))
    labels = ",label.npy" if large == "label" else ",0"
    source = write("in/rows.csv", "path,label\n" + f"a.webp{labels}\n" * 8)
    convert({"in/a.webp": 0}, "imports", resize=8)
    tracemalloc.start()
    try:
        convert(source, layout="raw", resize=2400 if large == "result" else 8, shards=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 2400 * 2400 * 3


@pytest.mark.parametrize(
    "geometry",
    [
        Geometry.scaling(Size(203, 301), 48),
        Geometry.scaling(Size(203, 301), 300),
        Geometry.fitting(Size(203, 301), (30, 50), "crop"),
        Geometry.fitting(Size(203, 301), (9, 9), "pad"),
    ],
)
@pytest.mark.parametrize("quality", [90, 95])
def test_a_resized_jpeg_is_what_pillow_encodes_from_the_resized_pixels(geometry, quality):
    data = encoded(pixels(1, 203, 301), "JPEG")
    direct, inspected = (open_picture(data).resized(geometry) for _ in range(2))
    expected = encoded(inspected.pixels, "JPEG", quality=quality, subsampling=0 if quality > 90 else 2)
    ours = direct.encode("keep", quality)[0]
    assert psnr(*(np.asarray(Image.open(io.BytesIO(file))) for file in (ours, expected))) > 38
    assert ours == inspected.encode("keep", quality)[0]
