"""Makes clean pictures look like what each kind of noise is found on, and draws pictures from nothing."""

import string

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from denoise_cli.noise.filters import Random, blur, log_uniform, smooth_field, uniform


def as_is(rng: Random, x: Tensor) -> Tensor:
    return x * rng.uniform(0.3, 1) if rng.random() < 0.15 else x


def dim_scene(rng: Random, x: Tensor) -> Tensor:
    """Noisy photos are darker, flatter and more tinted than a collection of good ones."""
    if rng.random() < 0.3:
        x = torch.lerp(x, x.mean((1, 2), keepdim=True), rng.uniform(0, 0.7))
    if rng.random() < 0.5:
        x = x * uniform(rng, 0.7, 1, len(x), 1, 1)
    return x * log_uniform(rng, 0.2, 1) if rng.random() < 0.5 else x


def patterned(rng: Random, x: Tensor) -> Tensor:
    """Fine stripes or a weave over parts of the picture, bending as cloth does. The clean photos have few."""
    rows, columns = torch.meshgrid(*(torch.arange(length) for length in x.shape[1:]), indexing="ij")
    period, angle, folds = log_uniform(rng, 2.3, 12), rng.uniform(0, np.pi), log_uniform(rng, 0.5, 25)
    waves = []
    for turn in (0, rng.uniform(1, 2))[: 1 + (rng.random() < 0.35)]:
        along = rows * np.cos(angle + turn) + columns * np.sin(angle + turn) + folds * smooth_field(rng, x, 48)
        waves.append((along * (2 * np.pi / period)).sin())
    wave = (torch.stack(waves).mean(0) * rng.uniform(0.5, max(1, period / 3))).tanh()
    region = torch.sigmoid((smooth_field(rng, x, 64) - rng.uniform(0.3, 0.6)) * log_uniform(rng, 8, 200))
    return (x * (1 + log_uniform(rng, 0.1, 0.9) * region * wave)).clamp(0, 1)


def specimen(rng: Random, x: Tensor) -> Tensor:
    """Soft bright shapes, filaments or spots on a dark ground, as in fluorescence and astronomy."""
    style = rng.random()
    if style < 0.3:
        x = (x - blur(x, rng.uniform(1.5, 5))).abs() + 0.1 * rng.random() * x
    elif style < 0.8:
        x = (x - x.flatten()[::13].quantile(rng.uniform(0, 0.6))).clamp(min=0) ** rng.uniform(1, 2)
    x = x / x.max().clamp(min=0.05)
    if rng.random() < 0.4:
        x = x * (3 * smooth_field(rng, x, 32) - 1).clamp(0, 1)
    if rng.random() < 0.3:
        spots = uniform(rng, 0, 1, 1, *x.shape[1:]) < log_uniform(rng, 2e-4, 4e-2)
        x = x + spots * uniform(rng, 0, 1, 1, *x.shape[1:]) ** 2 * rng.uniform(2, 12)
    x = blur(x, log_uniform(rng, 0.5, 2.2)) * log_uniform(rng, 0.25, 1.5)
    x = x + log_uniform(rng, 0.003, 0.2) * (rng.random() < 0.7)
    if rng.random() < 0.2:  # A measured range leaves the brightest spots, and hot pixels, above white.
        hot = uniform(rng, 0, 1, 1, *x.shape[1:]) < 4e-4 * rng.integers(2)
        return (x * rng.uniform(1, 2) + 3 * hot).clamp(0, 3)
    return x.clamp(0, 1)


def generated_picture(rng: Random, side: int, flat: bool = False) -> NDArray[np.uint8]:
    """Overlapping shapes of all sizes, and text: shaded and textured like a photo, or `flat` like a diagram."""

    def colour() -> tuple[int, ...]:
        if flat and rng.random() < 0.65:
            return tuple(np.resize(255 * rng.integers(2, size=rng.choice([1, 3])), 3).tolist())
        return tuple(np.clip(rng.uniform(0, 255) + rng.normal(0, 40, 3), 0, 255).astype(int))

    scale = 1 if flat and rng.random() < 0.5 else 2
    size = scale * side
    image = Image.new("RGB", (size, size), colour())
    draw = ImageDraw.Draw(image)
    count = int(log_uniform(rng, 1, 20) if flat else log_uniform(rng, 30, 600))
    wordy = flat and rng.random() < 0.6
    for rank in range(count + 8 * wordy):
        (x, y), (a, b) = rng.uniform(0, size, 2), rng.uniform(0.2, 1, 2) * size / (2 + rank) ** 0.7
        shape = rng.random()
        if shape < 0.15 or (wordy and rank > 1):
            text = "".join(rng.choice(list(string.ascii_letters + "    "), 24))
            draw.text((x - size / 3, y), text, colour(), ImageFont.load_default(scale * int(rng.integers(9, 30))))
        elif shape < 0.3:
            draw.line([x, y, *rng.uniform(0, size, 2)], colour(), int(rng.integers(1, 5)))
        else:
            (draw.ellipse if shape < 0.7 else draw.rectangle)([x - a, y - b, x + a, y + b], colour())
    pixels = np.array(image.reduce(scale))
    if flat:
        return pixels
    picture = torch.from_numpy(pixels).permute(2, 0, 1).float()
    for cell in (128, 32, 8, 3):
        picture = picture * (1 + (smooth_field(rng, picture, cell) - 0.5) * rng.uniform(0, 0.08) * cell**0.5)
    return picture.clamp(0, 255).round().permute(1, 2, 0).to(torch.uint8).numpy()
