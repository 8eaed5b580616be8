"""Limits, damaged files, and writing whole or not at all."""

import errno
import os
import struct
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
import tifffile

from denoise_cli.errors import DenoiseError
from denoise_cli.images import atomic_write, identify, open_picture
from tests.images.pictures import WRITABLE, planes_of, png_file, rewrite, saved, scene, speckle


def resized_jpeg(folder, height, width):
    data = bytearray(saved(folder / "a.jpg", scene()).read_bytes())
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    (folder / "a.jpg").write_bytes(data)
    return folder / "a.jpg"


def huge_tiff(folder):
    tifffile.imwrite(folder / "a.tif", scene())
    with tifffile.TiffFile(folder / "a.tif", mode="r+b") as tiff:
        for code in (256, 257):
            tiff.pages.first.tags[code].overwrite(60_000)
    return folder / "a.tif"


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: png_file(folder / "a.png", 60_000, 60_000, 8, 2, []),
        lambda folder: resized_jpeg(folder, 60_000, 60_000),
        huge_tiff,
    ],
)
def test_over_a_gigapixel_is_refused_from_the_header(make, tmp_path):
    source, start = make(tmp_path), time.process_time()
    tracemalloc.start()
    with pytest.raises(DenoiseError, match=r"60000×60000 .* --max-pixels"):
        open_picture(source)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**25
    assert time.process_time() - start < 2


def test_200_megapixels_are_not_refused(tmp_path):
    with open_picture(resized_jpeg(tmp_path, 12240, 16320)) as picture:
        assert picture.planes[0].shape == (12240, 16320, 3)


@pytest.mark.parametrize("name", WRITABLE)
def test_the_limit_is_exact_in_every_format(name, tmp_path):
    source, _ = rewrite(saved(tmp_path / "a.png", scene(64, 64)), name)
    with open_picture(source, 64 * 64), pytest.raises(DenoiseError, match="--max-pixels"):
        open_picture(source, 64 * 64 - 1)


@pytest.mark.parametrize("content", [b"", b"BMW owners' club, minutes of the meeting", b"\0" * 100])
def test_other_files_are_not_pictures(content, tmp_path):
    (tmp_path / "a.jpg").write_bytes(content)
    assert identify(tmp_path / "a.jpg") is None
    with pytest.raises(DenoiseError, match=r"a\.jpg: (not a picture|an empty file); "):
        open_picture(tmp_path / "a.jpg")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DenoiseError, match=r"gone\.png: cannot be read \(No such file"):
        open_picture(tmp_path / "gone.png")


def assert_every_cut_is_refused(source):
    data = source.read_bytes()
    for length in range(20, len(data) - 20, len(data) // 23):
        source.write_bytes(data[:length])
        with pytest.raises(DenoiseError, match=source.name):
            planes_of(source)


@pytest.mark.parametrize("name", WRITABLE)
def test_a_cut_picture_is_refused(name, tmp_path):
    assert_every_cut_is_refused(rewrite(saved(tmp_path / "a.png", speckle(40, 56, 3)), name)[0])


@pytest.mark.parametrize("options", [{"imagej": True}, {"imagej": True, "truncate": True}, {"compression": "lzw"}])
def test_a_cut_stack_is_refused(options, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", speckle(6, 30, 30), **options)
    assert_every_cut_is_refused(tmp_path / "a.tif")


def test_a_jpeg_with_a_hole_is_refused_but_a_grey_one_is_not(tmp_path):
    source = saved(tmp_path / "a.jpg", speckle(64, 64, 3))
    source.write_bytes(source.read_bytes()[:1500] + b"\xff\xd9")
    with pytest.raises(DenoiseError, match="missing"):
        planes_of(source)
    assert (planes_of(saved(source, np.full((64, 64, 3), 128, np.uint8)))[0] == 128).all()


@pytest.mark.parametrize(("extra", "library"), [("heic", "pillow_heif"), ("raw", "rawpy")])
def test_a_missing_extra_is_named(extra, library, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"denoise_cli.images.{extra}", raising=False)
    (tmp_path / "a").write_bytes({"heic": b"\0\0\0\x10ftypheic", "raw": b"FUJIFILMCCD-RAW"}[extra])
    with pytest.raises(DenoiseError, match=rf"denoise-cli\[{extra}\]"):
        open_picture(tmp_path / "a")


@pytest.mark.parametrize("error", [KeyboardInterrupt(), RuntimeError("from the network")])
def test_a_failure_while_saving_leaves_the_old_result(error, tmp_path):
    def planes():
        yield np.zeros((9, 9), np.uint8)
        raise error

    tifffile.imwrite(source := tmp_path / "a.tif", speckle(2, 9, 9))
    (target := tmp_path / "b.tif").write_text("old")
    with open_picture(source) as picture, pytest.raises(type(error)):
        picture.save(target, planes())
    assert (sorted(tmp_path.iterdir()), target.read_text()) == ([source, target], "old")


@pytest.mark.parametrize("planes", [[], [scene()[1:]], [scene(dtype=np.uint16)], [scene()] * 2])
def test_results_must_match_the_planes(planes, tmp_path):
    with open_picture(saved(tmp_path / "a.jpg", scene())) as picture, pytest.raises(ValueError, match="result"):
        picture.save(tmp_path / "b.jpg", planes)
    assert not (tmp_path / "b.jpg").exists()


def test_a_full_disk_is_one_line_and_no_file(tmp_path):
    full = pytest.raises(DenoiseError, match=r"a\.png: cannot be written \(No space.*free some space")
    with full, atomic_write(tmp_path / "a.png") as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert not list(tmp_path.iterdir())


def test_an_unwritable_place_is_one_line(tmp_path):
    source = saved(tmp_path / "a.png", scene())
    with pytest.raises(DenoiseError, match=r"b\.png: cannot be written"):
        rewrite(source, target=source / "b.png")
    with pytest.raises(DenoiseError, match="a folder or a device"):
        rewrite(source, target=tmp_path)


def test_what_a_killed_run_left_is_cleared_by_the_next(tmp_path):
    target = tmp_path / ("n" * 255)
    with atomic_write(target) as left:
        left.write_text("first")
    left.write_text("half")
    with atomic_write(target) as temporary:
        assert (temporary.name[0], temporary.exists()) == (".", False)
        temporary.write_text("second")
    (plain := tmp_path / "plain").touch()
    assert (sorted(tmp_path.iterdir()), target.read_text()) == ([target, plain], "second")
    assert target.stat().st_mode == plain.stat().st_mode


def test_a_png_loads_no_other_format_library(tmp_path):
    code = "import sys, denoise_cli.images as i, pathlib as p; i.open_picture(p.Path(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, saved(tmp_path / "a.png", scene())], text=True)
    assert not {"PIL", "tifffile", "pillow_heif", "rawpy", "torch"} & set(loaded.split())
