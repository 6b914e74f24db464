"""Where cykooz.resizer is not installed, Pillow gives the same pictures."""

import numpy as np
import pytest

from imgshard.transforms.image import lanczos
from imgshard.transforms.image.geometry import Geometry, Size

from helpers import examples, image_of, manifest, pixels, psnr, python

SOURCE = Size(60, 80)
GEOMETRIES = [
    Geometry.scaling(SOURCE, 24),
    Geometry.scaling(SOURCE, 90),
    Geometry.fitting(Size(80, 60), (17, 23), "crop").after(Geometry.turning(SOURCE, 6)),
]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("channels", "alpha"), [(1, False), (2, False), (2, True), (3, False), (4, False), (4, True), (6, False)]
)
def test_pillow_agrees_with_cykooz(dtype, channels, alpha, monkeypatch):
    pytest.importorskip("cykooz_resizer")
    level = {"uint16": 257, "float32": 1 / 255}.get(dtype, 1)
    source = ((pixels(0, *SOURCE, channels) // 2 + 100).astype(float) * level).astype(dtype)
    tolerance = level * (5 if alpha else 2)  # Each of the two passes rounds, and so does weighting by alpha.
    expected = [lanczos.scale(source, geometry, alpha=alpha) for geometry in GEOMETRIES]
    monkeypatch.setattr(lanczos, "cykooz", None)
    for geometry, wanted in zip(GEOMETRIES, expected, strict=True):
        scaled = lanczos.scale(source, geometry, alpha=alpha)
        assert scaled.dtype == dtype
        np.testing.assert_allclose(scaled.astype(float), wanted.astype(float), atol=tolerance)


@pytest.mark.parametrize(("dtype", "full"), [("uint8", 255), ("uint16", 65535), ("float32", 1)])
def test_with_pillow_a_transparent_colour_does_not_bleed(dtype, full, monkeypatch):
    monkeypatch.setattr(lanczos, "cykooz", None)
    source = np.zeros((*SOURCE, 4), dtype)
    source[:, :41] = (full, 0, 0, 0)
    source[:, 41:] = (0, 0, full, full)
    assert not lanczos.scale(source, GEOMETRIES[0], alpha=True)[..., 0].any()


def test_convert_resizes_without_cykooz():
    manifest(2, ending="jpg", height=240, width=320)
    python("""
import sys
sys.modules["cykooz_resizer"] = None
import imgshard
imgshard.convert("in/manifest.csv", "out", size=(24, 24), fit="crop", shuffle=False, workers=1)
""")
    for seed, example in enumerate(examples()):
        assert psnr(image_of(example), pixels(seed, 24, 32)[:, 4:28]) > 28
