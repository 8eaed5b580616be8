import base64
import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy.io import loadmat, savemat
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from tests.tools import add_noise, load, psnr, save, save_pairs


def reference(clean, other):
    peak = np.iinfo(clean.dtype).max
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "data_range": peak}
    similarity = structural_similarity(clean, other, channel_axis=2 if clean.ndim == 3 else None, **window)
    return pytest.approx(peak_signal_noise_ratio(clean, other), abs=1e-3), pytest.approx(similarity, abs=1e-4)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_scores_are_scikit_images_on_the_files_that_denoise_writes(cli, photo, suffix):
    save_pairs("pairs", photo, suffix=suffix)
    tall = np.tile(photo[:, :40, 0], (3, 1))
    save("pairs/clean/3.png", tall), save(f"pairs/noisy/3.{suffix}", add_noise(tall))
    (result,) = cli("evaluate", "pairs", "--json").json["results"]
    cli("pairs/noisy", "-o", "out")
    for index, row in enumerate(result["pictures"]):
        clean = load(f"pairs/clean/{index}.png")
        assert (row["psnr"], row["ssim"]) == reference(clean, load(f"out/{index}.{suffix}"))
        assert (row["noisy_psnr"], row["noisy_ssim"]) == reference(clean, load(f"pairs/noisy/{index}.{suffix}"))
    assert result["count"] == 4 and result["psnr"] == pytest.approx(np.mean([r["psnr"] for r in result["pictures"]]))


def test_a_16_bit_stack_is_scored_as_one_picture(cli, photo):
    clean = photo[:48, :48].transpose(2, 0, 1)
    for side, planes in (("clean", clean), ("noisy", add_noise(clean))):
        Path("pairs", side).mkdir(parents=True)
        tifffile.imwrite(f"pairs/{side}/a.tif", planes.astype(np.uint16) * 16, photometric="minisblack")
    cli("pairs/noisy/a.tif", "-o", "a.tif")
    expected = psnr(tifffile.imread("a.tif"), clean * 16.0, 65535)
    assert cli("evaluate", "pairs", "--json").json["results"][0]["psnr"] == pytest.approx(expected, abs=1e-3)


def test_added_noise_is_seeded_and_unclipped(cli):
    save("clean/white.png", np.full((96, 96, 3), 255, np.uint8))
    first = cli("evaluate", "clean", "--sigma", 15, 50, "--json").json["results"]
    again = cli("evaluate", "--sigma", 50, "clean", "--json").json["results"]
    assert [row["noisy_psnr"] for row in first] == pytest.approx([24.61, 14.15], abs=0.1)
    assert again[0]["psnr"] == first[1]["psnr"]


def test_models_samplers_and_steps_make_one_table(cli, photo):
    arguments = ["--model", "diffusion", "ensemble", "--sampler", "direct", "origin", "--steps", 2, 3]
    rows = cli("evaluate", save_pairs("pairs", photo, 1), *arguments, "--json").json["results"]
    assert [(row["model"][0], row["sampler"][0], row["steps"]) for row in rows] == [
        ("d", "d", 1),
        ("d", "o", 2),
        ("d", "o", 3),
        ("e", "d", 1),
    ]
    assert "origin × 3" in cli("evaluate", "pairs", *arguments, "--each").out


def test_earlier_results_are_not_scored(cli, photo):
    cli(save_pairs("pairs", photo), "--recursive")
    rows = cli("evaluate", "pairs", "pairs/clean", "--sigma=15", 25, "--json").json["results"]
    assert [row["count"] for row in rows] == [3, 3, 3]


def test_faults_in_a_set_are_named(cli, photo):
    save_pairs("pairs", photo)
    assert "--sigma" in cli("evaluate", "pairs/clean").err and "--sigma" in cli("evaluate", "pairs", "--sigma", 5).err
    save("pairs/clean/1.png", photo)
    assert "1.png (64×64 colour uint8 against 256×192" in cli("evaluate", "pairs").err
    Path("pairs/clean/1.png").unlink()
    result = cli("evaluate", "pairs")
    assert result.code == 1 and "no partner" in result.err and "1.png" in result.err


def test_names_stay_text_in_the_csv(cli, photo):
    save("clean/=SUM(1,2).png", photo[:32, :32])
    cli("evaluate", "clean", "--sigma", 25, "--csv", "scores.csv")
    (row,) = csv.DictReader(Path("scores.csv").read_text().splitlines())
    assert row["name"] == "'=SUM(1,2).png" and float(row["psnr"]) > float(row["noisy_psnr"])


def test_sidds_files_are_read_and_its_submission_written(cli, photo, denoiser):
    clean = photo[:64, :96].reshape(2, 32, 3, 32, 3).swapaxes(1, 2)
    noisy = add_noise(clean)
    for name, blocks in (("ValidationGt", clean), ("ValidationNoisy", noisy), ("BenchmarkNoisy", noisy)):
        savemat(f"{name}BlocksSrgb.mat", {f"{name}BlocksSrgb": blocks})
    expected = [denoiser(block) for block in noisy.reshape(6, 32, 32, 3)]
    for paths in (["."], ["ValidationNoisyBlocksSrgb.mat", "ValidationGtBlocksSrgb.mat"]):
        (result,) = cli("evaluate", *paths, "--json").json["results"]
        assert result["psnr"] == pytest.approx(
            np.mean(list(map(psnr, expected, clean.reshape(6, 32, 32, 3), strict=True))), abs=1e-3
        )
    assert cli("evaluate", "BenchmarkNoisyBlocksSrgb.mat", "--submission", "up").code == 0
    rows = list(csv.DictReader(Path("up/SubmitSrgb.csv").read_text().splitlines()))
    assert [(int(r["ID"]), base64.b64decode(r["BLOCK"])) for r in rows] == [
        (i, b.tobytes()) for i, b in enumerate(expected)
    ]


def test_dnds_submission_holds_each_box(cli, photo):
    h5py = pytest.importorskip("h5py")
    Path("dnd/images_srgb").mkdir(parents=True)
    with h5py.File("dnd/info.mat", "w") as info, h5py.File("dnd/images_srgb/0001.mat", "w") as picture:
        info["boxes"] = np.array([[1.0, 1, 64, 80], [11, 101, 74, 180]]).T
        info.create_dataset("info/boundingboxes", data=[[info["boxes"].ref]], dtype=h5py.ref_dtype)
        picture["InoisySRGB"] = add_noise(photo).T / 255
    assert cli("evaluate", "dnd", "--submission", "up").code == 0
    bundle = loadmat("up/bundled/0001.mat")
    assert bundle["Idenoised"].shape == (1, 2) and not bundle["israw"] and bundle["eval_version"] == "1.0"
    assert (
        bundle["Idenoised"][0, 1].dtype == np.float32
        and psnr(bundle["Idenoised"][0, 1] * 255, photo[10:74, 100:180]) > 28
    )


@pytest.mark.skipif(not shutil.which("chromium") or os.name != "posix", reason="needs chromium on the PATH")
def test_the_page_works_in_a_browser(cli, photo):
    from playwright.sync_api import sync_playwright

    folder, name = save_pairs("$a^$ <b>", photo), "<img src=x onerror=alert(1)>.png"
    for side in ("noisy", "clean"):
        (folder / side / "2.png").rename(folder / side / name)
    rows = cli("evaluate", folder, "--report", "r.html", "--json").json["results"][0]["pictures"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("pageerror", lambda error: events.append(error))
        page.goto(Path("r.html").resolve().as_uri())
        captions = [text.split(": ")[0] for text in page.locator("figcaption").all_inner_texts()]
        assert captions == [row["name"] for row in sorted(rows, key=lambda row: row["psnr"])] and name in captions
        assert page.locator("td").first.inner_text() == "$a^$ <b>"
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
        views = []
        for position in ("0", "100"):
            page.locator("input").first.fill(position)
            views.append(page.locator("figure img").first.screenshot())
        assert views[0] != views[1] and events == [page.url]
