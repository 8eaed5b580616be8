import errno
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from denoise_cli import Denoiser
from tests.tools import COMMAND, add_noise, files_under, load, psnr, save

SMALL = add_noise(np.full((24, 32, 3), 120))
posix = pytest.mark.skipif(os.name != "posix", reason="needs links and signals")


def test_the_result_lands_beside_the_input_and_is_cleaner(cli, photo):
    before = save("photo.png", add_noise(photo)).read_bytes()
    result = cli("photo.png")
    assert (result.code, result.err) == (0, "") and "photo.denoised.png" in result.out
    assert psnr(load("photo.denoised.png"), photo) > 30 and Path("photo.png").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "content", "arguments", "written", "format"),
    [
        ("A.JPG", "JPEG", [], "A.denoised.JPG", "JPEG"),
        ("a.jpg", "PNG", [], "a.denoised.jpg", "PNG"),
        ("a", "PNG", [], "a.denoised.png", "PNG"),
        ("a.ome.tif", "TIFF", [], "a.denoised.ome.tif", "TIFF"),
        ("a.png", "PNG", ["--format", "jpg"], "a.denoised.jpg", "JPEG"),
        ("a.png", "PNG", ["-o", "new/b.tiff"], "new/b.tiff", "TIFF"),
        ("a.png", "PNG", ["-o", "out"], "out/a.png", "PNG"),
        ("a.png", "PNG", ["-o", "v1.2/"], "v1.2/a.png", "PNG"),
        ("噪点 [red]a[1].png", "PNG", [], "噪点 [red]a[1].denoised.png", "PNG"),
    ],
)
def test_names_and_formats(cli, name, content, arguments, written, format):
    result = cli("denoise", save(name, SMALL, format=content), *arguments)
    assert files_under(".") == sorted([name, written]) and name in result.out
    with Image.open(written) as image:
        assert image.format == format


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_strength_0_returns_the_inputs_pixels(cli, suffix):
    assert cli(save(f"a.{suffix}", SMALL), "--strength", 0).code == 0
    assert np.array_equal(load(f"a.denoised.{suffix}"), load(f"a.{suffix}"))


def test_a_tree_is_mirrored_and_the_rest_passed_over(cli):
    for name in ("a.png", "day/b.jpg", ".hidden.png", ".cache/c.png", "a.denoised.png", "._a.png"):
        save(f"shoot/{name}", SMALL)
    save("shoot/a.THM", SMALL, format="JPEG")
    Path("shoot/a.xmp").write_text("<x/>")
    assert cli("shoot", "--preview", "shoot/try.png").code == 0
    assert cli("shoot", "-o", "flat", "--json").json["done"] == 1
    for expected in ((2, 0), (0, 2)):
        summary = cli("shoot", "-r", "-o", "shoot/out", "--json").json
        assert (summary["done"], summary["skipped"]) == expected
    assert files_under("shoot/out") == [".denoise-results", "a.png", "day/b.jpg"]
    assert cli("shoot", "-r", "-o", "again", "--json").json["done"] == 2


def test_an_output_folder_of_originals_inside_the_input_is_not_taken_for_results(cli):
    save("in/a.png", SMALL)
    before = save("in/older/a.png", SMALL[::-1]).read_bytes()
    assert cli("in", "-r", "-o", "in/older", "--overwrite").code == 2
    assert Path("in/older/a.png").read_bytes() == before


def test_a_result_that_is_named_on_purpose_is_denoised(cli):
    assert cli(save("a.denoised.png", SMALL), save("b.png", SMALL), "-o", "out", "--json").json["done"] == 2


def test_a_name_too_long_for_its_result_fails_alone(cli):
    save("in/" + "n" * 248 + ".png", SMALL), save("in/z.png", SMALL)
    result = cli("in", "--json")
    assert (result.code, result.json["done"], len(result.lines)) == (1, 1, 1)
    assert len(cli("n" * 300).lines) == 1


def test_a_mistyped_command_denoises_nothing(cli):
    save("in/a.png", SMALL)
    assert "did you mean evaluate" in cli("evalute", "in").err and files_under("in") == ["a.png"]


def test_several_folders_keep_their_names_and_repeats_count_once(cli):
    save("one/a.png", SMALL), save("two/a.png", SMALL), save("b.png", SMALL), save("b.denoised.png", SMALL)
    assert cli("one", "two", "b.png", "./b.png", "b.denoised.png", "-o", "out").code == 0
    assert files_under("out") == ["b.png", "one/a.png", "two/a.png"]


def test_bad_files_are_named_and_the_rest_finish(cli):
    whole = save("in/b.png", SMALL).read_bytes()
    save("in/z.jpg", SMALL)
    for name, content in (("a.png", b""), ("c.png", whole[:-200]), ("d.jpg", b"words")):
        Path("in", name).write_bytes(content)
    result = cli("in", "missing.png", "-o", "out", "--json", "--quiet")
    assert (result.code, result.json["done"], result.json["failed"]) == (1, 2, 4)
    assert all(
        name in line for name, line in zip(("a.png", "c.png", "d.jpg", "missing.png"), result.lines, strict=True)
    )
    assert files_under("out") == ["b.png", "z.jpg"]


def test_an_existing_result_is_skipped_and_said_to_be(cli):
    save("a.png", SMALL)
    Path("b.png").write_bytes(b"mine")
    result = cli("a.png", "-o", "b.png")
    assert result.code == 0 and "Skipped, nothing was written" in result.out and Path("b.png").read_bytes() == b"mine"
    assert cli("a.png", "-o", "b.png", "--overwrite").code == 0 and load("b.png").shape == SMALL.shape


@posix
@pytest.mark.parametrize(
    "arguments",
    [
        ["in/a.png", "-o", target]
        for target in ("in/a.png", "in", "in/../in/a.png", "soft.png", "hard.png", "door", "in/no/../a.png")
    ]
    + [["in", "-o", "door"], ["in/a.png", "--preview", "soft.png"], ["in/a.png", "--preview", "in/b.png"]],
    ids=" ".join,
)
def test_an_input_is_never_replaced(cli, arguments):
    before = [save(f"in/{name}.png", SMALL).read_bytes() for name in "ab"]
    os.symlink("in/a.png", "soft.png"), os.link("in/a.png", "hard.png"), os.symlink("in", "door")  # noqa: PTH211
    result = cli(*arguments, "--overwrite")
    assert (result.code, len(result.lines)) == (2, 1)
    assert [Path("in", name).read_bytes() for name in files_under("in")] == before


def test_two_inputs_with_one_output_are_caught_first(cli):
    save("in/0.png", SMALL), save("in/a.jpg", SMALL), save("in/a.png", SMALL)
    result = cli("in", "--format", "png", "-o", "out")
    assert result.code == 2 and "a.jpg" in result.err and "a.png" in result.err and not Path("out").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ["--strength", "2"],
        ["--sampler", "x"],
        ["--bogus"],
        ["-o", ""],
        ["-o", "b.xyz"],
        ["-o", "b.png", "--format", "jpeg"],
        ["--model", "ensemble", "--steps", "2"],
    ],
    ids=" ".join,
)
def test_wrong_usage_is_one_line_and_exit_2(cli, arguments):
    result = cli(save("a.png", SMALL), *arguments)
    assert (result.code, len(result.lines), result.out, files_under(".")) == (2, 1, "", ["a.png"])


def test_too_many_pixels_are_refused(cli):
    result = cli(save("a.png", SMALL), "--max-pixels", 100)
    assert result.code == 1 and "--max-pixels" in result.err


@posix
def test_control_codes_in_a_name_do_not_reach_the_terminal(cli):
    Path("\x1b[2J\nb.png").touch()
    result = cli(save("\x1b[31ma.png", SMALL), "\x1b[2J\nb.png")
    assert "\x1b" not in result.out + result.err and len(result.lines) == 1


def test_an_unwritable_folder_and_a_full_disk_are_one_line(cli, monkeypatch):
    for index in range(5):
        save(f"in/{index}.png", SMALL)
    Path("file").touch()
    result = cli("in", "-o", "file/out")
    assert (result.code, len(result.lines)) == (1, 1)

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    result = cli("in", "-o", "out")
    assert (result.code, len(result.lines), files_under("out")) == (1, 1, []) and "space" in result.err


@posix
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_a_stopped_batch_is_finished_by_running_it_again(cli, how, photo):
    for index in range(40):
        save(f"in/{index}.png", photo, compress_level=0)
    process = subprocess.Popen([*COMMAND, "in", "-o", "out"], stderr=subprocess.PIPE, text=True)
    while process.poll() is None and not list(Path().glob("out/*.png")):
        time.sleep(0.005)
    process.send_signal(getattr(signal, how))
    complaint = process.communicate()[1]
    finished = list(Path().glob("out/[0-9]*.png"))
    if how == "SIGINT":
        assert (process.returncode, len(complaint.splitlines()), len(files_under("out"))) == (130, 1, len(finished))
    summary = cli("in", "-o", "out", "--json").json
    assert (summary["skipped"], summary["done"]) == (len(finished), 40 - len(finished)) and summary["done"]
    assert files_under("out") == files_under("in")
    assert all(psnr(load(path), load("out/9.png")) > 55 for path in finished)


def test_the_preview_shows_the_detail_upright_as_it_will_come_out(cli, photo):
    scene = np.full((700, 2000, 3), 200, np.uint8)
    scene[-192:, -512:] = np.tile(photo, (1, 2, 1))
    noisy, exif = add_noise(scene), Image.Exif()
    exif[274] = 3
    save("a.png", noisy, exif=exif, compress_level=0)
    for _ in range(2):
        assert cli("a.png", "--preview", "p.png", "--precision", "fp32").code == 0
    assert files_under(".") == ["a.png", "p.png"]
    sheet, part = load("p.png"), np.s_[48:688, 1360:]
    assert np.array_equal(sheet[::-1, :640][:, ::-1], noisy[part])
    assert psnr(sheet[::-1, -640:][:, ::-1], Denoiser(precision="fp32")(noisy)[part]) > 70


def test_every_real_format_goes_through(cli, shared, tiny_model):
    summary = cli(shared / "formats", "-o", "out", "--model", tiny_model, "--json").json
    assert (summary["done"], summary["failed"], len(files_under("out"))) == (54, 0, 54)
