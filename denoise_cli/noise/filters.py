"""Small operations on pictures (channels, height, width) that the kinds of noise are made from."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

Random = np.random.Generator
OPPONENT = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]), dim=1)
"""Brightness and two colour differences, orthonormal."""


def log_uniform(rng: Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def uniform(rng: Random, low: float, high: float, *shape: int) -> Tensor:
    return torch.from_numpy(rng.uniform(low, high, shape)).float()


def white(rng: Random, shape: tuple[int, ...]) -> Tensor:
    return torch.from_numpy(rng.standard_normal(tuple(shape), np.float32))


def unit(noise: Tensor) -> Tensor:
    return noise / (noise.square().mean().sqrt() + 1e-12)


def mix_channels(matrix: Tensor, x: Tensor) -> Tensor:
    return (matrix @ x.flatten(1)).view(-1, *x.shape[1:])


def frequencies(x: Tensor) -> tuple[Tensor, Tensor]:
    """Vertical and horizontal, in cycles a pixel, laid out as `filtered` takes its response."""
    return torch.fft.fftfreq(x.shape[1])[:, None], torch.fft.rfftfreq(x.shape[2])


def filtered(x: Tensor, response: Tensor) -> Tensor:
    y: Tensor = torch.fft.irfft2(torch.fft.rfft2(x) * response, x.shape[1:])
    return y


def low_pass(x: Tensor, sigma: float) -> Tensor:
    """The frequency response of a Gaussian blur."""
    vertical, horizontal = ((-2 * (math.pi * sigma * f) ** 2).clamp(min=-30).exp() for f in frequencies(x))
    return vertical * horizontal


def blur(x: Tensor, sigma: float) -> Tensor:
    return filtered(x, low_pass(x, sigma))


def resize(x: Tensor, size: tuple[int, ...], mode: str = "bicubic") -> Tensor:
    return F.interpolate(x[None], size, mode=mode, antialias=mode != "nearest")[0]


def smooth_field(rng: Random, x: Tensor, cell: int = 48) -> Tensor:
    """One channel of the size of `x` that drifts between 0 and 1."""
    height, width = x.shape[1:]
    return resize(uniform(rng, 0, 1, 1, height // cell + 2, width // cell + 2), (height, width), "bilinear")
