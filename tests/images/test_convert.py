"""Pictures that change format."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from denoise_cli.errors import DenoiseError
from denoise_cli.images import format_named, open_picture
from tests.images.pictures import (
    IPTC,
    WRITABLE,
    XMP,
    animation,
    camera_exif,
    camera_jpeg,
    exiftool,
    needs_exiftool,
    planes_of,
    rewrite,
    saved,
    scene,
    speckle,
)

CAMERA = {"Canon:CanonImageType": "IMG:Harbour", "ExifIFD:ISO": 6400, "GPS:GPSLatitude": 48.5, "IFD0:Orientation": 6}


@needs_exiftool
@pytest.mark.parametrize("order", ["<", ">"])
def test_metadata_crosses_between_every_two_formats(order, tmp_path):
    source, names = camera_jpeg(tmp_path / "a.jpg", 6, order), [name for name in WRITABLE if name != "bmp"]
    paths = {(first, second): rewrite(rewrite(source, first)[0], second)[0] for first in names for second in names}
    for route, tags in zip(paths, exiftool(*paths.values()), strict=True):
        assert {key: tags.get(key) for key in CAMERA} == CAMERA, route
        assert (tags["XMP-xmp:Label"], tags["ICC-header:ColorSpaceData"]) == ("Harbour", "RGB "), route
        assert tags.get("IPTC:Keywords") == ("boat" if set(route) <= {"jpeg", "png", "tiff"} else None), route
        assert "ExifTool:Warning" not in tags, route
        with open_picture(paths[route]) as picture:
            assert picture.metadata.dpi == (300, 300), route


def test_lost_metadata_is_named(tmp_path):
    source = camera_jpeg(tmp_path / "a.jpg")
    assert rewrite(source, "png")[1] == rewrite(source, "tiff")[1] == []
    assert rewrite(source, "webp")[1] == ["not kept in WEBP: IPTC"]
    assert rewrite(source, "bmp")[1] == ["not kept in BMP: EXIF, XMP, IPTC"]


def test_lost_depth_is_named_and_values_are_rounded(tmp_path):
    tifffile.imwrite(source := tmp_path / "a.tif", np.array([[0, 128, 129, 65535]], np.uint16), software=False)
    result, notes = rewrite(source, "bmp")
    assert (planes_of(result)[0].tolist(), notes) == ([[0, 0, 1, 255]], ["BMP holds 8 bits a sample, not 16"])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.float32([0, 0.25, np.nan]), [0, 16384, 0]),
        (np.float32([-10, 0, 30]), [0, 16384, 65535]),
        (np.int32([0, 200, 4000]), [0, 200, 4000]),
    ],
)
def test_other_types_are_fitted_to_png_without_clipping(values, expected, tmp_path):
    tifffile.imwrite(source := tmp_path / "a.tif", values[None])
    result, notes = rewrite(source, "png")
    assert planes_of(result)[0].tolist() == [expected]
    assert "were stored as 0 to 65535" in notes[-1]


def tiff(path, data, **options):
    tifffile.imwrite(path / "a.tif", data, **options)
    return path / "a.tif"


@pytest.mark.parametrize(
    ("make", "name", "cause"),
    [
        (lambda folder: saved(folder / "a.png", scene(samples=4)), "jpeg", "transparency"),
        (lambda folder: animation(folder / "a.png"), "avif", "3 frames"),
        (lambda folder: tiff(folder, speckle(5, 9, 9)), "png", "5 frames"),
        (lambda folder: tiff(folder, speckle(9, 9, 4), photometric="separated"), "png", "CMYK"),
        (lambda folder: tiff(folder, speckle(9, 9, 5), planarconfig="contig"), "png", "5 channels"),
        (lambda folder: saved(folder / "a.png", speckle(1, 16384)), "webp", "16383 pixels"),
    ],
)
def test_a_lossy_change_of_shape_is_refused_before_any_work(make, name, cause, tmp_path):
    source, planes = make(tmp_path), iter(["untouched"])
    with open_picture(source) as picture, pytest.raises(DenoiseError, match=cause):
        picture.save(tmp_path / "out", planes, format_named(name))
    assert (list(planes), list(tmp_path.iterdir())) == (["untouched"], [source])


def test_opaque_alpha_may_go(tmp_path):
    result, notes = rewrite(saved(tmp_path / "a.png", scene(samples=4) | np.uint8([0, 0, 0, 255])), "jpeg")
    assert (Image.open(result).mode, notes) == ("RGB", ["not kept in JPEG: fully opaque alpha channel"])


def test_an_animation_becomes_the_pages_of_a_tiff(tmp_path):
    source = animation(tmp_path / "a.png")
    result, notes = rewrite(source, "tiff")
    assert np.array_equal(planes_of(result), planes_of(source))
    assert notes == ["not kept in TIFF: animation timing"]


def test_a_thumbnail_page_does_not_stop_a_conversion(tmp_path):
    with tifffile.TiffWriter(source := tmp_path / "a.tif") as file:
        file.write(scene())
        file.write(scene(8, 8), subfiletype=1)
    result, notes = rewrite(source, "png")
    assert np.array_equal(planes_of(result), [scene()])
    assert notes == ["not kept in PNG: reduced-size copies"]


@pytest.mark.parametrize(("offset", "size", "note"), [(70_000, 64, "had to move"), (600, 70_000, "does not fit")])
def test_exif_too_large_for_jpeg_gives_up_only_the_maker_note(offset, size, note, tmp_path):
    source = saved(tmp_path / "a.png", scene(), exif=camera_exif(6, note_offset=offset, note_size=size))
    result, notes = rewrite(source, "jpeg")
    assert Image.open(result).getexif().get_ifd(0x8769)[34855] == 6400
    assert [note in line and "maker note" in line for line in notes] == [True]


def test_long_blocks_are_split_over_jpeg_segments(tmp_path):
    with open_picture(saved(tmp_path / "a.png", scene())) as picture:
        long = picture.metadata
        long.xmp, long.icc, long.iptc = XMP + b" " * 150_000, speckle(150_000).tobytes(), IPTC * 9000
        picture.save(tmp_path / "a.jpg", [scene()], format_named("jpeg"))
    assert Image.open(tmp_path / "a.jpg").info["icc_profile"] == long.icc
    with open_picture(tmp_path / "a.jpg") as picture:
        assert picture.metadata == long
