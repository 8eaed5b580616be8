import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter

from denoise_cli.planes import guess_axes
from tests.tools import add_noise, psnr

RNG = np.random.default_rng(0)
CELLS = gaussian_filter(RNG.random((96, 128)) ** 12, 2.5)
CELLS = (CELLS - CELLS.min()) / np.ptp(CELLS)
COUNTS = RNG.poisson(5 + 60 * CELLS)


def gain(result, noisy, clean):
    return psnr(result, clean) - psnr(noisy, clean)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("uint16", 2, 0),
        ("uint16", 40, 100),
        ("uint16", 3, 30000),
        (">u2", 700, 0),
        ("int8", 1, -100),
        ("int16", 20, -1000),
        ("uint32", 1000, 4e9),
        ("int64", 5, -1e12),
        ("float16", 1, 0),
        ("float32", 1e-9, 0),
        ("float32", 1e20, -1e21),
        ("float32", 0.01, 0),
        ("float64", 1e-3, 1e6),
    ],
)
def test_any_type_and_range_is_denoised_and_keeps_its_mean(dtype, scale, offset, denoiser):
    noisy = (COUNTS * scale + offset).astype(dtype)
    result = denoiser(noisy)
    assert result.dtype == noisy.dtype
    counts = (result.astype(float) - offset) / scale
    assert gain(counts, COUNTS, 5 + 60 * CELLS) > 7
    assert counts.mean() == pytest.approx(COUNTS.mean(), rel=1e-3)


@pytest.mark.parametrize("photons", [0.3, 1, 4])
def test_a_few_photons_keep_their_mean_through_rounding(photons, denoiser):
    noisy = np.random.default_rng(1).poisson(2 * photons * CELLS).astype(np.uint16)
    assert denoiser(noisy).mean() == pytest.approx(noisy.mean(), abs=0.01)


def test_bright_dense_spots_with_little_noise_are_not_taken_for_noise(denoiser):
    clean = 100 + 50000 * CELLS
    noisy = np.random.default_rng(3).poisson(clean).astype(np.uint16)
    assert gain(denoiser(noisy), noisy, clean) > -1


def test_outliers_and_values_that_are_not_finite_stay_and_spoil_nothing(denoiser):
    noisy = COUNTS.astype(np.float32)
    spots = (np.arange(5, 90, 12), np.arange(7, 120, 15))
    noisy[spots] = [np.nan, np.inf, -np.inf, 1e9, -1e9, 65535, 3e38, np.nan]
    result = denoiser(noisy)
    np.testing.assert_array_equal(result[spots], noisy[spots])
    rest = np.ones(noisy.shape, bool)
    rest[spots] = False
    clean = (5 + 60 * CELLS)[rest]
    assert psnr(result[rest], clean) > psnr(denoiser(COUNTS.astype(np.float32))[rest], clean) - 1


@pytest.mark.parametrize("value", [0, 7, -3e8, np.nan])
def test_a_constant_plane_stays(value, denoiser):
    np.testing.assert_allclose(denoiser(np.full((20, 20), value, np.float32)), value, atol=2e-3, rtol=1e-6)


def test_16_bits_are_denoised_at_full_precision(denoiser, photo):
    result = denoiser(add_noise(photo).astype(np.uint16) * 257)
    assert len(np.unique(result)) > 10000
    assert psnr(result / 257, photo) >= psnr(denoiser(add_noise(photo)), photo) - 0.05


def test_a_hyperstack_keeps_its_channels_apart_and_does_not_flicker(cli, denoiser):
    clean = np.stack([100 + 60 * CELLS, 20 * (100 + 60 * CELLS[::-1]), 0 * CELLS + 50])
    noisy = np.random.default_rng(2).poisson(np.broadcast_to(clean / [[[1]], [[20]], [[1]]], (5, *clean.shape)))
    noisy = (noisy * [[[1]], [[20]], [[1]]]).astype(np.uint16)
    noisy[2, 0, :3, :3] = 60000
    tifffile.imwrite("a.tif", noisy, imagej=True, metadata={"axes": "TCYX"})
    assert cli("a.tif").code == 0
    result = tifffile.imread("a.denoised.tif")
    assert np.array_equal(result, denoiser(noisy, axes="TCYX"))
    assert np.array_equal(result[:, 1], denoiser(noisy[:, 1]))
    np.testing.assert_allclose(result.mean((2, 3)), noisy.mean((2, 3)), rtol=1e-3)
    for channel in range(3):
        scores = [psnr(plane[16:, 16:], clean[channel, 16:, 16:]) for plane in result[:, channel]]
        assert min(scores) > psnr(noisy[0, channel], clean[channel]) + 7
        assert channel == 2 or np.ptp(scores) < 1


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((9, 9), "YX"),
        ((9, 9, 3), "YXS"),
        ((3, 90, 90), "ZYX"),
        ((90, 90, 6), "YXC"),
        ((5, 9, 9, 3), "ZYXS"),
        ((9, 8, 8), "ZYX"),
    ],
)
def test_axes_are_guessed(shape, axes):
    assert guess_axes(np.empty(shape, np.uint16)) == axes
