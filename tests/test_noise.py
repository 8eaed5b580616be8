import numpy as np
import pytest
import torch

from denoise_cli.noise import KINDS, camera, content, degrade, generic
from denoise_cli.training.data import CORRELATED, neighbour_correlation

GREY = torch.full((3, 128, 128), 0.4)


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_is_seeded_finite_and_sometimes_grey(name, photo):
    clean, greys = torch.tensor(photo[:64, :32]).permute(2, 0, 1) / 255, 0
    for seed in range(60):
        noisy, target = degrade(np.random.default_rng(seed), clean, KINDS[name])
        assert torch.equal(noisy, degrade(np.random.default_rng(seed), clean, KINDS[name])[0])
        assert noisy.shape == target.shape == clean.shape and noisy.isfinite().all() and target.isfinite().all()
        assert torch.equal(noisy, target) == (name == "none")
        greys += torch.equal(noisy[0], noisy[1])
    assert 0 < greys < 60


def test_developing_without_noise_gives_the_picture_back(photo):
    clean = torch.tensor(photo).permute(2, 0, 1) / 255
    for seed in range(8):
        assert (camera._develop(np.random.default_rng(seed), clean, 1e-12) - clean).abs().max() < 1e-3


def test_photon_noise_has_no_bias():
    for seed in range(8):
        noise = generic.photons(np.random.default_rng(seed), GREY) - GREY
        assert abs(noise.mean()) < 0.04 * noise.std()


def test_camera_noise_is_told_from_independent_noise():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        white, developed = (
            (kind(rng, GREY) - GREY).permute(1, 2, 0).numpy() for kind in (generic.gaussian, camera.sensor)
        )
        assert neighbour_correlation(white) < CORRELATED < neighbour_correlation(developed)


def test_a_pattern_adds_fine_detail_and_keeps_the_brightness():
    pictures = [content.patterned(np.random.default_rng(seed), GREY) for seed in range(20)]
    assert all(x.shape == GREY.shape and abs(x.mean() - 0.4) < 0.01 and 0 <= x.min() <= x.max() <= 1 for x in pictures)
    assert np.median([max(x.diff(dim=axis).abs().max() for axis in (1, 2)) for x in pictures]) > 0.05
