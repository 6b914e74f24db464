"""Masks whose values may be no class indices."""

import io

import numpy as np
import pytest
from outcomes import command, ways_out
from PIL import Image

from helpers import encoded, loaded, picture, write

BANDS = np.arange(3, dtype=np.uint8).repeat(4)[:, None].repeat(16, axis=1)  # The classes 0, 1 and 2 from the top.
COLOURS = np.array([[0, 0, 0], [200, 0, 0], [0, 0, 200]], np.uint8)


def with_masks(*files):
    for number, file in enumerate(files):
        picture(f"in/images/{number}.jpg", number)
        write(f"in/masks/{number}.png", file)


def masks_by_each_way_out(capsys):
    code, message = command("in", capsys)
    assert code == 2
    for number, options in enumerate(ways_out(message)):
        assert command(f"in --no-shuffle {options}", capsys, f"out{number}")[0] == 0
        yield [sample["mask"][..., 0] for sample in loaded(f"out{number}")]


def with_palette(indices, colours):
    image, file = Image.fromarray(indices), io.BytesIO()
    image.putpalette(colours.ravel().tolist())
    image.save(file, "PNG")
    return file.getvalue()


def test_greys_that_lie_far_apart(capsys):
    greys = np.array([0, 96, 128], np.uint8)[BANDS]
    with_masks(encoded(greys))
    np.testing.assert_array_equal(list(masks_by_each_way_out(capsys)), [[BANDS], [greys]])


def test_smoothed_edges(capsys):
    ramp = np.linspace(0, 255, 16).astype(np.uint8)[None].repeat(12, axis=0)
    with_masks(encoded(ramp))
    np.testing.assert_array_equal(list(masks_by_each_way_out(capsys)), [[ramp >= 128], [ramp]])


def test_palettes_that_disagree(capsys):
    swap = np.array([0, 2, 1], np.uint8)
    with_masks(with_palette(BANDS, COLOURS), with_palette(swap[BANDS], COLOURS[swap]))
    by_colour, by_index = masks_by_each_way_out(capsys)
    np.testing.assert_array_equal(*by_colour)
    np.testing.assert_array_equal(by_index, [BANDS, swap[BANDS]])


@pytest.mark.parametrize(
    ("encoding", "line_end", "delimiter"), [("utf-8", "\n", ","), ("utf-8-sig", "\r\n", ";"), ("utf-16", "\r\n", "\t")]
)
def test_a_table_of_names_and_colours_is_a_map(encoding, line_end, delimiter, capsys):
    with_masks(encoded(COLOURS[BANDS]))
    rows = ["name,r,g,b", "void,0,0,0", "road,200,0,0", "sea,0,0,200"]
    write("colours.csv", line_end.join(rows).replace(",", delimiter).encode(encoding))
    assert command("in --mask-map colours.csv", capsys) == (0, "")
    np.testing.assert_array_equal(loaded()[0]["mask"][..., 0], BANDS)
