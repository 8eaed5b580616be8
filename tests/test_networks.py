import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from denoise_cli import DenoiseError, Denoiser
from denoise_cli.models import manifest
from denoise_cli.models.checkpoint import ARCHITECTURES, FORMAT_VERSION, build_network, load_network, save_network
from denoise_cli.models.ensemble import MODULES
from tests.tools import random_network

NETWORKS = [*((architecture, {}) for architecture in ARCHITECTURES), ("ensemble", {"survey": True})]
SHAPES = [*NETWORKS, ("unet", {"widths": [16] * 4, "down": [1, 0, 1, 1], "up": [2, 1, 1, 0]})]


@pytest.mark.parametrize(("architecture", "config"), SHAPES)
def test_the_declared_reach_is_the_true_one(architecture, config):
    network = random_network(architecture, **config).double()
    margin = -(-network.reach // 16) * 16 + 16
    x = torch.rand(1, 3, 16, 2 * margin + 16, dtype=torch.float64, requires_grad=True)
    noise = network(x, x.new_ones(1), network.survey(x.detach()), torch.float64)
    noise[..., margin:-margin].square().sum().backward()
    seen = x.grad.abs().sum((0, 1, 2)).nonzero()
    assert max(margin - seen.min(), seen.max() - (margin + 15)) == network.reach


@pytest.mark.parametrize(("architecture", "config"), NETWORKS)
def test_fused_inference_equals_the_training_pass(architecture, config):
    network, x, alpha = random_network(architecture, **config), torch.rand(2, 3, 32, 48), torch.tensor([1.0, 0.4])
    together = network(x, alpha, network.survey(x)).detach()
    with torch.inference_mode():
        alone = torch.cat([network(x[[i]], alpha[[i]], network.survey(x[[i]])) for i in range(2)])
    assert together.abs().mean() > 1e-3
    torch.testing.assert_close(alone, together, atol=1e-4, rtol=1e-3)


def test_the_views_of_a_picture_share_its_weights_and_those_of_another_do_not():
    network, x = random_network("unet"), torch.rand(4, 3, 16, 16)
    survey = network.survey(torch.stack([x[0], 0.1 * x[2]]))
    together = network(x, torch.ones(2), survey)
    for view in range(4):
        torch.testing.assert_close(network(x[[view]], torch.ones(1), survey[[view // 2]])[0], together[view])
    together.square().sum().backward()
    assert all(parameter.grad.any() for parameter in (*network.experts, network.router.weight))


def test_the_ensemble_gives_each_view_its_own_pictures_survey():
    network, x = random_network("ensemble", survey=True), torch.rand(4, 3, 16, 16)
    survey = network.survey(torch.stack([x[0], 0.1 * x[2]]))
    together = network(x, torch.ones(2), survey)
    for view in range(4):
        torch.testing.assert_close(network(x[[view]], torch.ones(1), survey[[view // 2]])[0], together[view])
    assert not torch.allclose(network(x[:1], torch.ones(1), survey[1:])[0], together[0], atol=1e-3)


def test_the_unet_heeds_the_step():
    network, x = random_network("unet"), torch.rand(1, 3, 16, 16)
    first, last = (network(x, torch.tensor([alpha]), network.survey(x)) for alpha in (1.0, 0.25))
    assert not torch.allclose(first, last)


def test_the_ensemble_has_the_papers_parts_and_size():
    network = build_network("ensemble", {})
    assert network.parameter_count == pytest.approx(846_000, rel=0.01)
    assert list(network.branches) == list(MODULES) == ["rfa", "mfe", "mca", "drfe"]
    assert [conv.kernel_size[0] for conv in network.initial] == [5, 3, 1]
    assert network.merge.dilation == (2, 2)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_weights_file_carries_its_configuration(architecture, tmp_path):
    network = random_network(architecture)
    save_network(network, tmp_path / "w.safetensors")
    loaded = load_network(tmp_path / "w.safetensors")
    assert loaded.config == network.config
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("place", "architecture"), [(".", "unet"), (".", "ensemble"), ("format-2", "unet"), ("format-3", "ensemble")]
)
def test_stored_weights_give_what_they_always_gave(place, architecture):
    folder = Path(__file__).parent / "stored" / place
    with np.load(folder / "expected.npz") as stored:
        result = Denoiser(folder / f"{architecture}.safetensors", precision="fp32")(stored["noisy"])
        assert (
            np.abs(result.astype(int) - stored[architecture]).max() <= 1 < np.abs(result - 1.0 * stored["noisy"]).max()
        )


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (None, "not a denoise weights file"),
        ({"format_version": FORMAT_VERSION + 1}, "newer release"),
        ({"format_version": 1, "architecture": "other", "config": {}}, "no network"),
        ({"format_version": 1, "architecture": "unet", "config": {}}, "no network"),
        ({"format_version": 1, "architecture": "unet", "config": {"widths": [10**6] * 3}}, "no network"),
    ],
)
def test_other_files_are_refused(header, message, tmp_path):
    save_file({"a": torch.ones(1)}, tmp_path / "w.safetensors", header and {"denoise": json.dumps(header)})
    with pytest.raises(DenoiseError, match=message):
        load_network(tmp_path / "w.safetensors")


def test_a_pickle_is_refused(tmp_path):
    torch.save({"a": torch.ones(1)}, tmp_path / "w.pt")
    with pytest.raises(DenoiseError, match="not a denoise weights file"):
        Denoiser(tmp_path / "w.pt")


def test_the_manifest_lists_exactly_the_bundled_weights():
    entries = manifest.read_manifest()
    assert {path.name for path in (manifest.PACKAGE / "weights").iterdir()} == {e.file for e in entries.values()}
    for name, entry in entries.items():
        path = manifest.find_weights(name)
        network = load_network(path)
        assert (network.architecture, network.parameter_count) == (entry.architecture, entry.parameters)
        assert path.stat().st_size < 10e6
        assert entry.scores and entry.training["commands"] and all(data["credit"] for data in entry.training_data)


def test_bundled_weights_are_checked(monkeypatch):
    monkeypatch.setattr(manifest, "sha256_of", lambda path: "0")
    with pytest.raises(DenoiseError, match="SHA-256"):
        Denoiser()
