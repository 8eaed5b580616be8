"""A camera's noise: born on the Bayer sensor, then developed, then perhaps half removed by the camera itself.

The ranges start from Brooks et al., "Unprocessing Images for Learned Raw Denoising", CVPR 2019.
"""

import math

import numpy as np
import torch
from torch import Tensor

from denoise_cli.noise.filters import (
    OPPONENT,
    Random,
    blur,
    filtered,
    log_uniform,
    low_pass,
    mix_channels,
    uniform,
    unit,
    white,
)


def _to_linear(x: Tensor) -> Tensor:
    return torch.where(x < 0.04045, x / 12.92, (((x + 0.055) / 1.055).log() * 2.4).exp())


def _to_srgb(x: Tensor) -> Tensor:
    return torch.where(x < 0.0031308, x * 12.92, 1.055 * (x.clamp(min=1e-3).log() / 2.4).exp() - 0.055)


def _neighbours(x: Tensor, distance: int, axis: int) -> Tensor:
    return (x.roll(distance, axis) + x.roll(-distance, axis)) / 2


def _demosaic(rng: Random, mosaic: Tensor, sites: Tensor) -> Tensor:
    """From bilinear to gradient-corrected, edge-directed and refined. The better ones mix the colours' fine noise."""
    refined = rng.random() < 0.35
    sharing = 1.0 if refined else float(np.clip(rng.uniform(-0.3, 2.2), 0, 1))
    curvature = [mosaic - _neighbours(mosaic, 2, axis) for axis in (0, 1)]
    vertical = torch.tensor(0.5)
    if refined or rng.random() < 0.3:
        roughness = [(mosaic.roll(1, a) - mosaic.roll(-1, a)).abs() + 2 * curvature[a].abs() for a in (0, 1)]
        vertical = (blur((roughness[1] - roughness[0])[None], rng.uniform(0, 1.2))[0] > 0).float()

    def along(x: Tensor) -> Tensor:
        return torch.lerp(_neighbours(x, 1, 1), _neighbours(x, 1, 0), vertical)

    def fill(green: Tensor) -> Tensor:
        differences = (mosaic - sharing * green) * sites[::2]
        for axis in (1, 2):
            differences = differences + _neighbours(differences, 1, axis)
        return differences + sharing * green

    between = along(mosaic) + sharing * torch.lerp(curvature[1], curvature[0], vertical) / 2
    green = torch.lerp(between, mosaic, sites[1])
    red, blue = fill(green)
    if refined:

        def smoothed(x: Tensor) -> Tensor:
            return (x + 2 * along(x)) / 3

        green = mosaic - sites[0] * smoothed(red - green) - sites[2] * smoothed(blue - green)
        red, blue = fill(green)
        gap = smoothed(red - blue)
        red, blue = torch.lerp(red, mosaic + gap, sites[2]), torch.lerp(blue, mosaic - gap, sites[0])
    return torch.stack([red, green, blue])


def _develop(rng: Random, clean: Tensor, shot: float) -> Tensor:
    """Undoes the development of `clean`, adds the sensor's noise, and develops it again."""
    toned = rng.random() < 0.3
    x = 0.5 - torch.sin(torch.asin(1 - 2 * clean) / 3) if toned else clean
    crosstalk = uniform(rng, 0.4, 1, 3, 3) * torch.tensor([[0, 1, 0.25], [0.6, 0, 0.7], [0.15, 1, 0]])
    to_camera = torch.eye(3) + rng.uniform(0.1, 0.65) * crosstalk
    to_camera /= to_camera.sum(1, keepdim=True)
    camera = mix_channels(to_camera, _to_linear(x))

    bayer = torch.tensor([[[1.0, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]])
    sites = bayer.roll(tuple(rng.integers(2, size=2)), (1, 2)).repeat(1, x.shape[1] // 2, x.shape[2] // 2)
    gains = torch.tensor([rng.uniform(1.3, 2.7), 1, rng.uniform(1.4, 2.8)]).float()[:, None, None]
    balance = (sites * gains).sum(0)
    mosaic = (camera * sites).sum(0)
    raw = mosaic / balance
    read = math.exp(2.18 * math.log(shot) + 1.2 + rng.normal(-0.2, 0.8))
    noisy = raw + white(rng, raw.shape) * (shot * raw + read).sqrt()
    if rng.random() < 0.15:
        noisy += white(rng, (len(raw), 1)) * math.sqrt(read) * rng.uniform(0, 0.3)
    noisy = noisy * balance
    if rng.random() < 0.85:
        noisy = noisy.clamp(0, 1)

    late = gains ** max(0, rng.uniform(-0.5, 1))  # The part of the white balance that comes after demosaicing.
    camera = camera + late * _demosaic(rng, (noisy - mosaic) / (sites * late).sum(0), sites)
    x = _to_srgb(mix_channels(torch.linalg.inv(to_camera), camera).clamp(0, 1))
    return x * x * (3 - 2 * x) if toned else x


def sensor(rng: Random, clean: Tensor) -> Tensor:
    """As a raw developer gives it with noise reduction off."""
    return _develop(rng, clean, log_uniform(rng, 1e-4, 0.025))


def in_camera(rng: Random, clean: Tensor) -> Tensor:
    """As in a camera's own JPEG: colour noise smeared into blotches, brightness noise softened and then sharpened."""
    noise = mix_channels(OPPONENT, _develop(rng, clean, log_uniform(rng, 1e-4, 2e-3)) - clean)
    if rng.random() < 0.5:  # A camera's tone curve and noise reduction even out the shadows.
        noise = noise / blur(noise.square().mean(0, keepdim=True), 4).clamp(min=1e-7) ** rng.uniform(0.1, 0.5)
    sharpening = 1 + rng.uniform(0, 1.5) * (1 - low_pass(noise, rng.uniform(0.8, 2)))
    brightness = unit(filtered(noise[:1], low_pass(noise, rng.uniform(0, 1.1)) * sharpening))
    blotches = low_pass(noise, log_uniform(rng, 0.7, 4)) + log_uniform(rng, 0.01, 0.3) * low_pass(noise, 0.7)
    colour = unit(filtered(noise[1:], blotches)) * log_uniform(rng, 0.2, 1.1)
    noise = unit(mix_channels(OPPONENT.T, torch.cat([brightness, colour])))
    if rng.random() < 0.4:  # The camera leaves more noise beside edges.
        grey = clean.mean(0, keepdim=True)
        edges = blur((grey - blur(grey, 1.5)).abs(), 1.5)
        noise = unit(noise * (1 + rng.uniform(0, 1.2) * (edges * 50).clamp(0, 1)))
    return (clean + noise * log_uniform(rng, 1.8, 14) / 255).clamp(0, 1)
