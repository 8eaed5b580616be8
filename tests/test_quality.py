"""What the bundled weights must do. The pictures are scikit-image's samples, which were never trained on."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data
from skimage.filters import gaussian

from denoise_cli import Denoiser
from denoise_cli.models.manifest import read_manifest
from tests.tools import add_noise, largest_difference, load, psnr

FLOORS = {"sidd": 38.3, "cc15": 37.8, "microscopy": 36.9}


@pytest.mark.parametrize(
    ("model", "sigma", "gain"),
    [("diffusion", 10, 6), ("diffusion", 25, 10), ("diffusion", 50, 13), ("ensemble", 25, 9)],
)
def test_gaussian_noise_is_removed(model, sigma, gain, photo):
    noisy = add_noise(photo, sigma)
    assert psnr(Denoiser(model)(noisy), photo) > psnr(noisy, photo) + gain


def test_improved_beats_direct_and_origin_stays_near(photo):
    direct, improved, origin = (
        psnr(Denoiser(sampler=s)(add_noise(photo, 25)), photo) for s in ("direct", "improved", "origin")
    )
    assert improved > direct and origin > direct - 0.3


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (128, 128, 128), (255, 0, 0), (20, 200, 240)])
def test_flat_colours_stay(colour, denoiser):
    flat = np.full((70, 90, 3), colour, np.uint8)
    assert largest_difference(denoiser(flat), flat) <= 2


@pytest.mark.parametrize(("mode", "ink"), [("L", "red"), *(("RGB", ink) for ink in ("black", "red", "blue", "lime"))])
def test_black_beside_white_and_text_stay(mode, ink, denoiser):
    image = Image.new(mode, (301, 200), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle([0, 0, 100, 200], "black")
    for row in range(8):
        draw.text((40, 22 * row), "The noise changes, nothing else", "black" if row % 2 else ink, font_size=11 + row)
    assert largest_difference(denoiser(np.array(image)), np.array(image)) <= 2


def test_edges_are_nearly_as_good_as_the_interior(denoiser):
    """Against the same pixels inside a larger picture. An edge pixel has half the neighbours, so it cannot be equal."""
    losses = []
    for name in ("coffee", "chelsea", "astronaut", "camera"):
        clean = getattr(data, name)()[:256, :384]
        noisy, inner = add_noise(clean, 25), np.s_[61:194, 67:318]
        border = np.ones(clean[inner].shape, bool)
        border[4:-4, 4:-4] = False
        as_edge, as_interior = (
            psnr(x[border], clean[inner][border]) for x in (denoiser(noisy[inner]), denoiser(noisy)[inner])
        )
        losses.append(as_interior - as_edge)
    assert max(losses) < 1 and np.mean(losses) < 0.85


@pytest.mark.parametrize("sigma", [10, 25])
@pytest.mark.parametrize("colour", [(128, 128, 128), (150, 110, 90)])
def test_channel_means_stay(sigma, colour, denoiser):
    noisy = add_noise(np.full((160, 160, 3), colour), sigma)
    assert largest_difference(denoiser(noisy).mean((0, 1)), noisy.mean((0, 1))) < 0.5


@pytest.mark.parametrize("name", ["chelsea", "coffee", "brick"])
def test_a_clean_textured_photo_is_all_but_unchanged(name, denoiser):
    clean = np.array(Image.fromarray(getattr(data, name)()).reduce(2))
    assert psnr(denoiser(clean), clean) > 45


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_wide_blank_border_does_not_hide_the_noise(level, denoiser, photo):
    noisy = add_noise(photo)
    framed = denoiser(np.pad(noisy, [(96, 96), (128, 128), (0, 0)], constant_values=level))[96:-96, 128:-128]
    assert psnr(framed[8:-8, 8:-8], photo[8:-8, 8:-8]) > psnr(denoiser(noisy)[8:-8, 8:-8], photo[8:-8, 8:-8]) - 0.5


@pytest.mark.parametrize("sigma", [1 / 300, 1 / 1000])
def test_faint_noise_in_a_deep_picture_is_lessened(sigma, denoiser):
    clean = 65535 * gaussian(data.camera()[:256, 100:356], 1) * 0.9 + 3000
    noisy = (clean + np.random.default_rng(0).normal(0, 65535 * sigma, clean.shape)).round().astype(np.uint16)
    assert psnr(denoiser(noisy), clean) > psnr(noisy, clean) + 2


def test_most_salt_and_pepper_is_removed(denoiser, photo):
    chance = np.random.default_rng(0).random(photo.shape[:2])[..., None]
    noisy = np.where(chance < 0.02, 0, np.where(chance > 0.98, 255, photo)).astype(np.uint8)
    assert psnr(denoiser(noisy), photo) > psnr(noisy, photo) + 8


def test_resized_noise_is_removed(denoiser, photo):
    clean, noisy = (np.array(Image.fromarray(x).resize((384, 288), Image.BICUBIC)) for x in (photo, add_noise(photo)))
    assert psnr(denoiser(noisy), clean) > psnr(noisy, clean) + 6


def test_noise_enlarged_by_repeating_pixels_is_removed(denoiser, photo):
    clean, noisy = (x[:96, :128].repeat(2, 0).repeat(2, 1) for x in (photo, add_noise(photo)))
    assert psnr(denoiser(noisy), clean) > psnr(noisy, clean) + 3


def test_compressed_noise_is_removed(denoiser, photo):
    Image.fromarray(add_noise(photo)).save(file := io.BytesIO(), "JPEG", quality=75)
    assert psnr(denoiser(load(file)), photo) > psnr(load(file), photo) + 3


@pytest.mark.parametrize("name", FLOORS)
def test_real_noise_floors_and_the_manifests_scores(name, shared, cli):
    score = cli("evaluate", shared / "test" / name, "--json").json["results"][0]["psnr"]
    stated = next(
        value for label, value in read_manifest()["diffusion"].scores.items() if label.lower().startswith(name)
    )
    assert score >= FLOORS[name] and score == pytest.approx(stated, abs=0.05)


def test_gaussian_and_clean_floors(shared, cli):
    clean, noisy = cli("evaluate", shared / "test/cbsd68", "--sigma", 0, 25, "--json").json["results"]
    assert clean["psnr"] >= 47.5 and noisy["psnr"] >= 30.88


def test_the_ensembles_floor(shared, cli):
    assert cli("evaluate", shared / "test/cc15", "--model", "ensemble", "--json").json["results"][0]["psnr"] >= 37.3
