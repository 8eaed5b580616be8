"""What each format keeps when a picture stays in it."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps, ImageSequence

from denoise_cli.errors import UsageError
from denoise_cli.images import format_named, identify, open_picture, upright, write_array
from denoise_cli.images.heif_boxes import Item, Property, container_bytes, read_container
from tests.images.pictures import (
    ICC,
    WRITABLE,
    XMP,
    animation,
    camera_jpeg,
    distance,
    planes_of,
    png_file,
    rewrite,
    saved,
    scene,
    segment,
    speckle,
)


def shown(path):
    if path.suffix == ".heic":
        return np.asarray(pytest.importorskip("pillow_heif").open_heif(path))
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("name", WRITABLE)
def test_a_file_is_known_by_its_content(name, tmp_path):
    path, _ = rewrite(saved(tmp_path / "a.png", scene()), name, target=tmp_path / "照片 [1] of 2.JPG")
    assert identify(path).name == name
    assert identify(rewrite(path)[0]).name == name


def test_formats_are_named_by_any_suffix():
    assert [format_named(name).name for name in ("jpg", ".JPG", "jpeg", "tif", ".heif")] == [
        *["jpeg"] * 3,
        "tiff",
        "heic",
    ]
    for name in ("raw", ".dng", "gif", ""):
        with pytest.raises(UsageError, match="choose one of"):
            format_named(name)


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (300, 1), (33, 65)])
@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize("name", WRITABLE)
def test_odd_sizes_take_new_pixels(name, samples, size, tmp_path):
    pixels = scene(*size, samples)
    first, _ = rewrite(saved(tmp_path / "a.png", pixels), name)
    (result,) = planes_of(rewrite(first, change=np.invert)[0])
    assert distance(result[..., 0] if name == "webp" and samples == 1 else result, ~pixels) < 3


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", WRITABLE)
def test_every_orientation_displays_the_same(name, orientation, tmp_path):
    source = camera_jpeg(tmp_path / "a.jpg", orientation)
    result, _ = rewrite(rewrite(source, name)[0])
    assert distance(shown(result), shown(source)) < 3
    with open_picture(result) as picture:
        assert distance(upright(picture.read(0), picture.orientation), shown(source)) < 3
        assert picture.icc == ICC
        assert picture.metadata.xmp == (b"" if name == "bmp" else XMP)
    assert distance(shown(rewrite(result, "png")[0]), shown(source)) < 3


@pytest.mark.parametrize("samples", [2, 4])
@pytest.mark.parametrize("name", ["png", "tiff", "webp", "avif", "bmp", "heic"])
def test_alpha_is_identical(name, samples, tmp_path):
    pixels = np.dstack([scene(samples=samples - 1), speckle(40, 56)])
    result, _ = rewrite(rewrite(saved(tmp_path / "a.png", pixels), name)[0], change=np.invert)
    back = shown(rewrite(result, "png")[0])
    assert np.array_equal(back[..., -1], pixels[..., -1])
    assert np.array_equal(shown(result)[..., -1], pixels[..., -1])
    assert back.shape[2] == (4 if name in ("webp", "bmp") else samples)
    assert distance(back[..., 0], ~pixels[..., 0]) < 4


@pytest.mark.parametrize("grey", [False, True])
def test_a_palette_with_transparency_is_expanded(grey, tmp_path):
    palette, alpha, indices = speckle(16, 1 if grey else 3), speckle(16, seed=1) | 1, speckle(5, 7) % 16
    chunks = [(b"PLTE", np.broadcast_to(palette, (16, 3)).tobytes()), (b"tRNS", alpha.tobytes()), (b"bKGD", b"\2")]
    result, notes = rewrite(png_file(tmp_path / "a.png", 7, 5, 8, 3, indices, *chunks), change=np.invert)
    assert np.array_equal(shown(result), np.dstack([~palette[indices], alpha[indices]]))
    assert b"bKGD" + palette[2].astype(">u2").tobytes() in result.read_bytes()
    assert "palette" in notes[0]


@pytest.mark.parametrize("grey", [False, True])
def test_a_bmp_palette_is_expanded(grey, tmp_path):
    palette, indices = speckle(16, 1 if grey else 3), speckle(5, 7) % 16
    image = Image.fromarray(indices)
    image.putpalette(np.broadcast_to(palette, (16, 3)).tobytes())
    image.save(tmp_path / "a.bmp")
    assert np.array_equal(shown(rewrite(tmp_path / "a.bmp")[0]), np.squeeze(palette[indices]))


def test_a_colour_key_hides_the_same_pixels(tmp_path):
    source = png_file(tmp_path / "a.png", 2, 1, 8, 2, [[9, 9, 9, 50, 60, 70]], (b"tRNS", struct.pack(">3H", 9, 9, 9)))
    result, _ = rewrite(source, change=lambda plane: np.full_like(plane, 9))
    assert Image.open(result).mode == "RGB"
    assert np.asarray(Image.open(result).convert("RGBA")).tolist() == [[[9, 9, 9, 0], [9, 9, 8, 255]]]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_one_bit_stays_one_bit(suffix, tmp_path):
    pixels = speckle(9, 13) > 127
    result, _ = rewrite(saved(tmp_path / f"a.{suffix}", pixels), change=lambda plane: plane // 2 + 30)
    assert Image.open(result).mode == "1"
    assert np.array_equal(shown(result), pixels)


@pytest.mark.parametrize("samples", [1, 2, 3, 4])
def test_16_bit_png_keeps_its_precision_and_scale(samples, tmp_path):
    pixels = np.squeeze(speckle(9, 13, samples, dtype=np.uint16) % 200 + 1)
    write_array(tmp_path / "a.png", pixels)
    with open_picture(tmp_path / "a.png") as picture:
        assert (picture.planes[0].white, picture.planes[0].scientific) == (None, samples < 3)
    assert np.array_equal(imagecodecs.png_decode(rewrite(tmp_path / "a.png")[0].read_bytes()), pixels)


def test_a_preview_takes_only_a_profile_that_suits_it(tmp_path):
    for samples, expected in ((3, ICC), (1, None)):
        write_array(tmp_path / "a.png", scene(samples=samples), ICC)
        assert Image.open(tmp_path / "a.png").info.get("icc_profile") == expected


@pytest.mark.parametrize(
    ("suffix", "options", "output", "error"),
    [
        ("png", {}, "png", 0),
        ("png", {"disposal": 2}, "png", 0),
        ("png", {}, "webp", 3),
        ("webp", {"lossless": True}, "webp", 0),
        ("webp", {}, "png", 0),
        ("avif", {}, "avif", 3),
    ],
)
def test_an_animation_keeps_its_frames_and_timing(suffix, options, output, error, tmp_path):
    source = animation(tmp_path / f"a.{suffix}", **options)
    result, _ = rewrite(source, output, change=np.invert)
    before, after = (ImageSequence.all_frames(Image.open(path)) for path in (source, result))
    assert [frame.info["duration"] for frame in after] == [40, 120, 2500]
    assert after[0].info.get("loop") == before[0].info.get("loop")
    for old, new in zip(map(np.asarray, before), map(np.asarray, after), strict=True):
        visible = old[..., 3] > 0
        assert np.array_equal(old[..., 3], new[..., 3])
        assert distance(~old[visible, :3], new[visible, :3]) <= error


def test_animation_frames_can_be_read_in_any_order(tmp_path):
    source = animation(tmp_path / "a.png", samples=3)
    with open_picture(source) as picture:
        assert np.array_equal([picture.read(index) for index in (2, 1, 0)][::-1], planes_of(source))


def test_lossless_webp_stays_lossless_unless_a_quality_is_given(tmp_path):
    pixels = speckle(20, 30, 3)
    source = saved(tmp_path / "a.webp", pixels, lossless=True)
    assert np.array_equal(shown(rewrite(source)[0]), pixels)
    assert b"VP8 " in rewrite(source, quality=80)[0].read_bytes()


@pytest.mark.parametrize("name", ["webp", "avif", "heic"])
def test_quality_100_is_lossless_and_stays_so(name, tmp_path):
    pixels = speckle(20, 30, 3)
    first, _ = rewrite(saved(tmp_path / "a.png", pixels), name, quality=100)
    assert np.array_equal(planes_of(rewrite(first)[0])[0], pixels)


@pytest.mark.parametrize("bits", [10, 12])
def test_deep_avif_keeps_its_depth_and_hdr_signalling(bits, tmp_path):
    pixels = scene(dtype=np.uint16) >> 16 - bits
    source = tmp_path / "a.avif"
    source.write_bytes(imagecodecs.avif_encode(pixels, 95, bitspersample=bits, primaries=9, transfer=16, matrix=9))
    for path in (rewrite(source)[0], rewrite(rewrite(source, "heic")[0])[0]):
        with open_picture(path) as picture:
            assert (picture.planes[0].white, picture.metadata.cicp) == (2**bits - 1, (9, 16))
            assert distance(picture.read(0), pixels) < 2**bits / 128
    assert b"cICP\x09\x10" in rewrite(source, "png")[0].read_bytes()
    assert "HDR" in rewrite(source, "jpeg")[1][1]


@pytest.mark.parametrize("name", ["avif", "heic"])
def test_a_depth_map_and_a_second_picture_stay_in_a_heif(name, tmp_path):
    source, _ = rewrite(saved(tmp_path / "a.png", scene(64, 64)), name)
    container = read_container(source.read_bytes())
    main = container.items[container.primary]
    kind = Property(b"auxC", b"\0\0\0\0urn:mpeg:mpegB:cicp:systems:auxiliary:depth\0", True)
    depth = Item(main.kind, hidden=True, data=main.data, properties=[*main.properties, kind])
    depth.references = {b"auxl": [container.primary]}
    container.items |= {20: depth, 21: Item(main.kind, data=main.data, properties=main.properties)}
    source.write_bytes(container_bytes(container))
    result, _ = rewrite(source, change=np.invert)
    assert read_container(result.read_bytes()).items[20] == depth
    assert [distance(plane, ~scene(64, 64)) < 3 for plane in planes_of(result)] == [True, True]


def test_a_motion_photo_keeps_its_video(tmp_path):
    video = b"\0\0\0\x18ftypmp42" + speckle(5000).tobytes()
    source = camera_jpeg(tmp_path / "a.jpg")
    source.write_bytes(source.read_bytes() + video)
    assert rewrite(source, change=np.invert)[0].read_bytes().endswith(b"\xff\xd9" + video)
    assert "video" in rewrite(source, "png")[1][0]


@pytest.mark.parametrize("stereo", [False, True])
def test_a_second_jpeg_is_denoised_only_if_it_is_a_view(stereo, tmp_path):
    file, second = io.BytesIO(), scene(seed=2)
    Image.fromarray(scene()).save(file, "MPO", save_all=True, append_images=[Image.fromarray(second)], quality=95)
    data = bytearray(file.getvalue())
    if stereo:
        struct.pack_into("<I", data, data.index(struct.pack("<I", 0x030000), data.index(b"MPF") + 50) + 16, 0x020002)
    (source := tmp_path / "a.jpg").write_bytes(data)
    frames = ImageSequence.all_frames(Image.open(rewrite(source, change=np.invert)[0]))
    assert distance(frames[0], ~scene()) < 2
    assert distance(frames[1], ~second if stereo else second) < 2


def test_unknown_jpeg_segments_are_kept(tmp_path):
    private = segment(0xE9, b"thermal\0" + speckle(100).tobytes())
    source = saved(tmp_path / "a.jpg", scene(), extra=private, comment="hello", progressive=True)
    result, notes = rewrite(source)
    assert private in result.read_bytes()
    assert (Image.open(result).info["comment"], notes) == (b"hello", [])


def test_cmyk_is_a_colour_plane_and_a_grey_one(tmp_path):
    inks = scene(samples=4)
    Image.frombytes("CMYK", (56, 40), inks.tobytes()).save(source := tmp_path / "a.jpg", quality=95)
    colour, black = planes_of(source)
    assert distance(np.dstack([colour, black]), ~inks) < 1
    as_tiff, _ = rewrite(source, "tiff")
    for path in (rewrite(source)[0], as_tiff, rewrite(as_tiff, "jpeg")[0]):
        assert distance(Image.open(path), inks) < 1


def test_12_bit_jpeg_keeps_its_depth(tmp_path):
    pixels = scene(samples=1, dtype=np.uint16) >> 4
    (source := tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(pixels, 95, bitspersample=12))
    assert distance(planes_of(rewrite(source)[0])[0], pixels) < 4
