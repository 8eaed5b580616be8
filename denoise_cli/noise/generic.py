"""Noise that needs no camera: Gaussian, photon counting, and any spectrum."""

import torch
from torch import Tensor

from denoise_cli.noise.filters import (
    OPPONENT,
    Random,
    blur,
    filtered,
    frequencies,
    log_uniform,
    low_pass,
    mix_channels,
    smooth_field,
    uniform,
    unit,
    white,
)


def add_gaussian(rng: Random, clean: Tensor, sigma: float) -> Tensor:
    """White noise of `sigma` 8-bit levels, neither clipped nor rounded, as in the literature."""
    return clean + white(rng, clean.shape) * (sigma / 255)


def gaussian(rng: Random, clean: Tensor) -> Tensor:
    return add_gaussian(rng, clean, rng.uniform(8, 55) if rng.random() < 0.72 else log_uniform(rng, 0.7, 80))


def photons(rng: Random, clean: Tensor) -> Tensor:
    """Poisson counts and read noise: nearly white from a scanning microscope, blurred from some cameras."""
    peak = log_uniform(rng, 4, 800) if rng.random() < 0.72 else log_uniform(rng, 500, 1e6)
    floor = float(clean.min()) * (rng.random() < 0.5)  # An offset of the detector brings no photons.
    expected = (clean - floor) * peak
    counts = torch.poisson(expected, torch.Generator().manual_seed(int(rng.integers(2**62))))
    excess = rng.uniform(0, 0.6) * (rng.random() < 0.5)  # A photomultiplier's gain varies from photon to photon.
    noise = counts - expected + white(rng, clean.shape) * (excess**2 * counts + log_uniform(rng, 0.03, 3) ** 2).sqrt()
    style = rng.random()
    if style < 0.25:
        noise = blur(noise, rng.uniform(0.3, 0.85)) * rng.uniform(1, 2)
    elif style < 0.45:  # The amplifier trails along the scan line.
        noise = torch.lerp(noise, noise.roll(1, int(rng.integers(1, 3))), rng.uniform(0, 0.25))
    return clean + noise / peak


def coloured(rng: Random, clean: Tensor) -> Tensor:
    """A random spectrum and correlation between channels; sometimes speckle, streaks or heavy tails."""
    noise = white(rng, clean.shape)
    if rng.random() < 0.2:
        noise = noise * (white(rng, clean.shape) * rng.uniform(0.2, 0.7)).exp()
    if rng.random() < 0.7:
        vertical, horizontal = frequencies(noise)
        stretch = log_uniform(rng, 0.4, 2.5) if rng.random() < 0.3 else 1.0
        radius = ((vertical * stretch) ** 2 + (horizontal / stretch) ** 2).sqrt()
        slope = (radius + 0.03) ** -rng.uniform(-0.5, 1.0)
        noise = unit(filtered(noise, slope * low_pass(noise, rng.uniform(0, 1.2) * (rng.random() < 0.6))))
    if rng.random() < 0.18:
        lines = (1, clean.shape[1], 1) if rng.random() < 0.5 else (1, 1, clean.shape[2])
        noise = noise + white(rng, lines) * log_uniform(rng, 0.1, 1.5)
    if len(clean) == 3:
        colour = log_uniform(rng, 0.03, 1.6) if rng.random() < 0.6 else 1.0
        noise = mix_channels(OPPONENT.T * torch.tensor([1, colour, colour]), noise) * uniform(rng, 0.7, 1.3, 3, 1, 1)
    if rng.random() < 0.4:
        noise = noise * (clean + 0.02) ** rng.uniform(0.4, 1)
    if rng.random() < 0.3:
        noise = noise * (rng.uniform(0, 0.5) + smooth_field(rng, clean))
    # What is both strong and coarse in brightness is far more often a texture than noise.
    brightness = unit(noise.mean(0))
    coarseness = min(0.9, max(0, *(float((brightness * brightness.roll(1, axis)).mean()) for axis in (0, 1))))
    return clean + unit(noise) * log_uniform(rng, 2, 45 * (1 - coarseness) ** 0.8) / 255


def impulses(rng: Random, clean: Tensor) -> Tensor:
    """Pixels replaced by black and white, or by any value. Never white alone, which could be stars."""
    shape = (len(clean) if rng.random() < 0.5 else 1, *clean.shape[1:])
    values = uniform(rng, 0, 1, *shape)
    hit = uniform(rng, 0, 1, *shape) < log_uniform(rng, 0.01, 0.2)
    rest = add_gaussian(rng, clean, log_uniform(rng, 1, 20) * (rng.random() < 0.5))
    return torch.where(hit, values.round() if rng.random() < 0.65 else values, rest)


def none(rng: Random, clean: Tensor) -> Tensor:
    return clean
