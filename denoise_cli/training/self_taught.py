"""Examples from noisy pictures alone. Each function takes crops of them, and the starting model's results for those."""

import torch
from torch import Tensor
from torch.nn import functional as F

from denoise_cli.noise.filters import Random, blur

CALM = 0.35
"""The share of the pixels, flattest first, in which noise is told from detail."""
ALIKE = 200
"""A pixel takes its noise from one of this many calm pixels on either side of it, in order of colour."""


def _median(x: Tensor) -> Tensor:
    """Of three, down and then across."""
    for axis in (1, 2):
        before, after = x.roll(1, axis), x.roll(-1, axis)
        x = x.clamp(torch.minimum(before, after), torch.maximum(before, after))
    return x


def _colour_order(x: Tensor) -> Tensor:
    """Sorts by brightness, then by hue."""
    red, green, blue = x.flatten(1).unbind()
    brightness, warmth = ((red + green + blue) * 4).floor(), ((red - blue) * 6).round()
    return 1000 * brightness + 20 * warmth + (2.1 * green - red - blue)


def resampled(rng: Random, noisy: Tensor, result: Tensor) -> tuple[Tensor, Tensor]:
    """For noise that is independent from pixel to pixel. The example is half the size of the crops.

    In calm areas, what differs from a smooth fit is all noise, including what the model missed. That is dealt out
    anew, colour by colour, over the result, which halving has made sharper and cleaner than the model could.
    """
    robust = _median(result)
    smooth = blur(robust, 1.2)
    activity = blur((robust - blur(robust, 2.5)).abs().mean(0, keepdim=True), 2).flatten()
    calm = activity <= activity[::7].quantile(CALM)
    colours, order = _colour_order(smooth)[calm].sort(stable=True)
    samples = (noisy - smooth).flatten(1)[:, calm][:, order]
    clean = F.avg_pool2d(result, 2)
    spread = min(ALIKE, len(colours) // 2)
    nearest = torch.searchsorted(colours, _colour_order(clean)).clamp(spread, len(colours) - spread - 1)
    noise = samples[:, nearest + torch.from_numpy(rng.integers(-spread, spread + 1, len(nearest)))]
    return (clean + noise.view(clean.shape)).clamp(float(noisy.min()), float(noisy.max())), clean


def transplanted(rng: Random, noisy: Tensor, result: Tensor) -> tuple[Tensor, Tensor]:
    """For a camera's noise, which has a grain: what the model removed is moved a little and laid over its result."""
    if rng.random() < 0.5:  # The result as it was keeps the model from drifting towards ever smoother pictures.
        return noisy, result
    return result + (noisy - result).roll(tuple(rng.integers(3, 9, size=2)), (1, 2)), result
