import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from denoise_cli import Denoiser
from denoise_cli.errors import DenoiseError, UsageError
from denoise_cli.models.integers import in_integers, integers_work
from denoise_cli.models.layers import Kernel
from tests.tools import add_noise, largest_difference, psnr, random_network, save

pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="int8 needs an x86 processor"
)


@pytest.fixture
def no_bf16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)


@pytest.mark.parametrize("seed", range(4))
@torch.inference_mode()
def test_a_chain_in_integers_is_near_the_same_in_floats(seed):
    torch.manual_seed(seed)
    sizes = [(16, 3), (24, 16), (3, 24)]
    kernels = {
        i: Kernel(torch.randn(*size, 3, 3), torch.randn(size[0]), 1, 1, relu=i < 2) for i, size in enumerate(sizes)
    }

    def run(layers, x):
        return layers[2](layers[1](layers[0](x)), x.clone())

    x = (torch.rand(1, 21, 34, 3) * 0.6 - 0.3).permute(0, 3, 1, 2)
    exact = run(kernels, x)
    assert 0 < (run(in_integers(kernels, [[0, 1, 2]], run), x) - exact).std() < 0.06 * exact.std()


@pytest.mark.parametrize("options", [{}, {"steps": 2}], ids=str)
def test_the_tile_size_never_changes_the_picture(options, photo):
    noisy = add_noise(np.tile(photo, (1, 2, 1))[:171, :403], 10)
    whole, tiled = (Denoiser(precision="int8", tile=tile, **options)(noisy) for tile in (None, 100))
    assert largest_difference(tiled, whole) <= 1 and np.mean(tiled != whole) < 1e-3


@pytest.mark.parametrize("sigma", [3, 10, 50])
def test_it_costs_under_a_twentieth_of_a_decibel(sigma, photo):
    noisy = add_noise(photo, sigma)
    exact, fast = (psnr(Denoiser(precision=precision)(noisy), photo) for precision in ("fp32", "int8"))
    assert fast > exact - 0.05


def test_the_harshest_edges_under_faint_noise_are_not_clipped():
    image = Image.new("RGB", (320, 160), "black")
    draw = ImageDraw.Draw(image)
    draw.rectangle([160, 0, 320, 160], "white")
    for row, ink in enumerate(("white", "black", "yellow", "blue", "red")):
        draw.text((20, 30 * row), "The noise changes, nothing else", ink, font_size=12 + 3 * row)
    noisy = add_noise(0.96 * np.array(image) + 5, 2)
    assert largest_difference(*(Denoiser(precision=precision)(noisy) for precision in ("fp32", "int8"))) <= 3


def test_it_is_the_default_for_large_8_bit_pictures_alone(no_bf16, photo):
    noisy, default = add_noise(np.tile(photo, (2, 2, 1))), Denoiser(device="cpu")
    exact, fast = Denoiser(device="cpu", precision="fp32"), Denoiser(device="cpu", precision="int8")
    assert np.array_equal(default(noisy), fast(noisy)) and not np.array_equal(fast(noisy), exact(noisy))
    for other in (noisy.astype(np.uint16) * 257, noisy / np.float32(255), noisy[:256, :256]):
        assert np.array_equal(default(other), exact(other)) and not np.array_equal(fast(other), exact(other))


def test_without_the_operators_the_default_is_fp32(no_bf16, monkeypatch):
    assert integers_work()
    monkeypatch.setattr(torch.ops, "onednn", object())
    monkeypatch.setattr("denoise_cli.denoiser.integers_work", integers_work.__wrapped__)
    assert Denoiser(device="cpu").precision == "fp32"
    with pytest.raises(UsageError, match="int8 is only"):
        Denoiser(precision="int8")


def test_weights_that_are_not_numbers_are_never_rounded_into_a_picture(photo):
    network = random_network("unet")
    network.decoder[1][0].second.weight.data[0, 0, 0, 0] = np.nan
    with pytest.raises(DenoiseError, match="not numbers"):
        Denoiser(network, device="cpu", precision="int8")(add_noise(photo))


def test_what_cannot_use_it_says_so(cli, photo):
    for command in ([save("a.png", photo), "--model", "ensemble"], ["train", "--steps", 1]):
        result = cli(*command, "--precision", "int8")
        assert result.code == 2 and len(result.lines) == 1 and "int8 is only" in result.err
