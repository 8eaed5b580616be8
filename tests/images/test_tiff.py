"""TIFF's many layouts, stacks, and camera RAW."""

import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile

from denoise_cli.images import identify, open_picture, tiff_writer
from tests.images.pictures import camera_exif, camera_jpeg, planes_of, rewrite, scene, speckle


def written(path, data, **options):
    tifffile.imwrite(path, data, **options)
    return path


def series_of(path):
    with open_picture(path) as picture:
        return [plane.series for plane in picture.planes]


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("options", [{}, {"compression": "lzw", "byteorder": ">"}, {"tile": (16, 16), "bigtiff": True}])
def test_any_type_comes_back_in_the_same_type_and_scale(dtype, options, tmp_path):
    data = speckle(2, 21, 35, dtype=dtype)
    if data.dtype.kind == "f":
        data[0, 0, :3] = np.nan, np.inf, -np.inf
    source = written(tmp_path / "a.tif", data, **options)
    with open_picture(source) as picture:
        plane = picture.planes[1]
        assert (plane.dtype, plane.white, plane.scientific) == (dtype, 255 if dtype == "u1" else None, True)
    result, notes = rewrite(source, change=np.fliplr)
    with tifffile.TiffFile(result) as tiff:
        assert tiff.asarray().tobytes() == data[..., ::-1].tobytes()
        assert (tiff.is_bigtiff, tiff.pages.first.is_tiled, notes) == ("bigtiff" in options, "tile" in options, [])


@pytest.mark.parametrize(
    ("shape", "options", "planes"),
    [
        ((3, 21, 35), {"photometric": "rgb", "planarconfig": "separate", "compression": "zlib"}, [(21, 35, 3)]),
        ((3, 21, 35), {"photometric": "rgb", "planarconfig": "separate", "metadata": {"axes": "CYX"}}, [(21, 35)] * 3),
        ((3, 21, 35), {"photometric": "minisblack"}, [(21, 35)] * 3),
        ((21, 35, 5), {"photometric": "minisblack", "planarconfig": "contig"}, [(21, 35)] * 5),
        ((21, 35, 3), {"photometric": "cielab"}, [(21, 35)] * 3),
        ((21, 35, 4), {"photometric": "separated"}, [(21, 35, 3), (21, 35)]),
        ((21, 35), {"photometric": "miniswhite"}, [(21, 35)]),
    ],
)
def test_every_sample_is_in_a_plane(shape, options, planes, tmp_path):
    data = speckle(*shape)
    source = written(tmp_path / "a.tif", data, **options)
    assert [plane.shape for plane in planes_of(source)] == planes
    with tifffile.TiffFile(rewrite(source, change=np.invert)[0]) as tiff:
        assert np.array_equal(tiff.asarray(), ~data)
        assert tiff.pages.first.photometric.name.lower() == options["photometric"]


def test_min_is_white_is_read_as_brightness(tmp_path):
    data = speckle(9, 9)
    assert np.array_equal(planes_of(written(tmp_path / "a.tif", data, photometric="miniswhite"))[0], ~data)


def test_packed_samples_are_clipped_to_their_depth(tmp_path):
    data = speckle(9, 13, dtype=np.uint16) >> 4
    result, _ = rewrite(written(tmp_path / "a.tif", data, bitspersample=12), change=lambda plane: plane + 1000)
    with tifffile.TiffFile(result) as tiff:
        assert tiff.pages.first.bitspersample == 12
        assert np.array_equal(tiff.asarray(), np.minimum(data + 1000, 4095))


def test_premultiplied_colour_stays_under_its_alpha(tmp_path):
    data = np.array([[[10, 20, 30, 51], [0, 0, 0, 0]]], np.uint8)
    source = written(tmp_path / "a.tif", data, photometric="rgb", extrasamples=["assocalpha"])
    assert tifffile.imread(rewrite(source, change=lambda p: p + 35)[0]).tolist() == [[[45, 51, 51, 51], [0] * 4]]
    assert planes_of(rewrite(source, "png")[0])[0][0, 0].tolist() == [50, 100, 150]


@pytest.mark.parametrize("truncate", [False, True])
def test_an_imagej_hyperstack_keeps_its_axes_calibration_and_luts(truncate, tmp_path):
    data = speckle(2, 2, 3, 9, 11)
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": 0.5, "LUTs": list(speckle(3, 3, 256)), "Labels": ["a"] * 12}
    source = written(tmp_path / "a.tif", data, imagej=True, resolution=(4, 4), metadata=metadata, truncate=truncate)
    assert series_of(source) == [0, 1, 2] * 4
    with tifffile.TiffFile(source) as before, tifffile.TiffFile(rewrite(source, change=np.invert)[0]) as after:
        np.testing.assert_equal(after.imagej_metadata, before.imagej_metadata)
        assert (after.pages.first.resolution, len(after.pages)) == ((4, 4), len(before.pages))
        # ImageJ reads an uncompressed stack as one run from its first strip.
        start = after.pages.first.dataoffsets[0]
        assert (tmp_path / after.filename).read_bytes()[start : start + data.size] == (~data).tobytes()


def test_a_microscope_lut_tints_intensities(tmp_path):
    green, data = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16), speckle(9, 11)
    source = written(tmp_path / "a.tif", data, imagej=True, colormap=green)
    with tifffile.TiffFile(rewrite(source, change=np.invert)[0]) as tiff:
        assert np.array_equal(tiff.asarray(), ~data)
        assert np.array_equal(tiff.pages.first.colormap, green)


def test_a_pyramidal_ome_tiff_keeps_its_levels_and_xml(tmp_path):
    data, source = speckle(2, 3, 48, 64, dtype=np.uint16), tmp_path / "a.ome.tif"
    options = {"tile": (16, 16), "compression": "zlib", "photometric": "minisblack"}
    with tifffile.TiffWriter(source, bigtiff=True) as tiff:
        tiff.write(data, subifds=2, metadata={"axes": "CZYX", "PhysicalSizeX": 0.2}, **options)
        for step in (2, 4):
            tiff.write(data[..., ::step, ::step], subfiletype=1, **options)
    assert series_of(source) == [0, 1, 2] * 3 + [3, 4, 5] * 3
    with tifffile.TiffFile(source) as before, tifffile.TiffFile(rewrite(source, change=np.invert)[0]) as after:
        assert after.ome_metadata == before.ome_metadata
        for level, step in zip(after.series[0].levels, (1, 2, 4), strict=True):
            assert np.array_equal(level.asarray(), ~data[..., ::step, ::step])


def test_ome_xml_does_not_point_at_the_noisy_file_beside_it(tmp_path):
    xml = '<?xml version="1.0"?><OME><UUID FileName="a.tif">urn:uuid:1</UUID></OME>'
    source = written(tmp_path / "a.tif", speckle(9, 9), description=xml, metadata=None)
    assert tifffile.tiffcomment(rewrite(source)[0]) == xml.replace("a.tif", "a.tif.tif")
    assert tifffile.tiffcomment(rewrite(source, target=tmp_path / "elsewhere" / "b.tif")[0]) == xml


def test_two_descriptions_and_private_tags_are_kept(tmp_path):
    source = written(tmp_path / "a.tif", speckle(9, 9), description="mine", extratags=[(33550, "d", 3, (1, 2, 3))])
    with tifffile.TiffFile(rewrite(source)[0]) as tiff:
        page = tiff.pages.first
        assert (page.description, page.description1, page.tags[33550].value) == ("mine", '{"shape": [9, 9]}', (1, 2, 3))
    assert "33550" in rewrite(source, "png")[1][0]


def test_a_result_past_the_classic_limit_is_a_bigtiff(tmp_path, monkeypatch):
    monkeypatch.setattr(tiff_writer, "CLASSIC_LIMIT", 1000)
    with tifffile.TiffFile(rewrite(camera_jpeg(tmp_path / "a.jpg"), "tiff")[0]) as tiff:
        assert tiff.is_bigtiff
        assert tiff.pages.first.tags["ExifTag"].value["ISOSpeedRatings"] == 6400


def test_a_stack_is_streamed(tmp_path):
    def peak(length):
        source = written(tmp_path / "a.tif", np.zeros((length, 256, 256), np.uint16), imagej=True)
        tracemalloc.start()
        rewrite(source)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(100) - peak(10) < 2 * 256 * 256 * 2


def test_planes_can_be_read_by_other_threads_while_saving(tmp_path):
    data = speckle(30, 16, 16, 4) | 1
    source = written(tmp_path / "a.tif", data, photometric="rgb", compression="lzw")
    with open_picture(source) as picture, ThreadPoolExecutor(3) as pool:
        picture.save(tmp_path / "b.tif", pool.map(picture.read, range(30)))
    assert np.array_equal(tifffile.imread(tmp_path / "b.tif"), data)


def test_a_raw_behind_a_thumbnail_is_developed_to_a_16_bit_tiff(tmp_path):
    pytest.importorskip("rawpy")
    source = tmp_path / "a.tif"
    camera = [(271, "s", 0, "Maker"), (272, "s", 0, "Model"), (274, "H", 1, 6), (50706, "B", 4, (1, 4, 0, 0))]
    mosaic = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(source) as tiff:
        tiff.write(scene(8, 8), subifds=1, subfiletype=1, extratags=camera, metadata=None)
        tiff.write(scene(64, 96, 1, np.uint16), photometric="cfa", extratags=mosaic, metadata=None)
    result, _ = rewrite(source)
    assert (identify(source).name, identify(result).name) == ("raw", "tiff")
    with tifffile.TiffFile(result) as tiff:
        page = tiff.pages.first
        assert (page.shape, page.dtype, page.tags[274].value, page.tags[271].value) == ((64, 96, 3), "u2", 6, "Maker")


def test_a_raw_without_a_dng_tag_is_known_by_its_mosaic(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.nef") as tiff:
        tiff.write(scene(8, 8), subifds=1)
        tiff.write(scene(8, 8, 1), photometric="cfa")
    assert identify(tmp_path / "a.nef").name == "raw"


@pytest.mark.parametrize("maker", ["canon", "fujifilm", "olympus"])
def test_raw_metadata_is_found_in_each_kind_of_container(maker, tmp_path):
    pytest.importorskip("rawpy")
    from denoise_cli.images.raw import read_metadata

    block, jpeg = camera_exif(), camera_jpeg(tmp_path / "a.jpg").read_bytes()
    data = {
        "canon": b"\0\0\0\x10ftypcrx \0\0\0\0" + struct.pack(">I4s", len(block) + 8, b"CMT1") + block,
        "fujifilm": b"FUJIFILMCCD-RAW".ljust(84) + struct.pack(">II", 92, len(jpeg)) + jpeg,
        "olympus": b"IIRO" + block[4:],
    }[maker]
    (tmp_path / "raw").write_bytes(data)
    assert identify(tmp_path / "raw").name == "raw"
    assert read_metadata(data).exif == block
