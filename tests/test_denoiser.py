import numpy as np
import pytest
import torch

from denoise_cli import DenoiseError, Denoiser, UsageError
from denoise_cli.denoiser import LUMA
from tests.tools import ACCELERATORS, add_noise, largest_difference, load, psnr, random_network, save


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1), (33, 65), (2, 3), (17, 16)])
@pytest.mark.parametrize("channels", [(), (1,), (3,)])
@pytest.mark.parametrize("sampler", ["direct", "improved"])
def test_any_size_works(shape, channels, sampler):
    noisy = add_noise(np.full(shape + channels, 128), 10)
    result = Denoiser(sampler=sampler)(noisy)
    assert (result.shape, result.dtype) == (noisy.shape, noisy.dtype)
    assert largest_difference(result, 128) <= largest_difference(noisy, 128) + 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sampler": "improved"},
        {"sampler": "origin", "steps": 3},
        {"steps": 2, "turns": False},
        {"model": "ensemble"},
    ],
    ids=str,
)
def test_the_tile_size_never_changes_the_picture(options, photo):
    noisy = add_noise(np.tile(photo, (1, 4, 1))[:43, :700])
    for pixels in (noisy, noisy[..., 0].T):
        whole = Denoiser(**options, precision="fp32")(pixels)
        for tile in (50, 200):
            tiled = Denoiser(**options, precision="fp32", tile=tile)(pixels)
            assert largest_difference(tiled, whole) <= 1
            assert np.mean(tiled != whole) < 1e-3


def test_tiles_meet_in_both_directions_and_in_floats(photo):
    noisy = add_noise(photo)[:187, :251].astype(np.float32) * 7 + 100
    whole, tiled = (Denoiser(precision="fp32", tile=tile)(noisy) for tile in (None, 64))
    assert largest_difference(tiled, whole) < 0.01


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int64, np.float32])
def test_strength_0_returns_the_input(dtype, photo):
    noisy = add_noise(photo).astype(dtype)
    result = Denoiser(strength=0, sampler="improved")(noisy)
    assert np.array_equal(result, noisy) and not np.shares_memory(result, noisy)


def test_the_strengths_are_shares_of_brightness_and_colour_noise(photo):
    noisy = add_noise(photo[:64, :64]) / 255
    full, half, colour, brightness = (
        noisy - Denoiser(strength=strength, chroma_strength=chroma)(noisy)
        for strength, chroma in ((1, None), (0.5, None), (0, 1), (1, 0))
    )
    assert largest_difference(half, full / 2) < 1e-5
    assert largest_difference(colour + brightness, full) < 1e-5
    assert np.abs(colour @ LUMA).max() < 1e-5 and np.ptp(brightness, axis=2).max() < 1e-5


def test_alpha_and_the_input_are_untouched_in_any_memory_layout(denoiser, photo):
    noisy = np.dstack([add_noise(photo), add_noise(photo[..., 0], seed=1)])[::-1, ::-1]
    noisy.flags.writeable = False
    result = denoiser(noisy)
    assert np.array_equal(result[..., 3], noisy[..., 3])
    assert np.array_equal(result[..., :3], denoiser(np.asfortranarray(noisy[..., :3])))


def test_the_command_and_both_python_calls_agree(cli, photo):
    noisy, denoiser = add_noise(photo), Denoiser("diffusion", sampler="improved")
    assert cli(save("a.png", noisy), "-o", "b.png", "--sampler", "improved").code == 0
    assert denoiser.denoise_file("a.png", "c.png") == []
    assert np.array_equal(load("b.png"), denoiser(noisy)) and np.array_equal(load("b.png"), load("c.png"))
    with pytest.raises(UsageError, match="never replaced"):
        denoiser.denoise_file("a.png", "new/../a.png")


def intercept(network, change):
    fitted = network.fitted
    network.fitted = lambda a, s, dtype: lambda x, kept: change(fitted(a, s, dtype)(x, kept), dtype, x)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA out of memory"), MemoryError(), "real"])
def test_out_of_memory_means_smaller_tiles(error, photo):
    network, noisy = random_network("unet"), add_noise(np.tile(photo, (2, 1, 1)))
    expected = Denoiser(network, precision="fp32")(noisy)

    def limit(noise, dtype, window):
        if window[0, 0].numel() > 250**2:
            raise torch.empty(2**60, dtype=torch.uint8) if error == "real" else error
        return noise

    intercept(network, limit)
    assert largest_difference(Denoiser(network, precision="fp32")(noisy), expected) <= 1


def test_nan_in_half_precision_is_redone_and_in_fp32_is_never_saved(photo, tmp_path):
    network, noisy = random_network("unet"), add_noise(photo[:32, :32])
    expected = Denoiser(network, precision="fp32")(noisy)
    intercept(network, lambda noise, dtype, window: noise if dtype == torch.float32 else noise * np.nan)
    assert np.array_equal(Denoiser(network, precision="bf16")(noisy), expected)
    network.tail.bias.data[0] = np.nan
    with pytest.raises(DenoiseError, match="not numbers"):
        Denoiser(network).denoise_file(save(tmp_path / "a.png", noisy), tmp_path / "b.png")
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


@pytest.mark.parametrize("device", ["cpu", *ACCELERATORS])
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_every_device_and_precision_gives_the_same_quality(device, precision, photo):
    clean = photo[:64, :96]
    for noisy, scale in ((add_noise(clean), 1), (add_noise(clean).astype(np.uint16) * 257, 257)):
        expected = psnr(Denoiser(device="cpu", precision="fp32")(noisy) / scale, clean)
        assert psnr(Denoiser(device=device, precision=precision)(noisy) / scale, clean) > expected - 0.05


@pytest.mark.parametrize("precision", [None, "fp32", "bf16"])
def test_a_16_bit_gradient_shows_no_bands(precision):
    ramp = np.linspace(20000, 45000, 2048).round().astype(np.uint16)
    result = Denoiser(precision=precision)(np.broadcast_to(ramp[None, :, None], (16, 2048, 3)))[8, :, 1]
    assert np.abs(np.diff(result.astype(int) - ramp))[16:-16].max() < 257 / 4


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": "best"},
        {"steps": 0},
        {"strength": 1.5},
        {"strength": np.nan},
        {"tile": 3},
        {"device": "tpu"},
        {"device": "cuda:99"},
        {"sampler": "direct", "steps": 4},
        {"model": "nothing"},
        {"model": "ensemble", "sampler": "improved"},
    ],
    ids=str,
)
def test_wrong_options_are_usage_errors(options):
    with pytest.raises(UsageError):
        Denoiser(**options)


@pytest.mark.parametrize("array", [np.zeros(5), np.zeros((4, 4), bool), np.zeros((4, 4), complex), "a.png"])
def test_what_is_not_a_picture_is_refused(array, denoiser):
    with pytest.raises(UsageError, match="expected a picture"):
        denoiser(array)
