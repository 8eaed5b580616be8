import pytest
import torch

from denoise_cli.training.losses import psnr_loss
from denoise_cli.training.objective import Objective
from denoise_cli.training.recipe import make_recipe, read_recipe
from tests.tools import random_network


def gradient(pictures, clip):
    network, generator = random_network("unet"), torch.Generator().manual_seed(0)
    clean = torch.rand(2, 3, 32, 16, generator=generator)
    noisy = clean + 0.1 * torch.randn(clean.shape, generator=generator)
    recipe = make_recipe(read_recipe("diffusion"), {"views": 2, "picture_clip": clip})
    Objective(network, recipe, torch.float32)(noisy[pictures], clean[pictures], torch.ones(len(pictures))).backward()
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])


def test_a_pictures_gradient_is_limited_but_keeps_its_direction():
    free, loose, tight, tighter = (gradient([0], clip) for clip in (0, 1e6, 2e-4, 1e-4))
    assert torch.equal(free, loose) and tight.norm() < free.norm() / 2
    torch.testing.assert_close(tight, 2 * tighter)
    assert torch.cosine_similarity(free, tight, 0) == pytest.approx(1, abs=1e-4)


def test_the_limit_does_not_depend_on_the_rest_of_the_batch():
    together, apart = gradient([0, 1], 1e-4), (gradient([0], 1e-4) + gradient([1], 1e-4)) / 2
    assert (together - apart).norm() < 1e-3 * apart.norm()


@pytest.mark.parametrize("sigma", [0.4, 1, 25])
def test_removing_faint_noise_is_rewarded_like_removing_heavy_noise(sigma):
    clean = torch.zeros(1, 3, 16, 16)
    noisy = clean + sigma / 255
    assert psnr_loss(noisy, clean, noisy) - psnr_loss(clean, clean, noisy) > 1


def test_with_a_teacher_the_target_is_its_result():
    network, noisy = random_network("ensemble", survey=True), torch.rand(2, 3, 48, 16)
    recipe = make_recipe(read_recipe("ensemble-taught"), {"surveyed": 2, "loss": "charbonnier"})
    loss = Objective(network, recipe, torch.float32, teacher=network)(noisy, torch.zeros_like(noisy), torch.ones(2))
    assert loss.item() == pytest.approx(1e-3)  # Charbonnier's value for no error.


def test_crops_that_are_only_surveyed_inform_the_network_but_are_no_targets():
    network, noisy, clean = random_network("ensemble", survey=True), torch.rand(2, 3, 48, 16), torch.rand(2, 3, 48, 16)
    objective = Objective(network, make_recipe(read_recipe("ensemble"), {"surveyed": 2}), torch.float32)
    first_only, alpha = (torch.arange(48) < 16)[:, None], torch.ones(2)
    assert objective(noisy, clean, alpha) == objective(noisy, clean * first_only, alpha)
    assert objective(noisy, clean, alpha) != objective(noisy * first_only, clean, alpha)
