"""Each image option has its effect."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

import imgshard
from imgshard.transforms.image.colour import Colour
from imgshard.transforms.image.decode import open_picture
from imgshard.transforms.image.geometry import Geometry

from helpers import by_name, convert, encoded, examples, image_of, picture, pixels, psnr, rejections, write


def converted(content, **options):
    convert({write("in/a", content): 0}, overwrite=True, **{"layout": "raw", **options})
    return image_of(examples()[0], options.get("dtype", "uint8"))


@pytest.mark.parametrize(("size", "expected"), [((500, 375), (298, 224)), ((375, 500), (224, 298))])
def test_resize_keeps_the_aspect_ratio(size, expected):
    assert converted(encoded(pixels(0, *size)), resize=224).shape == (*expected, 3)


@pytest.mark.parametrize("size", [(60, 120), (120, 60)])
@pytest.mark.parametrize(
    ("fit", "expected"),
    [
        ("stretch", lambda image: image.resize((40, 32), Image.LANCZOS)),
        ("crop", lambda image: ImageOps.fit(image, (40, 32), Image.LANCZOS)),
        ("pad", lambda image: ImageOps.pad(image, (40, 32), Image.LANCZOS, color="red")),
    ],
)
def test_size_fits_as_pillow_does(size, fit, expected):
    source = pixels(0, *size)
    result = converted(encoded(source), size="32x40", fit=fit, background="red")
    assert psnr(result, np.asarray(expected(Image.fromarray(source)))) > 45


@pytest.mark.parametrize(("channels", "mode"), [(1, "L"), (3, "RGB"), (4, "RGBA")])
@pytest.mark.parametrize("source_mode", ["L", "P", "RGB", "CMYK"])
def test_every_mode_becomes_the_asked_channels(source_mode, channels, mode):
    image, file = Image.fromarray(pixels()).convert(source_mode), io.BytesIO()
    image.save(file, "TIFF")
    expected = np.atleast_3d(image.convert("RGB").convert(mode))
    np.testing.assert_allclose(converted(file.getvalue(), channels=channels), expected, atol=1)


def test_alpha_is_laid_over_the_background():
    source = pixels(channels=4)
    expected = Image.alpha_composite(Image.new("RGBA", (16, 12), "#0080ff"), Image.fromarray(source)).convert("RGB")
    np.testing.assert_allclose(converted(encoded(source), background="#0080ff"), expected, atol=1)
    np.testing.assert_array_equal(converted(encoded(source), channels="keep"), source)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_exactly_once(format, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    upright, stored = (encoded(pixels(0, 32, 48), format, **tag) for tag in ({"exif": exif}, {}))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(upright))))
    assert psnr(converted(upright, layout="encoded"), expected) > 36
    assert Image.open(io.BytesIO(examples()[0]["image/encoded"][0])).getexif().get(0x112, 1) == 1
    if orientation == 6:
        np.testing.assert_array_equal(converted(upright, exif="ignore"), Image.open(io.BytesIO(stored)))


def test_a_large_turned_jpeg_is_resized_as_its_full_decode_would_be():
    exif = Image.Exif()
    exif[0x112] = 6
    content = encoded(pixels(0, 603, 805), "JPEG", exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).resize((32, 42), Image.LANCZOS)
    assert psnr(converted(content, resize=32), np.asarray(expected)) > 40


@pytest.mark.parametrize(
    ("options", "formats"),
    [({}, ["JPEG", "PNG"]), ({"format": "jpeg"}, ["JPEG", "JPEG"]), ({"format": "png"}, ["PNG", "PNG"])],
)
def test_format_is_true_to_the_bytes(options, formats):
    convert({picture("a.jpg"): 0, picture("b.png"): 1}, shuffle=False, resize=8, **options)
    assert [Image.open(io.BytesIO(e["image/encoded"][0])).format for e in examples()] == formats
    assert [e["image/format"] for e in examples()] == [[{"JPEG": b"jpg", "PNG": b"png"}[name]] for name in formats]


def test_quality_sets_the_quantisation_that_pillow_would():
    convert({picture("a.jpg"): 0}, resize=8, quality=40)
    stored = Image.open(io.BytesIO(examples()[0]["image/encoded"][0]))
    assert stored.quantization == Image.open(io.BytesIO(encoded(pixels(), "JPEG", quality=40))).quantization


def test_bytes_are_kept_when_nothing_has_to_change():
    files = {str(picture(name)): 0 for name in ("a.jpg", "b.png")}
    convert(files, resize=12)
    assert {name: e["image/encoded"][0] for name, e in by_name().items()} == {
        name: open(name, "rb").read()  # noqa: SIM115
        for name in files
    }


def test_dtypes_are_scaled_over_their_full_range():
    source = pixels()
    np.testing.assert_array_equal(converted(encoded(source), dtype="uint16"), source.astype(np.uint16) * 257)
    np.testing.assert_allclose(converted(encoded(source), dtype="float32"), source / 255, rtol=1e-6)


def test_to_srgb_applies_the_profile(data):
    content = (data / "awkward/pillow/icc_profile_big.jpg").read_bytes()
    source = Image.open(io.BytesIO(content))
    expected = ImageCms.profileToProfile(source, io.BytesIO(source.info["icc_profile"]), ImageCms.createProfile("sRGB"))
    assert psnr(converted(content, to_srgb=True), np.asarray(expected)) > 45
    assert psnr(converted(content), np.asarray(expected)) < 45


@pytest.mark.parametrize("times", [1, 2])
def test_a_profile_is_applied_once_also_after_resizing(data, times):
    content = (data / "awkward/pillow/icc_profile_big.jpg").read_bytes()
    source = Image.open(io.BytesIO(content))
    small = source.resize((64, 48), Image.LANCZOS)
    expected = ImageCms.profileToProfile(small, io.BytesIO(source.info["icc_profile"]), ImageCms.createProfile("sRGB"))
    result = open_picture(content)
    result = result.resized(Geometry.fitting(result.geometry.canvas, (48, 64)))
    for _ in range(times):
        result = result.normalised(Colour(None, None, to_srgb=True))
    assert psnr(result.pixels, np.asarray(expected)) > psnr(result.pixels, np.asarray(small)) + 6


def test_heic_is_read_through_its_extra():
    import pillow_heif

    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(pixels(0, 64, 64))).save(file, quality=95)
    assert psnr(converted(file.getvalue()), pixels(0, 64, 64)) > 30


def test_heic_without_its_extra_names_it(monkeypatch):
    monkeypatch.setitem(__import__("sys").modules, "pillow_heif", None)
    convert({write("a.heic", b"\0\0\0\x18ftypheic" + bytes(40)): 0, picture("b.png"): 0})
    assert rejections() == {"a.heic": "HEIC needs the heic extra"}


def test_a_layout_that_cannot_hold_a_dtype_names_one_that_can():
    with pytest.raises(imgshard.UsageError, match=r"encoded layout cannot hold float32.*raw"):
        convert({picture("a.png"): 0}, dtype="float32")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "TIFF"])
def test_limits_refuse_and_name_their_flag(format):
    source = {write("big", encoded(pixels(0, 200, 200), format)): 0, picture("small.png", 0, 4, 4): 0}
    convert(source, "pixels", max_pixels=39_999)
    convert(source, "bytes", max_file_bytes=500)
    assert (rejections("pixels"), rejections("bytes")) == ({"big": "too many pixels"}, {"big": "file too large"})
    assert "--max-pixels" in open("pixels/rejected.csv").read()  # noqa: SIM115
    assert convert(source, max_pixels=40_000).rejected == 0


def test_a_200_megapixel_photo_passes():
    Image.new("L", (16320, 12240), 77).save("photo.jpg")
    convert({"photo.jpg": 0}, layout="raw", resize=30)
    np.testing.assert_allclose(image_of(examples()[0]), np.full((30, 40, 3), 77), atol=1)


def test_a_fourth_band_that_is_no_alpha_does_not_fade_the_picture():
    import tifffile

    bands = np.dstack([pixels(), np.full((12, 16), 9)]).astype(np.uint16) * 257
    tifffile.imwrite(file := io.BytesIO(), bands, photometric="rgb", extrasamples=["unspecified"])
    np.testing.assert_array_equal(converted(file.getvalue()), pixels())
