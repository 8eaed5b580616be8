import json
from pathlib import Path

import numpy as np
import pytest
import torch

from denoise_cli.models.checkpoint import build_network, load_network, save_network
from denoise_cli.models.growing import enlarged, grow
from tests.tools import random_network, save_pairs


@pytest.mark.parametrize("seed", range(12))
def test_a_grown_network_gives_the_same_results(seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(1, 4)
    sizes = {"widths": rng.integers(5, 20, levels), "down": rng.integers(2, size=levels)}
    sizes["up"] = rng.integers(2, size=levels)
    rest = {"experts": seed % 3, "survey": seed % 4 > 0}
    small = random_network("unet", **{key: size.tolist() for key, size in sizes.items()}, **rest)
    larger = {key: (size + rng.integers(3, size=levels)).tolist() for key, size in sizes.items()}
    grow(large := build_network("unet", larger | rest), small)
    x, alpha = torch.rand(2, 3, 32, 32), torch.tensor([1.0, 0.4])
    expected = small(x, alpha, small.survey(x))
    assert expected.abs().mean() > 1e-3
    torch.testing.assert_close(large(x, alpha, large.survey(x)), expected)


def test_at_the_same_size_every_weight_is_kept():
    small = random_network("unet")
    grow(same := build_network("unet", small.describe()), small)
    torch.testing.assert_close(same.state_dict(), small.state_dict(), atol=0, rtol=0)


def test_every_new_channel_and_block_can_learn():
    large = build_network("unet", {"widths": [20, 24, 28], "down": [2, 1, 1], "up": [1, 2, 2]})
    grow(large, random_network("unet"))
    x, optimizer = torch.rand(2, 3, 64, 64), torch.optim.Adam(large.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        large(x, torch.ones(2), large.survey(x)).square().sum().backward()
        optimizer.step()
    for conv in large.convs:  # A few units of a random network never pass their ReLU.
        assert conv.weight.grad.bool().float().mean() > 0.7


def test_only_sizes_rise_and_nothing_falls():
    config = {"widths": (32, 64), "down": (1, 1), "up": (1, 1), "experts": 2}
    assert enlarged(config, {"widths": [48, 16], "up": [2, 2, 2], "experts": 4}) == config | {"widths": (48, 64)}


def test_init_grows_the_weights_to_the_recipes_size(cli, photo):
    save_network(random_network("unet"), Path("small.safetensors"))
    Path("large.toml").write_text("[network]\nwidths = [16, 24, 32]")
    options = ["--pairs", save_pairs("pairs", photo), "--init", "small.safetensors", "--steps", 1, "--crop", 16]
    assert cli("train", "--recipe", "large.toml", *options, "-o", "large").code == 0
    assert load_network(Path("large/model.safetensors")).config.widths == (16, 24, 32)
    assert cli("train", *options, "-o", "small").code == 0
    assert json.loads(Path("small/settings.json").read_text())["recipe"]["network"]["widths"] == [16, 16, 16]
    assert cli("train", "--resume", "large", "--steps", 2).code == 0


@pytest.mark.parametrize("widths", ['"abc"', "7", '["a", "b", "c"]', "[48.5, 96, 128]", "[5000, 96, 128]"])
def test_sizes_that_make_no_network_get_one_line(widths, cli):
    Path("large.toml").write_text(f"[network]\nwidths = {widths}")
    result = cli("train", "--recipe", "large.toml", "--init", "diffusion", "-o", "run")
    assert (result.code, len(result.lines)) == (2, 1) and "`network` table" in result.err
