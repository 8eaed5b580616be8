"""Noise synthesis. Each kind draws its settings once per picture, as one camera in one light would have them."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from denoise_cli.noise import camera, content, generic
from denoise_cli.noise.filters import Random, log_uniform, resize

Change = Callable[[Random, Tensor], Tensor]


@dataclass(frozen=True)
class Kind:
    """A kind of noise, what it is found on, and the chance of each thing that happens around it."""

    noise: Change
    content: Change
    enlarged: float
    """Real photos at 100% are softer than downsized ones, so the clean picture may be enlarged first."""
    grey: float
    resized: float
    compressed: float
    rounded: float


KINDS = {
    "gaussian": Kind(generic.gaussian, content.as_is, 0.15, 0.33, 0.04, 0.05, 0.3),
    "sensor": Kind(camera.sensor, content.dim_scene, 0.8, 0.05, 0.1, 0.12, 0.9),
    "in_camera": Kind(camera.in_camera, content.dim_scene, 0.75, 0.05, 0.06, 0.5, 0.95),
    "microscope": Kind(generic.photons, content.specimen, 0.5, 0.93, 0.02, 0.02, 0.75),
    "other": Kind(generic.coloured, content.dim_scene, 0.5, 0.25, 0.1, 0.2, 0.7),
    "impulse": Kind(generic.impulses, content.as_is, 0.3, 0.35, 0.02, 0.05, 0.9),
    "none": Kind(generic.none, content.as_is, 0.2, 0.35, 0, 0, 0.8),
}


def _jpeg(rng: Random, x: Tensor) -> Tensor:
    shift = (rng.integers(8, size=2) * rng.integers(2)).tolist()  # A cropped picture's blocks start anywhere.
    pixels = (x.roll(shift, (1, 2)).clamp(0, 1) * 255).round().to(torch.uint8).expand(3, -1, -1)
    file = io.BytesIO()
    quality = 101 - int(log_uniform(rng, 2, 45))
    Image.fromarray(pixels.permute(1, 2, 0).numpy()).save(
        file, "JPEG", quality=quality, subsampling=int(rng.integers(3))
    )
    decoded = torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1)[: len(x)]
    return decoded.roll((-shift[0], -shift[1]), (1, 2)) / 255


def with_blank_band(rng: Random, noisy: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
    """A border, a burnt-out sky or a pasted photo has no noise, and must not make the rest look clean."""
    height = noisy.shape[1]
    rows = (torch.arange(height) - int(rng.integers(height))) % height < rng.uniform(0.1, 0.9) * height
    colour = torch.tensor([0, 1, rng.random()][rng.integers(3)], dtype=torch.float32)
    band = clean if rng.random() < 0.3 else colour
    return torch.where(rows[:, None], band, noisy), torch.where(rows[:, None], band, clean)


def degrade(rng: Random, clean: Tensor, kind: Kind) -> tuple[Tensor, Tensor]:
    """A noisy picture and its target, both RGB, from a clean RGB one with even sides and values from 0 to 1."""
    grey = rng.random() < kind.grey
    if grey:
        clean = clean.mean(0, keepdim=True)
    clean = kind.content(rng, clean)
    storable = clean.max() <= 1
    if kind.noise in (camera.sensor, camera.in_camera):
        noisy = kind.noise(rng, clean.expand(3, -1, -1))
        noisy = noisy.mean(0, keepdim=True) if grey else noisy
    else:
        noisy = kind.noise(rng, clean)
    if rng.random() < kind.resized:
        height, width = clean.shape[1:]
        zoom = rng.uniform(1.05, 2.2)
        both = torch.cat([noisy, clean])[:, :, : int(width / zoom)]
        both = resize(both, (int(height * zoom), width), str(rng.choice(["bicubic", "bilinear"] * 2 + ["nearest"])))
        noisy, clean = both[:, :height].chunk(2)
    if storable and rng.random() < kind.compressed:
        noisy = _jpeg(rng, noisy)
    elif storable and rng.random() < kind.rounded:
        noisy = (noisy.clamp(0, 1) * 255).round() / 255
    return noisy.expand(3, -1, -1), (noisy if kind.noise is generic.none else clean).expand(3, -1, -1)
